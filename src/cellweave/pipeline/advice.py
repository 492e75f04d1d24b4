"""Why a run is not good, in words: each cause with its cure."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellweave.models.builtin.model import Model
from cellweave.models.builtin.scale import Scale, find_scales, seems_inverted
from cellweave.models.stained import StainedVolume
from cellweave.models.surveying import AREA, take_survey
from cellweave.quality.estimate.features import Sections, outline_profile
from cellweave.quality.estimate.score import Quality
from cellweave.quality.estimate.survey import Survey

NO_IMAGE = "The labels were not checked against an image. Give it with `--image` and name its channels."

_FAULTS = {
    "loose outlines": "Many outlines are uncertain. To learn how many {kind} are right, audit a sample in "
    "`cellweave review RESULT`.",
    "merged": "Some labels seem to hold several {kind}. Split them in `cellweave review RESULT`.",
    "split": "Some {kind} seem to be cut in pieces. Merge them in `cellweave review RESULT`.",
    "spurious": "Some labels seem to lie on nothing. Delete them in `cellweave review RESULT`.",
    "missed": "Some {kind} seem to have no label. Add them in `cellweave review RESULT`, then teach the "
    "model with `cellweave train RESULT`.",
}
_OTHER_DIAMETERS = {"merged": 0.7, "split": 1.4}
_SAMPLE = (64, 512, 512)  # the voxels in which the negative is tried
_UNSURE = 0.7  # of the network, below which an image is unfamiliar to it
_RIDGE = 0.25  # how much brighter an outline is than its inside, as a share of their contrast
_FILLS = 0.2  # of the field
_OTHER_WIDTH = 1.35

Names = Mapping[str, Sequence[str]]
"""The names of each role's channels."""


class Cause(NamedTuple):
    text: str
    verdict: str = "check"
    """The best verdict that a run with this cause can get."""


def image_fault(
    network: Model, stained: StainedVolume, scale: Scale, survey: Survey, names: Names
) -> Cause | None:
    """Return what is wrong with an image or the roles of its channels, whatever the labels."""
    kind = survey.kind
    if survey.is_blank:
        return Cause(
            f"The field is empty: nothing but noise shows where the {kind} should be. If you expected some, "
            "list the channels with `cellweave info IMAGE` and name another.",
            "poor",
        )
    corner = np.maximum(np.subtract(stained.shape, _SAMPLE) // 2, 0)
    if seems_inverted(network, stained.part(tuple(map(slice, corner, corner + _SAMPLE))), kind, scale):
        return Cause(
            f"The {kind} are dark on a light background, and must be bright. Invert the image "
            "(in Fiji, `Edit > Invert`) and run again.",
            "poor",
        )
    return _wrong_role(network, stained, scale, survey, names)


def _wrong_role(
    network: Model, stained: StainedVolume, scale: Scale, survey: Survey, names: Names
) -> Cause | None:
    """The network finds objects in a channel of any role, so ask where in them the stain lies."""
    typed = {role: shlex.quote(",".join(channels)) for role, channels in names.items()}
    profile = outline_profile(survey)
    is_filled = profile["wall at 0"] < 0
    # Nuclear envelopes are bright at the outline too, but they seldom touch.
    if list(typed) == ["nucleus"] and profile["body at 0"] > _RIDGE and profile["touching"] > 0.45:
        return Cause(f"The nucleus channel looks like cell membranes. Try `--membrane {typed['nucleus']}`.")
    if list(typed) == ["membrane"] and is_filled and profile["wall at 0.2"] < -0.7:
        return Cause(
            "The membrane channel shows filled objects, not outlines. "
            f"Try `--nucleus {typed['membrane']}` or `--cytoplasm {typed['membrane']}`."
        )
    if "nucleus" in typed and len(typed) > 1 and (is_filled or survey.certainty < _UNSURE):
        other = list(typed)[1]
        channels = {
            **stained.channels,
            "nucleus": stained.channels[other],
            other: stained.channels["nucleus"],
        }
        swapped = replace(stained, channels=channels)
        found = find_scales(network, swapped, ["cells"])["cells"]
        own, better = (max(look.certainty for look in one.looks) for one in (scale, found))
        walls = outline_profile(take_survey(network, swapped, "cells", found.width, AREA / 4, [1]))
        if better > 1.3 * own + 0.05 or (is_filled and walls["wall at 0"] > _RIDGE):
            return Cause(
                f"The nucleus and {other} channels seem to be swapped. "
                f"Try `--nucleus {typed[other]} --{other} {typed['nucleus']}`."
            )
    return None


def filled_field(sections: Sections, survey: Survey) -> Cause | None:
    largest = np.bincount(np.unique(sections.labels, return_inverse=True)[1], sections.areas).max(initial=0)
    if largest < max(_FILLS, 0.7 * sections.areas.sum()):
        return None
    return Cause(
        "One object fills the field. If it is a clump or a whole embryo, give the width of its "
        f"{survey.kind} in µm with `--diameter`."
    )


def label_faults(scored: Quality, survey: Survey, used_width: float | None) -> list[Cause]:
    """Return the likely causes of a low `quality`. `used_width` is that which the labels were made with."""
    kind, width, texts = survey.kind, survey.width, []
    if survey.certainty < _UNSURE:
        texts.append(
            "This kind of image is unfamiliar to the built-in model, so `quality` is a rough guess too. "
            f"Correct a few {kind} in `cellweave review RESULT`, then teach the model with "
            "`cellweave train RESULT`."
        )
    if used_width and max(used_width / width, width / used_width) > _OTHER_WIDTH:
        texts.insert(
            0,
            f"The {kind} seem about {width:.3g} µm wide, not {used_width:.3g}. Try `--diameter {width:.3g}`.",
        )
    elif not texts:
        # Even right outlines lose something, so another fault is named well before it is the largest.
        fault = max(scored.lost, key=lambda name: scored.lost[name] / (3 if name == "loose outlines" else 1))
        texts.append(_FAULTS[fault].format(kind=kind))
        if used_width and fault in _OTHER_DIAMETERS:
            texts[0] += f" Or try `--diameter {_OTHER_DIAMETERS[fault] * used_width:.3g}`."
    return list(map(Cause, texts))

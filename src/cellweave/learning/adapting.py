"""Self-training: the model finds the width that suits an image best, and learns from its surest objects."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from cellweave.labels.counts import renumber
from cellweave.learning.annotations import Annotation
from cellweave.learning.findings import ANCHOR, Found, kept_labels
from cellweave.learning.saving import with_record
from cellweave.learning.teaching import train_on, with_widths
from cellweave.models.builtin.joining import LEAST_CONFIDENCE
from cellweave.models.builtin.layout import WIDTH
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.scale import choose_scales
from cellweave.models.builtin.segmenting import find
from cellweave.models.stained import StainedVolume
from cellweave.models.surveying import survey_image
from cellweave.progress import Advance
from cellweave.quality.estimate.score import quality

STEPS = 150
_FACTORS = (0.75, 1.3)  # of the width that was found
_VOXELS = 4e6  # of the part that is learned from, on the network's grid
_SURE = 0.8
_FEWEST_SURE = 5
_LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Round:
    """The `quality` of the labels after one attempt to improve them; the first is that before any."""

    tried: str
    quality: float
    kept: bool


@dataclass(frozen=True)
class _Attempt:
    model: Model
    widths: Mapping[str, float]
    found: Found
    quality: float


def adapt(
    model: Model, stained: StainedVolume, given: Mapping[str, float | None], advance: Advance
) -> tuple[Model, list[Round]]:
    """Return the adapted model, or the same one if no round raised the quality, and the rounds.

    `given` holds each kind of object, with its width in µm if the user set it.
    """
    widths = {kind: scale.width for kind, scale in choose_scales(model, stained, given).items()}
    kind = next(iter(widths))
    stained = _middle(stained, min(widths.values()))
    survey = survey_image(stained, kind)

    def attempt(model: Model, widths: Mapping[str, float], teacher: Found | None = None) -> _Attempt:
        # Even the least likely objects are wanted, so that their places are not taught as background.
        found = find(model, stained, widths, least=0)
        if teacher:
            model = _recalibrated(model, found, teacher)
            found = find(model, stained, widths, least=0)
        return _Attempt(model, widths, found, quality(kept_labels(found[kind]), survey).score)

    def better(tried: str, new: _Attempt) -> _Attempt:
        rounds.append(Round(tried, new.quality, new.quality > best.quality + _LEAST_GAIN))
        return new if rounds[-1].kept else best

    first = best = attempt(model, widths)
    rounds = [Round("nothing", first.quality, True)]
    # In 2D, the width with the best quality is no more accurate than the one that was found.
    for factor in () if given[kind] or stained.shape[0] == 1 else _FACTORS:
        best = better(f"width × {factor}", attempt(model, widths | {kind: factor * widths[kind]}))
        advance(len(rounds) / 12)
    sure, ids = renumber(kept_labels(best.found[kind], _SURE))
    if len(ids) >= _FEWEST_SURE:
        labelled = Annotation(stained, best.widths, kind, sure.astype(np.int32), np.zeros(sure.shape, bool))
        *_, pupil = train_on(
            model, [labelled], [best.found], ANCHOR, STEPS, lambda done: advance(0.25 + done / 2)
        )
        best = better("training", attempt(pupil, best.widths, best.found))
    return model if best is first else with_widths(best.model, {kind: best.widths[kind]}, widths), rounds


def _middle(stained: StainedVolume, width: float) -> StainedVolume:
    """Return all the slices of the middle of a volume, as wide as can be segmented several times."""
    share = min(np.sqrt(_VOXELS / np.prod(stained.grid(width / WIDTH))), 1)
    margins = [int(side * (1 - share) / 2) for side in stained.shape[1:]]
    return stained.part((slice(None), *(slice(n, -n or None) for n in margins)))


def _confidences(found: Found) -> np.ndarray:
    """Return the confidence of every object, from the highest down."""
    return -np.sort(-np.concatenate([objects.confidence[1:] for objects in found.values()], dtype=float))


def _recalibrated(pupil: Model, found: Found, teacher: Found) -> Model:
    """Lower the pupil's confidence to its teacher's: agreeing with oneself is no evidence of being right."""
    old = _confidences(teacher)
    old = old[old >= LEAST_CONFIDENCE]
    odds = logit(_confidences(found)[: len(old)].clip(1e-6, 1 - 1e-6))
    if expit(odds).sum() <= old.sum():
        return pupil
    record = copy.deepcopy(pupil.record)
    record["judges"]["right"][-1] += brentq(lambda shift: expit(odds + shift).sum() - old.sum(), -40, 0)
    return Model(with_record(pupil.data, record), pupil.device, pupil.name)

"""Self-training: the model learns from the objects of an image that it is surest of."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from cellweave.learning.annotations import from_review, sample
from cellweave.learning.saving import with_record
from cellweave.learning.targets import Trust
from cellweave.learning.teaching import find_all, train_on
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.scale import choose_scales
from cellweave.models.builtin.segmenting import find
from cellweave.models.stained import StainedVolume
from cellweave.objects import Objects
from cellweave.progress import Advance
from cellweave.quality.estimate.score import quality

STEPS = 150
_VOXELS = 6e6
_SURE = 0.8
_FEWEST_SURE = 5
_LEAST_GAIN = 0.04  # smaller gains of quality came as often with a loss of accuracy


@dataclass(frozen=True)
class Round:
    """The `quality` of the labels after a round of training; the first is that before any."""

    quality: float
    kept: bool


def adapt(
    model: Model, stained: StainedVolume, given: Mapping[str, float | None], advance: Advance
) -> tuple[Model, list[Round]]:
    """Return the adapted model, or the same one if no round raised the quality, and the rounds.

    `given` holds each kind of object, with its width in µm if the user set it.
    """
    widths = _widths(model, stained, given)
    found = find(model, stained, widths)
    rounds, confidences = [Round(_score(stained, found), True)], _confidences(found)
    sure = {
        kind: objects.labels * (objects.confidence >= _SURE)[objects.labels]
        for kind, objects in found.items()
    }
    sources = [
        from_review(stained, widths, kind, labels, np.zeros_like(labels))
        for kind, labels in sure.items()
        if (found[kind].confidence >= _SURE).sum() >= _FEWEST_SURE
    ]
    if not (annotations := sample(sources, _VOXELS)):
        return model, rounds
    seen = find_all(model, annotations, lambda done: None)
    pupil = _recalibrated(
        train_on(model, annotations, seen, Trust(), STEPS, advance)[0], stained, given, confidences
    )
    score = _score(stained, find(pupil, stained, _widths(pupil, stained, given)))
    rounds.append(Round(score, score > rounds[0].quality + _LEAST_GAIN))
    return pupil if rounds[-1].kept else model, rounds


def _widths(model: Model, stained: StainedVolume, given: Mapping[str, float | None]) -> dict[str, float]:
    return {kind: scale.width for kind, scale in choose_scales(model, stained, given).items()}


def _confidences(found: Mapping[str, Objects]) -> np.ndarray:
    """Return the confidence of every object, from the highest down."""
    return -np.sort(-np.concatenate([objects.confidence[1:] for objects in found.values()], dtype=float))


def _recalibrated(
    pupil: Model, stained: StainedVolume, given: Mapping[str, float | None], old_confidences: np.ndarray
) -> Model:
    """Lower the pupil's confidence to its teacher's: agreeing with oneself is no evidence of being right."""
    found = find(pupil, stained, _widths(pupil, stained, given), least=0)
    odds = logit(_confidences(found)[: len(old_confidences)].clip(1e-6, 1 - 1e-6))
    if expit(odds).sum() <= old_confidences.sum():
        return pupil
    record = copy.deepcopy(pupil.record)
    record["judges"]["right"][-1] += brentq(
        lambda shift: expit(odds + shift).sum() - old_confidences.sum(), -40, 0
    )
    return Model(with_record(pupil.data, record), pupil.device, pupil.name)


def _score(stained: StainedVolume, found: Mapping[str, Objects]) -> float:
    shown = {"cells": stained.channels, "nuclei": {"nucleus": stained.channels.get("nucleus", np.empty(0))}}
    return float(
        np.mean(
            [quality(shown[kind], objects.labels, stained.spacing).score for kind, objects in found.items()]
        )
    )

"""Self-training: the model learns from the objects of an image that it is surest of."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from cellweave.learning.lessons import Lesson
from cellweave.learning.saving import with_record
from cellweave.learning.tuning import tune
from cellweave.models.builtin.joining import LEAST_CONFIDENCE
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.scale import choose_scales
from cellweave.models.builtin.segmenting import find
from cellweave.models.stained import StainedVolume
from cellweave.objects import Objects
from cellweave.progress import Advance
from cellweave.quality.estimate.score import quality

ROUNDS = 2
STEPS = 400
_RATE, _SHARE = 7e-4, 0.4  # gentler than with true labels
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
    lessons, old_confidences = _lessons(model, stained, given)
    best = _score(model, stained, given)
    rounds = [Round(best, True)]
    for number in range(ROUNDS if lessons else 0):

        def report(done: float, number: int = number) -> None:
            advance((number + done) / ROUNDS)

        pupil = _recalibrated(
            tune(model, lessons, STEPS, report, number, _RATE, _SHARE), stained, given, old_confidences
        )
        score = _score(pupil, stained, given)
        rounds.append(Round(score, score > best + _LEAST_GAIN))
        if not rounds[-1].kept:
            break
        model, best = pupil, score
        if number + 1 < ROUNDS:
            lessons = _lessons(model, stained, given)[0] or lessons
    return model, rounds


def _widths(model: Model, stained: StainedVolume, given: Mapping[str, float | None]) -> dict[str, float]:
    return {kind: scale.width for kind, scale in choose_scales(model, stained, given).items()}


def _confidences(found: Mapping[str, Objects]) -> np.ndarray:
    """Return the confidence of every object, from the highest down."""
    return -np.sort(-np.concatenate([objects.confidence[1:] for objects in found.values()], dtype=float))


def _lessons(
    model: Model, stained: StainedVolume, given: Mapping[str, float | None]
) -> tuple[list[Lesson], np.ndarray]:
    """Return the sure objects as lessons, and the confidences of all that the model would keep."""
    widths = _widths(model, stained, given)
    # Even the least likely objects are wanted, so that their places are not taught as background.
    found = find(model, stained, widths, least=0)
    lessons = [
        Lesson(stained, kind, objects.labels * np.where(sure, 1, -1).astype(np.int32)[objects.labels])
        for kind, objects in found.items()
        if (sure := objects.confidence >= _SURE).sum() >= _FEWEST_SURE
    ]
    old_confidences = _confidences(found)
    return lessons, old_confidences[old_confidences >= LEAST_CONFIDENCE]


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


def _score(model: Model, stained: StainedVolume, given: Mapping[str, float | None]) -> float:
    shown = {"cells": stained.channels, "nuclei": {"nucleus": stained.channels.get("nucleus", np.empty(0))}}
    found = find(model, stained, _widths(model, stained, given))
    return float(
        np.mean(
            [quality(shown[kind], objects.labels, stained.spacing).score for kind, objects in found.items()]
        )
    )

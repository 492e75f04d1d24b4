"""Self-training: the model learns from the objects of an image that it is surest of."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cellweave.learning.tuning import tune
from cellweave.models.finding import find
from cellweave.models.model import Model
from cellweave.models.scale import choose_scales
from cellweave.models.scene import Scene
from cellweave.objects import Objects
from cellweave.progress import Advance
from cellweave.quality.score import quality

ROUNDS = 2
STEPS = 300
_SURE = 0.6
_FEWEST_SURE = 5
_LEAST_GAIN = 0.005  # less is within the score's own noise


@dataclass(frozen=True)
class Round:
    """The `quality` of the labels after a round of training; the first is that before any."""

    quality: float
    kept: bool


def adapt(
    model: Model, scene: Scene, given: Mapping[str, float | None], advance: Advance
) -> tuple[Model, list[Round]]:
    """Return the adapted model, or the same one if no round raised the quality, and the rounds.

    `given` holds each kind of object, with its width in µm if the user set it.
    """

    def segment(model: Model) -> tuple[dict[str, float], dict[str, Objects]]:
        widths = {kind: scale.width for kind, scale in choose_scales(model, scene, given).items()}
        return widths, find(model, scene, widths)

    widths, found = segment(model)
    rounds = [Round(_score(scene, found), True)]
    for number in range(ROUNDS):
        lessons = [
            (
                scene,
                kind,
                objects.labels * np.where(sure, 1, -1).astype(np.int32)[objects.labels],
                widths[kind],
            )
            for kind, objects in found.items()
            if (sure := objects.confidence >= _SURE).sum() >= _FEWEST_SURE
        ]
        if not lessons:
            break

        def report(done: float, number: int = number) -> None:
            advance((number + done) / ROUNDS)

        pupil = tune(model, lessons, STEPS, report, seed=number)
        attempt = segment(pupil)[1]
        score = _score(scene, attempt)
        rounds.append(Round(score, score > max(done.quality for done in rounds if done.kept) + _LEAST_GAIN))
        if rounds[-1].kept:
            model, found = pupil, attempt
    return model, rounds


def _score(scene: Scene, found: Mapping[str, Objects]) -> float:
    shown = {"cells": scene.channels, "nuclei": {"nucleus": scene.channels.get("nucleus", np.empty(0))}}
    return float(
        np.mean(
            [quality(shown[kind], objects.labels, scene.spacing).score for kind, objects in found.items()]
        )
    )

"""Our `quality`: the mean average precision that the image itself suggests for some labels.

A small perceptron reads each cross-section's `features`, and says how well its object is likely to match a
true one. What the network sees where there is no label counts as missed.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources

import numpy as np
from scipy.special import expit, softmax

from cellweave.lazy import Volume
from cellweave.quality.estimate.features import Sections, sections_of
from cellweave.quality.estimate.survey import Survey
from cellweave.quality.reference import THRESHOLDS

FAULTS = ("loose outlines", "merged", "split", "spurious", "missed")

Weights = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Quality:
    """A score from 0 to 1, and where the rest was lost: `score` and the values of `lost` add up to 1."""

    score: float
    lost: dict[str, float]
    ap50: float
    """The estimate at IoU 0.5 alone, which asks whether objects are right, and not how exact they are."""


def quality(labels: Volume, survey: Survey) -> Quality:
    """Score ZYX labels, with any ids, by a survey of their image. Only its windows of them are read."""
    return quality_of(sections_of(labels, survey), survey)


def quality_of(sections: Sections, survey: Survey) -> Quality:
    if survey.is_blank and len(sections.labels):
        return Quality(0.0, dict.fromkeys(FAULTS, 0.0) | {"spurious": 1.0}, 0.0)
    return estimate(sections, shipped_weights())


def estimate(sections: Sections, weights: Weights) -> Quality:
    """Add up the expected matches, labelled objects and true objects that some sections stand for."""
    if not len(sections.labels):
        return Quality(0.0, dict.fromkeys(FAULTS, 0.0) | {"missed": 1.0}, 0.0)
    matches, held, faults = predict(sections, weights)
    missed = float(sections.signs_of_missed @ weights["missed"])
    hits = sections.weights @ matches
    precisions = hits / (sections.weights @ (1 + held) + missed - hits)
    blame = np.append(
        sections.weights * (1 - matches.mean(axis=1) + np.maximum(held - 1, 0)) @ faults, missed
    )
    score = float(precisions.mean())
    lost = dict(zip(FAULTS, ((1 - score) * blame / blame.sum()).tolist(), strict=True))
    return Quality(score, lost, float(precisions[0]))


def predict(sections: Sections, weights: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each object's chance of a match at each IoU, the true objects in it, and its likely faults."""
    hidden = np.maximum(sections.features.to_numpy(float) @ weights["inner"] + weights["offset"], 0)
    outputs = hidden @ weights["outer"] + weights["bias"]
    logits, log_held, faults = np.split(outputs, [len(THRESHOLDS), len(THRESHOLDS) + 1], axis=1)
    matches = np.minimum.accumulate(expit(logits), axis=1)
    return matches, np.maximum(np.exp(log_held[:, 0].clip(max=5)), matches[:, 0]), softmax(faults, axis=1)


@functools.cache
def shipped_weights() -> Weights:
    """Load what training/fit_quality.py fitted."""
    with resources.files(__package__).joinpath("weights.npz").open("rb") as file, np.load(file) as stored:
        return dict(stored)

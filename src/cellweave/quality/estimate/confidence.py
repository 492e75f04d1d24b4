"""A second opinion on each object's confidence, from how well it holds at other scales."""

import numpy as np
from scipy.special import expit, logit

from cellweave.quality.estimate.features import Sections
from cellweave.quality.estimate.score import Weights, predict

_SAY = 0.5  # the second opinion's share; the likelihood on kinds left out of the fit is flat around it
_SUREST = 0.995


def revise_confidence(confidence: np.ndarray, sections: Sections, weights: Weights) -> np.ndarray:
    """Move the odds of label i, at i - 1, towards the survey's. Objects outside it move as the others do.

    A confidence of 0, as of a nucleus that stands in for a missing cell, stays.
    """
    index, own = sections.labels.astype(np.intp) - 1, logit(np.minimum(confidence, _SUREST))
    second = logit(predict(sections, weights)[0][:, 0].clip(1 - _SUREST, _SUREST))
    counts = sections.weights * (confidence[index] > 0)
    if not counts.any():
        return confidence
    gaps = counts * (second - np.maximum(own[index], -logit(_SUREST)))
    seen = np.bincount(index, counts, len(own))
    usual = np.full(len(own), gaps.sum() / counts.sum())
    return expit(own + _SAY * np.divide(np.bincount(index, gaps, len(own)), seen, out=usual, where=seen > 0))

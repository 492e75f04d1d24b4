"""Cell types: clusters of marker profiles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from cellweave.clustering import MOST_CLUSTERS, k_means, silhouettes

_MOST_FITTED, _MOST_COMPARED = 20_000, 3000  # cells
_SCALES = ("low", "high", "mean", "sd")


def find_types(intensities: np.ndarray, count: int | None) -> dict[str, Any]:
    """Cluster cells by markers, into `count` types or into as many as have the best silhouette.

    Returns each marker's scale, and the centres on those scales with the commonest type first.
    """
    rows = np.random.default_rng(0).permutation(intensities)[:_MOST_FITTED]
    low, high = np.quantile(rows, [0.01, 0.999], axis=0)
    spread = _standardised(rows, {"low": low, "high": high, "mean": 0, "sd": 1})
    scales = {"low": low, "high": high, "mean": spread.mean(axis=0), "sd": spread.std(axis=0).clip(1e-9)}
    rows = _standardised(rows, scales)
    distinct = len(np.unique(rows[:_MOST_COMPARED], axis=0))
    counts = sorted({min(k, distinct) for k in ([count] if count else range(2, MOST_CLUSTERS + 1))})
    partitions = [k_means(rows, k) for k in counts]
    scores = silhouettes(rows[:_MOST_COMPARED], [cluster[:_MOST_COMPARED] for cluster in partitions])
    best = partitions[int(np.argmax(scores))]
    numbers, sizes = np.unique(best, return_counts=True)
    centres = [
        rows[best == number].mean(axis=0).tolist() for number in numbers[np.argsort(-sizes, kind="stable")]
    ]
    return {name: scales[name].tolist() for name in _SCALES} | {"centres": centres, "silhouette": max(scores)}


def types_of(intensities: np.ndarray, types: Mapping[str, Any]) -> np.ndarray:
    """Return each cell's nearest type, from 1, or 0 if it lacks a marker."""
    rows = _standardised(intensities, types)
    return (cdist(rows, types["centres"]).argmin(axis=1) + 1) * np.isfinite(rows).all(axis=1)


def _standardised(intensities: np.ndarray, scales: Mapping[str, Any]) -> np.ndarray:
    """As in cytometry, the scale is linear for dim cells and logarithmic for bright ones."""
    low, high, mean, sd = (np.asarray(scales[name]) for name in _SCALES)
    shares = (np.minimum(intensities, high) - low) / np.where(high > low, high - low, np.inf)
    return (np.arcsinh(10 * shares) - mean) / sd

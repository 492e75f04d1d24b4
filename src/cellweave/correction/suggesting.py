"""The likely fix for a cell: a merge or a split of which a closer look by the model is sure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellweave.labels.counts import sizes
from cellweave.objects import Objects

CLOSER = 0.72
"""The width, against the typical one, for which that look is taken."""
_SURE = 0.8  # the least chance that all objects of a fix are right
_GAIN_TO_MERGE = (
    0.35  # over the run's confidence in the weaker piece; chosen on simulated and training images
)
_UNKNOWN = 0.5  # stands in for the confidence of other tools' labels
_LEAST_PART = 0.15  # of a cell, for each half of a split


@dataclass(frozen=True)
class Fix:
    """An edit to offer: a merge with `other`, or a split from two `points`."""

    op: str
    reason: str
    other: int | None = None
    points: Sequence[Sequence[int]] = ()


def suggest_fix(
    label: int, cells: np.ndarray, rows: pd.DataFrame, seen: Objects, spacing: Sequence[float]
) -> Fix | None:
    """Return the likely fix for a cell, if there is one. `seen` is what the model sees in the box `cells`.

    `rows` of the table, by label, are those of the cell and of all that it may be merged with.
    """
    mask, size = cells == label, sizes(seen.labels)
    earlier = rows["confidence"].fillna(_UNKNOWN)
    shared = np.bincount(seen.labels[mask], minlength=len(size))
    shared[0] = 0
    order = np.argsort(-shared, kind="stable")
    parts = order[(2 * shared > size)[order] & (shared[order] > _LEAST_PART * mask.sum())][:2]
    if len(parts) == 2:
        if seen.confidence[parts].prod() < _SURE or seen.confidence[parts].min() < earlier[label]:
            return None
        points = [_middle(mask & (seen.labels == part), spacing) for part in parts]
        return Fix("split", "On a closer look, the model sees two here.", points=points)
    if 2 * shared[whole := order[0]] <= mask.sum():
        return None
    others, counts = np.unique(cells[(seen.labels == whole) & ~mask], return_counts=True)
    for count, other in sorted(zip(counts.tolist(), others.tolist(), strict=True), reverse=True):
        if 2 * count > rows["voxels"].get(other, np.inf):
            if seen.confidence[whole] < max(_SURE, earlier[[label, other]].min() + _GAIN_TO_MERGE):
                break
            return Fix("merge", "On a closer look, the model sees the two as one.", other)
    return None


def _middle(mask: np.ndarray, spacing: Sequence[float]) -> list[int]:
    """Return the voxel of a mask that is nearest to its centre."""
    voxels = np.argwhere(mask)
    return voxels[np.linalg.norm((voxels - voxels.mean(axis=0)) * spacing, axis=1).argmin()].tolist()

"""The voxels of a label that no other label touches."""

from collections.abc import Iterable

import numpy as np


def interior(labels: np.ndarray, axes: Iterable[int]) -> np.ndarray:
    """Return labels less their voxels with another label, or 0, next to them along one of `axes`.

    The edge of the array is no border.
    """
    inner = np.ones(labels.shape, bool)
    for axis in axes:
        values, marks = np.moveaxis(labels, axis, 0), np.moveaxis(inner, axis, 0)
        same = values[1:] == values[:-1]
        marks[1:] &= same
        marks[:-1] &= same
    return labels * inner

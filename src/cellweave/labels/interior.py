"""The voxels of a label that no other label touches."""

from collections.abc import Iterable

import numpy as np


def interior(labels: np.ndarray, axes: Iterable[int]) -> np.ndarray:
    """Erode each label by one voxel along `axes`, from other labels and from the background.

    The edge of the array does not count as a border.
    """
    inner = np.ones(labels.shape, bool)
    for axis in axes:
        values, marks = np.moveaxis(labels, axis, 0), np.moveaxis(inner, axis, 0)
        same = values[1:] == values[:-1]
        marks[1:] &= same
        marks[:-1] &= same
    return labels * inner

"""The nearest labelled voxel of every voxel, in true distances."""

from collections.abc import Sequence

import numba
import numpy as np

# Squared distances are kept as whole multiples of this share of the finest side's square. Their sums are
# then exact, so a tie between two labels ends the same way in a tile as in the whole volume.
_PRECISION = 2.0**-20


def nearest_labels(labels: np.ndarray, spacing: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Return for each voxel of a ZYX volume the nearest label that is not 0, and the distance to it.

    Without any label, these are 0 and infinity.
    """
    unit = min(spacing) ** 2 * _PRECISION
    owners, squared = np.array(labels, np.uint32, order="C"), np.where(labels, 0, np.inf).ravel()
    for axis in reversed(range(3)):
        lines = (int(np.prod(labels.shape[:axis])), labels.shape[axis], -1)
        if labels.shape[axis] > 1:
            _spread(owners.reshape(lines), squared.reshape(lines), float(round(spacing[axis] ** 2 / unit)))
    squared *= unit
    return owners, np.sqrt(squared, out=squared).reshape(labels.shape)


def expand_labels(labels: np.ndarray, spacing: Sequence[float], distance: float) -> np.ndarray:
    """Give each background voxel the nearest label, if that is no further than `distance`."""
    if not labels.any():
        return labels
    owners, distances = nearest_labels(labels, spacing)
    owners *= distances <= distance * (1 + _PRECISION)
    return owners.astype(labels.dtype, copy=False)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _spread(owners: np.ndarray, squared: np.ndarray, weight: float) -> None:
    """Take the middle axis of Felzenszwalb and Huttenlocher's distance transform, in place."""
    length = owners.shape[1]
    # The parabolas of the lower envelope: where each has its vertex, and from where on it is the lowest.
    vertices, heights, starts = np.empty(length), np.empty(length), np.empty(length + 1)
    labels = np.empty(length, np.uint32)
    for a in range(owners.shape[0]):
        for b in range(owners.shape[2]):
            count = 0
            for at in range(length):
                height, start = squared[a, at, b], 0.0
                if height == np.inf:
                    continue
                while count:
                    gap = at - vertices[count - 1]
                    crossing = (height - heights[count - 1] + weight * gap * gap) / (2 * weight * gap)
                    start = vertices[count - 1] + np.floor(crossing) + 1
                    if start > starts[count - 1]:
                        break
                    count, start = count - 1, 0.0
                vertices[count], heights[count], starts[count] = at, height, start
                labels[count] = owners[a, at, b]
                count += 1
            starts[count], lowest = np.inf, 0
            for at in range(length if count else 0):
                lowest += starts[lowest + 1] <= at
                squared[a, at, b] = heights[lowest] + weight * (at - vertices[lowest]) ** 2
                owners[a, at, b] = labels[lowest]

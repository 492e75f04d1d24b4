"""How deep each voxel lies inside its own label."""

import numba
import numpy as np


def border_distance(labels: np.ndarray) -> np.ndarray:
    """Return each labelled voxel's distance, in voxels, to the nearest voxel of another label or of 0.

    The edge of the array does not count as a border. Thicker objects take longer.
    """
    labels = np.ascontiguousarray(labels, np.int32)
    squared = np.where(labels > 0, np.float32(max(labels.shape) ** 2), np.float32(0))
    for axis in reversed(range(labels.ndim)):
        lines = (int(np.prod(labels.shape[:axis])), labels.shape[axis], -1)
        squared = _spread(labels.reshape(lines), squared.reshape(lines))
    return np.sqrt(squared).reshape(labels.shape)


@numba.njit(cache=True, nogil=True)
def _spread(labels: np.ndarray, squared: np.ndarray) -> np.ndarray:
    """Take one axis of a separable distance transform."""
    out = np.empty_like(squared)
    for a, i, b in np.ndindex(labels.shape):
        best, own, step = squared[a, i, b], labels[a, i, b], 1
        while step * step < best and step < labels.shape[1]:
            for j in (i - step, i + step):
                if 0 <= j < labels.shape[1]:
                    best = min(best, np.float32(step * step) + squared[a, j, b] * (labels[a, j, b] == own))
            step += 1
        out[a, i, b] = best
    return out


def typical_width(labels: np.ndarray) -> float:
    """Return the diameter, in voxels, of the sphere (or disc) with the objects' ratio of volume to surface.

    Objects cut by the edge of the array do not bias it. It is NaN if no object has a border.
    """
    labels = labels.squeeze()
    faces = 0
    for axis in range(labels.ndim):
        moved = np.moveaxis(labels, axis, 0)
        border = moved[1:] != moved[:-1]
        faces += int(np.count_nonzero(moved[1:][border]) + np.count_nonzero(moved[:-1][border]))
    mean_chord = 2 * labels.ndim * np.count_nonzero(labels) / faces if faces else np.nan
    return float(mean_chord * (1.5 if labels.ndim == 3 else 4 / np.pi))

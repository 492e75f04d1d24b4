"""The ways in which 3D labels go wrong. `share` is the part of the objects that a fault strikes."""

from collections.abc import Sequence

import numba
import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from cellweave.labels.counts import box_slices, boxes, relabel, renumber, sizes
from cellweave.labels.pairs import contacts
from cellweave.resample import nearest


def delete(labels: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    """Remove objects."""
    struck = _strike(labels, share, rng)
    return relabel(labels, np.arange(len(struck)) * ~struck)


def merge(labels: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    """Join objects in pairs: those that share the most surface, or else the nearest."""
    struck, bounds = _strike(labels, share, rng), boxes(labels)
    table, present = np.arange(len(struck)), np.flatnonzero(bounds[:, 3])
    if len(present) < 2:
        return labels
    touching, faces = contacts(labels)
    centres = bounds[present, :3] + bounds[present, 3:]
    near = np.column_stack([present, present[KDTree(centres).query(centres, [2])[1][:, 0]]])
    pairs = np.vstack(
        [touching[np.argsort(-faces.sum(axis=1) * rng.random(len(faces)))], rng.permutation(near)]
    )
    free, left = np.ones(len(table), bool), struck.sum() / 2
    for a, b in pairs.tolist():
        if left > 0 and free[a] and free[b] and (struck[a] or struck[b]):
            table[b], free[[a, b]], left = a, False, left - 1
    return relabel(labels, table)


def split(labels: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    """Cut objects in two by a plane near their middle."""
    out, bounds = labels.astype(np.uint32), boxes(labels)
    for label in np.flatnonzero(_strike(labels, share, rng)):
        patch = out[box_slices(bounds[label])]
        normal = np.eye(3)[rng.integers(len(labels) == 1, 3)] + rng.normal(0, rng.choice([0, 0.3, 3]), 3)
        z, y, x = np.ogrid[tuple(map(slice, patch.shape))]
        height, own = normal[0] * z + normal[1] * y + normal[2] * x, patch == label
        level = height[own].mean() + rng.normal(0, 0.4) * height[own].std()
        patch[own & (height > level)] = label + len(bounds)
    return out


def shift(labels: np.ndarray, offset: Sequence[int]) -> np.ndarray:
    """Move everything by whole voxels. The voxels at the edge are repeated."""
    for axis, voxels in enumerate(offset):
        labels = labels.take(np.arange(labels.shape[axis]) - voxels, axis, mode="clip")
    return labels


def shrink(labels: np.ndarray, share: float, pixels: int, z_step: float, rng: Generator) -> np.ndarray:
    """Peel objects by some pixels; `z_step` is the distance between slices, in pixels."""
    return _move_borders(labels, -_strike(labels, share, rng).astype(np.int64), pixels, z_step)


def swell(labels: np.ndarray, share: float, pixels: int, z_step: float, rng: Generator) -> np.ndarray:
    """Grow objects by some pixels, over the background and over the objects that do not grow."""
    return _move_borders(labels, _strike(labels, share, rng).astype(np.int64), pixels, z_step)


def cubes(shape: Sequence[int], sides: Sequence[float]) -> np.ndarray:
    """Return a grid of boxes that ignores the image."""
    counts = np.maximum(np.divide(shape, sides).round().astype(int), 1)
    return nearest(np.arange(1, counts.prod() + 1, dtype=np.uint32).reshape(counts), shape)


def voronoi(shape: Sequence[int], spacing: Sequence[float], count: int, rng: Generator) -> np.ndarray:
    """Return the cells around random points, which ignore the image."""
    points = rng.random((count, 3)) * shape * spacing
    grid = np.indices(shape, np.float32).reshape(3, -1).T * spacing
    return renumber(KDTree(points).query(grid)[1].reshape(shape) + 1)[0]


def _strike(labels: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    """Return whether each label is chosen."""
    voxels = sizes(labels)
    present = np.flatnonzero(voxels[1:]) + 1
    struck = np.zeros(len(voxels), bool)
    struck[rng.permutation(present)[: round(share * len(present))]] = True
    return struck


def _move_borders(labels: np.ndarray, growth: np.ndarray, pixels: int, z_step: float) -> np.ndarray:
    for done in range(pixels):
        along_z = int((done + 1) / z_step + 0.5) > int(done / z_step + 0.5)
        labels = _move_once(np.ascontiguousarray(labels), growth, int(along_z))
    return labels


@numba.njit(cache=True, nogil=True)
def _move_once(labels: np.ndarray, growth: np.ndarray, dz: int) -> np.ndarray:
    out = labels.copy()
    depth, rows, columns = labels.shape
    for z, y, x in np.ndindex(labels.shape):
        own = labels[z, y, x]
        for other in (
            labels[max(z - dz, 0), y, x], labels[min(z + dz, depth - 1), y, x],
            labels[z, max(y - 1, 0), x], labels[z, min(y + 1, rows - 1), x],
            labels[z, y, max(x - 1, 0)], labels[z, y, min(x + 1, columns - 1)],
        ):  # fmt: skip
            if other != own and growth[own] <= 0 and (growth[own] < 0 or growth[other] > 0):
                out[z, y, x] = other * (growth[other] > 0)
    return out

"""Sizes, boxes and renumbering. Arrays that are indexed by label have a row 0 for the background."""

import numba
import numpy as np

from cellweave.labels.dtypes import label_dtype

DENSE_UP_TO = 2**20
"""Above this id, a row for every possible label costs more than looking up the ids in use."""


def sizes(labels: np.ndarray) -> np.ndarray:
    """Return the number of voxels of each label, indexed by label."""
    counts = np.zeros(int(labels.max(initial=0)) + 1, np.int64)
    _count(labels.ravel("K"), counts)
    return counts


def boxes(labels: np.ndarray) -> np.ndarray:
    """Return (z, y, x start, z, y, x stop) of each label of a ZYX volume, indexed by label.

    Stops are exclusive. The rows of the background and of unused labels are zero.
    """
    bounds = empty_boxes(int(labels.max(initial=0)))
    _grow_boxes(np.ascontiguousarray(labels), bounds)
    bounds[bounds[:, 3] == 0] = 0
    return bounds


def box_slices(box: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """Return the slices that cut one row of `boxes`, and a margin, out of the volume."""
    return tuple(slice(max(box[axis] - margin, 0), box[axis + 3] + margin) for axis in range(3))


def relabel(labels: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return `table[labels]` as uint16, or uint32 if needed."""
    if len(table) <= labels.max(initial=0):
        raise IndexError(f"The table has {len(table)} rows, too few for label {labels.max()}.")
    out = np.empty(labels.shape, label_dtype(int(table.max())))
    _look_up(labels.ravel(), table.astype(out.dtype), out.ravel())
    return out


def renumber(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return labels that run 1..N in the order of the old ids, and the old id of each: `old[new - 1]`."""
    if labels.max(initial=0) > max(DENSE_UP_TO, labels.size):
        old = np.unique(labels[labels > 0])
        return np.searchsorted(old, labels, "right").astype(label_dtype(len(old))), old.astype(np.int64)
    used = sizes(labels) > 0
    used[0] = False
    return relabel(labels, np.cumsum(used) * used), np.flatnonzero(used)


def empty_boxes(top: int) -> np.ndarray:
    """Return boxes for `grow_box` that hold nothing yet."""
    bounds = np.zeros((top + 1, 6), np.int64)
    bounds[:, :3] = np.iinfo(np.int64).max
    return bounds


@numba.njit(cache=True, nogil=True, inline="always")
def grow_box(bounds: np.ndarray, label: int, start: tuple[int, int, int], stop: tuple[int, int, int]) -> None:
    """Extend a label's box to hold another."""
    for axis in range(3):
        bounds[label, axis] = min(bounds[label, axis], start[axis])
        bounds[label, axis + 3] = max(bounds[label, axis + 3], stop[axis])


@numba.njit(cache=True, nogil=True)
def _grow_boxes(labels: np.ndarray, bounds: np.ndarray) -> None:
    depth, height, width = labels.shape
    for z in range(depth):
        for y in range(height):
            row, start = labels[z, y], 0
            for x in range(1, width + 1):
                if x == width or row[x] != row[start]:
                    if row[start] > 0:
                        grow_box(bounds, row[start], (z, y, start), (z + 1, y + 1, x))
                    start = x


@numba.njit(cache=True, nogil=True)
def _count(labels: np.ndarray, counts: np.ndarray) -> None:
    start = 0
    for i in range(1, labels.size + 1):
        if i == labels.size or labels[i] != labels[start]:
            counts[labels[start]] += i - start
            start = i


@numba.njit(cache=True, nogil=True)
def _look_up(labels: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for i in range(labels.size):
        out[i] = table[labels[i]]

"""Counting the voxels that 3D labels share with 2D regions."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def count_crossings(
    lengths: np.ndarray, regions: np.ndarray, labels: np.ndarray, along_y: bool, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the voxels shared by each label (row) and region (column), as the three arrays of a CSC matrix.

    While counting, each region has a linked list of (label, voxels, next entry).
    """
    head, entries, used = np.zeros(count, np.int32), np.zeros((2 * count + 1, 3), np.int32), 1
    step, run = np.uint64(labels.shape[2] if along_y else 1), 0
    for z in range(len(labels)):
        flat, at, left = labels[z].reshape(-1), np.uint64(0), labels[z].size
        while left:
            if used + lengths[run] > len(entries):
                entries = np.concatenate((entries, np.zeros((len(entries) // 3 + lengths[run], 3), np.int32)))
            run, at, left, used = _count_runs(
                lengths, regions, flat, step, head, entries, run, at, left, used
            )
    starts, found, voxels = (
        np.zeros(count + 1, np.int32),
        np.empty(used - 1, np.int32),
        np.empty(used - 1, np.int32),
    )
    for region in range(count):
        entry, i = head[region], starts[region]
        while entry:
            found[i], voxels[i] = entries[entry, 0], entries[entry, 1]
            entry, i = entries[entry, 2], i + 1
        starts[region + 1] = i
    return starts, found, voxels


@numba.njit(cache=True, nogil=True)
def _count_runs(
    lengths: np.ndarray, regions: np.ndarray, flat: np.ndarray, step: np.uint64, head: np.ndarray,
    entries: np.ndarray, run: int, at: np.uint64, left: int, used: int,
) -> tuple[int, np.uint64, int, int]:  # fmt: skip
    """Count runs until the slice ends or `entries` is full. Growing it in this loop would be slow."""
    while left and used + lengths[run] <= len(entries):
        region, stop = regions[run], at + step * np.uint64(lengths[run])
        while region and at < stop:
            label, voxels = flat[at], 0
            while at < stop and flat[at] == label:
                at, voxels = at + step, voxels + 1
            if label:
                entry = head[region]
                while entry and entries[entry, 0] != label:
                    entry = entries[entry, 2]
                if not entry:
                    entry, used = used, used + 1
                    entries[entry, 0], entries[entry, 2], head[region] = label, head[region], entry
                entries[entry, 1] += voxels
        at = stop - np.uint64(flat.size - 1) if stop >= flat.size else stop
        left, run = left - lengths[run], run + 1
    return run, at, left, used

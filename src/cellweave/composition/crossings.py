"""Counting the voxels that 3D labels share with 2D regions."""

import numba
import numpy as np

_LABEL_ENDS, _RUN_ENDS = 1, 2


class Crossings:
    """Adds up slices. Each region has a linked list of (label, voxels, next entry)."""

    def __init__(self, regions: int) -> None:
        self.head, self.used = np.zeros(regions, np.uint32), 1
        self.entries = np.zeros((2 * regions + 1, 3), np.uint32)

    def add(self, lengths: np.ndarray, regions: np.ndarray, labels: np.ndarray) -> None:
        """Add a slice of labels, which lie in the order of the runs."""
        shared = _shared_runs(lengths, regions, labels.ravel())
        if self.used + len(shared) > len(self.entries):
            self.entries = np.pad(self.entries, [(0, self.used // 3 + len(shared)), (0, 0)])
        self.used = _enter(shared, self.head, self.entries, self.used)

    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the voxels shared by each label (row) and region (column), as the arrays of a CSC matrix."""
        voxels, labels = np.empty(self.used - 1, np.int32), np.empty(self.used - 1, np.int32)
        starts = np.zeros(len(self.head) + 1, np.int32)
        _list_entries(self.head, self.entries, voxels, labels, starts)
        return voxels, labels, starts


@numba.njit(cache=True, nogil=True)
def _shared_runs(lengths: np.ndarray, regions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (region, label, voxels) for each stretch in which neither changes, and neither is 0.

    The loops avoid branches, which the processor would mispredict at the end of each short stretch.
    """
    marks, stops, one = np.zeros(len(labels), np.uint8), np.empty(len(labels), np.uint32), np.uint64(1)
    after = labels[1:]
    for i in range(len(after)):
        marks[i] = _LABEL_ENDS * (labels[i] != after[i])
    at = count = np.uint64(0)
    for length in lengths:
        at += length
        marks[at - one] = _RUN_ENDS
    for i in range(len(marks)):
        stops[count] = i + 1
        count += np.uint64(marks[i] > 0)
    shared = np.empty((np.int64(count), 3), np.uint32)
    start = run = kept = np.uint64(0)
    for stop in stops[:count]:
        region, label = regions[run], labels[start]
        shared[kept, 0], shared[kept, 1], shared[kept, 2] = region, label, stop - start
        kept += np.uint64((region > 0) & (label > 0))
        run += np.uint64(marks[stop - one] == _RUN_ENDS)
        start = np.uint64(stop)
    return shared[:kept]


@numba.njit(cache=True, nogil=True)
def _enter(shared: np.ndarray, head: np.ndarray, entries: np.ndarray, used: int) -> int:
    for i in range(len(shared)):
        region, label = shared[i, 0], shared[i, 1]
        entry = head[region]
        while (entries[entry, 0] != label) & (entry > 0):
            entry = entries[entry, 2]
        if not entry:
            entry, used = np.uint32(used), used + 1
            entries[entry, 0], entries[entry, 2], head[region] = label, head[region], entry
        entries[entry, 1] += shared[i, 2]
    return used


@numba.njit(cache=True, nogil=True)
def _list_entries(
    head: np.ndarray, entries: np.ndarray, voxels: np.ndarray, labels: np.ndarray, starts: np.ndarray
) -> None:
    for region in range(len(head)):
        entry, i = head[region], starts[region]
        while entry:
            labels[i], voxels[i] = entries[entry, 0], entries[entry, 1]
            entry, i = entries[entry, 2], i + 1
        starts[region + 1] = i

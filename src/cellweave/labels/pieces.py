"""The connected pieces of labels."""

import numba
import numpy as np

from cellweave.labels.counts import relabel, sizes


def split_pieces(labels: np.ndarray) -> np.ndarray:
    """Give every face-connected piece of a uint32 ZYX volume a label of its own, in place.

    Pieces are numbered in the order of their first voxels. Returns the old labels, indexed by the new.
    """
    rows = labels.reshape(-1, labels.shape[2])
    return _split(rows, labels.shape[1], _count_runs(rows))


@numba.njit(cache=True, nogil=True)
def _count_runs(rows: np.ndarray) -> int:
    count = 0
    for row in rows:
        count += row[0] > 0
        for x in range(1, len(row)):
            count += (row[x] != row[x - 1]) & (row[x] > 0)
    return count


@numba.njit(cache=True, nogil=True)
def _split(rows: np.ndarray, height: int, count: int) -> np.ndarray:
    """Union-find on runs along x: number the runs, join touching runs of one label, and number the sets."""
    parent, old, run = np.zeros(count + 1, np.uint32), np.zeros(count + 1, np.uint32), 0
    for r in range(len(rows)):
        row, x = rows[r], 0
        while x < len(row):
            start, label = x, row[x]
            while x < len(row) and row[x] == label:
                x += 1
            if not label:
                continue
            run += 1
            root, parent[run], old[run] = run, run, label
            for other in (r - 1 if r % height else -1, r - height):
                seen = 0
                for i in range(start, x if other >= 0 else start):
                    if rows[other, i] != seen:
                        near = seen = rows[other, i]
                        if old[near] == label:
                            while parent[near] != near:
                                parent[near] = near = parent[parent[near]]
                            parent[max(root, near)] = root = min(root, near)
            for i in range(start, x):
                row[i] = run
    pieces = 0
    for run in range(1, count + 1):
        if parent[run] == run:
            pieces += 1
            parent[run], old[pieces] = pieces, old[run]
        else:
            parent[run] = parent[parent[run]]
    for row in rows:
        for x in range(len(row)):
            row[x] = parent[row[x]]
    return old[: pieces + 1].copy()


def keep_largest_pieces(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return labels 1..N that each are the largest piece of an old label, and those old labels.

    `labels` is uint32, and is overwritten.
    """
    source = split_pieces(labels)
    by_size = np.argsort(sizes(labels)[1:], kind="stable")[::-1] + 1
    largest = np.sort(by_size[np.unique(source[by_size], return_index=True)[1]])
    table = np.zeros(len(source), np.uint32)
    table[largest] = np.arange(1, len(largest) + 1)
    return relabel(labels, table), source[largest]

"""Pairs of labels that overlap or touch."""

import numba
import numpy as np

from cellweave.threads import in_threads

_BATCH = 2048
_SLAB = 8  # planes


def overlaps(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pair of a label in `a` and one in `b` that share voxels, and how many, sorted by pair.

    Pairs with the background are included, so the counts add up to the size of the arrays.
    """
    if a.shape != b.shape:
        raise ValueError(f"The arrays have shapes {a.shape} and {b.shape}; they must be the same.")
    return _pairs(a.ravel(), b.ravel(), False)


def contacts(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of labels of a ZYX volume that share voxel faces.

    Returns
    -------
    pairs : ndarray, shape (M, 2)
        The smaller label first, sorted. The background is left out.
    faces : ndarray, shape (M, 3)
        The faces shared between neighbours along z, y and x.
    """

    def within(start: int) -> tuple[np.ndarray, np.ndarray]:
        slab = labels[max(start - 1, 0) : start + _SLAB]
        return slab_contacts(np.pad(slab, ((int(start == 0), 0), (0, 1), (0, 1))))

    pairs, faces = zip(*in_threads(within, range(0, len(labels), _SLAB)), strict=True)
    return add_up_pairs(np.concatenate(pairs), np.concatenate(faces))


def slab_contacts(framed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `contacts` of a slab that is given with the plane before it.

    Its last row and column must be background, which keeps one row from touching the start of the next.
    """
    flat, plane = framed.ravel(), framed.shape[1] * framed.shape[2]
    own = flat[plane:]
    pairs, faces = [], []
    for axis, (voxels, shift) in enumerate([(flat, plane), (own, framed.shape[2]), (own, 1)]):
        a, b, counts = _pairs(voxels[:-shift], voxels[shift:], True)
        pairs.append(np.column_stack([a, b]))
        faces.append(np.zeros((len(counts), 3), np.int64))
        faces[-1][:, axis] = counts
    return add_up_pairs(np.concatenate(pairs), np.concatenate(faces))


def add_up_pairs(pairs: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct pairs of labels, sorted, with the sum of the rows of `counts` for each."""
    keys = pairs[:, 0].astype(np.uint64) << 32 | pairs[:, 1].astype(np.uint64)
    order = np.argsort(keys, kind="stable")  # quick on lists that are each sorted
    starts = np.flatnonzero(np.diff(keys[order], prepend=np.uint64(0)))
    return pairs.take(order[starts], axis=0), np.add.reduceat(counts.take(order, axis=0), starts)


def _pairs(a: np.ndarray, b: np.ndarray, touching: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table, done = np.zeros((2**13, 2), np.uint64), 0
    while True:
        done = _count_pairs(a, b, done, touching, table)
        entries = table.compress(table[:, 1] > 0, axis=0)
        if done == a.size:
            break
        table = np.zeros((4 * len(table), 2), np.uint64)
        _insert(entries, table)
    keys, counts = entries.take(np.argsort(entries[:, 0]), axis=0).T
    return (keys >> 32).astype(np.int64), (keys & 0xFFFFFFFF).astype(np.int64), counts.astype(np.int64)


@numba.njit(cache=True, nogil=True)
def _count_pairs(a: np.ndarray, b: np.ndarray, start: int, touching: bool, table: np.ndarray) -> int:
    """Count runs of equal pairs into `table` until it is a third full. Returns how far that got.

    The loops over voxels avoid branches, which the processor would mispredict at the end of each short run.
    """
    changes, ends = np.empty(_BATCH, np.uint8), np.empty(_BATCH, np.uint16)
    runs = np.empty((_BATCH, 2), np.uint64)
    used = 0
    for slot in range(len(table)):
        used += table[slot, 1] > 0
    while start < a.size and 3 * used < len(table):
        p, q = a[start : start + _BATCH], b[start : start + _BATCH]
        for i in range(p.size - 1):
            changes[i] = (p[i] != p[i + 1]) | (q[i] != q[i + 1])
        changes[p.size - 1] = 1
        n_ends = n_runs = 0
        for i in range(p.size):
            ends[np.uint64(n_ends)] = i
            n_ends += changes[i]
        before = -1
        for i in range(n_ends):
            low, high = np.uint64(p[ends[i]]), np.uint64(q[ends[i]])
            if touching:
                low, high = min(low, high), max(low, high)
            runs[np.uint64(n_runs), 0] = low << np.uint64(32) | high
            runs[np.uint64(n_runs), 1] = ends[i] - before
            n_runs += (low > 0) & (low != high) | (not touching)
            before = ends[i]
        used += _insert(runs[:n_runs], table)
        start += p.size
    return start


@numba.njit(cache=True, nogil=True)
def _insert(entries: np.ndarray, table: np.ndarray) -> int:
    """Add rows of (key, count) to a hash table of such rows. Returns how many keys are new."""
    new, mask = 0, np.uint64(len(table) - 1)
    for i in range(len(entries)):
        key = entries[i, 0]
        slot = key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(34) & mask
        while table[slot, 0] != key and table[slot, 1]:
            slot = slot + np.uint64(1) & mask
        new += not table[slot, 1]
        table[slot, 0] = key
        table[slot, 1] += entries[i, 1]
    return new

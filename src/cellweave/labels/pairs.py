"""Pairs of labels that overlap or touch."""

import numba
import numpy as np


def overlaps(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pair of a label in `a` and one in `b` that share voxels, and how many, sorted by pair.

    Pairs with the background are included, so the counts add up to the size of the arrays.
    """
    if a.shape != b.shape:
        raise ValueError(f"The arrays have shapes {a.shape} and {b.shape}; they must be the same.")
    return _pairs(a.ravel(), b.ravel(), False)


def contacts(labels: np.ndarray, *, skip_first_plane: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of labels of a ZYX volume that share voxel faces.

    With `skip_first_plane`, the first plane only borders the second: it is the last one of the slab before.

    Returns
    -------
    pairs : ndarray, shape (M, 2)
        The smaller label first, sorted. The background is left out.
    faces : ndarray, shape (M, 3)
        The faces shared between neighbours along z, y and x.
    """
    # A margin of background keeps the end of one row or plane from touching the start of the next.
    padded = np.pad(labels, ((0, 0), (0, 1), (0, 1)))
    flat, plane = padded.ravel(), padded.shape[1] * padded.shape[2]
    own = flat[plane:] if skip_first_plane else flat
    pairs, faces = [], []
    for axis, (voxels, shift) in enumerate([(flat, plane), (own, padded.shape[2]), (own, 1)]):
        a, b, counts = _pairs(voxels[:-shift], voxels[shift:], True)
        pairs.append(np.column_stack([np.minimum(a, b), np.maximum(a, b)]))
        faces.append(np.outer(counts, np.arange(3) == axis))
    return add_up_pairs(np.concatenate(pairs), np.concatenate(faces))


def add_up_pairs(pairs: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of `pairs`, sorted, with the sum of the rows of `counts` for each."""
    keys = pairs[:, 0].astype(np.uint64) << 32 | pairs[:, 1].astype(np.uint64)
    order = np.argsort(keys)
    _, starts = np.unique(keys[order], return_index=True)
    return pairs[order[starts]], np.add.reduceat(counts[order], starts)


def _pairs(a: np.ndarray, b: np.ndarray, touching: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bits = 12
    while not _fill(a, b, touching, bits, table := np.zeros((2**bits, 2), np.uint64)):
        bits += 3
    table = table[table[:, 1] > 0]
    keys, counts = table[np.argsort(table[:, 0])].T
    return (keys >> 32).astype(np.int64), (keys & 0xFFFFFFFF).astype(np.int64), counts.astype(np.int64)


@numba.njit(cache=True, nogil=True)
def _fill(a: np.ndarray, b: np.ndarray, touching: bool, bits: int, table: np.ndarray) -> bool:
    """Count runs of equal pairs into a hash table of (key, count). False if it gets half full."""
    room, start = len(table) // 2, 0
    for i in range(1, a.size + 1):
        if i < a.size and a[i] == a[start] and b[i] == b[start]:
            continue
        if not touching or (a[start] != b[start] and a[start] > 0 and b[start] > 0):
            key = np.uint64(a[start]) << np.uint64(32) | np.uint64(b[start])
            slot = np.int64(key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))
            while table[slot, 1] and table[slot, 0] != key:
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot, 1]:
                room -= 1
                if not room:
                    return False
            table[slot, 0] = key
            table[slot, 1] += np.uint64(i - start)
        start = i
    return True

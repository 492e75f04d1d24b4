"""Counting the large components at every threshold, in one sweep from bright to dark.

Most voxels are background noise, which is kept out of the voxel-by-voxel work in two ways. While the
foreground is sparse, noise forms specks, and a speck at one threshold is a speck at every higher one. Once it
is dense, noise forms one giant component, which can be grown 64 voxels at a time.
"""

import numba
import numpy as np

from cellweave.isolation.bits import lowest, ones
from cellweave.isolation.components import Components
from cellweave.isolation.masks import ONE, TOP, Mask

_SPARSE = 0.29  # random voxels join into a giant component from a share of 0.31


def count_objects(
    levels: np.ndarray, thresholds: np.ndarray, foreground: np.ndarray, min_size: int
) -> np.ndarray:
    """Return, for each of the rising thresholds, how many components have more than `min_size` voxels.

    `levels` is uint8, and `foreground` has the number of voxels above each threshold.
    """
    counts = np.zeros(len(thresholds), np.int64)
    dense = min(int((foreground > _SPARSE * levels.size).sum()), len(thresholds) - 1)
    parts = Components(Mask.above(levels, int(thresholds[dense])))
    counts[dense:] = _add_voxels(levels, parts.select(parts.sizes > min_size).words, min_size)[
        thresholds[dense:] + 1
    ]
    giant = parts.one(parts.sizes.argmax()) if parts.sizes.size else parts.mask
    for i in reversed(range(dense)):
        if foreground[i] == foreground[i + 1]:
            counts[i] = counts[i + 1]
        else:
            counts[i], giant = _count_around(Mask.above(levels, int(thresholds[i])), giant, min_size)
    return counts


def _count_around(mask: Mask, giant: Mask, min_size: int) -> tuple[int, Mask]:
    """Count the large components of `mask`, given a connected part of it. Also return the largest."""
    giant = Mask(_flood(giant.words, mask.words), mask.width)
    rest = Components(mask - giant)
    joins = rest.touching(giant.dilated(cube=False))
    giant = giant | rest.select(joins)
    size, others = giant.count(), np.where(joins, 0, rest.sizes)
    count = int((others > min_size).sum()) + (size > min_size)
    return count, rest.one(others.argmax()) if others.max(initial=0) > size else giant


@numba.njit(cache=True, nogil=True)
def _flood(seeds: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Spread `seeds` within `room`, forwards and then backwards. That reaches most of what is connected."""
    depth, height, per_row = room.shape
    out = seeds.copy()
    for step in (1, -1):
        for i in range(depth):
            for j in range(height):
                z, y = (i, j) if step > 0 else (depth - 1 - i, height - 1 - j)
                before_z, before_y = min(max(z - step, 0), depth - 1), min(max(y - step, 0), height - 1)
                for k in range(per_row):
                    free = room[z, y, k]
                    word = (out[z, y, k] | out[before_z, y, k] | out[z, before_y, k]) & free
                    word |= (free + word ^ free) & free  # a carry runs to the end of each seeded run
                    word |= word >> ONE & free
                    out[z, y, k] = word | word >> ONE & free
    return out


@numba.njit(cache=True, nogil=True)
def _by_level(levels: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mask's bit positions sorted by level, where each level starts, and the bits before each word."""
    rows, per_row = levels.reshape(-1, levels.shape[2]), words.shape[2]
    flat = words.ravel()
    rank, bounds = np.zeros(flat.size + 1, np.uint32), np.zeros(258, np.int64)
    for i in range(flat.size):
        rank[i + 1] = rank[i] + ones(flat[i])
    order = np.empty(rank[-1], np.uint32)
    for placing in (False, True):
        for i in np.flatnonzero(flat):
            word, row, x = flat[i], i // per_row, i % per_row * 64
            while word:
                level = np.int64(rows[row, x + lowest(word)])
                if placing:
                    order[bounds[level + 1]] = i * 64 + lowest(word)
                bounds[level + 2 - placing] += 1
                word &= word - ONE
        if not placing:
            bounds = np.cumsum(bounds)
    return order, bounds, rank


@numba.njit(cache=True, nogil=True)
def _add_voxels(levels: np.ndarray, words: np.ndarray, min_size: int) -> np.ndarray:
    """Return, for each level, the number of large components among the mask's voxels of that level or more."""
    order, bounds, rank = _by_level(levels, words)
    flat, row = words.ravel(), np.uint32(words.shape[2] * 64)
    plane, end = np.uint32(row * words.shape[1]), flat.size * 64
    added = np.zeros_like(flat)
    parent = np.full(order.size, -1, np.int32)  # a root holds minus its size
    counts, large = np.zeros(257, np.int64), 0
    for level in range(255, -1, -1):
        for at in order[bounds[level] : bounds[level + 1]]:
            x, in_plane = at % row, at % plane
            inside = (
                x > 0,
                x + 1 < row,
                in_plane >= row,
                in_plane + row < plane,
                at >= plane,
                at + plane < end,
            )
            steps = (-1, 1, -np.int64(row), np.int64(row), -np.int64(plane), np.int64(plane))
            bit = ONE << (np.uint64(at) & TOP)
            added[at >> 6] |= bit
            root = np.int64(rank[at >> 6]) + ones(flat[at >> 6] & bit - ONE)
            large += min_size < 1
            for side in range(6):
                near = np.uint64(at + steps[side])
                i, bit = near >> np.uint64(6), ONE << (near & TOP)
                if not (inside[side] and added[i] & bit):
                    continue
                other = np.int64(rank[i]) + ones(flat[i] & bit - ONE)
                while parent[other] >= 0:
                    up = parent[other]
                    if parent[up] >= 0:
                        parent[other] = parent[up]
                    other = up
                if other != root:
                    a, b = -parent[root], -parent[other]
                    large += np.int64(a + b > min_size) - (a > min_size) - (b > min_size)
                    if a < b:
                        root, other = other, root
                    parent[root], parent[other] = -(a + b), root
        counts[level] = large
    return counts

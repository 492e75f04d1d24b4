"""Counting the large components at every threshold, in one sweep from bright to dark.

Most voxels are background noise, which is kept out of the voxel-by-voxel work in two ways. While the
foreground is sparse, noise forms specks, and a speck at one threshold is a speck at every higher one. Once it
is dense, noise forms one giant component, which is grown 64 voxels at a time until it leaves no room
for another.
"""

from itertools import cycle

import numba
import numpy as np

from cellweave.isolation.bits import lowest, ones
from cellweave.isolation.components import Components, largest
from cellweave.isolation.masks import ONE, TOP, Mask
from cellweave.threads import in_threads

_SPARSE = 0.32  # random voxels join into a giant component from a share of 0.31


def count_objects(
    levels: np.ndarray, thresholds: np.ndarray, foreground: np.ndarray, min_size: int
) -> np.ndarray:
    """Return, for each of the rising thresholds, how many components have more than `min_size` voxels.

    `levels` is uint8, and `foreground` has the number of voxels above each threshold.
    """
    dense = min(int((foreground > _SPARSE * levels.size).sum()), len(thresholds) - 1)
    parts = Components(Mask.above(levels, int(thresholds[dense])))
    large = parts.select(parts.sizes > min_size)
    del parts

    def upwards() -> np.ndarray:
        return _add_voxels(*_by_level(levels, large.words), large.words, min_size)[thresholds[dense:] + 1]

    def downwards() -> np.ndarray:
        if not dense:
            return np.zeros(0, np.int64)
        return _grow_giant(levels, thresholds[:dense], foreground, largest(large), min_size)

    return np.concatenate(in_threads(lambda task: task(), [downwards, upwards]))


def _grow_giant(
    levels: np.ndarray, thresholds: np.ndarray, foreground: np.ndarray, giant: Mask, min_size: int
) -> np.ndarray:
    """Count the large components at each threshold, given voxels that are connected at the highest."""
    counts, widest = np.ones(len(thresholds), np.int64), Mask.above(levels, int(thresholds[0]))
    for i in reversed(range(len(thresholds))):
        if i + 1 < len(thresholds) and foreground[i] == foreground[i + 1]:
            counts[i] = counts[i + 1]
            continue
        mask = Mask.above(levels, int(thresholds[i])) if i else widest
        giant, size = _flooded(giant, mask)
        reach = giant.dilated(cube=False)
        # Any other component lies beyond the giant's reach. With no room there, it is alone from here down.
        room = widest - reach
        if (
            size > min_size
            and room.count() < 0.1 * levels.size
            and not (Components(room).sizes > min_size).any()
        ):
            break
        rest = Components(mask - giant)
        joins = rest.touching(reach)
        size += int(rest.sizes[joins].sum())
        others = rest.sizes * ~joins
        counts[i] = (others > min_size).sum() + (size > min_size)
        if others.max(initial=0) > size:
            giant = rest.one(others.argmax())
    return counts


def _flooded(seeds: Mask, room: Mask) -> tuple[Mask, int]:
    """Spread seeds within `room` for as long as that is cheaper than labelling. Also return their number."""
    words, gain, size, total = seeds.words.copy(), 0, seeds.count(), room.count()
    for step in cycle((1, -1)):
        before, gain = gain, _flood(words, room.words, step) - size
        size += gain
        if min(total - size, gain if gain <= before else total) <= words.size // 3:
            break
    return Mask(words, room.width), size


@numba.njit(cache=True, nogil=True)
def _flood(seeds: np.ndarray, room: np.ndarray, step: int) -> int:
    """Spread `seeds` within `room` in one pass, forwards or backwards. Returns their new number."""
    depth, height, per_row = room.shape
    count = 0
    for i in range(depth):
        for j in range(height):
            z, y = (i, j) if step > 0 else (depth - 1 - i, height - 1 - j)
            last_z, last_y = np.uint64(z - step * (i > 0)), np.uint64(y - step * (j > 0))
            at_z, at_y, carry = np.uint64(z), np.uint64(y), np.uint64(0)
            for k in range(per_row):
                free = room[at_z, at_y, k]
                word = seeds[at_z, at_y, k] | seeds[at_z, last_y, k] | seeds[last_z, at_y, k] | carry
                word = (word | (seeds[at_z, at_y, k + 1] << TOP if k + 1 < per_row else word)) & free
                word |= (free + word ^ free) & free  # adding carries to the end of each run
                carry = word >> TOP
                word |= word >> ONE & free
                word |= word >> np.uint64(2) & free & free >> ONE
                seeds[at_z, at_y, k] = word
                count += ones(word)
    return count


def _by_level(levels: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mask's bit positions sorted by level, each level's start, and the bits before each word."""
    rank = np.zeros(words.size + 1, np.uint32)
    np.cumsum(np.bitwise_count(words.ravel()), out=rank[1:])
    order, bounds = np.empty(rank[-1], np.uint32), np.zeros(258, np.int64)
    rows = levels.reshape(-1, levels.shape[2]), words.reshape(-1, words.shape[2])
    _deal(*rows, bounds[2:], order[:0])
    np.cumsum(bounds, out=bounds)
    _deal(*rows, bounds[1:], order)
    return order, bounds, rank


@numba.njit(cache=True, nogil=True)
def _deal(levels: np.ndarray, words: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
    """One pass of a counting sort. Without room in `order`, it only counts."""
    for row in range(words.shape[0]):
        for k in range(words.shape[1]):
            word = words[row, k]
            while word:
                x = np.uint64(k * 64 + lowest(word))
                level = levels[row, x]
                if order.size:
                    order[np.uint64(places[level])] = np.uint64(row * words.shape[1] * 64) + x
                places[level] += 1
                word &= word - ONE


@numba.njit(cache=True, nogil=True)
def _add_voxels(
    order: np.ndarray, bounds: np.ndarray, rank: np.ndarray, words: np.ndarray, min_size: int
) -> np.ndarray:
    """Return, for each level, the number of large components among the voxels of that level or more."""
    flat, row = words.ravel(), np.uint32(words.shape[2] * 64)
    plane, end = np.uint32(row * words.shape[1]), flat.size * 64
    # Voxels are numbered from 1. A root holds minus its size, and a voxel that is not added yet holds 0.
    parent = np.zeros(order.size + 1, np.int32)
    counts, large, met = np.zeros(257, np.int64), np.int64(0), np.empty(7, np.int32)
    for level in range(255, -1, -1):
        for at in order[bounds[level] : bounds[level + 1]]:
            in_plane = np.uint32(at % plane)
            x = np.uint32(in_plane % row)
            # Without a branch, list the added neighbours; one step up, most are the same root.
            found, last = 0, np.int64(0)
            for step in (
                -np.int64(x > 0),
                np.int64(x + 1 < row),
                -np.int64(row) * (in_plane >= row),
                np.int64(row) * (in_plane + row < plane),
                -np.int64(plane) * (at >= plane),
                np.int64(plane) * (at + plane < end),
            ):
                near = _number(flat, rank, np.uint64(at + step))
                up = parent[near]
                other = np.int64(up) if up >= 0 else np.int64(near)
                met[np.uint64(found)] = other
                is_new = (other != 0) & (other != last)
                found, last = found + is_new, other if is_new else last
            root = _number(flat, rank, np.uint64(at))
            parent[root] = -1
            large += min_size < 1
            for i in range(found):
                top = np.uint64(met[i])
                while parent[top] > 0:
                    above = np.uint64(parent[top])
                    parent[top] = parent[above] if parent[above] > 0 else parent[top]
                    top = above
                if top != root:
                    a, b = -np.int64(parent[root]), -np.int64(parent[top])
                    large += np.int64(a + b > min_size) - (a > min_size) - (b > min_size)
                    root, top = (top, root) if a <= b else (root, top)
                    parent[root], parent[top] = -(a + b), root
        counts[level] = large
    return counts


@numba.njit(cache=True, nogil=True)
def _number(flat: np.ndarray, rank: np.ndarray, at: np.uint64) -> np.uint64:
    """Return the number from 1 of the voxel at a bit position; 0 if it is not in the mask."""
    i = at >> np.uint64(6)
    up_to = flat[i] << (TOP - (at & TOP))
    return np.uint64(rank[i] + ones(up_to)) * (up_to >> TOP)

"""The 6-connected components of a Mask, found on its runs along x and never as a volume of labels.

Runs are numbered in z, y, x order and are not stored. The run that holds a voxel is found by counting the
run starts up to it: `first` has that count for all earlier words, and one instruction adds the rest.
"""

import numba
import numpy as np

from cellweave.isolation.bits import ones
from cellweave.isolation.masks import ONE, TOP, Mask


class Components:
    """The components of a mask, numbered from 0 by their first voxel in z, y, x order."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask
        self._words = mask.words.ravel()
        self._starts, self._first = _number_runs(self._words, mask.words.shape[2])
        self._owner, count = _join_runs(self._words, self._starts, self._first, *mask.words.shape[1:])
        self.sizes = _sizes(self._words, self._starts, self._first, self._owner, count)

    def touching(self, seeds: Mask) -> np.ndarray:
        """Return for each component whether it holds one of `seeds`."""
        hit = np.zeros(len(self.sizes), bool)
        _mark(self._words & seeds.words.ravel(), self._starts, self._first, self._owner, hit)
        return hit

    def select(self, chosen: np.ndarray) -> Mask:
        """Return the components for which `chosen` is true."""
        if chosen.all():
            return self.mask
        words = _paint(self._words, self._starts, self._first, self._owner, chosen)
        return Mask(words.reshape(self.mask.words.shape), self.mask.width)

    def one(self, number: int | np.integer) -> Mask:
        """Return a single component."""
        chosen = np.zeros(len(self.sizes), bool)
        chosen[number] = True
        return self.select(chosen)


def connected_to(mask: Mask, seeds: Mask) -> Mask:
    """Return the components of `mask` that hold one of `seeds`."""
    parts = Components(mask)
    return parts.select(parts.touching(seeds))


def without_edge_objects(mask: Mask) -> Mask:
    """Delete the components that touch a side face."""
    return mask - connected_to(mask, mask.on_faces())


def filled(mask: Mask) -> Mask:
    """Fill the parts of the background that touch none of the six faces."""
    background = ~mask
    return ~connected_to(background, background.on_faces(ends=True))


def largest(mask: Mask) -> Mask:
    """Keep the component with the most voxels; of equals, the first."""
    parts = Components(mask)
    return parts.one(parts.sizes.argmax()) if parts.sizes.size else mask


@numba.njit(cache=True, nogil=True)
def _number_runs(words: np.ndarray, per_row: int) -> tuple[np.ndarray, np.ndarray]:
    starts, first = np.empty_like(words), np.empty(words.size + 1, np.int32)
    count = 0
    for row in range(0, words.size, per_row):
        carry = np.uint64(0)
        for i in range(row, row + per_row):
            starts[i] = words[i] & ~(words[i] << ONE | carry)
            carry = words[i] >> TOP
            first[i] = count
            count += ones(starts[i])
    first[-1] = count
    return starts, first


@numba.njit(cache=True, nogil=True, inline="always")
def _run(starts: np.uint64, first: np.int32, voxels: np.uint64) -> np.uint32:
    """Return the number of the run that holds the lowest of `voxels`, in a word with these run starts."""
    return np.uint32(first + ones(starts & (voxels ^ (voxels - ONE))) - 1)


@numba.njit(cache=True, nogil=True)
def _join_runs(
    words: np.ndarray, starts: np.ndarray, first: np.ndarray, height: int, per_row: int
) -> tuple[np.ndarray, int]:
    """Return each run's component, and the number of components."""
    parent = np.arange(0, first[-1], dtype=np.uint32)
    for row in range(words.size // per_row):
        for back, exists in ((per_row, row % height > 0), (per_row * height, row >= height)):
            if not exists:
                continue
            carry = np.uint64(0)
            for i in range(row * per_row, (row + 1) * per_row):
                both = words[i] & words[i - back]
                meetings = both & ~(both << ONE | carry)
                carry = both >> TOP
                while meetings:
                    a = _run(starts[i], first[i], meetings)
                    b = _run(starts[i - back], first[i - back], meetings)
                    meetings &= meetings - ONE
                    # Rem's union: climb from both runs at once, always linking to the lower number.
                    up_a, up_b = parent[a], parent[b]
                    while up_a != up_b:
                        if up_a < up_b:
                            a, b, up_a, up_b = b, a, up_b, up_a
                        parent[a] = up_b
                        if a == up_a:
                            break
                        a, up_a = up_a, parent[up_a]
    count = 0
    for run in range(parent.size):
        is_root = parent[run] == run
        parent[run] = count if is_root else parent[parent[run]]
        count += is_root
    return parent, count


@numba.njit(cache=True, nogil=True)
def _sizes(
    words: np.ndarray, starts: np.ndarray, first: np.ndarray, owner: np.ndarray, count: int
) -> np.ndarray:
    sizes = np.zeros(count, np.int32)
    for i in range(words.size):
        word = words[i]
        run = np.uint32(first[i] - np.int64(word & ~starts[i] & ONE))
        while word:
            rest = word & (word + (word & ~word + ONE))  # the carry clears the lowest run
            sizes[owner[run]] += ones(word ^ rest)
            word, run = rest, np.uint32(run + 1)
    return sizes


@numba.njit(cache=True, nogil=True)
def _mark(
    seeds: np.ndarray, starts: np.ndarray, first: np.ndarray, owner: np.ndarray, hit: np.ndarray
) -> None:
    for i in range(seeds.size):
        heads = seeds[i] & ~(seeds[i] << ONE)
        while heads:
            hit[owner[_run(starts[i], first[i], heads)]] = True
            heads &= heads - ONE


@numba.njit(cache=True, nogil=True)
def _paint(
    words: np.ndarray, starts: np.ndarray, first: np.ndarray, owner: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    out = np.empty_like(words)
    for i in range(words.size):
        word, kept = words[i], np.uint64(0)
        run = np.uint32(first[i] - np.int64(word & ~starts[i] & ONE))
        while word:
            rest = word & (word + (word & ~word + ONE))
            kept |= (word ^ rest) * np.uint64(chosen[owner[run]])
            word, run = rest, np.uint32(run + 1)
        out[i] = kept
    return out

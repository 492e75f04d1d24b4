"""Statistics of a channel over the parts of each object, from lists of their voxels."""

from dataclasses import dataclass
from functools import partial

import numba
import numpy as np

from cellweave.threads import in_threads, shares

PARTS = WHOLE, NUCLEUS, CYTOPLASM, MEMBRANE = range(4)
VALUES = TOTAL, SQUARES, MAX, MEDIAN = range(4)
"""SQUARES is the sum of squared differences from the mean."""

# An object's voxels are listed in four groups: inner cytoplasm, cytoplasm on the rim, nucleus on the rim,
# inner nucleus. In this order each part is one stretch of the list, from and to these groups.
_STRETCHES = ((0, 4), (2, 4), (0, 2), (1, 3))
_MOST_BINS, _SORTED_UP_TO = 1024, 12


@dataclass(frozen=True)
class VoxelLists:
    """The flat index of every voxel of objects 1..N, an object after another."""

    voxels: np.ndarray
    starts: np.ndarray
    order: np.ndarray
    """The objects, with those that are close together in turn, so that their pixels are in the cache."""

    @classmethod
    def of(cls, objects: np.ndarray, count: int, labels: np.ndarray, in_nucleus: np.ndarray) -> VoxelLists:
        """The rim is where `labels` changes across a voxel face, which it does not at the array's edge."""
        slabs = shares(len(labels))
        places = np.zeros((len(slabs), 4 * count), np.int64)
        voxels = np.empty(np.count_nonzero(objects), np.uint32 if objects.size < 2**32 else np.uint64)

        def sort(into: np.ndarray, slab: int) -> None:
            _sort_voxels(objects, labels, in_nucleus, slabs[slab], places[slab], into)

        in_threads(partial(sort, voxels[:0]), range(len(slabs)))
        starts = np.append(0, places.sum(axis=0).cumsum())
        places[:] = starts[:-1] + places.cumsum(axis=0) - places
        in_threads(partial(sort, voxels), range(len(slabs)))
        firsts = voxels[starts[:-1:4].clip(max=len(voxels) - 1)] if len(voxels) else np.zeros(count, int)
        z, y, x = np.unravel_index(firsts, labels.shape)
        return cls(voxels, starts, np.lexsort([x, y // 32, z // 16]))

    @property
    def counts(self) -> np.ndarray:
        """The voxels by object and part."""
        return np.column_stack([self.starts[stop::4] - self.starts[start:-1:4] for start, stop in _STRETCHES])

    def describe(self, pixels: np.ndarray, with_medians: bool) -> np.ndarray:
        """Return VALUES by object and part. Of the membrane there is only the total."""
        out = np.zeros((len(self.starts) // 4, len(PARTS), len(VALUES)))

        def work(share: tuple[int, int]) -> None:
            _describe(pixels.ravel(), self.voxels, self.starts, self.order[slice(*share)], with_medians, out)

        in_threads(work, shares(len(out)) if len(out) else [])
        return out


@numba.njit(cache=True, nogil=True)
def _sort_voxels(
    objects: np.ndarray,
    labels: np.ndarray,
    in_nucleus: np.ndarray,
    planes: tuple[int, int],
    places: np.ndarray,
    voxels: np.ndarray,
) -> None:
    """Put each voxel at its group's next place in `voxels`. If that is empty, only count in `places`."""
    depth, height, width = labels.shape
    groups, slots = np.empty(width, np.uint8), np.empty(width, np.uint32)
    for z in range(planes[0], planes[1]):
        for y in range(height):
            own, row, inner = objects[z, y], labels[z, y], in_nucleus[z, y]
            below, above = labels[max(z - 1, 0), y], labels[min(z + 1, depth - 1), y]
            before, after = labels[z, max(y - 1, 0)], labels[z, min(y + 1, height - 1)]
            for x in range(width):
                label = row[x]
                groups[x] = (
                    (below[x] != label) | (above[x] != label) | (before[x] != label) | (after[x] != label)
                )
            rest, later = row[1:], groups[1:]
            for x in range(width - 1):
                groups[x] |= row[x] != rest[x]
            for x in range(width - 1):
                later[x] |= row[x] != rest[x]
            for x in range(width):
                slots[x] = 4 * (own[x] - 1) + (groups[x] ^ 3 * inner[x])
            if not len(voxels):
                for x in range(width):
                    if own[x]:
                        places[slots[x]] += 1
                continue
            for x in range(width):
                if own[x]:
                    place = places[slots[x]]
                    voxels[np.uint64(place)], places[slots[x]] = (z * height + y) * width + x, place + 1


@numba.njit(cache=True, nogil=True)
def _describe(
    pixels: np.ndarray,
    voxels: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    with_medians: bool,
    out: np.ndarray,
) -> None:
    longest = 0
    for row in rows:
        longest = max(longest, starts[4 * row + 4] - starts[4 * row])
    values, spare = np.empty(longest), np.empty(longest + 1)
    bins, counts = np.empty(longest, np.uint16), np.empty(_MOST_BINS + 1, np.int64)
    for row in rows:
        first = starts[4 * row]
        own = voxels[first : starts[4 * row + 4]]
        for at in range(len(own)):
            values[at] = pixels[own[at]]
        for part in range(len(_STRETCHES)):
            start, stop = _STRETCHES[part]
            some = values[starts[4 * row + start] - first : starts[4 * row + stop] - first]
            if part != WHOLE and len(some) == len(own):
                for value in range(out.shape[2]):
                    out[row, part, value] = out[row, WHOLE, value]
            elif len(some):
                out[row, part, TOTAL] = total = _total(some)
                if part != MEMBRANE:
                    out[row, part, SQUARES] = _squares(some, total / len(some))
                    low, high = _range(some)
                    out[row, part, MAX] = high
                    if with_medians:
                        out[row, part, MEDIAN] = _median(some, low, high, spare, bins, counts)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _total(values: np.ndarray) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _squares(values: np.ndarray, mean: float) -> float:
    total = 0.0
    for at in range(len(values)):
        total += (values[at] - mean) ** 2
    return total


@numba.njit(cache=True, nogil=True)
def _range(values: np.ndarray) -> tuple[float, float]:
    # Compilers use vector instructions for the extremes of integers, but not of floats. Flipping all but the
    # sign bit of the negative floats gives integers in the same order.
    bits, rest = values.view(np.int64), 2**63 - 1
    low, high = rest, -rest - 1
    for at in range(len(bits)):
        ordered = bits[at] ^ (bits[at] >> 63 & rest)
        low, high = min(low, ordered), max(high, ordered)
    low, high = low ^ (low >> 63 & rest), high ^ (high >> 63 & rest)
    return np.int64(low).view(np.float64), np.int64(high).view(np.float64)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _median(
    values: np.ndarray, low: float, high: float, spare: np.ndarray, bins: np.ndarray, counts: np.ndarray
) -> float:
    """Narrow the values down to the middle bin of their histogram, again and again, until few are left."""
    lower, upper = (len(values) - 1) // 2, len(values) // 2
    while len(values) > _SORTED_UP_TO and high - low > 1e-300:
        count = min(len(values) // 4, _MOST_BINS)
        scale = count / (high - low)
        counts[: count + 1] = 0
        for at in range(len(values)):
            bins[at] = np.int32((values[at] - low) * scale)
        for at in range(len(values)):
            counts[bins[at]] += 1
        middle = 0
        while counts[middle] <= lower:
            lower, upper, middle = lower - counts[middle], upper - counts[middle], middle + 1
        if counts[middle] <= upper:  # the two middle values lie in different bins
            for at in range(len(values)):
                low = max(low, values[at] if bins[at] <= middle else low)
                high = min(high, values[at] if bins[at] > middle else high)
            return (low + high) / 2
        kept = 0
        for at in range(len(values)):
            if bins[at] == middle:
                spare[kept] = values[at]
                kept += 1
        values = spare[:kept]
        low, high = _range(values)
    if len(values) > _SORTED_UP_TO:
        return low
    for at in range(len(values)):  # an insertion sort
        value = values[at]
        while at and spare[at - 1] > value:
            spare[at], at = spare[at - 1], at - 1
        spare[at] = value
    return (spare[lower] + spare[upper]) / 2

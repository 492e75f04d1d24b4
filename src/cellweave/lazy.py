"""Arrays too large for memory, which are read by slices. Users get them as Dask arrays."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cellweave.stack import Region, Stack
from cellweave.threads import in_threads

CHUNK = (16, 256, 256)
"""The chunks of the Zarr stores that we write."""
TILE_VOXELS = 2**23

MapTasks = Callable[[Callable[[Any], Any], Sequence[Any], Callable[[float], None]], list[Any]]
"""Calls a function on each item, perhaps in other processes, and tells a callback the share that is done."""


@dataclass(frozen=True, eq=False)
class Lazy:
    """A read-only ZYX or TZYX array. Integers and slices read a part of it, and `numpy.asarray` all."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Region], np.ndarray]
    """Takes a slice per dimension, each with a start and a stop inside the array."""

    @classmethod
    def of(cls, stack: Stack, channel: int = 0) -> Lazy:
        """Return one channel of a stack at its time point."""
        return cls(stack.shape, stack.dtype, partial(stack.read, channel))

    @classmethod
    def series(cls, volumes: Sequence[Any]) -> Lazy:
        """Return ZYX volumes of one type as TZYX."""

        def read(region: Region) -> np.ndarray:
            return np.stack([volume[region[1:]] for volume in volumes[region[0]]])

        return cls((len(volumes), *volumes[0].shape), volumes[0].dtype, read)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, key: Any) -> Any:
        """Read a part. One time point of a series stays lazy."""
        if self.ndim == 4 and isinstance(key, int | np.integer):
            time = range(len(self))[key]
            return Lazy(self.shape[1:], self.dtype, lambda part: self.read((slice(time, time + 1), *part))[0])
        key = key if isinstance(key, tuple) else (key,)
        at = key.index(...) if ... in key else len(key)
        before, after = key[:at], key[at + 1 :]
        key = (*before, *[slice(None)] * (self.ndim - len(before) - len(after)), *after)
        picked = [range(length)[part] for length, part in zip(self.shape, key, strict=True)]
        spans = [part if isinstance(part, range) else range(part, part + 1) for part in picked]
        shape = [len(part) for part in picked if isinstance(part, range)]
        if any(span.step < 0 for span in spans):
            raise IndexError("Slices of a lazy array must run forwards.")
        if all(span and span.step == 1 for span in spans):
            return self.read(tuple(slice(span.start, span.stop) for span in spans)).reshape(shape)[()]
        # What the steps skip is read too, so that is done a tile at a time.
        out = np.empty(list(map(len, spans)), self.dtype)
        steps = tuple(slice(None, None, span.step) for span in spans)
        for tile in tiles(out.shape, TILE_VOXELS // math.prod(span.step for span in spans), (1, 1, 1)):
            parts = [span[part] for span, part in zip(spans, tile, strict=True)]
            out[tile] = self.read(tuple(slice(part[0], part[-1] + 1) for part in parts))[steps]
        return out.reshape(shape)

    def as_dask(self, chunk: Sequence[int] = (4 * CHUNK[0], 2 * CHUNK[1], 2 * CHUNK[2])) -> Any:
        """Return the same values as a Dask array, with ZYX chunks of this shape."""
        import dask.array  # slow to import, and most results are in memory

        chunks, empty = (1, *chunk)[-self.ndim :], np.empty((0,) * self.ndim, self.dtype)
        return dask.array.from_array(self, chunks, name=False, fancy=False, meta=empty)

    def filled(self, parts: Sequence[Region]) -> np.ndarray:
        """Return the whole array, read in `parts` on several threads."""
        whole = np.empty(self.shape, self.dtype)
        in_threads(lambda part: np.copyto(whole[part], self[part]), parts)
        return whole

    def max(self) -> Any:
        return max(self[tile].max() for tile in tiles(self.shape))


Volume = np.ndarray | Lazy
"""An array whose slices are NumPy arrays, whether it is in memory or not."""


def planes(volume: Any) -> Iterator[np.ndarray]:
    """Yield the YX planes of a ZYX or TZYX array, which is read a few at a time."""
    for slab in tiles(volume.shape, 4 * TILE_VOXELS, (1, *volume.shape[-2:])):
        yield from volume[slab].reshape(-1, *volume.shape[-2:])


def grid(shape: Sequence[int], sides: Sequence[int]) -> list[Region]:
    """Cut an array into boxes with these sides, or less at its far ends, in C order."""
    spans = [
        [slice(start, min(start + side, length)) for start in range(0, length, side)]
        for length, side in zip(shape, sides, strict=True)
    ]
    return list(itertools.product(*spans))


def tiles(shape: Sequence[int], voxels: int = 0, unit: Sequence[int] = CHUNK) -> list[Region]:
    """Cut an array into wide boxes of whole `unit`s, with about `voxels` (or TILE_VOXELS) in each."""
    sides = [max(min(side, length), 1) for side, length in zip(unit, shape[-3:], strict=True)]
    for axis in (-1, -2, -3):
        times = max((voxels or TILE_VOXELS) // math.prod(sides), 1)
        sides[axis] = max(min(sides[axis] * times, shape[axis]), 1)
    return grid(shape, [1] * (len(shape) - 3) + sides)


def lattice(region: Region, steps: Sequence[int]) -> tuple[Region, Region]:
    """Return a region's voxels in the middle of each step, and their numbers along each axis."""
    numbers = tuple(
        slice(*(-((step // 2 - end) // step) for end in (span.start, span.stop)))
        for span, step in zip(region, steps, strict=True)
    )
    spans = zip(numbers, region, steps, strict=True)
    return tuple(slice(at.start * step + step // 2, span.stop, step) for at, span, step in spans), numbers


def in_turn(work: Callable[[Any], Any], items: Sequence[Any], advance: Callable[[float], None]) -> list[Any]:
    """The `MapTasks` of a single process."""
    outcomes = []
    for item in items:
        outcomes.append(work(item))
        advance(len(outcomes) / len(items))
    return outcomes

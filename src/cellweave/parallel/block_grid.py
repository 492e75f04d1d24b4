"""Cutting a volume into overlapping blocks."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cellweave.stack import Region


@dataclass(frozen=True)
class Blocks:
    """A ZYX volume is divided into cores with these `sides`. A block is a core with a `halo` around it.

    Blocks are numbered in C order.
    """

    shape: tuple[int, ...]
    sides: tuple[int, ...]
    halo: tuple[int, ...]

    @classmethod
    def cheapest(
        cls, shape: Sequence[int], halo: Sequence[int], need: Callable[[Sequence[int]], float], room: float
    ) -> Blocks | None:
        """Return the blocks with the least overlap whose `need` is within `room` bytes, or None.

        An axis is never cut into cores that are thinner than the halo.
        """
        choices = [
            sorted({-(-length // count) for count in range(1, max(length // reach, 1) + 1)})
            for length, reach in zip(shape, halo, strict=True)
        ]
        plans = []
        for z, y in itertools.product(*choices[:2]):
            plan = partial(cls._of, shape, halo, z, y)
            fitting = bisect_right(choices[2], room, key=lambda x: need(plan(x).largest))
            plans += [plan(choices[2][fitting - 1])] if fitting else []
        return min(plans, key=lambda plan: (plan.work, len(plan)), default=None)

    @classmethod
    def _of(cls, shape: Sequence[int], halo: Sequence[int], *sides: int) -> Blocks:
        return cls(tuple(shape), sides, tuple(halo))

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-length // side) for length, side in zip(self.shape, self.sides, strict=True))

    @property
    def largest(self) -> tuple[int, ...]:
        """The shape that no block, with its halo, exceeds."""
        axes = zip(self.shape, self.sides, self.halo, self.counts, strict=True)
        return tuple(min(length, side + reach * min(count - 1, 2)) for length, side, reach, count in axes)

    @property
    def work(self) -> float:
        """About how many times each voxel is processed, because of the overlap."""
        axes = zip(self.shape, self.halo, self.counts, strict=True)
        return math.prod(1 + 2 * reach * (count - 1) / length for length, reach, count in axes)

    def __len__(self) -> int:
        return math.prod(self.counts)

    def region(self, block: int, margin: Sequence[int] = (0, 0, 0)) -> Region:
        """Return a block's core, grown by a margin and clipped to the volume."""
        axes = zip(np.unravel_index(block, self.counts), self.sides, margin, self.shape, strict=True)
        return tuple(
            slice(max(int(at) * side - reach, 0), min((int(at) + 1) * side + reach, length))
            for at, side, reach, length in axes
        )

    def meeting(self, region: Region, margin: Sequence[int] = (0, 0, 0)) -> list[int]:
        """Return the blocks whose core, with a margin, has voxels in a region."""
        places = [
            range(max((span.start - reach) // side, 0), min((span.stop - 1 + reach) // side + 1, count))
            for span, reach, side, count in zip(region, margin, self.sides, self.counts, strict=True)
        ]
        return np.ravel_multi_index(np.ix_(*places), self.counts).ravel().tolist()

    def following(self, block: int) -> dict[int, int]:
        """Return the next block along each axis that has one."""
        place = np.unravel_index(block, self.counts)
        return {
            axis: block + math.prod(self.counts[axis + 1 :])
            for axis in range(3)
            if place[axis] + 1 < self.counts[axis]
        }

"""Counting and comparing labels that do not fit in memory, a block at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cellweave.io.images import read_labels
from cellweave.labels.pairs import add_up_pairs, overlaps
from cellweave.parallel.budget import Budget
from cellweave.parallel.pool import Pool
from cellweave.stack import Region, Stack

_LEAST_BLOCK = (16, 64, 64)


def score_need(stack: Stack, shape: Sequence[int]) -> float:
    """Return the bytes for scoring labels in a part of a stack."""
    return math.prod(shape) * (32 + 10 * len(stack.channels))


@dataclass(frozen=True)
class BlockScorer:
    """Counts objects and overlaps block by block, for label volumes with the shape of `stack`."""

    stack: Stack
    regions: list[Region]
    pool: Pool

    @classmethod
    def plan(cls, stack: Stack, budget: Budget) -> BlockScorer:
        blocks = budget.blocks(stack.shape, _LEAST_BLOCK, partial(score_need, stack))
        return cls(stack, [blocks.region(block) for block in range(len(blocks))], budget.pool)

    def overlaps(self, a: Stack, b: Stack) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `overlaps` of two label volumes."""
        first, second, voxels = np.hstack(self.pool.map(partial(_overlaps, a, b), self.regions))
        pairs, shared = add_up_pairs(np.column_stack([first, second]), voxels)
        return pairs[:, 0], pairs[:, 1], shared

    def counts(self, labels: Stack) -> list[int]:
        """Return how many objects reach each block."""
        parts = self.pool.map(partial(_overlaps, labels, labels), self.regions)
        return [int(np.count_nonzero(ids)) for ids, _, _ in parts]


def _overlaps(a: Stack, b: Stack, region: Region) -> np.ndarray:
    first = read_labels(a, region)
    return np.array(overlaps(first, first if a is b else read_labels(b, region)))

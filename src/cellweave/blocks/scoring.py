"""Scoring labels that do not fit in memory, a block at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cellweave.io.images import read_labels
from cellweave.labels.pairs import add_up_pairs, overlaps
from cellweave.parallel.budget import Resources
from cellweave.parallel.pool import Pool
from cellweave.pipeline.normalise import LargeScene, sample_markers
from cellweave.quality.estimate.score import Quality, quality
from cellweave.stack import Region, Stack

_LEAST_SIDES = (16, 64, 64)


def score_need(stack: Stack, shape: Sequence[int]) -> float:
    """Return the bytes for scoring labels in a part of a stack."""
    return math.prod(shape) * (32 + 10 * len(stack.channels))


def pooled_quality(parts: Sequence[Quality], objects: Sequence[int]) -> Quality:
    """Return the mean of the blocks' scores, each weighted by its objects."""
    rows = [[part.score, *part.lost.values()] for part in parts]
    score, *lost = np.average(rows, 0, objects if any(objects) else None).tolist()
    return Quality(score, dict(zip(parts[0].lost, lost, strict=True)))


@dataclass(frozen=True)
class BlockScorer:
    """Goes through one time point of an image and of labels on its grid."""

    stack: Stack
    regions: list[Region]
    pool: Pool

    @classmethod
    def plan(cls, stack: Stack, resources: Resources) -> "BlockScorer":
        blocks = resources.plan(stack.shape, _LEAST_SIDES, partial(score_need, stack))
        return cls(stack, [blocks.region(block) for block in range(len(blocks))], resources.pool)

    def overlaps(self, a: Stack, b: Stack) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `overlaps` of two label volumes."""
        first, second, voxels = np.hstack(self.pool.map(partial(_overlaps, a, b), self.regions))
        pairs, shared = add_up_pairs(np.column_stack([first, second]), voxels)
        return pairs[:, 0], pairs[:, 1], shared

    def counts(self, labels: Stack) -> list[int]:
        """Return how many objects reach each block."""
        parts = self.pool.map(partial(_overlaps, labels, labels), self.regions)
        return [int(np.count_nonzero(ids)) for ids, _, _ in parts]

    def quality(self, labels: Stack, roles: Mapping[str, list[int]], counts: Sequence[int]) -> Quality:
        image = LargeScene.of(self.stack, roles, sample_markers(self.stack, roles, self.pool))
        return pooled_quality(self.pool.map(partial(_judge, image, labels), self.regions), counts)


def _overlaps(a: Stack, b: Stack, region: Region) -> np.ndarray:
    first = read_labels(a, region)
    return np.array(overlaps(first, first if a is b else read_labels(b, region)))


def _judge(image: LargeScene, labels: Stack, region: Region) -> Quality:
    return quality(image.block(region).channels, read_labels(labels, region), image.stack.spacing)

"""Assessing a segmentation by its image."""

import math
from collections.abc import Sequence
from functools import partial

from cellweave.lazy import Lazy, Volume
from cellweave.parallel.block_grid import Blocks
from cellweave.parallel.budget import Budget
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import Advance, step
from cellweave.quality.estimate.score import Quality, Tally, quality, tally
from cellweave.quality.estimate.verdict import verdict_of
from cellweave.regions import within

WINDOW_MARGIN = (16, 64, 64)
"""The voxels around each window in which its objects can still be seen whole."""
_NO_IMAGE = "The labels were not checked against an image. Give it with `--image` and name its channels."


def assess(found: Segmentation, image: NormalisedImage, budget: Budget) -> Segmentation:
    """Add to the details how well the labels fit the image, with the verdict and its advice."""
    if not image.roles:
        return found.with_details({"verdict": "check", "advice": [_NO_IMAGE]})
    with step("Scoring", budget.seconds) as advance:
        scored = quality_of(found.objects, image, budget, advance)
    verdict = verdict_of(scored.score)
    advice = [] if verdict == "good" else ["Some objects are doubtful. Correct them with `cellweave review`."]
    return found.with_details(
        {"quality": scored.score, "quality_lost_to": scored.lost, "verdict": verdict, "advice": advice}
    )


def quality_of(
    labels: Volume, image: NormalisedImage, budget: Budget, advance: Advance = lambda done: None
) -> Quality:
    """Return the `quality` of labels. Those on disk are read in the largest windows that fit in memory."""
    if not isinstance(labels, Lazy):
        return quality(image.stained.channels, labels, image.stained.spacing)
    windows = budget.blocks(labels.shape, WINDOW_MARGIN, partial(quality_need, len(image.roles)))
    work = partial(_tally, labels, image.part(()), windows)
    return Quality.of(budget.pool.map(work, range(len(windows)), advance))


def quality_need(roles: int, shape: Sequence[int]) -> float:
    """Return the bytes for scoring a window."""
    return math.prod(shape) * (20 + 12 * roles)


def _tally(labels: Lazy, image: NormalisedImage, windows: Blocks, number: int) -> Tally | None:
    seen = windows.region(number, windows.halo)
    if not (part := labels[seen]).any():
        return None
    return tally(
        image.part(seen).stained.channels, part, image.stack.spacing, within(windows.region(number), seen)
    )

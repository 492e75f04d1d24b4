"""Running a method on one time point: whole if it fits in memory, and otherwise in blocks."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cellweave.blocks.tasks import find_in_blocks
from cellweave.io.store.scratch import stamp
from cellweave.parallel.block_grid import Blocks
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import BASE, gigabytes, held_need, labels_need
from cellweave.pipeline.methods.protocol import Method, WidthsUm
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.pipeline.pairing import count_trimmed, pair_objects
from cellweave.pipeline.segmentation import Segmentation
from cellweave.pipeline.widths import Widths
from cellweave.progress import Advance, say, step
from cellweave.stack import Region


@dataclass(frozen=True)
class Plan:
    """How to cut a volume. One that fits in memory is a single block, and needs no files on disk."""

    blocks: Blocks
    in_memory: bool


def plan_blocks(method: Method, image: NormalisedImage, widths: Widths, budget: Budget) -> Plan:
    """Choose between the whole volume and blocks."""
    shape, need, grid = image.stack.shape, method.need(image, widths.um, budget), budget.inputs[0]
    if budget.fits(max(held_need(grid) + need(shape), labels_need(grid))):
        return Plan(Blocks(shape, shape, (0, 0, 0)), in_memory=True)
    blocks = budget.blocks(shape, method.halo(image, widths.um), need, budget.block)
    if len(blocks) > 1:
        say(
            f"In one piece this would take about {gigabytes(BASE + need(shape))}. Working in blocks "
            f"of {' × '.join(map(str, blocks.sides))} voxels, "
            f"which take {gigabytes(BASE + need(blocks.largest))} each."
        )
    if blocks.work > 2 and not budget.block:
        say(f"Their overlap makes it {blocks.work:.1f} times the work. More --memory would be faster.")
    return Plan(blocks, in_memory=False)


def run(
    method: Method,
    image: NormalisedImage,
    widths: Widths,
    plan: Plan,
    budget: Budget,
    title: str = "Segmenting",
) -> Segmentation:
    """Return the paired objects of a volume. `title` names the step for the user and in run.json."""
    blocks = plan.blocks
    if plan.in_memory:
        with step(title, budget.seconds) as advance:
            found = _find(method, image, widths.um, (), advance)
    else:
        image.read_in_parts(budget)
        middle = int(np.ravel_multi_index([count // 2 for count in blocks.counts], blocks.counts))
        method, shared = method.for_blocks(image, widths.um, blocks.region(middle, blocks.halo), budget)
        folder = budget.open_scratch() / stamp(image.stack.time, blocks, image.ranges, widths.um, shared)
        find = partial(_find, method, image.part(()), widths.um)
        found = find_in_blocks(find, blocks, folder, budget.pool, budget.seconds, title).with_details(shared)
    layout = {"blocks": len(blocks), "block_voxels": blocks.sides, "overlap_voxels": blocks.halo}
    return count_trimmed(found).with_details({**widths.details, **layout})


def _find(
    method: Method,
    image: NormalisedImage,
    widths: WidthsUm,
    region: Region,
    advance: Advance = lambda done: None,
) -> Segmentation:
    detection = method.find(image.part(region) if region else image, widths, advance)
    return replace(pair_objects(detection.objects), details=detection.details, masks=detection.masks)

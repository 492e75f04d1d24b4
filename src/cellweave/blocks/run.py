"""What `segment` and `compose` need in memory, and how they work in blocks when that is too much."""

import math
import uuid
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cellweave.blocks.grid import Blocks
from cellweave.blocks.scoring import pooled_quality
from cellweave.blocks.tasks import Method, find_in_blocks
from cellweave.composition.consensus import consensus
from cellweave.io.images import read_labels
from cellweave.io.store.scratch import stamp
from cellweave.labels.counts import boxes, sizes
from cellweave.labels.pieces import split_pieces
from cellweave.lazy import Lazy
from cellweave.models.adapters.protocol import PlaneModel
from cellweave.models.finding import find, working_pixels
from cellweave.models.layout import kinds_shown
from cellweave.models.model import Model
from cellweave.models.running import run_views
from cellweave.models.scale import Scale, choose_scales
from cellweave.models.scene import Scene, combine
from cellweave.objects import Objects
from cellweave.parallel.budget import LEAST_FOR_TILES, MOST_THREADS, Need, Resources
from cellweave.parallel.memory import BASE, gigabytes
from cellweave.pipeline.build_result import Found
from cellweave.pipeline.channels import raw_scene
from cellweave.pipeline.crop import Part
from cellweave.pipeline.normalise import LargeScene, sample_markers
from cellweave.pipeline.pairing import assemble
from cellweave.pipeline.scoring import with_quality
from cellweave.progress import say, step
from cellweave.quality.estimate.score import Quality
from cellweave.report.page import Section
from cellweave.report.quality import quality_section
from cellweave.report.scale import scale_section
from cellweave.stack import Region, Stack
from cellweave.words import counted

Views = Mapping[str, Sequence[Any]]
"""For "cells" and "nuclei": the Stack of each view's masks, or None."""

_HALO = 2.0  # in typical widths: half of a large object, and the context that the network looks at
_JUDGED_VOXELS, _LEAST_SIDE = 2**24, 64
_SAFETY = 1.1
_PLANE_BYTES = 130  # of the network's layers, for each pixel of a plane in work
_COMPOSE_BYTES, _ADAPT_BYTES = 28, 250  # per voxel
_SAMPLE_PLANES, _SAMPLE_SIDE = 9, 1024


def segment_need(
    stack: Stack, roles: int, pixels: Mapping[str, float], shape: Sequence[int] | None = None
) -> float:
    """Return the bytes for segmenting a stack, or a block of it, given its `working_pixels`."""
    shape = shape or stack.shape
    voxels = math.prod(shape)
    stages = [voxels * (10.0 + 4 * len(pixels))]  # pairing and scoring
    for pixel, kinds in Counter(pixels.values()).items():
        z, y, x = (
            1 if side == 1 else side * size / pixel for side, size in zip(shape, stack.spacing, strict=True)
        )
        maps, layers = z * y * x * 8 * kinds, y * x * _PLANE_BYTES * min(z, MOST_THREADS)
        # Cutting the maps into objects, and bringing those to the image's grid.
        stages += [maps + layers + z * y * x * 12, maps + z * y * x * 5 + voxels * 4 * len(pixels)]
    return _SAFETY * (voxels * (4 + 4 * roles) + max(stages))


def labels_need(stack: Stack) -> float:
    """Return the bytes for reading and measuring a stack's labels or stains whole."""
    return math.prod(stack.shape) * 20 + held_need(stack)


def most_need(stack: Stack, roles: Collection[str]) -> float:
    """Return the bytes that suffice to segment a stack whole, unless its objects are under 8 pixels wide."""
    pixels = dict.fromkeys(kinds_shown(roles), stack.spacing[2] / 1.5)
    return max(held_need(stack) + segment_need(stack, len(roles), pixels), LEAST_FOR_TILES)


def held_need(stack: Stack) -> float:
    """Return the bytes for the labels of the other time points, which are held until all are done."""
    return math.prod(stack.shape) * 12 * (stack.n_times - 1)


def compose_need(shape: Sequence[int], kinds: int = 1, roles: int = 0) -> float:
    """Return the bytes for composing some kinds of object, with some stains at hand."""
    return math.prod(shape) * (_COMPOSE_BYTES + 12 * (kinds - 1) + 4 * roles)


@dataclass(frozen=True)
class BlockSegmenter:
    """`segment` for a volume that does not fit, with the settings of the run."""

    network: Model
    other: PlaneModel | None
    roles: Mapping[str, list[int]]
    given: Mapping[str, float | None]
    drop: Sequence[str]
    resources: Resources
    settings: Mapping[str, Any]
    seconds: dict[str, float]

    def is_needed(self, stack: Stack, scene: Scene, widths: Mapping[str, float], volume: Stack) -> bool:
        """Tell whether a volume of a stack is too large to segment whole, now that its scale is known."""
        return not self.resources.fits(held_need(stack) + self._need(volume, scene, widths)(volume.shape))

    def _need(self, volume: Stack, scene: Scene, widths: Mapping[str, float]) -> Need:
        if self.other:
            return partial(compose_need, kinds=len(widths), roles=2 * len(self.roles))
        return partial(segment_need, volume, len(self.roles), working_pixels(scene, widths))

    def __call__(self, volume: Stack, scales: Mapping[str, Scale] | None = None) -> Found:
        resources, seconds = self.resources, self.seconds
        # A model that gives no record of its weights may have changed since an interrupted run.
        unknown = uuid.uuid4().hex if self.other and not self.other.record else ""
        resources.open_scratch(self.settings, self.network.data, unknown)
        with step("Reading", seconds) as advance:
            samples = sample_markers(volume, self.roles, resources.pool, advance)
        image = LargeScene.of(volume, self.roles, samples)
        scene = image.lazy(resources.pool)
        if scales is None:
            with step("Finding the scale", seconds):
                scales = choose_scales(self.network, scene, self.given)
        widths = {kind: scale.width for kind, scale in scales.items()}
        halo = [math.ceil(_HALO * max(widths.values()) / size) for size in volume.spacing]
        need = self._need(volume, scene, widths)
        method = partial(_segment_block, self.network, image, widths)
        if self.other:
            resources.keep_local(self.other, f"--model {self.settings['model']}")
            mixed = {
                role: combine(markers, image.ranges[role])
                if self.other.percentiles
                else np.stack(markers).sum(0, np.float32)
                for role, markers in samples.items()
            }
            method = partial(_run_model_on_block, self.other, image, mixed, widths)
        found, details = _run(
            method, volume, halo, need, resources, seconds, self.drop, (image.ranges, widths)
        )
        judged = pooled_quality(
            [Quality(d["quality"], d["quality_lost_to"]) for d in details], [d["objects"] for d in details]
        )
        more: dict[str, Any] = {f"width_of_{kind}_um": width for kind, width in widths.items()}
        more |= {"quality": judged.score, "quality_lost_to": judged.lost}
        sections = [quality_section(judged), scale_section(scales, volume.spacing[2]), *found.sections]
        return replace(found, details={**found.details, **more}, sections=sections)


def compose_in_blocks(
    views: Views, drop: Sequence[str], resources: Resources, seconds: dict[str, float]
) -> Found:
    """Compose one time point of the XY, XZ and YZ masks of each kind of object."""
    xy = next(iter(views.values()))[0]
    resources.open_scratch({kind: [view is not None for view in views[kind]] for kind in views})
    with step("Finding the scale", seconds):
        reach = math.ceil(_HALO * _mask_width(Lazy.of(xy)))
    need = partial(compose_need, kinds=len(views))
    return _run(partial(_compose_block, views), xy, [reach] * 3, need, resources, seconds, drop)[0]


def middle_part(volume: Stack, resources: Resources) -> Stack:
    """Return as much of the middle of a volume as a model can be adapted to."""
    room = (resources.memory - BASE) / _ADAPT_BYTES
    box = _box_around(np.array(volume.shape) // 2, volume.shape, volume.spacing, room)
    return Part(volume.shape, box, (1, 1, 1)).of(volume)


def _box_around(centre: np.ndarray, shape: Sequence[int], spacing: Sequence[float], voxels: float) -> Region:
    """Return a box of at most so many voxels, as near to a cube in µm as the volume allows."""
    sides = np.array(shape)
    while sides.prod() > voxels and sides.max() > _LEAST_SIDE:
        sides[np.argmax(sides * spacing * (sides > _LEAST_SIDE))] *= 0.9
    corner = np.clip(centre - sides // 2, 0, shape - sides)
    return tuple(map(slice, corner.tolist(), (corner + sides).tolist()))


def _run(
    method: Method,
    volume: Stack,
    halo: Sequence[int],
    need: Need,
    resources: Resources,
    seconds: dict[str, float],
    drop: Sequence[str] = (),
    decided: object = None,
) -> tuple[Found, list[dict[str, Any]]]:
    blocks = resources.plan(volume.shape, halo, need)
    if len(blocks) > 1:
        say(
            f"In one piece this would take about {gigabytes(BASE + need(volume.shape))}. Working in blocks "
            f"of {' × '.join(map(str, blocks.sides))} voxels, "
            f"which take {gigabytes(BASE + need(blocks.largest))} each."
        )
    if blocks.work > 2 and not resources.block:
        say(f"Their overlap makes it {blocks.work:.1f} times the work. More --memory would be faster.")
    folder = resources.open_scratch() / stamp(volume.time, blocks, decided)
    found, details = find_in_blocks(method, blocks, folder, resources.pool, seconds, drop)
    record = {"blocks": len(blocks), "block_voxels": blocks.sides, "overlap_voxels": blocks.halo}
    return replace(found, details=record, sections=[_section(blocks)]), details


def _section(blocks: Blocks) -> Section:
    return Section(
        "Blocks",
        f"The image was done in {counted(len(blocks), 'overlapping blocks')}. "
        "An object that was removed in an overlap is counted by each block that saw it.",
    )


def _segment_block(network: Model, image: LargeScene, widths: Mapping[str, float], region: Region) -> Found:
    scene = image.block(region)
    return _judged(find(network, scene, widths), scene)


def _run_model_on_block(
    model: PlaneModel,
    image: LargeScene,
    samples: Mapping[str, np.ndarray],
    widths: Mapping[str, float],
    region: Region,
) -> Found:
    scene, sides = image.block(region), int(image.stack.shape[0] > 1)
    seen = scene if model.percentiles else raw_scene(image.stack, image.roles, region)
    masks = run_views(model, seen, widths, dict.fromkeys(widths, (1, sides, sides)), samples=samples)
    return _judged({kind: consensus(masks.pop(kind)) for kind in widths}, scene)


def _judged(objects: Mapping[str, Objects], scene: Scene) -> Found:
    """Assemble a block's objects, with the quality of a sample: those around the middle one."""
    bounds = boxes(next(iter(objects.values())).labels)
    centre = bounds[len(bounds) // 2].reshape(2, 3).sum(axis=0) // 2
    box = _box_around(centre, scene.shape, scene.spacing, _JUDGED_VOXELS)
    sample = {kind: replace(found, labels=found.labels[box]) for kind, found in objects.items()}
    return with_quality(assemble(objects), sample, scene.part(box))


def _compose_block(views: Views, region: Region) -> Found:
    return assemble(
        {kind: consensus([view and read_masks(view, region) for view in views[kind]]) for kind in views}
    )


def read_masks(stack: Stack, region: Region = ()) -> np.ndarray:
    return stack.read(0, region) if stack.dtype.kind in "iu" else read_labels(stack, region)


def _mask_width(xy: Lazy) -> float:
    """Return the width in pixels of the larger masks, from windows along a diagonal of the volume."""
    areas = []
    for share in np.linspace(0, 1, _SAMPLE_PLANES + 2)[1:-1]:
        y, x = (int(share * max(side - _SAMPLE_SIDE, 0)) for side in xy.shape[1:])
        plane = xy[int(share * len(xy)), y : y + _SAMPLE_SIDE, x : x + _SAMPLE_SIDE]
        regions = (np.unique(plane, return_inverse=True)[1] + 1).astype(np.uint32)[None] * (plane != 0)
        split_pieces(regions)
        areas += sizes(regions)[1:].tolist()
    return max(math.sqrt(np.percentile(areas, 75)), 8) if areas else 32

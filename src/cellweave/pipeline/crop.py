"""Segmenting a box of the image, or a coarser copy, with the labels put back on the image's grid."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.lazy import Lazy, Volume
from cellweave.options import Numbers, parse_whole
from cellweave.pipeline.computed_stacks import computed_stack
from cellweave.pipeline.flags import on_faces
from cellweave.pipeline.segmentation import Segmentation
from cellweave.regions import common, extent, grown, within
from cellweave.stack import Region, Stack

CropLike = str | Sequence[slice] | None

_LEAST_SIDE = 64
_MARGIN_UM = 30


@dataclass(frozen=True)
class Crop:
    """A box of a ZYX volume, in which each block of `factors` voxels is replaced by its brightest."""

    shape: tuple[int, int, int]
    box: Region
    factors: tuple[int, ...]

    @classmethod
    def parse(cls, stack: Stack, crop: CropLike, downsample: Numbers) -> Crop:
        box = _parse_crop(crop, stack.shape)
        factors = parse_whole(downsample, "--downsample", 1, 64, "1,2,2") or [1, 1, 1]
        kept = (min(factor, span.stop - span.start) for factor, span in zip(factors, box, strict=True))
        return cls(stack.shape, box, tuple(kept))

    def around(self, area: Region, spacing: Sequence[float]) -> Crop:
        """Return only as much as is needed to see the objects of an area whole."""
        margins = [
            max(_LEAST_SIDE, math.ceil(_MARGIN_UM / spacing[2])) * spacing[2] / side for side in spacing
        ]
        if not all(extent(common(self.box, area))):
            raise InputError("--mask and --crop have no voxel in common. Leave one of them out.")
        return replace(self, box=common(self.box, grown(area, list(map(math.ceil, margins)), self.shape)))

    @property
    def depth(self) -> int:
        return len(range(self.box[0].start, self.box[0].stop, self.factors[0]))

    @property
    def is_cropped(self) -> bool:
        return self.box != tuple(slice(0, side) for side in self.shape)

    @property
    def settings(self) -> dict[str, object]:
        """What run.json records."""
        crop = {"crop": ",".join(f"{span.start}:{span.stop}" for span in self.box)} if self.is_cropped else {}
        return crop | ({"downsample": self.factors} if max(self.factors) > 1 else {})

    def of(self, stack: Stack) -> Stack:
        """Return this part of a volume."""
        if not self.settings:
            return stack
        spacing = np.multiply(stack.spacing, self.factors).tolist()
        shape = self.reduced(Lazy.of(stack)).shape
        part = computed_stack(stack, lambda number: self.reduced(Lazy.of(stack, number)), shape, spacing)
        return part.at(stack.time)

    def reduced(self, volume: Lazy) -> Lazy:
        """Return this part of one channel."""
        shape = tuple(-(-side // k) for side, k in zip(extent(self.box), self.factors, strict=True))
        return Lazy(shape, volume.dtype, partial(self._reduce, volume))

    def _reduce(self, volume: Lazy, region: Region) -> np.ndarray:
        window = tuple(
            slice(box.start + span.start * k, min(box.start + span.stop * k, box.stop))
            for box, span, k in zip(self.box, region, self.factors, strict=True)
        )
        part = volume.read(window)
        for axis in np.flatnonzero(np.array(self.factors) > 1):
            part = np.maximum.reduceat(part, range(0, part.shape[axis], self.factors[axis]), axis)
        return part

    def _enlarge(self, labels: Volume, region: Region) -> np.ndarray:
        """Return a region of the image's grid, from labels of this part."""
        out, part = np.zeros(extent(region), labels.dtype), common(region, self.box)
        if all(extent(part)):
            spans = zip(within(part, self.box), self.factors, strict=True)
            rows = [np.arange(span.start, span.stop) // k for span, k in spans]
            coarse = labels[tuple(slice(at[0], at[-1] + 1) for at in rows)]
            out[within(part, region)] = coarse[np.ix_(*(at - at[0] for at in rows))]
        return out

    def restore(self, found: Segmentation) -> Segmentation:
        """Return the labels of this part on the image's grid, with a flag on those that the box cuts."""
        if not self.settings:
            return found
        volumes: dict[str, Any] = {}
        for kind, labels in found.volumes.items():
            whole = Lazy(self.shape, labels.dtype, partial(self._enlarge, labels))
            volumes[kind] = whole if isinstance(labels, Lazy) else whole[:]
        if found.tissue is not None:
            volumes["tissue"] = Lazy(self.shape, found.tissue.dtype, partial(self._enlarge, found.tissue))
        cuts = [(axis, 0) for axis, span in enumerate(self.box) if span.start > 0]
        cuts += [(axis, -1) for axis, span in enumerate(self.box) if span.stop < self.shape[axis]]
        flag = {"touches_crop": on_faces(found, cuts)} if cuts else {}
        return replace(found, **volumes, columns={**found.columns, **flag}, box=self.box)


def middle_of(stack: Stack, voxels: float) -> Stack:
    """Return a box of at most so many voxels from the middle of a volume, as near to a cube as it allows."""
    shape = np.array(stack.shape)
    sides = shape.copy()
    while sides.prod() > voxels and sides.max() > _LEAST_SIDE:
        sides[np.argmax(sides * stack.spacing * (sides > _LEAST_SIDE))] *= 0.9
    corner = shape // 2 - sides // 2
    return Crop(stack.shape, tuple(map(slice, corner.tolist(), (corner + sides).tolist())), (1, 1, 1)).of(
        stack
    )


def _parse_crop(crop: CropLike, shape: Sequence[int]) -> Region:
    spans = [slice(None)] * 3 if crop is None else crop
    if isinstance(spans, str):
        typed = [re.fullmatch(r"(-?\d+)?:(-?\d+)?", part) for part in spans.replace(" ", "").split(",")]
        ends = [[None if end is None else int(end) for end in match.groups()] for match in typed if match]
        spans = [slice(*pair) for pair in ends] if all(typed) else []
    if len(spans) == 3 and all(isinstance(span, slice) and not span.step for span in spans):
        box = tuple(slice(*span.indices(side)[:2]) for span, side in zip(spans, shape, strict=True))
        if all(span.start < span.stop for span in box):
            return box
    example = ",".join(f"0:{side}" for side in shape)
    raise InputError(f"--crop is {crop}. Give START:STOP in voxels for z, y and x, within {example}.")

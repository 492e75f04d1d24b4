"""Where 2D masks come from: the built-in network, another model, or files."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cellweave.io.images import read_labels
from cellweave.labels.counts import sizes
from cellweave.labels.pieces import split_pieces
from cellweave.lazy import Lazy
from cellweave.models.adapters.protocol import PlaneModel
from cellweave.models.adapters.running import ViewMasks, run_views
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.segmenting import view_masks
from cellweave.models.stained import StainedVolume, combine
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Need, compose_need
from cellweave.pipeline.channels import read_raw
from cellweave.pipeline.methods.maps import MapsMethod
from cellweave.pipeline.methods.protocol import HALO_WIDTHS, MaskSource, Strides, WidthsUm
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.progress import Advance
from cellweave.stack import Stack

_SAMPLE_PLANES, _SAMPLE_SIDE = 9, 1024


@dataclass(frozen=True)
class NetworkMasks(MaskSource):
    """The built-in network, used as a 2D model."""

    network: Model

    def need(self, image: NormalisedImage, widths: WidthsUm, budget: Budget) -> Need:
        predicting = MapsMethod(self.network).need(image, widths, budget)
        return lambda shape: max(predicting(shape), compose_need(shape, len(widths), len(image.roles)))

    def masks(
        self, image: NormalisedImage, widths: WidthsUm, strides: Strides, advance: Advance
    ) -> ViewMasks:
        # `view_masks` stretches its labels over the volume, so a block must not be cut to the image's grid.
        stained = image.stained.part((slice(None),) * 3)
        masks: ViewMasks = {kind: [None] * 3 for kind in strides}
        views = [(kind, axis) for kind in strides for axis in range(3) if strides[kind][axis]]
        for number, (kind, axis) in enumerate(views, 1):
            masks[kind][axis] = self._masks_of_view(stained, kind, widths[kind], axis, strides[kind][axis])
            advance(number / len(views))
        return masks

    def _masks_of_view(
        self, stained: StainedVolume, kind: str, width: float, axis: int, stride: int
    ) -> np.ndarray:
        if stride == 1:
            return view_masks(self.network, stained, kind, width, [axis])[0]
        side = stained.shape[axis]
        middles = np.minimum(np.arange(0, side, stride) + stride // 2, side - 1)
        windows = [tuple(slice(at, at + 1) if a == axis else slice(None) for a in range(3)) for at in middles]
        planes = [
            view_masks(self.network, stained.part(window), kind, width, [axis])[0] for window in windows
        ]
        return np.concatenate(planes, axis).take(np.arange(side) // stride, axis)


@dataclass(frozen=True)
class ModelMasks(MaskSource):
    """Another library's model, or a user's function."""

    model: PlaneModel
    name: str
    samples: Mapping[str, np.ndarray] | None = None
    """For blocks: the voxels of each role that set the model's contrast for the whole image."""

    def need(self, image: NormalisedImage, widths: WidthsUm, budget: Budget) -> Need:
        return partial(compose_need, kinds=len(widths), roles=2 * len(image.roles))

    def masks(
        self, image: NormalisedImage, widths: WidthsUm, strides: Strides, advance: Advance
    ) -> ViewMasks:
        stained = (
            image.stained if self.model.percentiles else read_raw(image.stack, image.roles, image.region)
        )
        return run_views(self.model, stained, widths, strides, advance, self.samples)

    def for_blocks(self, image: NormalisedImage, budget: Budget) -> MaskSource:
        budget.keep_local(self.model, f"--model {self.name}")
        if self.model.percentiles:
            samples = {role: combine(markers, image.ranges[role]) for role, markers in image.samples.items()}
        else:
            samples = {role: np.stack(markers).sum(0, np.float32) for role, markers in image.samples.items()}
        return replace(self, samples=samples)


@dataclass(frozen=True)
class FileMasks(MaskSource):
    """Masks that were made elsewhere: for each kind of object, a Stack or None for each view."""

    views: Mapping[str, Sequence[Any]]

    def kinds(self, widths: WidthsUm) -> list[str]:
        return list(self.views)

    def need(self, image: NormalisedImage, widths: WidthsUm, budget: Budget) -> Need:
        return partial(compose_need, kinds=len(self.views), roles=len(image.roles))

    def halo(self, image: NormalisedImage, widths: WidthsUm) -> list[int]:
        xy = next(iter(self.views.values()))[0].at(image.stack.time)
        return [math.ceil(HALO_WIDTHS * _mask_width(Lazy.of(xy)))] * 3

    def masks(
        self, image: NormalisedImage, widths: WidthsUm, strides: Strides, advance: Advance
    ) -> ViewMasks:
        def read(series: Stack) -> np.ndarray:
            masks = series.at(image.stack.time)
            return (
                masks.read(0, image.region) if masks.dtype.kind in "iu" else read_labels(masks, image.region)
            )

        return {
            kind: [read(view) if view and n else None for view, n in zip(views, strides[kind], strict=True)]
            for kind, views in self.views.items()
        }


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

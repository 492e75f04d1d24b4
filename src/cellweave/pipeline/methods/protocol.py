"""What a method, and a source of 2D masks, must offer so that it runs whole and in blocks alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from cellweave.models.adapters.running import ViewMasks
from cellweave.objects import Objects
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Need
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.progress import Advance
from cellweave.stack import Region

HALO_WIDTHS = 2.0
"""The overlap of blocks, in typical widths: half of a large object, and the context that a network needs."""

WidthsUm = Mapping[str, float]
Strides = Mapping[str, Sequence[int]]
"""For each kind of object: segment every n-th XY, XZ and YZ plane. 0 leaves a view out."""


@dataclass(frozen=True)
class Detection:
    """The objects of each kind, not yet paired, with what the method chose and any masks to save."""

    objects: Mapping[str, Objects]
    details: Mapping[str, Any] = field(default_factory=dict)
    masks: ViewMasks | None = None


class Costs(Protocol):
    """What is needed to plan blocks."""

    def need(self, image: NormalisedImage, widths: WidthsUm, budget: Budget) -> Need:
        """Return the bytes that a part of the image takes, by its shape."""

    def halo(self, image: NormalisedImage, widths: WidthsUm) -> list[int]:
        """Return how many voxels a block must see around its core, along each axis."""
        return [math.ceil(HALO_WIDTHS * max(widths.values()) / size) for size in image.stack.spacing]


class Method(Costs, Protocol):
    """A way from an image to 3D objects. It is sent to workers, so it must survive pickling."""

    def find(self, image: NormalisedImage, widths: WidthsUm, advance: Advance) -> Detection:
        """Return the objects of an image, or of a part of one."""

    def for_blocks(
        self, image: NormalisedImage, widths: WidthsUm, sample: Region, budget: Budget
    ) -> tuple[Method, Mapping[str, Any]]:
        """Decide what all blocks must share. Return the method for them, and the details to record."""
        return self, {}


class MaskSource(Costs, Protocol):
    """Gives the 2D masks of the XY, XZ and YZ views, which a method then composes."""

    def kinds(self, widths: WidthsUm) -> list[str]:
        """Return "cells", "nuclei" or both, in that order."""
        return list(widths)

    def masks(
        self, image: NormalisedImage, widths: WidthsUm, strides: Strides, advance: Advance
    ) -> ViewMasks:
        """Return the masks of an image, or of a part of one."""

    def for_blocks(self, image: NormalisedImage, budget: Budget) -> MaskSource:
        """Return a source that treats all blocks of an image alike."""
        return self

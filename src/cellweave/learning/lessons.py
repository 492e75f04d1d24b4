"""A real image with its labels, from which a model learns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellweave.labels.depth import typical_width
from cellweave.models.builtin.layout import WIDTH
from cellweave.models.stained import StainedVolume
from cellweave.resample import nearest


@dataclass(frozen=True)
class Lesson:
    """An image with the labels of one kind of object. The network is told nothing about negative labels."""

    stained: StainedVolume
    kind: str
    labels: np.ndarray

    @cached_property
    def width(self) -> float:
        """The objects' typical width in µm."""
        pixel = self.stained.spacing[2]
        return pixel * np.nan_to_num(typical_width(nearest(self.labels, self.stained.grid(pixel))), nan=WIDTH)

    @cached_property
    def places(self) -> np.ndarray:
        """Some voxels of the objects, as indices into the flattened labels."""
        places = np.flatnonzero(self.labels > 0)
        return places[:: len(places) // 5000 + 1].copy()

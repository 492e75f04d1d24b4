"""Cutting a scene into the planes that a 2D model takes, and bringing their masks back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cellweave.resample import nearest, resample

VIEWS = ("xy", "xz", "yz")
LEAST_SIDE = 32
"""Several libraries mistake the short side of a thinner plane for its channels."""

_BATCH_PLANES = 16
_BATCH_PIXELS = 2**21


@dataclass(frozen=True)
class Slicing:
    """The planes across one axis of a volume, with square pixels, padded at their far ends if thin."""

    shape: Sequence[int]
    spacing: Sequence[float]
    axis: int
    pixel: float
    least_side: int = LEAST_SIDE

    @classmethod
    def native(cls, shape: Sequence[int], spacing: Sequence[float], axis: int) -> "Slicing":
        """Return the planes at the image's own scale, as `cellweave planes` writes them."""
        return cls(shape, spacing, axis, min(spacing[1:]))

    @classmethod
    def plain(cls, shape: Sequence[int], axis: int) -> "Slicing":
        """Return the planes just as they lie in the volume."""
        return cls(shape, (1, 1, 1), axis, 1, 1)

    @property
    def original(self) -> tuple[int, ...]:
        """A plane's rows and columns in the volume."""
        return tuple(side for axis, side in enumerate(self.shape) if axis != self.axis)

    @property
    def scaled(self) -> tuple[int, ...]:
        sides = (
            max(round(side * size / self.pixel), 1)
            for side, size in zip(self.shape, self.spacing, strict=True)
        )
        return tuple(side for axis, side in enumerate(sides) if axis != self.axis)

    @property
    def padded(self) -> tuple[int, ...]:
        return tuple(max(side, self.least_side) for side in self.scaled)

    def batches(self, indices: Sequence[int]) -> Iterator[Sequence[int]]:
        """Group planes, few enough for progress to show and for a model's maps to fit in memory."""
        count = int(np.clip(_BATCH_PIXELS // np.prod(self.padded), 1, _BATCH_PLANES))
        return (indices[start : start + count] for start in range(0, len(indices), count))

    def cut(self, volume: np.ndarray, indices: Sequence[int]) -> np.ndarray:
        """Return some planes of a volume as new NYX float32, not yet padded."""
        return resample(np.moveaxis(volume, self.axis, 0)[list(indices)], (len(indices), *self.scaled))

    def pad(self, planes: np.ndarray, dark: float = 0) -> np.ndarray:
        """Fill thin planes up with background. A mirror image would add objects and double those it cuts."""
        margins = [(0, wide - side) for wide, side in zip(self.padded, self.scaled, strict=True)]
        return np.pad(planes, [(0, 0), *margins], constant_values=dark)

    def restore(self, masks: np.ndarray) -> np.ndarray:
        """Return the masks of padded planes with the volume's rows and columns, still as NYX."""
        rows, columns = self.scaled
        return nearest(masks[:, :rows, :columns], (len(masks), *self.original))

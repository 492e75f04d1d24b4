"""Taking padding, blank planes and masked regions out of a stack, so that they do not pass for background."""

from dataclasses import dataclass

import numpy as np

from cellweave.isolation.components import connected_to
from cellweave.isolation.masks import Mask
from cellweave.padding import padding_value
from cellweave.resample import resample

_COARSE = 24  # voxels along each axis, on which the background's level is carried into a masked region


@dataclass(frozen=True)
class Unpadded:
    """The box of a stack that holds data, in which what holds none is filled in."""

    volume: np.ndarray
    box: tuple[slice, ...]
    shape: tuple[int, ...]
    """Of the whole stack."""
    masked: Mask | None = None
    """The regions within the box that were filled with background."""

    @classmethod
    def of(cls, volume: np.ndarray, box: tuple[slice, ...] | None = None) -> Unpadded:
        """Give `box` to cut a second channel as the first was cut."""
        shape, padding = volume.shape, padding_value(volume)
        if padding is None:
            box = box or tuple(slice(0, side) for side in shape)
            return cls(np.ascontiguousarray(volume[box]), box, shape)
        box = box or Mask.above(volume, padding).box()
        volume = volume[box].copy()
        _bridge_blank_planes(volume, padding)
        blank = ~Mask.above(volume, padding)
        # Dead pixels have the same value, and do no harm.
        masked = blank.eroded().dilated() | connected_to(blank, blank.on_faces())
        if not 0 < masked.count() < volume.size:
            return cls(volume, box, shape)
        _fill_with_background(volume, masked.array())
        return cls(volume, box, shape, masked)

    def restore(self, mask: Mask) -> Mask:
        """Return a mask of the box as one of the whole stack."""
        if mask.shape == self.shape:
            return mask
        whole = np.zeros(self.shape, bool)
        whole[self.box] = mask.array()
        return Mask.above(whole)


def _bridge_blank_planes(volume: np.ndarray, padding: float) -> None:
    """Give each blank plane the pixels of the nearest other, so that a lost plane does not halve the cell."""
    has_data = volume.max(axis=(1, 2)) > padding
    if (kept := np.flatnonzero(has_data)).size:
        for z in np.flatnonzero(~has_data):
            volume[z] = volume[kept[np.abs(kept - z).argmin()]]


def _fill_with_background(volume: np.ndarray, masked: np.ndarray) -> None:
    """Fill with the level of the background nearby, and with noise drawn from the background."""
    data = volume[~masked]
    low, middle = np.percentile(data[:: data.size // 200_000 + 1], (16, 50))
    background = ~masked & (volume <= middle + 3 * (middle - low))
    coarse = [min(side, _COARSE) for side in volume.shape]
    sums, weights = (resample(part, coarse) for part in (volume * background, background))
    # Far from any background, the wide blur decides; close to it, the narrow one.
    sums, weights = (
        resample(part, coarse, (1, 1, 1)) + 0.01 * resample(part, coarse, (8, 8, 8))
        for part in (sums, weights)
    )
    level = resample(sums / weights, volume.shape)
    noise = np.random.default_rng(0).choice(volume[background] - level[background], np.count_nonzero(masked))
    filling = (level[masked] + noise).clip(data.min(), data.max())
    volume[masked] = filling if volume.dtype.kind == "f" else np.rint(filling)

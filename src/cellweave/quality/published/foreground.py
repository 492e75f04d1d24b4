"""The published score's foreground: where an image shows tissue."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from cellweave.threads import in_threads

_LINES = ((0, 1), (1, 0), (1, 1), (1, -1))


def seed_from_all(channels: Sequence[np.ndarray]) -> np.ndarray:
    """Count at each voxel the channels that are above their mean. Counts up to a fifth of them become 0."""
    counts = np.zeros(channels[0].shape, np.uint16)
    for channel in channels:
        counts += channel > channel.mean(dtype=np.float64)
    return counts * (counts > round(0.2 * len(channels)))


def seed_from_stains(stains: Sequence[np.ndarray]) -> np.ndarray:
    """Mark where the sum of the nucleus, cytoplasm and membrane channels is above its slice's mean."""
    totals = (np.sum(planes, axis=0, dtype=np.float64) for planes in zip(*stains, strict=True))
    return np.stack([total > total.mean() for total in totals])


def foreground(seed: np.ndarray, areas: tuple[int, int] | None = None) -> np.ndarray:
    """Smooth a rough mask slice by slice. Gaps, and then specks, of fewer pixels than `areas` are removed."""
    gaps, specks = areas or (min(5000, seed[0].size // 10), min(1000, seed[0].size // 100))

    def one_slice(z: int) -> np.ndarray:
        tissue = seed[z] > 0
        for closing, opening in ((1, 2), (10, 3)):
            tissue = ~_dilate(~_dilate(tissue, closing), closing)
            tissue = _dilate(~_dilate(~tissue, opening), opening)
        return ~_fill(_contour(~_fill(tissue, gaps), seed[z], z), specks)

    return np.stack(in_threads(one_slice, range(len(seed))))


def _contour(background: np.ndarray, seed: np.ndarray, z: int) -> np.ndarray:
    """Take five steps of a morphological geodesic active contour.

    scikit-image's version keeps the order of its smoothing steps in a global, so its result depends on
    earlier calls.
    """
    slope_y, slope_x = _slopes(1 - seed.astype(np.int16))
    for step in range(5):
        background = background | (_dilate(background, 1.5) & (seed == 0))
        along_y, along_x = _slopes(background.astype(np.int16))
        pull = slope_y * along_y + slope_x * along_x
        background = (pull > 0) | (background & (pull == 0))
        for erode in (False, True) if (5 * z + step) % 2 == 0 else (True, False):
            background = _by_lines(background, erode)
    return background


def _slopes(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return twice `np.gradient`, which keeps it in small integers."""
    slopes = np.zeros((2, *plane.shape), np.int16)
    for values, out in ((plane, slopes[0]), (plane.T, slopes[1].T)):
        if len(values) > 1:
            out[1:-1] = values[2:] - values[:-2]
            out[0], out[-1] = 2 * (values[1] - values[0]), 2 * (values[-1] - values[-2])
    return slopes[0], slopes[1]


def _by_lines(mask: np.ndarray, erode: bool) -> np.ndarray:
    """Return the union of the erosions, or the intersection of the dilations, by four short lines."""
    rows, columns = mask.shape
    framed = np.zeros((rows + 2, columns + 2), bool)
    framed[1:-1, 1:-1] = mask
    along, across = (np.logical_and, np.logical_or) if erode else (np.logical_or, np.logical_and)
    ends = [
        along(framed[1 + y :, 1 + x :][:rows, :columns], framed[1 - y :, 1 - x :][:rows, :columns])
        for y, x in _LINES
    ]
    return along(mask, across.reduce(ends))


def _dilate(mask: np.ndarray, radius: float) -> np.ndarray:
    """Dilate by a disk: each of its rows is the mask widened along x, and moved along y."""
    out, wide, width = np.zeros_like(mask), mask.copy(), 0
    for y in range(int(radius), -1, -1):
        while width < math.isqrt(int(radius**2) - y * y):
            width += 1
            wide[:, width:] |= mask[:, :-width]
            wide[:, :-width] |= mask[:, width:]
        out[y:] |= wide[: -y or None]
        out[: -y or None] |= wide[y:]
    return out


def _fill(mask: np.ndarray, area: int) -> np.ndarray:
    holes = ndimage.label(~mask, np.ones((3, 3)))[0]
    return mask | (np.bincount(holes.ravel()) < area)[holes]

"""The peaks of a volume, and what lies around them."""

import numba
import numpy as np

_DIRECTIONS = 16


@numba.njit(cache=True, nogil=True)
def local_maxima(smooth: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return the voxels within some spans that are above their 26 neighbours. Of equals, the first is."""
    depth, height, width = smooth.shape
    found, count = np.empty((smooth.size // 4 + height + width, 3), np.int64), 0
    for z in range(spans[0, 0], spans[0, 1]):
        for y in range(spans[1, 0], spans[1, 1]):
            row, before, after = smooth[z, y], smooth[z, max(y - 1, 0)], smooth[z, min(y + 1, height - 1)]
            for x in range(spans[2, 0], spans[2, 1]):
                value = row[x]
                if value < max(row[max(x - 1, 0)], row[min(x + 1, width - 1)], before[x], after[x]):
                    continue
                is_peak = True
                for k in range(max(z - 1, 0), min(z + 2, depth)):
                    for j in range(max(y - 1, 0), min(y + 2, height)):
                        for i in range(max(x - 1, 0), min(x + 2, width)):
                            other = smooth[k, j, i]
                            is_peak &= other < value or (other == value and (k, j, i) >= (z, y, x))
                if is_peak and count < len(found):
                    found[count, 0], found[count, 1], found[count, 2] = z, y, x
                    count += 1
    return found[:count].copy()


def around(volume: np.ndarray, points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the values on a ring in each point's plane. Beyond the border, the opposite side stands in."""
    turns = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
    ring = np.rint(np.column_stack([np.sin(turns), np.cos(turns)]) * radii).astype(int)
    at, last = points[:, None, 1:], np.array(volume.shape[1:]) - 1
    places = np.where((at + ring < 0) | (at + ring > last), at - ring, at + ring).clip(0, last)
    return volume[points[:, :1], places[..., 0], places[..., 1]]


def mirrored(places: np.ndarray, sides: np.ndarray | int) -> np.ndarray:
    """Return indices, with those beyond an axis of length `sides` reflected into it."""
    return (sides - 1 - np.abs(sides - 1 - np.abs(places))).clip(0)


def beside(volume: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the values before and after some points, by side, axis and point."""
    moved = points + np.multiply.outer([-1, 1], np.eye(3, dtype=int))[:, :, None]
    return volume[*np.moveaxis(mirrored(moved, np.array(volume.shape)), -1, 0)]


def refined(volume: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return where within its voxel each peak lies, by a parabola along each axis."""
    before, after = beside(volume, peaks)
    bend = 2 * volume[*peaks.T] - before - after
    return peaks + ((after - before) / (2 * np.where(bend > 0, bend, np.inf))).clip(-0.49, 0.49).T

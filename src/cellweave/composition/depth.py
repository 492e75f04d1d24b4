"""Each voxel's distance to the outlines of its 2D regions: the height map for the watershed."""

import numba
import numpy as np

from cellweave.composition.regions import View
from cellweave.labels.basins import blur
from cellweave.threads import in_threads

_STEP = 4  # distances are bytes, in quarters of the shortest step


def voxel_proportions(views: list[View]) -> np.ndarray:
    """Return the voxel's sides, the shortest being 1, that would make the average cell round.

    This is estimated from the regions' mean chord lengths, as mask files often have no voxel size.
    """
    depth, *sides = views[0].shape

    def count(z: int) -> np.ndarray:
        """Return, along each axis, the voxels of regions in two slices and how many of them end there."""
        counts, pair = np.zeros((3, 2)), np.zeros((2, *sides), np.uint32)
        for view in views:
            view.paint(z, pair[0])
            view.paint(z + 1, pair[1])
            for axis in {0, 1, 2} - {view.axis}:
                moved = np.moveaxis(pair, axis, 0)
                ends = moved[1:] != moved[:-1]
                for inside in (moved[1:] > 0, moved[:-1] > 0):
                    counts[axis] += np.count_nonzero(inside), np.count_nonzero(inside & ends)
        return counts

    chords = np.sum(in_threads(count, np.unique(np.linspace(0, depth - 2, 8).astype(int))), axis=0)
    per_voxel = (chords[:, 1] + 1) / (chords[:, 0] + 10)
    return (per_voxel / per_voxel.min()).clip(1, 12)


def summed_depth(views: list[View], proportions: np.ndarray) -> np.ndarray:
    """Return the views' in-plane distances to the region's outline, summed and smoothed."""
    steps = np.round(proportions * _STEP).astype(int).tolist()
    distances = in_threads(lambda view: _distances(view, steps), views)
    # A power below 1 damps long distances, so one view's large region cannot hide another view's outline.
    root = np.round((np.arange(256) / 255) ** 0.75 * 21000).astype(np.uint16)
    total = np.zeros(views[0].shape, np.uint16)

    def add_up(z: int) -> None:
        for view, distance in zip(views, distances, strict=True):
            _add(total[z], np.ascontiguousarray(view.facing(distance[z])), root)

    in_threads(add_up, range(len(total)))
    for axis in np.flatnonzero(proportions < 2.5).tolist():
        blur(total, axis)
    return total


def _distances(view: View, steps: list[int]) -> np.ndarray:
    """Return city-block distances to the outlines. For the YZ view, y and x are swapped: see `facing`."""
    depth, *sides = view.shape
    out = np.empty((depth, *(sides[::-1] if view.axis == 2 else sides)), np.uint8)
    along = steps[1 if view.axis == 2 else 2]
    _distance_in_plane(
        view.lengths, view.regions, view.first_run, out, along, steps[view.axis == 0], view.axis == 0
    )
    return out


@numba.njit(cache=True, nogil=True)
def _distance_in_plane(
    lengths: np.ndarray,
    regions: np.ndarray,
    first_run: np.ndarray,
    out: np.ndarray,
    along: int,
    across: int,
    flat: bool,
) -> None:
    """A separable distance transform: first along each run, then along y if `flat`, or else along z."""
    depth, height, width = out.shape
    now, before = np.empty((height, width), np.uint32), np.empty((height, width), np.uint32)
    for sweep in range(1 if flat else 2):
        for k in range(depth):
            z = depth - 1 - k if sweep else k
            y = x = 0
            for run in range(first_run[z], first_run[z + 1]):
                length, region = int(lengths[run]), regions[run]
                line, distance = now[y, x : x + length], out[z, y, x : x + length]
                for i in range(length):
                    line[i] = region
                if not sweep:
                    left = along // 2 if x else 255
                    right = along // 2 + (length - 1) * along + (255 if x + length == width else 0)
                    for i in range(length):
                        distance[i] = min(left + i * along, right - i * along, 255 if region else 0)
                x += length
                if x == width:
                    y, x = y + 1, 0
            if flat:
                for y in range(1, height):
                    _carry(now[y - 1], now[y], out[z, y - 1], out[z, y], across)
                for y in range(height - 2, -1, -1):
                    _carry(now[y + 1], now[y], out[z, y + 1], out[z, y], across)
            elif k:
                for y in range(height):
                    _carry(before[y], now[y], out[z + 1 if sweep else z - 1, y], out[z, y], across)
            now, before = before, now


@numba.njit(cache=True, nogil=True)
def _carry(
    regions_before: np.ndarray, regions: np.ndarray, before: np.ndarray, distance: np.ndarray, step: int
) -> None:
    for i in range(len(regions)):
        distance[i] = min(distance[i], before[i] + step if regions_before[i] == regions[i] else step // 2)


@numba.njit(cache=True, nogil=True)
def _add(total: np.ndarray, distance: np.ndarray, table: np.ndarray) -> None:
    for y in range(total.shape[0]):
        for x in range(total.shape[1]):
            total[y, x] += table[distance[y, x]]

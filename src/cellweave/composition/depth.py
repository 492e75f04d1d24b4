"""Each voxel's distance to the outlines of its 2D regions: the height map for the watershed."""

import numba
import numpy as np

from cellweave.composition.regions import View, paint_runs
from cellweave.labels.basins import blur
from cellweave.threads import in_threads

_STEP = 4  # distances are bytes, in quarters of the shortest step
_ROWS_AT_ONCE, _ONE = 8, np.uint64(1)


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
            span = slice(first_run[z], first_run[z + 1])
            paint_runs(lengths[span], regions[span], now, False)
            if not sweep:
                _along_rows(now, out[z], along)
            if flat:
                for y in range(1, height):
                    _carry(now[y - 1], now[y], out[z, y - 1], out[z, y], across)
                for y in range(height - 2, -1, -1):
                    _carry(now[y + 1], now[y], out[z, y + 1], out[z, y], across)
            elif k:
                last = out[z + 1 if sweep else z - 1]
                _carry(before.reshape(-1), now.reshape(-1), last.reshape(-1), out[z].reshape(-1), across)
            now, before = before, now


@numba.njit(cache=True, nogil=True)
def _along_rows(regions: np.ndarray, distances: np.ndarray, step: int) -> None:
    """Mark the ends of the runs, and spread their distance both ways. The image's border is no outline."""
    rows, columns = regions.shape
    flat, ends = regions.reshape(-1), np.empty(regions.size + 1, np.uint8)
    after, later, distance, half = flat[1:], ends[1:], distances.reshape(-1), np.uint8(step // 2)
    for i in range(len(after)):
        later[i] = half if flat[i] != after[i] else np.uint8(255)
    ends[::columns] = 255
    for i in range(len(flat)):
        distance[i] = min(ends[i], later[i]) * (flat[i] > 0)
    # Some rows go side by side, since each step along one must wait for the step before.
    for top in range(0, rows, _ROWS_AT_ONCE):
        band = distances[top : top + _ROWS_AT_ONCE]
        for x in range(1, columns):
            left, right = np.uint64(x), np.uint64(columns - 1 - x)
            for y in range(len(band)):
                band[y, left] = min(band[y, left], band[y, left - _ONE] + step)
                band[y, right] = min(band[y, right], band[y, right + _ONE] + step)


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

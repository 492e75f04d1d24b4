"""The 2D regions of a view, run-length encoded, which takes far less memory than the masks."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse

from cellweave.composition.crossings import Crossings

_CUT_EVERY = 2**15  # pixels, so that a run's length fits 16 bits


@dataclass(frozen=True)
class View:
    """The regions of the planes across one axis, numbered from 1, plane after plane.

    Runs are stored slice by slice along z. A run stays within its plane, so runs follow x in the XY and XZ
    views, and y in the YZ view.
    """

    axis: int
    shape: tuple[int, int, int]
    lengths: np.ndarray
    regions: np.ndarray
    first_run: np.ndarray  # of each z slice
    plane: np.ndarray  # of each region
    area: np.ndarray  # of each region

    def facing(self, volume: np.ndarray) -> np.ndarray:
        """Turn a volume or a slice so that its last axis is the one that runs follow, or back again."""
        return volume.swapaxes(-1, -2) if self.axis == 2 else volume

    def runs(self, z: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the lengths and regions of the runs of one z slice."""
        span = slice(self.first_run[z], self.first_run[z + 1])
        return self.lengths[span], self.regions[span]

    def paint(self, z: int, out: np.ndarray) -> np.ndarray:
        """Write the region of each voxel of a z slice into a YX array."""
        paint_runs(*self.runs(z), out, self.axis == 2)
        return out

    def crossings(self, labels: np.ndarray, count: int) -> sparse.csr_array:
        """Return how many voxels of each label (row) lie in each region (column)."""
        counts = Crossings(len(self.area))
        for z, plane in enumerate(labels):
            counts.add(*self.runs(z), self.facing(plane))
        return sparse.csc_array(counts.columns(), (count + 1, len(self.area))).tocsr()


def read_view(masks: np.ndarray, axis: int) -> View:
    """Find the regions of a ZYX stack of 2D masks, in which each plane across `axis` has its own labels."""
    lengths, values, runs_in_line = [], [], []
    for z in range(len(masks)):
        lines = np.asarray(masks[z]).T if axis == 2 else np.asarray(masks[z])
        run_lengths, run_values, counts = _runs(lines.astype(np.int64, order="C"))
        lengths.append(run_lengths)
        values.append(run_values.astype(np.dtype(f"u{masks.dtype.itemsize}")))
        runs_in_line.append(counts)
    first_of_line = np.cumulative_sum(np.concatenate(runs_in_line), include_initial=True)
    first_run = first_of_line[:: len(lines)].copy()
    all_lengths, all_values = np.concatenate(lengths), np.concatenate(values, dtype=np.uint64)
    del lengths, values
    lines_by_plane = np.arange(len(masks) * len(lines)).reshape(len(masks), len(lines))
    lines_by_plane = np.ascontiguousarray(lines_by_plane if axis == 0 else lines_by_plane.T)
    regions, first_region = _number(all_values, first_of_line, lines_by_plane)
    plane = np.repeat(np.arange(-1, len(lines_by_plane), dtype=np.int32), np.diff(first_region, prepend=0))
    area = _areas(all_lengths, regions, len(plane))
    z, y, x = masks.shape
    return View(axis, (z, y, x), all_lengths, regions, first_run, plane, area)


def paint_all(views: list[View], z: int) -> np.ndarray:
    """Return the regions of a z slice as (3, Y, X), with 0 throughout for a view that is missing."""
    regions = np.zeros((3, *views[0].shape[1:]), np.uint32)
    for view in views:
        view.paint(z, regions[view.axis])
    return regions


@numba.njit(cache=True, nogil=True)
def _runs(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the runs' lengths and values, and how many each line has."""
    lengths, values = np.empty(lines.size, np.uint16), np.empty(lines.size, np.int64)
    stops, counts, total = np.empty(lines.shape[1], np.uint32), np.empty(len(lines), np.int64), 0
    for y in range(len(lines)):
        line, after, count, start = lines[y], lines[y, 1:], np.uint64(0), np.uint32(0)
        for i in range(len(after)):
            stops[count] = i + 1
            count += np.uint64((line[i] != after[i]) | (i & _CUT_EVERY - 1 == _CUT_EVERY - 1))
        stops[count], counts[y] = len(line), np.int64(count) + 1
        for i in range(counts[y]):
            lengths[total + i], values[total + i], start = stops[i] - start, line[start], stops[i]
        total += counts[y]
    return lengths[:total].copy(), values[:total], counts


@numba.njit(cache=True, nogil=True)
def _number(
    values: np.ndarray, first_of_line: np.ndarray, planes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Number each plane's values in the order of their first runs, so the values themselves don't matter."""
    most = 1
    for lines in planes:
        runs = 0
        for line in lines:
            runs += first_of_line[line + 1] - first_of_line[line]
        most = max(most, runs)
    bits = int(np.log2(most)) + 2
    keys, numbers = np.zeros(1 << bits, np.uint64), np.zeros(1 << bits, np.uint32)
    regions, first_region, count = np.zeros(len(values), np.uint32), np.ones(len(planes) + 1, np.int64), 1
    for plane, lines in enumerate(planes):
        for line in lines:
            for run in range(first_of_line[line], first_of_line[line + 1]):
                if values[run]:
                    slot = np.int64(values[run] * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))
                    # Slots that hold a number from an earlier plane are free.
                    while numbers[slot] >= first_region[plane] and keys[slot] != values[run]:
                        slot = (slot + 1) & (len(keys) - 1)
                    if numbers[slot] < first_region[plane]:
                        keys[slot], numbers[slot] = values[run], count
                        count += 1
                    regions[run] = numbers[slot]
        first_region[plane + 1] = count
    return regions, first_region


@numba.njit(cache=True, nogil=True)
def _areas(lengths: np.ndarray, regions: np.ndarray, count: int) -> np.ndarray:
    areas = np.zeros(count, np.uint32)
    for run in range(len(lengths)):
        areas[regions[run]] += lengths[run] * (regions[run] > 0)
    return areas


@numba.njit(cache=True, nogil=True)
def paint_runs(lengths: np.ndarray, regions: np.ndarray, out: np.ndarray, along_y: bool) -> None:
    """Write each run's step from the one before, and add those up, which needs no loop over short runs."""
    flat, at, before = out.reshape(-1), np.uint64(0), np.uint32(0)
    step = np.uint64(out.shape[1] if along_y else 1)
    for i in range(len(flat)):
        flat[i] = 0
    for run in range(len(lengths)):
        flat[at], before = regions[run] - before, regions[run]
        at += step * lengths[run]
        if at >= flat.size:
            at, before = at - np.uint64(flat.size - 1), np.uint32(0)
    if along_y:
        for y in range(1, len(out)):
            above, row = out[y - 1], out[y]
            for x in range(len(row)):
                row[x] += above[x]
    else:
        for i in range(len(flat)):
            flat[i] = before = np.uint32(before + flat[i])

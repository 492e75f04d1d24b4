"""The columns of intensities. Each channel is read once: whole, or in windows that hold objects whole."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellweave.labels.counts import box_slices, relabel, renumber
from cellweave.lazy import Lazy, MapTasks, Volume, lattice, tiles
from cellweave.measurement.statistics import (
    CYTOPLASM,
    MAX,
    MEDIAN,
    MEMBRANE,
    NUCLEUS,
    SQUARES,
    TOTAL,
    WHOLE,
    VoxelLists,
)
from cellweave.regions import common, extent, grown, within
from cellweave.stack import Region, Stack

STATS = ("mean", "total", "median", "sd", "max")
PART_NAMES = ("cell", "nucleus", "cytoplasm", "membrane")

CORE_UNIT = (64, 256, 256)
MOST_WINDOW_VOXELS = 2**25
_BACKGROUND_SAMPLES, _LEAST_BACKGROUND_SAMPLES = 2**17, 30


@dataclass(frozen=True)
class _Window:
    """A `core` of the volume, and the `region` around it in which the objects `whole` lie."""

    core: Region
    region: Region
    whole: np.ndarray
    cut: np.ndarray
    """Objects that are too large for a window, and are added up from the cores that they reach."""


@dataclass(frozen=True)
class Intensities:
    """What to measure in the channels of a stack. `inner` holds the nuclei, if the `labels` are cells."""

    stack: Stack
    labels: Volume
    inner: Volume | None
    are_cells: bool
    stats: Sequence[str]
    box: Region
    tissue: Volume | None
    """The background is measured where this and the labels are 0. Without it, there are no such columns."""

    def measure(
        self, ids: np.ndarray, boxes: np.ndarray, run: MapTasks, progress: Callable[[float], None]
    ) -> pd.DataFrame:
        """Return a row for each of the labels in use, which are given in rising order with their boxes."""
        if isinstance(self.labels, Lazy):
            parts = run(self._measure, _windows(self.labels.shape, ids, boxes), progress)
        else:
            region = grown(self.box, (1, 1, 1), self.labels.shape)
            parts = [self._measure(_Window(self.box, region, ids, ids[:0]), progress)]
        names = unique_names(self.stack.channels)
        columns = [f"{part}_{stat}" for part, _, stat in self._columns()]
        values = np.empty((len(names), len(columns) + (self.tissue is not None), len(ids)))
        for whole, rows, _, _ in parts:
            values[:, : len(columns), np.searchsorted(ids, whole)] = rows
        cut, counts, raw = (np.concatenate(one) for one in zip(*(part[2] for part in parts), strict=True))
        if len(cut):
            cut, counts, raw = _joined(cut, counts, raw)
            rows = [self._values(counts, channel) for channel in raw.swapaxes(0, 1)]
            values[:, : len(columns), np.searchsorted(ids, cut)] = rows
        if self.tissue is not None:
            columns.append("background")
            samples = np.hstack([part[3] for part in parts])
            is_enough = samples.shape[1] >= _LEAST_BACKGROUND_SAMPLES
            values[:, -1] = np.median(samples, axis=1, keepdims=True) if is_enough else np.nan
        header = [f"{column}_{name}" for name in names for column in columns]
        return pd.DataFrame(values.reshape(len(header), len(ids)).T, columns=header, copy=False)

    def _columns(self) -> list[tuple[str, int, str]]:
        parts = {"cell" if self.are_cells else "nucleus": WHOLE}
        parts |= {} if self.inner is None else {"nucleus": NUCLEUS, "cytoplasm": CYTOPLASM}
        columns = [(name, part, stat) for name, part in parts.items() for stat in self.stats]
        return columns + [("membrane", MEMBRANE, "mean")] * self.are_cells

    def _values(self, counts: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """Return the columns of one channel, from its `VoxelLists.describe`."""
        counts = np.where(counts > 0, counts, np.nan)
        stats = {
            "mean": raw[..., TOTAL] / counts,
            "total": raw[..., TOTAL],
            "median": raw[..., MEDIAN] + 0 * counts,
            "sd": np.sqrt(raw[..., SQUARES] / counts),
            "max": raw[..., MAX] + 0 * counts,
        }
        return np.array([stats[stat][:, part] for _, part, stat in self._columns()])

    def _measure(
        self, window: _Window, progress: Callable[[float], None] = lambda done: None
    ) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...], np.ndarray]:
        """Return the whole objects and their columns, the sums of the cut ones, and background pixels."""
        region, done = window.region, len(window.whole)
        labels = np.ascontiguousarray(self.labels[region])
        objects, present = renumber(labels)
        if len(window.cut) or not np.array_equal(present, window.whole):
            table = np.append(0, pd.Index(np.append(window.whole, window.cut)).get_indexer(present) + 1)
            core, every = within(window.core, region), objects
            objects = relabel(every, table * (table <= done)).astype(np.uint32)
            objects[core] = relabel(every[core], table)
        in_nucleus = np.zeros(labels.shape, bool) if self.inner is None else self.inner[region] > 0
        lists = VoxelLists.of(objects, done + len(window.cut), labels, np.ascontiguousarray(in_nucleus))
        del objects, in_nucleus
        steps = [_background_step(self.box) if side > 1 else 1 for side in extent(self.box)]
        points = lattice(common(window.core, self.box), steps)[0]
        sampled = within(points, region)
        outside = labels[sampled] == 0
        if self.tissue is not None and self.tissue is not self.labels:
            outside &= self.tissue[points] == 0
        rows, cut, samples, counts = [], [], [], lists.counts
        for number in range(len(self.stack.channels)):
            pixels = self.stack.read(number, region)
            raw = lists.describe(pixels, "median" in self.stats)
            rows.append(self._values(counts[:done], raw[:done]))
            cut.append(raw[done:].copy())
            samples.append(pixels[sampled][outside])
            progress((number + 1) / len(self.stack.channels))
        return window.whole, np.array(rows), (window.cut, counts[done:], np.stack(cut, 1)), np.array(samples)


def unique_names(channels: Sequence[str]) -> list[str]:
    """Return the channels' names for use in column names: a repeated name gets its channel's number."""
    return [f"{name}#{i}" if channels.count(name) > 1 else name for i, name in enumerate(channels)]


def intensity_columns(table: pd.DataFrame, names: Sequence[str]) -> dict[str, list[str]]:
    """Return each kind of intensity that a table has, such as "cell_mean", with its column for each name."""
    kinds = [*(f"{part}_{stat}" for part in PART_NAMES for stat in STATS), "background"]
    columns = {kind: [f"{kind}_{name}" for name in names] for kind in kinds}
    return {kind: own for kind, own in columns.items() if own and all(name in table for name in own)}


def _background_step(box: Region) -> int:
    sides = [side for side in extent(box) if side > 1] or [1]
    return min(math.ceil((math.prod(sides) / _BACKGROUND_SAMPLES) ** (1 / len(sides))), *sides)


def _windows(shape: Sequence[int], ids: np.ndarray, boxes: np.ndarray) -> list[_Window]:
    """Give each object to the core that holds its middle, the smallest first, while the window has room."""
    cores = tiles(shape, unit=CORE_UNIT)
    sides = np.array(extent(cores[0]))
    home = np.ravel_multi_index(
        ((boxes[:, :3] + boxes[:, 3:] - 1) // 2 // sides).T, -(-np.array(shape) // sides)
    )
    order = np.lexsort([(boxes[:, 3:] - boxes[:, :3]).prod(axis=1), home])
    planned, is_cut = [], np.ones(len(ids), bool)
    for core, rows in zip(
        cores, np.split(order, np.bincount(home, minlength=len(cores)).cumsum()), strict=False
    ):
        own = np.vstack([[span.start for span in core] + [span.stop for span in core], boxes[rows]])
        bounds = np.hstack([np.minimum.accumulate(own[:, :3]), np.maximum.accumulate(own[:, 3:])])
        fitting = int(((bounds[1:, 3:] - bounds[1:, :3]).prod(axis=1) <= MOST_WINDOW_VOXELS).sum())
        is_cut[rows[:fitting]] = False
        planned.append(
            (own[0], grown(box_slices(bounds[fitting]), (1, 1, 1), shape), np.sort(rows[:fitting]))
        )
    cut, large = ids[is_cut], boxes[is_cut]
    return [
        _Window(
            core, region, ids[rows], cut[((large[:, :3] < own[3:]) & (large[:, 3:] > own[:3])).all(axis=1)]
        )
        for core, (own, region, rows) in zip(cores, planned, strict=True)
    ]


def _joined(ids: np.ndarray, counts: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, ...]:
    """Add up the pieces of objects. `raw` is by piece, channel, part and value. Medians do not add up."""
    ids, rows = np.unique(ids, return_inverse=True)
    voxels, out = np.zeros((len(ids), *counts.shape[1:])), np.zeros((len(ids), *raw.shape[1:]))
    np.add.at(voxels, rows, counts)
    np.add.at(out[..., TOTAL], rows, raw[..., TOTAL])
    mean, weights = out[..., TOTAL] / voxels[:, None].clip(1), counts[:, None]
    apart = weights * (raw[..., TOTAL] / weights.clip(1) - mean[rows]) ** 2
    np.add.at(out[..., SQUARES], rows, raw[..., SQUARES] + apart)
    out[..., MAX], out[..., MEDIAN] = -np.inf, np.nan
    np.maximum.at(out[..., MAX], rows, np.where(weights > 0, raw[..., MAX], -np.inf))
    return ids, voxels, out

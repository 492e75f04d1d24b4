"""Where each object lies in its tissue: its organoid, its depth and its layer.

All of it is worked out on a coarse sample of the labels, so it costs little, and fits in memory.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.sparse import coo_array, csgraph

from cellweave.labels.counts import boxes, renumber, sizes
from cellweave.labels.nearest import nearest_labels
from cellweave.labels.pairs import contacts
from cellweave.lazy import Lazy, MapTasks, Volume, in_turn, lattice, tiles
from cellweave.measurement.neighbours import typical_distance
from cellweave.regions import common, extent, within
from cellweave.stack import Region

_MOST_SAMPLES, _MOST_PER_OBJECT = 3_000_000, 16  # whichever allows more; each takes 80 bytes
_SAMPLES_PER_WIDTH = 5
_USUAL_VOXELS = 1000  # of objects that may yet be drawn into an empty image
_SURFACE_STEPS = 0.35  # how far the true surface lies beyond the outermost points, on average


@dataclass(frozen=True)
class TissueSample:
    """The labels at the `lattice` of a box. Objects that an option removed are there too, negated."""

    labels: np.ndarray
    steps: Sequence[int]
    box: Region

    @classmethod
    def of(
        cls,
        labels: Volume,
        tissue: Volume | None,
        box: Region,
        voxels: np.ndarray,
        spacing: np.ndarray,
        offset: int,
        run: MapTasks,
    ) -> TissueSample:
        """Sample a few points across each object, as far as there is room. `voxels` has their sizes."""
        sides = np.array(extent(box))
        step = _width(np.median(voxels) if len(voxels) else _USUAL_VOXELS, spacing, sides[0] == 1)
        step /= _SAMPLES_PER_WIDTH
        most = max(_MOST_SAMPLES, _MOST_PER_OBJECT * len(voxels))
        while (sides / (steps := np.rint(step / spacing).clip(1, sides).astype(int))).prod() > most:
            step *= 1.1
        numbers = lattice(box, steps.tolist())[1]
        sample = cls(np.zeros(extent(numbers), np.int64), steps.tolist(), box)
        parts = [common(tile, box) for tile in tiles(labels.shape) if all(extent(common(tile, box)))]
        run = run if isinstance(labels, Lazy) else in_turn
        read = run(partial(_read_sample, labels, tissue, sample.steps), parts, lambda done: None)
        for part, values in zip(parts, read, strict=True):
            sample.at(part)[:] = np.where(values > 0, values + offset, values)
        return replace(
            sample, labels=sample.labels.astype(np.min_scalar_type(-np.abs(sample.labels).max() - 1))
        )

    def at(self, region: Region) -> np.ndarray:
        """Return a view of the points in a region of the box."""
        return self.labels[within(lattice(region, self.steps)[1], lattice(self.box, self.steps)[1])]

    def removed(self, shape: Sequence[int]) -> Lazy | None:
        """Return any objects that an option removed, coarsely, on the image's grid."""
        if self.labels.min() >= 0:
            return None
        return Lazy(tuple(shape), self.labels.dtype, self._read_removed)

    def _read_removed(self, region: Region) -> np.ndarray:
        numbers = lattice(self.box, self.steps)[1]
        nearest = [
            (np.arange(span.start, span.stop) // step - at.start).clip(0, at.stop - at.start - 1)
            for span, step, at in zip(region, self.steps, numbers, strict=True)
        ]
        return -self.labels[np.ix_(*nearest)].clip(max=0)

    @property
    def origin(self) -> np.ndarray:
        """The voxel of the first point."""
        return np.array([span.start for span in lattice(self.box, self.steps)[0]])


def _read_sample(labels: Volume, tissue: Volume | None, steps: Sequence[int], part: Region) -> np.ndarray:
    points = lattice(part, steps)[0]
    kept = labels[points].astype(np.int64)
    return kept if tissue is None else np.where(kept > 0, kept, -tissue[points].astype(np.int64))


def _width(voxels: float, spacing: np.ndarray, flat: bool) -> float:
    """Return the diameter of the ball, or the disc, of so many voxels."""
    size = voxels * spacing[int(flat) :].prod()
    return float(np.sqrt(4 * size / np.pi) if flat else np.cbrt(6 * size / np.pi))


def locate(
    sample: TissueSample, table: pd.DataFrame, spacing: np.ndarray, are_nuclei: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return each object's `organoid`, `depth_um` and `layer`, and the size of each organoid from 1 on.

    Objects belong together if the gap between them is small for this image. The surface is as far as a ball
    of about a cell's width rolls in from the sides of the image, so an enclosed lumen is none.
    Around nuclei there is taken to be as much cytoplasm as between them: half the usual gap.
    """
    pitch, flat = spacing * sample.steps, extent(sample.box)[0] == 1
    centres = (table[["z", "y", "x"]].to_numpy() - sample.origin) / sample.steps
    nearest = np.rint(centres).astype(int).clip(0, np.array(sample.labels.shape) - 1)
    labels, rows = _numbered(sample.labels, table["label"].to_numpy(), nearest)
    width = _width(np.median(sizes(labels)[1:]), pitch, flat)
    bounds = boxes(labels)[1:]
    gap = max(typical_distance((bounds[:, :3] + bounds[:, 3:]) / 2 * pitch, 3) - width, 0)
    radius, link = min(width + gap, 2 * width), min(width / 4 + gap, width)
    shape, (labels, corner) = labels.shape, _continued(labels, gap / pitch, radius / pitch)
    seen = tuple(slice(start, start + side) for start, side in zip(corner, shape, strict=True))
    centres, nearest = centres + corner, nearest + corner

    owners, clearance = nearest_labels(labels, pitch.tolist())
    rows = np.where(rows > 0, rows, owners[*nearest.T])
    clumps, used = np.zeros(len(bounds) + 1, np.int32), labels > 0
    clumps[labels[used]] = ndimage.label(clearance <= link)[0][used]
    organoid, kept = pd.factorize(clumps[rows])
    territory = clumps[owners]
    outside = _outside(clearance > radius, territory, seen)
    depth, layer, is_inside = np.full(len(table), np.nan), np.full(len(table), np.nan), np.ones_like(used)
    if outside.any():
        depths = _depths(outside, clearance, pitch)
        is_inside = used | (depths > 0)
        depth = ndimage.map_coordinates(depths, centres.T, order=1, mode="nearest").astype(float)
        cytoplasm = min(gap, width) / 2 if are_nuclei else 0
        depth = (depth + _SURFACE_STEPS * pitch[int(flat) :].mean() + cytoplasm).clip(0)
        if (np.array(sample.steps) == 1).all() or (pitch * (np.array(sample.steps) > 1)).max() <= width / 2:
            layer = _layers(owners * (clearance <= radius), owners[outside], len(bounds))[rows]
    filled = (
        np.bincount(territory[seen][is_inside[seen]], minlength=clumps.max() + 1)[kept]
        * pitch[int(flat) :].prod()
    )
    return pd.DataFrame({"organoid": organoid + 1, "depth_um": depth, "layer": layer}, table.index), filled


def _numbered(sample: np.ndarray, ids: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sample as labels 1..N, and the number of each id. Missed objects get a free point."""
    labels = sample.astype(np.int64)
    np.subtract(int(ids.max()), labels, out=labels, where=labels < 0)
    missed = ~np.isin(ids, labels[*centres.T]) & (labels[*centres.T] == 0)
    labels[*centres[missed].T] = ids[missed]
    labels, present = renumber(labels)
    return labels, pd.Index(present).get_indexer(ids) + 1


def _continued(labels: np.ndarray, gap: np.ndarray, radius: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Add room for the ball beyond each face, and return where the labels then start.

    What is within a gap of the face goes on into that room, so the image's border is no surface.
    """
    corner = []
    for axis in range(3):
        layers = np.moveaxis(labels, axis, 0)
        faces = [ends[: int(gap[axis]) + 1].max(axis=0, keepdims=True) for ends in (layers, layers[::-1])]
        before, after = (
            face.repeat(0 if face.all() or len(layers) == 1 else math.ceil(radius[axis]), 0) for face in faces
        )
        labels = np.moveaxis(np.concatenate([before, layers, after]), 0, axis)
        corner.append(len(before))
    return np.ascontiguousarray(labels), corner


def _outside(free: np.ndarray, territory: np.ndarray, seen: Region) -> np.ndarray:
    """Return where the ball fits, and the clefts between organoids, as far as those lead to a side.

    The ball must fit somewhere in what was `seen`, or any small bay at the border would be a surface.
    """
    passable = free.copy()
    for axis in range(3):
        own, marks = np.moveaxis(territory, axis, 0), np.moveaxis(passable, axis, 0)
        differs = own[1:] != own[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    spaces, count = ndimage.label(passable)
    is_open = np.zeros(count + 1, bool)
    is_open[spaces[:, [0, -1]]] = is_open[spaces[:, :, [0, -1]]] = True
    return (is_open & (np.bincount(spaces[seen][free[seen]], minlength=count + 1) > 0))[spaces]


def _depths(outside: np.ndarray, clearance: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """Return each point's distance from the nearest one outside, less that one's distance from the tissue."""
    numbers = np.arange(1, outside.size + 1, dtype=np.uint32).reshape(outside.shape)
    nearest, distances = nearest_labels(numbers * outside, pitch.tolist())
    distances -= clearance.ravel()[nearest - 1]
    return distances


def _layers(owners: np.ndarray, outermost: np.ndarray, count: int) -> np.ndarray:
    """Return each label's fewest steps from neighbour to neighbour to the outside, which is label 0."""
    first = np.flatnonzero(np.bincount(outermost))
    a, b = np.vstack([contacts(owners)[0], np.column_stack([0 * first, first])]).T
    graph = coo_array((np.ones(len(a)), (a.astype(np.int32), b.astype(np.int32))), shape=(count + 1,) * 2)
    steps = csgraph.dijkstra(graph, directed=False, indices=0, unweighted=True)
    return np.where(np.isfinite(steps), steps, np.nan)

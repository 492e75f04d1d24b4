"""The sums over voxels from which size, shape and contacts follow, for all labels at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

import numba
import numpy as np

from cellweave.labels.counts import DENSE_UP_TO, empty_boxes, grow_box
from cellweave.labels.dtypes import label_dtype
from cellweave.labels.marching_cubes import add_surface, case_areas
from cellweave.labels.pairs import add_up_pairs, slab_contacts
from cellweave.threads import in_threads

Runs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A run-length encoding of a slab's labels: `rows`, `columns` and `parts`.

The runs that end in row r are those from `rows[r]` to `rows[r + 1]`. For each run, `columns` holds its x,
and `parts` twice its label, plus 1 in a nucleus. Runs go along y, so that a whole row
is compared at once.
"""

MOMENTS = VOXELS, Z, Y, X, ZZ, ZY, ZX, YY, YX, XX = range(10)
"""The columns of `Sums.moments`: sums over an object's voxels of 1, the coordinates, and their products."""
ZYX, PRODUCTS = slice(Z, X + 1), [[ZZ, ZY, ZX], [ZY, YY, YX], [ZX, YX, XX]]
"""The first moments as a vector, and the second as a matrix."""
_NUCLEUS_VOXELS = len(MOMENTS)  # a further column, while the moments are being added up

SLAB_VOXELS = 2**24
_NO_PART = 2**32 - 1


@dataclass(frozen=True)
class Sums:
    """A row per label in use, in rising order. Lengths are in voxels, except for `surface`."""

    labels: np.ndarray
    moments: np.ndarray
    boxes: np.ndarray
    surface: np.ndarray
    nucleus_voxels: np.ndarray
    pairs: np.ndarray
    faces: np.ndarray
    """A row per pair of labels that touch, as `labels.pairs.contacts` gives them."""


def add_up(
    labels: np.ndarray,
    nuclei: np.ndarray | None,
    spacing: np.ndarray,
    progress: Callable[[float], None],
) -> Sums:
    """Go through the volume in slabs of planes, so the arrays need only be sliceable along z."""
    depth, height, width = labels.shape
    thickness = max(1, SLAB_VOXELS // (height * width))
    slabs = [slice(z, min(z + thickness, depth)) for z in range(0, depth, thickness)]
    top = max(int(labels[slab].max()) for slab in slabs)
    sparse = top > DENSE_UP_TO
    ids = (
        np.unique(np.concatenate([[0], *(np.unique(labels[slab]) for slab in slabs)])).astype(np.int64)
        if sparse
        else np.arange(top + 1)
    )
    moments = np.zeros((len(ids), len(MOMENTS) + 1))
    boxes, surface = empty_boxes(len(ids) - 1), np.zeros(len(ids))
    areas = case_areas(spacing) if np.isfinite(spacing).all() else None
    touching = []
    before = np.zeros((height + 2, width + 2), np.uint32)
    for slab in slabs:
        own = np.searchsorted(ids, labels[slab]) if sparse else labels[slab]
        # Add the previous slab's last plane, and a border of background, so that every surface is closed.
        framed = np.zeros((len(own) + 1 + (slab.stop == depth), height + 2, width + 2), label_dtype(len(ids)))
        framed[0], framed[1 : len(own) + 1, 1:-1, 1:-1] = before, own
        before = framed[-1]
        runs = _find_runs(
            framed, np.zeros(own.shape, bool) if nuclei is None else np.greater(nuclei[slab], 0, order="C")
        )
        tasks: list[Callable[[], Any]] = [
            partial(slab_contacts, framed),
            partial(_add_moments, *runs, own.shape, slab.start, moments, boxes),
        ]
        if areas is not None:
            tasks.insert(1, partial(add_surface, framed, areas, surface))
        touching.append(in_threads(call, tasks)[0])
        progress(slab.stop / depth)
    pairs, faces = (
        touching[0] if len(slabs) == 1 else add_up_pairs(*map(np.concatenate, zip(*touching, strict=True)))
    )
    used = np.flatnonzero(moments[1:, VOXELS]) + 1
    return Sums(
        labels=ids[used],
        moments=moments[used, : len(MOMENTS)],
        boxes=boxes[used],
        surface=surface[used],
        nucleus_voxels=moments[used, _NUCLEUS_VOXELS],
        pairs=ids[pairs],
        faces=faces,
    )


@numba.njit(cache=True, nogil=True)
def _find_runs(framed: np.ndarray, in_nucleus: np.ndarray) -> Runs:
    depth, height, width = in_nucleus.shape
    # Room for the most runs that there can be; memory that is never written to costs nothing.
    columns, parts = np.empty(in_nucleus.size, np.uint32), np.empty(in_nucleus.size, np.uint32)
    rows, lines, count = np.zeros(depth * height + 1, np.int64), np.empty((2, width), np.uint32), 0
    for z in range(depth):
        for y in range(height + 1):
            line, above = lines[y & 1], lines[1 - y & 1]
            for x in range(width):
                line[x] = 2 * framed[z + 1, y + 1, x + 1] + in_nucleus[z, y, x] if y < height else _NO_PART
            if y > 0:
                for x in range(width):
                    columns[np.uint64(count)], parts[np.uint64(count)] = x, above[x]
                    count += line[x] != above[x]
                rows[z * height + y] = count
    return rows, columns[:count], parts[:count]


@numba.njit(cache=True, nogil=True)
def _add_moments(
    rows: np.ndarray,
    columns: np.ndarray,
    parts: np.ndarray,
    shape: tuple[int, int, int],
    first_plane: int,
    moments: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Add each run to its label's box, moments and count of voxels in a nucleus."""
    starts = np.zeros(shape[2], np.int64)
    for row in range(len(rows) - 1):
        plane, stop = first_plane + row // shape[1], row % shape[1] + 1
        for run in range(np.uint64(rows[row]), np.uint64(rows[row + 1])):
            label, column = parts[run] >> 1, columns[run]
            start, starts[column] = starts[column], 0 if stop == shape[1] else stop
            n, z, y, x = float(stop - start), float(plane), (start + stop - 1) / 2, float(column)
            moments[label, VOXELS] += n
            moments[label, Z] += n * z
            moments[label, Y] += n * y
            moments[label, X] += n * x
            moments[label, ZZ] += n * (z * z)
            moments[label, ZY] += n * (z * y)
            moments[label, ZX] += n * (z * x)
            moments[label, YY] += n * (y * y + (n * n - 1) / 12)  # the run's mean y squared, and its variance
            moments[label, YX] += n * (y * x)
            moments[label, XX] += n * (x * x)
            moments[label, _NUCLEUS_VOXELS] += n * float(parts[run] & 1)
            grow_box(boxes, label, (plane, start, int(x)), (plane + 1, stop, int(x) + 1))

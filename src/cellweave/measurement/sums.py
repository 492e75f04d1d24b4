"""The sums over voxels from which every measurement follows, for all labels at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numba
import numpy as np

from cellweave.labels.counts import DENSE_UP_TO, empty_boxes, grow_boxes
from cellweave.labels.pairs import add_up_pairs, contacts
from cellweave.measurement.cubes import case_areas

ReadPlanes = Callable[[slice], np.ndarray]
"""Takes a slice along z, and returns those planes of one channel."""

SLAB_VOXELS = 2**24


@dataclass(frozen=True)
class Sums:
    """A row per label in use, in rising order. Lengths are in voxels, except for `surface`."""

    labels: np.ndarray
    moments: np.ndarray
    """Sums of 1, z, y, x, zz, zy, zx, yy, yx, xx."""
    boxes: np.ndarray
    surface: np.ndarray
    nucleus_voxels: np.ndarray
    totals: np.ndarray
    """Intensity by channel, label, and outside (0) or inside (1) a nucleus."""
    pairs: np.ndarray
    faces: np.ndarray


def add_up(
    labels: np.ndarray,
    nuclei: np.ndarray | None,
    spacing: np.ndarray,
    channels: Sequence[ReadPlanes],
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
    moments, boxes, surface = np.zeros((len(ids), 10)), empty_boxes(len(ids) - 1), np.zeros(len(ids))
    totals = np.zeros((len(channels) + 1, len(ids), 2))  # the last counts voxels
    areas = case_areas(spacing) if np.isfinite(spacing).all() else None
    touching = []
    before = np.zeros((1, height, width), np.uint32)
    for slab in slabs:
        own = np.searchsorted(ids, labels[slab]) if sparse else labels[slab]
        joined = np.concatenate([before, own], dtype=np.uint32, casting="unsafe")
        own, before = joined[1:], joined[-1:]
        _add_moments(own, slab.start, moments)
        grow_boxes(own, slab.start, boxes)
        touching.append(contacts(joined, skip_first_plane=True))
        if areas is not None:
            _add_surface(np.pad(joined, ((0, slab.stop == depth), (1, 1), (1, 1))), areas, surface)
        if nuclei is not None or channels:
            starts, parts = _runs(own, None if nuclei is None else nuclei[slab] > 0)
            totals[-1] += np.bincount(parts, np.diff(starts), minlength=2 * len(ids)).reshape(-1, 2)
            for read, total in zip(channels, totals, strict=False):
                _add_totals(read(slab).ravel(), starts, parts, total.ravel())
        progress(slab.stop / depth)
    pairs, faces = add_up_pairs(*map(np.concatenate, zip(*touching, strict=True)))
    used = np.flatnonzero(moments[:, 0])
    return Sums(
        ids[used],
        moments[used],
        boxes[used],
        surface[used],
        totals[-1, used, 1],
        totals[:-1, used],
        ids[pairs],
        faces,
    )


def _runs(labels: np.ndarray, in_nucleus: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds of the runs of voxels in one part, and each run's part: 2 * label + in nucleus."""
    parts = (2 * labels if in_nucleus is None else 2 * labels + in_nucleus).ravel()
    starts = np.flatnonzero(np.concatenate([[True], parts[1:] != parts[:-1], [True]]))
    return starts, parts[starts[:-1]]


@numba.njit(cache=True, nogil=True)
def _add_totals(pixels: np.ndarray, starts: np.ndarray, parts: np.ndarray, totals: np.ndarray) -> None:
    for run in range(parts.size):
        if parts[run] > 1:
            total = 0.0
            for i in range(starts[run], starts[run + 1]):
                total += pixels[i]
            totals[parts[run]] += total


@numba.njit(cache=True, nogil=True)
def _add_moments(labels: np.ndarray, first_plane: int, moments: np.ndarray) -> None:
    depth, height, width = labels.shape
    for plane in range(depth):
        z = first_plane + plane
        for y in range(height):
            row, start = labels[plane, y], 0
            for stop in range(1, width + 1):
                if stop < width and row[stop] == row[start]:
                    continue
                if row[start]:
                    n, x = float(stop - start), (start + stop - 1) / 2
                    terms = (1.0, 1.0 * z, 1.0 * y, x, 1.0 * z * z, 1.0 * z * y, z * x, 1.0 * y * y, y * x)
                    for k in range(9):
                        moments[row[start], k] += n * terms[k]
                    moments[row[start], 9] += n * x * x + n * (n * n - 1) / 12
                start = stop


@numba.njit(cache=True, nogil=True)
def _add_surface(labels: np.ndarray, areas: np.ndarray, surface: np.ndarray) -> None:
    """Give each label in each cube of eight voxels the area of its marching-cubes case."""
    for z in range(labels.shape[0] - 1):
        for y in range(labels.shape[1] - 1):
            a, b, c, d = labels[z, y], labels[z, y + 1], labels[z + 1, y], labels[z + 1, y + 1]
            for x in range(labels.shape[2] - 1):
                corners = (a[x], a[x + 1], b[x], b[x + 1], c[x], c[x + 1], d[x], d[x + 1])
                label, seen = corners[0], 0
                while seen != 255:
                    case = 0
                    for k in range(8):
                        case |= (corners[k] == label) << k
                    if case == 255:
                        break
                    surface[label] += areas[case]
                    seen |= case
                    for k in range(8):
                        if not seen >> k & 1:
                            label = corners[k]

"""The sums behind the measurements, a tile at a time, for labels that are too large to read."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
from numpy.typing import ArrayLike

from cellweave.labels.counts import empty_boxes, renumber
from cellweave.labels.marching_cubes import add_surface, case_areas
from cellweave.labels.pairs import add_up_pairs, overlaps
from cellweave.lazy import Lazy
from cellweave.measurement.sums import MOMENTS, Sums, add_up
from cellweave.stack import Region

_ROWS, _COLUMNS = np.triu_indices(4)


def add_up_tile(labels: Lazy, nuclei: Lazy | None, spacing: np.ndarray, tile: Region) -> Sums:
    """Return a tile's sums. Surfaces and contacts on the border of two tiles count for the later one."""
    corner = np.array([span.start for span in tile])
    local, ids = renumber(labels[tuple(slice(max(span.start - 1, 0), span.stop) for span in tile)])
    ids = np.append(0, ids)
    ends = [(span.start == 0, span.stop == length) for span, length in zip(tile, labels.shape, strict=True)]
    framed = np.pad(local, np.array(ends, int))
    inner = tuple(slice(1, 1 + span.stop - span.start) for span in tile)
    own = add_up(
        framed[inner], None if nuclei is None else nuclei[tile], np.full(3, np.nan), lambda done: None
    )
    inside = replace(moved(own, corner), labels=ids[own.labels], pairs=ids[own.pairs])
    surface = np.zeros(len(ids))
    if np.isfinite(spacing).all():
        add_surface(framed, case_areas(spacing), surface)
    pairs, faces = [], []
    for axis in range(3):
        a, b, shared = overlaps(*(framed[*inner[:axis], at, *inner[axis + 1 :]] for at in (0, 1)))
        touching = (a > 0) & (b > 0) & (a != b)
        pairs.append(np.sort(np.column_stack([a, b])[touching]))
        faces.append(np.outer(shared[touching], np.arange(3) == axis))
    count = len(ids) - 1
    rim = Sums(
        labels=ids[1:],
        moments=np.zeros((count, len(MOMENTS))),
        boxes=empty_boxes(count)[1:],
        surface=surface[1:],
        nucleus_voxels=np.zeros(count),
        pairs=ids[np.concatenate(pairs)],
        faces=np.concatenate(faces),
    )
    return merge([inside, rim])


def merge(parts: Sequence[Sums]) -> Sums:
    """Add up sums of parts of one volume."""
    rows = {
        field.name: np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Sums)
    }
    order = np.argsort(rows["labels"], kind="stable")
    labels, starts = np.unique(rows["labels"][order], return_index=True)

    def total(name: str, how: np.ufunc = np.add) -> np.ndarray:
        return how.reduceat(rows[name][order], starts)

    return Sums(
        labels,
        total("moments"),
        np.hstack([total("boxes", np.minimum)[:, :3], total("boxes", np.maximum)[:, 3:]]),
        total("surface"),
        total("nucleus_voxels"),
        *add_up_pairs(rows["pairs"], rows["faces"]),
    )


def moved(sums: Sums, shift: ArrayLike) -> Sums:
    """Return the sums of the same objects, shifted by some voxels along z, y and x."""
    # The moments are the upper half of the sum of p pᵀ, for p = (1, z, y, x).
    square = np.zeros((len(sums.moments), 4, 4))
    square[:, _ROWS, _COLUMNS] = square[:, _COLUMNS, _ROWS] = sums.moments
    move = np.eye(4)
    move[1:, 0] = shift
    moments = (move @ square @ move.T)[:, _ROWS, _COLUMNS]
    return replace(sums, moments=moments, boxes=sums.boxes + np.tile(shift, 2))

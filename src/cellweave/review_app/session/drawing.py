"""Edits that give a cell other voxels: with the brush, from traced slices, or with one click."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy import ndimage

from cellweave.correction import drawing
from cellweave.correction.history import Edit
from cellweave.errors import InputError
from cellweave.labels.nearest import expand_labels
from cellweave.regions import common, extent, within
from cellweave.review_app.session.looking import Look, look_at
from cellweave.review_app.session.measuring import measured, workable
from cellweave.review_app.session.result import Reviewed, corners
from cellweave.stack import Region
from cellweave.words import noun_for

# A neighbour that has this share of the traced area gives way in the other slices too.
_CROSSED, _CROSSED_REVIEWED = 0.1, 0.5
_FINER, _COARSER = 0.7, 1.5  # the scales of a second look
_CONVINCING = 0.5  # a worth that needs no further look
_CUT = 0.3  # of its worth is left to a candidate that the look's box cuts


def brush(
    result: Reviewed,
    time: int,
    label: int | None,
    stroke: np.ndarray,
    radius: float,
    axis: int | None,
    erase: bool,
) -> Edit:
    """Paint or erase along a stroke, with a ball of `radius` µm or, given an `axis`, a disc across it.

    Without a label, the stroke starts a new cell.
    """
    reach = radius / np.array(result.spacing)
    if axis is not None:
        reach[axis] = 0
    stroke = np.clip(stroke.round(), 0, np.subtract(result.objects.shape, 1)).astype(int)
    box = workable(result.around(stroke, reach))
    mask = drawing.brushed(extent(box), stroke - _corner(box), radius, result.spacing)
    return _redrawn(result, time, label, box, mask & (not erase), mask & erase)


def trace(result: Reviewed, time: int, label: int | None, outlines: Sequence[tuple[int, np.ndarray]]) -> Edit:
    """Give a cell, or a new one, the shape that has these outlines. Each has the axis across its plane."""
    points, spacing = np.concatenate([points for _, points in outlines]), _as_if_round(result)
    own = corners(result.row(time, label)) if label else []
    reach = 0.6 * (np.ptp(points, axis=0) * spacing).max() / spacing + 1
    box = workable(result.around([points.min(axis=0) - reach, points.max(axis=0) + reach, *own]))
    traced = drawing.filled(extent(box), [(axis, points - _corner(box)) for axis, points in outlines])
    if not traced:
        raise InputError("The outline holds no voxel. Hold the button down, and draw all the way round.")
    cells, inside = result.labels(time, box), drawing.in_volume(extent(box), traced)[1]
    table, (under, counts) = result.table(time), np.unique(cells[inside], return_counts=True)
    is_reviewed = np.isin(under, table["label"][table["review"] != ""])
    crossed = under[counts > np.where(is_reviewed, _CROSSED_REVIEWED, _CROSSED) * counts.sum()]
    is_free = np.isin(cells, [0, label or 0, *crossed])
    mask = inside | drawing.completed(extent(box), traced, spacing.tolist()) & is_free
    return _redrawn(result, time, label, box, mask, ~mask)


def add(result: Reviewed, time: int, point: Sequence[int]) -> Edit:
    """Add the object that the model sees at a voxel. It takes no voxel of another, but a stray nucleus."""
    if (np.array(point) >= result.objects.shape).any():
        raise InputError("That is outside the image. Click inside the object to add.")
    table, noun = result.table(time), noun_for(1, result.kind)
    strays = table["label"][table.get("stray_nucleus", False) & (table["review"] == "")]
    if (label := result.labels(time, result.around([point])).item()) not in (0, *strays):
        raise InputError(f"That is {noun} {label} already. Split it, or trace the new {noun}.")
    if not result.stains:
        raise InputError(
            f"This result does not say what its image's channels show. Trace the {noun}, or open the labels "
            "again with `--image` and `--nucleus`, `--membrane` or `--cytoplasm`."
        )
    best, box, mask, scale = 0.0, Region(), np.zeros(0, bool), 1.0
    for _ in range(2):
        if best < _CONVINCING and (look := look_at(result, time, [point], scale, own_contrast=scale <= 1)):
            place = np.subtract(point, _corner(look.box))
            worth, found = _clicked(look, place, np.isin(result.labels(time, look.box), [0, *strays]))
            if worth > best:
                best, box, mask = worth, look.box, found
            scale = _COARSER if worth and look.is_cut[look.seen.labels[*place]] else _FINER
    if not best:
        raise InputError(f"The model sees no {noun} there. Click nearer to its middle, or trace it.")
    if distance := result.run["settings"].get("expand_um"):  # it has seen the nucleus
        inner, box = box, result.around(np.argwhere(mask) + _corner(box), distance / np.array(result.spacing))
        seed, both = np.zeros(extent(box), np.uint32), common(inner, box)
        seed[within(both, box)] = mask[within(both, inner)]
        mask = (expand_labels(seed, result.spacing, distance) > 0) & (result.labels(time, box) == 0)
    cells = result.labels(time, box)
    for stray in np.setdiff1d(cells[mask], [0]):  # each goes whole, or stays whole
        own = cells == stray
        mask[own] = 2 * mask[own].sum() > own.sum() or stray == label
    return _redrawn(result, time, None, box, mask, np.zeros_like(mask))


def _clicked(look: Look, place: np.ndarray, is_free: np.ndarray) -> tuple[float, np.ndarray]:
    """Return how good the candidate at a place is, and its free voxels that are joined to that place."""
    if not (label := look.seen.labels[*place]):
        return 0, np.zeros_like(is_free)
    whole = look.seen.labels == label
    pieces, _ = ndimage.label(whole & is_free)
    mask = pieces == pieces[*place]
    worth = (look.seen.confidence[label] + 0.05) * mask.sum() / whole.sum()
    return worth * (_CUT if look.is_cut[label] else 1), mask


def _corner(box: Region) -> list[int]:
    return [part.start for part in box]


def _as_if_round(result: Reviewed) -> np.ndarray:
    """Return a voxel size in which the result's objects are as deep as they are wide."""
    table, (_, y, x) = result.tables()[0], result.spacing
    if (table := table[~table["touches_border"].astype(bool)]).empty:
        return np.array(result.spacing)
    depth, height, width = (table[f"{axis}_stop"] - table[f"{axis}_start"] for axis in "zyx")
    return np.array([(np.sqrt(height * y * width * x) / depth).median(), y, x])


def _redrawn(
    result: Reviewed, time: int, label: int | None, box: Region, gained: np.ndarray, lost: np.ndarray
) -> Edit:
    """Return the edit by which a cell, or a new one, gains and loses the voxels of two masks in `box`."""
    op: Literal["add", "draw"] = "draw" if label else "add"
    parents = [result.row(time, label)] if label else []
    label, before = label or result.free_label(), result.labels(time, box)
    gained, lost = gained & (before != label), lost & (before == label)
    if not (gained | lost).any():
        raise InputError(f"That changes no voxel of the {noun_for(1, result.kind)}.")
    if parents and lost.sum() == parents[0]["voxels"] and not gained.any():
        return Edit("delete", time, [label])
    others = np.setdiff1d(before[gained], [0]).tolist()
    parents += [result.row(time, other) for other in others]
    changed = result.around(np.argwhere(gained | lost) + _corner(box))
    gained, lost = gained[within(changed, box)], lost[within(changed, box)]
    ends = [_corner(changed), [part.stop - 1 for part in changed]]
    box = workable(result.around([*ends, *(corner for row in parents for corner in corners(row))], 1))
    cells = result.labels(time, box).astype(np.uint32)
    cells[within(changed, box)][gained], cells[within(changed, box)][lost] = label, 0
    edit = Edit(op, time, [label, *others], corner=ends[0], part=gained, erased=lost if lost.any() else None)
    return measured(result, edit, parents, cells, box)

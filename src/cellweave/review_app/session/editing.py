"""Working out edits to a result: each function returns an entry for its log, and changes nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cellweave.correction.history import Edit
from cellweave.correction.splitting import split_mask
from cellweave.correction.suggesting import CLOSER, Fix, suggest_fix
from cellweave.errors import InputError
from cellweave.io.images import open_image
from cellweave.labels.pairs import overlaps
from cellweave.measurement.table import measure_labels
from cellweave.review_app.session.looking import look_at
from cellweave.review_app.session.measuring import measured, workable
from cellweave.review_app.session.result import Reviewed, corners
from cellweave.surfaces.previews import sampled_meshes


def mark(result: Reviewed, op: Any, time: int, label: int) -> Edit:
    """Accept or delete a cell."""
    result.row(time, label)
    return Edit(op, time, [label])


def merge(result: Reviewed, time: int, labels: Sequence[int]) -> Edit:
    """Make two cells one, under the label of the larger."""
    if labels[0] == labels[1]:
        raise InputError("A cell cannot be merged with itself. Choose another one.")
    parents = sorted((result.row(time, label) for label in labels), key=lambda row: -row["voxels"])
    kept, gone = (row["label"] for row in parents)
    box = workable(result.box(parents, 1))
    cells = result.labels(time, box)
    cells[cells == gone] = kept
    return measured(result, Edit("merge", time, [kept, gone]), parents, cells, box)


def split(result: Reviewed, time: int, label: int, points: Sequence[Sequence[int]]) -> Edit:
    """Cut a cell in two, from a (z, y, x) voxel in each half. The second half gets a new label."""
    if len(points) != 2:
        raise InputError("A split needs two points, one in each half.")
    parent = result.row(time, label)
    box = workable(result.box([parent], 1))
    cells, corner = result.labels(time, box).astype(np.uint32), [part.start for part in box]
    local = np.subtract(points, corner)
    if (local < 0).any() or (local >= cells.shape).any() or (cells[tuple(local.T)] != label).any():
        raise InputError(f"Both points must lie inside label {label}. Click once in each of its halves.")
    if (local[0] == local[1]).all():
        raise InputError("The two points are the same. Click once in each half.")
    part = split_mask(cells == label, local.tolist(), result.spacing, result.walls(time, box))
    cells[part] = new = result.free_label()
    edit = Edit("split", time, [label, new], corner=corner, part=part)
    return measured(result, edit, [parent], cells, box)


def likely_fix(result: Reviewed, time: int, label: int) -> Fix | None:
    """Return the edit to offer for an unreviewed cell, if any. Its points are in the whole volume."""
    table, settings = result.table(time).query("review == ''"), result.start().run["settings"]
    # On the model's own labels, its second thoughts are right only about half the time.
    is_own = "model" in settings and "model_details" not in settings
    if is_own or not result.stains or label not in table["label"].to_numpy():
        return None
    neighbours = result.neighbours(time, label)
    rows = [result.row(time, one) for one in (label, *neighbours[:1])]
    if not (look := look_at(result, time, [end for row in rows for end in corners(row)], CLOSER, False)):
        return None
    seen = replace(look.seen, confidence=look.seen.confidence * ~look.is_cut)
    near = table[table["label"].isin([label, *neighbours])].set_index("label")
    fix = suggest_fix(label, result.labels(time, look.box), near, seen, result.spacing)
    corner = [part.start for part in look.box]
    return fix and replace(fix, points=[np.add(point, corner).tolist() for point in fix.points])


def warm_up(result: Reviewed) -> None:
    """Load the model and the compiled kernels, so that the first edit does not wait for them."""
    cells = np.repeat(np.array([1, 2], result.objects.dtype), 500).reshape(10, 10, 10)
    stack = result.image and open_image(cells.astype(result.image.dtype))
    measure_labels(cells, voxel_size=result.spacing, stack=stack)
    overlaps(cells, cells)
    overlaps(cells.astype(np.uint32), cells.astype(np.uint32))
    split_mask(cells > 0, [(0, 0, 0), (9, 9, 9)], result.spacing, None)
    if result.stains:
        look_at(result, 0, [np.array(result.objects.shape) // 2], 1, True)
    list(sampled_meshes(cells, (0, 0, 0), np.ones(3, int), result.spacing))

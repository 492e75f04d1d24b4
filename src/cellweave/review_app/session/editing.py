"""Working out edits to a result: each function returns an entry for its log, and changes nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from cellweave.correction.history import Edit
from cellweave.correction.splitting import split_mask
from cellweave.correction.suggesting import Fix, nucleus_points, suggest_fix
from cellweave.errors import InputError
from cellweave.io.images import open_image
from cellweave.labels.pairing import Pairing
from cellweave.labels.pairs import overlaps
from cellweave.measurement.table import measure_labels
from cellweave.review_app.session.result import Reviewed
from cellweave.stack import Region
from cellweave.surfaces.previews import sampled_meshes

MOST_VOXELS = 2**26
"""The largest box that an edit works on."""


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
    box = _work_box(result, parents)
    cells = result.labels(time, box)
    cells[cells == gone] = kept
    return _measured(result, Edit("merge", time, [kept, gone]), [kept], parents, cells, box)


def split(result: Reviewed, time: int, label: int, points: Sequence[Sequence[int]]) -> Edit:
    """Cut a cell in two, from a (z, y, x) voxel in each half. The second half gets a new label."""
    if len(points) != 2:
        raise InputError("A split needs two points, one in each half.")
    parent = result.row(time, label)
    box = _work_box(result, [parent])
    cells, corner = result.labels(time, box).astype(np.uint32), [part.start for part in box]
    local = np.subtract(points, corner)
    if (local < 0).any() or (local >= cells.shape).any() or (cells[tuple(local.T)] != label).any():
        raise InputError(f"Both points must lie inside label {label}. Click once in each of its halves.")
    if (local[0] == local[1]).all():
        raise InputError("The two points are the same. Click once in each half.")
    part = split_mask(cells == label, local.tolist(), result.spacing, result.walls(time, box))
    if (new := result.log.history.free_label(result.start().tables[0]["label"])) >= 2**32:
        raise InputError("The highest possible label is in use. Renumber the labels from 1 first.")
    cells[part] = new
    edit = Edit("split", time, [label, new], corner=corner, part=part)
    return _measured(result, edit, [label, new], [parent], cells, box)


def likely_fix(result: Reviewed, time: int, label: int) -> Fix | None:
    """Return the edit to offer for a cell, if any. Its points are in the whole volume."""
    box = result.box([result.row(time, label)], 1)
    if _size(box) > MOST_VOXELS // 16:
        return None
    around = result.labels(time, box), result.in_nucleus(time, box), result.walls(time, box)
    fix = suggest_fix(label, *around, result.spacing, result.start().typical_voxels)
    corner = [part.start for part in box]
    return fix and replace(fix, points=[np.add(point, corner).tolist() for point in fix.points])


def _size(box: Region) -> int:
    return int(np.prod([part.stop - part.start for part in box]))


def _work_box(result: Reviewed, rows: Sequence[dict[str, Any]]) -> Region:
    box = result.box(rows, 1)
    if _size(box) > MOST_VOXELS:
        raise InputError(f"This edit spans {_size(box):,} voxels, and the limit is {MOST_VOXELS:,}.")
    return box


def _measured(
    result: Reviewed,
    edit: Edit,
    labels: list[int],
    parents: list[dict[str, Any]],
    cells: np.ndarray,
    box: Region,
) -> Edit:
    """Add the rows of `labels`, measured in `cells`. The box has a margin, so it holds all their contacts."""
    nuclei, stack = result.in_nucleus(edit.time, box), None
    if result.image:
        names = result.run["input"]["channels"] if result.run["input"] else result.image.channels
        pixels = np.stack([result.pixels(edit.time, number, box) for number in range(len(names))])
        stack = open_image(pixels, axes="CZYX", channel_names=names)
    table, contacts = measure_labels(
        *((cells, nuclei) if result.kind == "cells" else (None, cells)),
        voxel_size=result.voxel_size,
        stack=stack,
        corner=[part.start for part in box],
    )
    table = table[table["label"].isin(labels)]
    # What is not measured, such as the confidence, was about the cell as it was. Its flags are cleared.
    flags = {
        name: False for name, value in parents[0].items() if isinstance(value, bool) and name not in table
    }
    paired = {} if nuclei is None else _nucleus_flags(nuclei, cells, table["label"].to_numpy(), parents)
    table = table.assign(t=edit.time, **flags | paired)
    own = contacts[contacts["label_a"].isin(labels) | contacts["label_b"].isin(labels)].assign(t=edit.time)
    return replace(edit, rows=_records(table), contacts=_records(own))


def _nucleus_flags(
    in_nucleus: np.ndarray, cells: np.ndarray, labels: np.ndarray, parents: list[dict[str, Any]]
) -> dict[str, np.ndarray]:
    """Pair the edited cells with their parents' nuclei, by the rule that `segment` uses.

    Stored nuclei carry their cell's label, so they are told apart as connected pieces. Where the parents'
    flags know better, those count.
    """
    in_nucleus = in_nucleus & np.isin(cells, labels)
    nuclei, count = ndimage.label(in_nucleus)
    had_several = any(parent.get("several_nuclei") for parent in parents)
    with_one = [parent.get("several_nuclei") is False and not parent["no_nucleus"] for parent in parents]
    if had_several and count == 1:  # they touch, and a split runs between them
        nuclei = cells * in_nucleus
    elif not had_several and sum(with_one) == 1:  # trimming may have left it in pieces
        nuclei = in_nucleus
    flags = Pairing.of(*overlaps(nuclei.astype(cells.dtype), cells)).flags(labels)
    flags["several_nuclei"] |= had_several and len(parents) > 1
    return flags


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {name: None if value != value else value for name, value in row.items()}
        for row in table.to_dict("records")
    ]


def warm_up(result: Reviewed) -> None:
    """Load the compiled kernels on a tiny volume, so that the first edit does not wait for them."""
    cells = np.repeat(np.array([1, 2], result.objects.dtype), 500).reshape(10, 10, 10)
    stack = result.image and open_image(cells.astype(result.image.dtype))
    measure_labels(cells, voxel_size=result.spacing, stack=stack)
    _nucleus_flags(cells > 1, cells, np.array([1, 2]), [{}])
    nucleus_points(cells > 1, result.spacing)
    split_mask(cells > 0, [(0, 0, 0), (9, 9, 9)], result.spacing, None)
    list(sampled_meshes(cells, (0, 0, 0), np.ones(3, int), result.spacing))

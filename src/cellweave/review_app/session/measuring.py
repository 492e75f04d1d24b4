"""Measuring the cells that an edit leaves, in a box around them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from cellweave.correction.history import Edit
from cellweave.errors import InputError
from cellweave.io.images import open_image
from cellweave.labels.pairing import Pairing
from cellweave.labels.pairs import overlaps
from cellweave.measurement.table import measure_labels
from cellweave.regions import extent
from cellweave.review_app.session.result import Reviewed
from cellweave.stack import Region

MOST_VOXELS = 2**26
"""The largest box that an edit works on."""

Row = Mapping[str, Any]


def workable(box: Region) -> Region:
    """Return a box, unless it is too large for one edit."""
    if (size := int(np.prod(extent(box)))) > MOST_VOXELS:
        raise InputError(f"This edit spans {size:,} voxels, and the limit is {MOST_VOXELS:,}.")
    return box


def measured(result: Reviewed, edit: Edit, parents: Sequence[Row], cells: np.ndarray, box: Region) -> Edit:
    """Add the rows of the edit's labels, measured in `cells`, which are the labels after it.

    `parents` are their rows before it. The box has a margin, so it holds all their contacts.
    """
    in_nucleus, stack = result.in_nucleus(edit.time, box), None
    if result.image:
        names = result.run["input"]["channels"] if result.run["input"] else result.image.channels
        pixels = np.stack([result.pixels(edit.time, number, box) for number in range(len(names))])
        stack = open_image(pixels, axes="CZYX", channel_names=names)
    table, contacts = measure_labels(
        *((cells, in_nucleus) if result.kind == "cells" else (None, cells)),
        voxel_size=result.voxel_size,
        stack=stack,
        corner=[part.start for part in box],
    )
    table = table[table["label"].isin(edit.labels)].assign(t=edit.time)
    is_drawn = edit.op in ("add", "draw")
    if in_nucleus is not None:
        in_nucleus &= np.isin(cells, edit.labels)
        labels, before = table["label"].to_numpy(), result.labels(edit.time, box)
        table = table.assign(
            **_flags_after_drawing(in_nucleus, before, cells, labels, parents)
            if is_drawn
            else _flags_after_cutting(in_nucleus, cells, labels, parents)
        )
    # What is not measured, such as the confidence, was about the cell as it was. Its flags are cleared.
    # A neighbour that only lost some voxels keeps all that.
    cleared = dict.fromkeys(result.start().tables[0].select_dtypes(bool), False)
    neighbours = {row["label"]: row for row in parents if is_drawn and row["label"] != edit.labels[0]}
    rows = [{**neighbours.get(row["label"], cleared), **row} for row in table.to_dict("records")]
    own = contacts["label_a"].isin(edit.labels) | contacts["label_b"].isin(edit.labels)
    return replace(
        edit, rows=_plain(rows), contacts=_plain(contacts[own].assign(t=edit.time).to_dict("records"))
    )


def _flags_after_cutting(
    in_nucleus: np.ndarray, cells: np.ndarray, labels: np.ndarray, parents: Sequence[Row]
) -> dict[str, np.ndarray]:
    """Pair merged or split cells with their parents' nuclei, by the rule that `segment` uses.

    Stored nuclei carry their cell's label, so they are told apart as connected pieces. Where the parents'
    flags know better, those count.
    """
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


def _flags_after_drawing(
    in_nucleus: np.ndarray, before: np.ndarray, cells: np.ndarray, labels: np.ndarray, parents: Sequence[Row]
) -> dict[str, np.ndarray]:
    """Pair cells and nuclei by the same rule. Each nucleus is known by the cell it was in `before`."""
    flags = Pairing.of(*overlaps((before.astype(np.uint32) + 1) * in_nucleus, cells)).flags(labels)
    for name in ("several_nuclei", "stray_nucleus"):
        flags[name] |= np.isin(labels, [parent["label"] for parent in parents if parent.get(name)])
    return flags


def _plain(rows: Sequence[Any]) -> list[dict[str, Any]]:
    return [{name: None if pd.isna(value) else value for name, value in row.items()} for row in rows]

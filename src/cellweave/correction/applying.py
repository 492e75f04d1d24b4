"""The labels and tables that edits lead to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cellweave.correction.history import Cell, Edit
from cellweave.labels.dtypes import label_dtype
from cellweave.stack import Region, Stack

Paint = Callable[[np.ndarray, Sequence[int], np.ndarray, int], None]
"""Takes labels, the corner of a mask, the mask, and the label that its voxels get."""

_OUTCOMES = {"accept": "accepted", "merge": "merged", "split": "split", "add": "added", "draw": "drawn"}


def corrected_labels(
    block: np.ndarray, corner: Sequence[int], time: int, edits: Sequence[Edit]
) -> np.ndarray:
    """Return a ZYX block of objects, whose first voxel is at `corner`, with the edits applied."""
    return replayed(block, time, edits, partial(_paint, corner))


def replayed(block: np.ndarray, time: int, edits: Sequence[Edit], paint: Paint) -> np.ndarray:
    """Return the labels of any voxels with the edits applied. `paint` knows where those voxels are."""
    edits = [edit for edit in edits if edit.time == time and edit.op != "accept"]
    if not edits:
        return block
    block = block.astype(_dtype(block.dtype, edits))
    # A label that is gone never returns, so all masks are painted first, and all renaming takes one pass.
    for edit in edits:
        for mask, label in ((edit.part, edit.labels[edit.op == "split"]), (edit.erased, 0)):
            if mask is not None:
                paint(block, edit.corner, mask, label)
    names: dict[int, int] = {}
    for edit in reversed(edits):
        if edit.op in ("merge", "delete"):
            names[edit.labels[-1]] = names.get(edit.labels[0], edit.labels[0]) if edit.op == "merge" else 0
    old, new = np.array(sorted(names.items()), block.dtype).reshape(-1, 2).T
    for plane in np.array_split(block, max(1, min(len(block), block.size >> 20))):
        renamed = np.isin(plane, old)
        plane[renamed] = new[np.searchsorted(old, plane[renamed])]
    return block


def corrected_stack(labels: Stack, edits: Sequence[Edit], inner: bool = False) -> Stack:
    """Return labels that apply the edits to whatever is read of them.

    `inner` labels are the nuclei of cells, which follow their cell's label but never grow.
    """
    if not (edits := [edit for edit in edits if edit.op != "accept"]):
        return labels
    read = partial(_read_corrected, labels, tuple(edits), inner)
    return replace(labels, source=replace(labels.source, read=read, dtype=_dtype(labels.dtype, edits)))


def corrected_tables(
    table: pd.DataFrame, contacts: pd.DataFrame, edits: Sequence[Edit]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cells and their contacts after the edits. The column `review` names each cell's edit."""
    outcomes: dict[Cell, str] = {}
    rows: dict[Cell, dict] = {}
    touching: dict[Cell, dict[int, dict]] = {}
    changed: set[Cell] = set()
    for edit in edits:
        for label in edit.labels[: 2 if edit.op == "split" else 1]:
            if edit.op != "accept" or (edit.time, label) not in outcomes:
                outcomes[edit.time, label] = _OUTCOMES.get(edit.op, "")
        if edit.op == "accept":
            continue
        changed |= edit.cells
        for time, label in edit.cells:
            rows.pop((time, label), None)
            for other in touching.pop((time, label), {}):
                touching.get((time, other), {}).pop(label, None)
        rows |= {(edit.time, row["label"]): row for row in edit.rows}
        for row in edit.contacts:
            for a, b in ((row["label_a"], row["label_b"]), (row["label_b"], row["label_a"])):
                touching.setdefault((edit.time, a), {})[b] = row
    if changed:
        gone = [_key(*cell) for cell in changed]
        pairs = [row for (_, a), others in touching.items() for b, row in others.items() if a < b]
        table = _with_rows(table, ["label"], gone, list(rows.values()))
        contacts = _with_rows(contacts, ["label_a", "label_b"], gone, pairs)
        ends = pd.Index(_keys(table)).get_indexer(np.append(*(_keys(contacts, f"label_{x}") for x in "ab")))
        areas = np.bincount(ends, np.tile(contacts["contact_um2"].to_numpy(float), 2), len(table))
        backgrounds = table.filter(regex="^background_")  # these are the image's, so new rows share them
        table = table.assign(
            **backgrounds.groupby(_keys(table) // _key(1, 0)).transform("first"),
            neighbours=np.bincount(ends, minlength=len(table)),
            contact_um2=np.where(table["contact_um2"].isna(), np.nan, areas),
        )
    given = pd.Series({_key(*cell): word for cell, word in outcomes.items()}, dtype=object)
    review = given.reindex(_keys(table)).to_numpy()
    earlier = table.get("review", pd.Series("", table.index)).fillna("")
    return table.assign(review=np.where(pd.isna(review), earlier, review)), contacts


def _dtype(stored: np.dtype, edits: Sequence[Edit]) -> np.dtype:
    return np.promote_types(stored, label_dtype(max(max(edit.labels) for edit in edits)))


def _paint(
    origin: Sequence[int], block: np.ndarray, corner: Sequence[int], part: np.ndarray, label: int
) -> None:
    offset = np.subtract(corner, origin)
    starts, stops = np.maximum(offset, 0), np.minimum(offset + part.shape, block.shape)
    if (starts < stops).all():
        inside = block[tuple(map(slice, starts, stops))]
        inside[part[tuple(map(slice, starts - offset, stops - offset))]] = label


def _read_corrected(labels: Stack, edits: Sequence[Edit], inner: bool, key: Region) -> np.ndarray:
    parts = {"T": slice(0, 1), "Z": slice(0, 1)} | dict(zip(labels.axes, key, strict=True))
    region, times = tuple(parts[axis] for axis in "ZYX"), range(parts["T"].start, parts["T"].stop)
    corner, dtype = [part.start for part in region], _dtype(labels.dtype, edits)
    blocks = []
    for time in times:
        stored = labels.at(time).read(0, region)
        block = corrected_labels(stored, corner, time, edits)
        blocks.append(block * (stored > 0) if inner else block)
    return np.stack(blocks, dtype=dtype).reshape([part.stop - part.start for part in key])


def _key(time: int, label: int) -> int:
    return time * 2**32 + label


def _keys(table: pd.DataFrame, column: str = "label") -> np.ndarray:
    return np.asarray(_key(table.get("t", 0), table[column].astype(np.int64)))


def _with_rows(table: pd.DataFrame, columns: list[str], gone: list[int], rows: list[dict]) -> pd.DataFrame:
    """Drop the rows that name a cell in `gone`, and sort the new ones in."""
    kept = table[~np.any([np.isin(_keys(table, column), gone) for column in columns], axis=0)]
    if not rows:
        return kept.reset_index(drop=True)
    known = [{name: value for name, value in row.items() if value is not None} for row in rows]
    new = pd.DataFrame(known, columns=table.columns)
    both = pd.concat([kept, new]) if len(kept) else new
    order = np.lexsort([_keys(both, column) for column in reversed(columns)])
    return both.take(order).reset_index(drop=True)

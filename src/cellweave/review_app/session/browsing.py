"""What there is to see of a result under review: its cells in order, and their surfaces."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from cellweave.correction.applying import corrected_tables
from cellweave.correction.history import Edit
from cellweave.correction.queue import teaching_order
from cellweave.errors import InputError
from cellweave.io.store.results import result_tables
from cellweave.pipeline.resegmenting import RESHAPED
from cellweave.review_app.session.result import Reviewed, Start, at_time
from cellweave.surfaces.meshes import Mesh
from cellweave.surfaces.previews import sampled_meshes, side_for, stand_ins, steps_for

_MOST_NEIGHBOURS = 24
_MOST_SURFACES, _MOST_VOXELS, _MOST_STAND_INS = 2_000, 2**27, 25_000


def queue(result: Reviewed, time: int, anchor: int | None) -> tuple[pd.DataFrame, int | None]:
    """Return the unreviewed cells in order, and how many come before the `anchor`, which may have left."""
    order, table = _queue_order(result.start(), time), result.table(time)
    ranks = np.where(table["review"] == "", order.get_indexer(table["label"]), -1)
    waiting = np.argsort(ranks)[np.count_nonzero(ranks < 0) :]
    place = int(np.searchsorted(ranks[waiting], order.get_loc(anchor))) if anchor in order else None
    return table.iloc[waiting], place


@lru_cache(4)
def _queue_order(start: Start, time: int) -> pd.Index:
    """The order is settled once, so that an edit never moves the cells that are still to come."""
    table = at_time(corrected_tables(*start.tables, ())[0], time)
    return pd.Index(table["label"].iloc[teaching_order(table)])


def sorted_by(result: Reviewed, time: int, column: str, descending: bool) -> pd.DataFrame:
    """Return all cells in the order of a column, with missing values last."""
    edits = result.stage.edits
    is_changed = any(edit.op != "accept" for edit in edits)
    table = at_time(_whole_table(result.folder, edits), time) if is_changed else result.table(time)
    if column not in table:
        raise InputError(f"The table has no column {column!r}.")
    return table.sort_values(column, ascending=not descending, kind="stable")


@lru_cache(1)
def _whole_table(folder: Path, edits: tuple[Edit, ...]) -> pd.DataFrame:
    """This also has the depths, distances and spots that these `edits` changed, which take a moment."""
    return result_tables(folder)[0]


def changed_by_learning(result: Reviewed, time: int) -> pd.DataFrame:
    """Return the cells that the last learning made, reshaped or removed, as the column `change` says."""
    now, stages = result.table(time), result.log.history.stages
    if len(stages) < 2:
        return now[:0]
    earlier = at_time(corrected_tables(*result.start(stages[-2]).tables, stages[-2].edits)[0], time)
    learned = at_time(result.start().tables[0], time)
    gone = earlier[~earlier["label"].isin(learned["label"][learned["overlap_before"] > 0])]
    now = now[now["overlap_before"] < RESHAPED].sort_values("overlap_before", kind="stable")
    now = now.assign(change=np.where(now["overlap_before"] > 0, "reshaped", "new"))
    return pd.concat([part for part in (now, gone.assign(change="gone")) if len(part)] or [now])


def inner_point(result: Reviewed, time: int, label: int) -> list[int]:
    """Return a voxel of a cell near its centre, which itself may lie outside."""
    row = result.row(time, label)
    box, centre = result.box([row]), np.array([row[axis] for axis in "zyx"])
    for z in sorted(range(box[0].start, box[0].stop), key=lambda z: abs(z - centre[0])):
        voxels = np.argwhere(result.labels(time, (slice(z, z + 1), *box[1:])) == label)
        if len(voxels):
            voxels += [z, box[1].start, box[2].start]
            return voxels[np.linalg.norm(voxels - centre, axis=1).argmin()].tolist()
    raise InputError(
        f"cells.csv lists label {label}, but the labels do not hold it there. Restore the result."
    )


def meshes_around(result: Reviewed, time: int, label: int) -> list[Mesh]:
    """Return the surfaces of a cell and, more coarsely, of those that it touches; none if it is gone."""
    table, near = result.table(time), result.neighbours(time, label)[:_MOST_NEIGHBOURS]
    own, others = (table[table["label"].isin(labels)] for labels in ([label], near))
    return _meshes(result, time, own, 12_000) + _meshes(result, time, others, 16_000)


def all_meshes(result: Reviewed, time: int) -> tuple[list[Mesh], bool]:
    """Return a mesh per cell, and whether these are true surfaces. Too many cells get stand-ins."""
    table = result.table(time)
    if len(table) <= _MOST_SURFACES and np.prod(result.objects.shape) <= _MOST_VOXELS:
        return _meshes(result, time, table, min(300_000, 1_000 * len(table) + 20_000)), True
    return stand_ins(table.iloc[:: len(table) // _MOST_STAND_INS + 1], result.spacing), False


def _meshes(result: Reviewed, time: int, rows: pd.DataFrame, triangles: int) -> list[Mesh]:
    if rows.empty:
        return []
    depth, *across = box = result.box(rows.to_dict("records"))
    dz, dy, dx = steps = steps_for(side_for(rows, result.spacing, triangles), result.spacing)
    planes = range(depth.start, depth.stop, dz)
    sampled = np.stack(
        [result.labels(time, (slice(z, z + 1), *across))[0, ::dy, ::dx].copy() for z in planes]
    )
    sampled[~np.isin(sampled, rows["label"])] = 0
    return list(sampled_meshes(sampled, [part.start for part in box], steps, result.spacing))

"""What there is to see of a result under review: its cells in order, and their surfaces."""

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.review_app.session.result import Reviewed
from cellweave.surfaces.meshes import Mesh
from cellweave.surfaces.previews import sampled_meshes, side_for, stand_ins, steps_for

_MOST_NEIGHBOURS = 24
_MOST_SURFACES, _MOST_VOXELS, _MOST_STAND_INS = 2_000, 2**27, 25_000


def doubtful_first(table: pd.DataFrame) -> np.ndarray:
    """Return the positions of the unreviewed rows, by rising confidence and then by oddness of size."""
    size = np.log(table["voxels"].to_numpy(float))
    oddness = np.abs(size - np.median(size)) if len(size) else size
    order = np.lexsort([-oddness, table["confidence"].to_numpy(float)])
    return order[(table["review"] == "").to_numpy()[order]]


def sorted_by(table: pd.DataFrame, column: str, descending: bool) -> np.ndarray:
    """Return the positions of all rows in the order of a column, with missing values last."""
    if column not in table:
        raise InputError(f"The table has no column {column!r}.")
    values = table[column].reset_index(drop=True)
    return values.sort_values(ascending=not descending, kind="stable").index.to_numpy()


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

"""The table of objects and the table of their contacts. docs/files.md defines every column."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.lazy import Lazy, MapTasks, Volume, in_turn, tiles
from cellweave.measurement.intensities import STATS, Intensities
from cellweave.measurement.sums import PRODUCTS, VOXELS, ZYX, Sums, add_up
from cellweave.measurement.tiles import add_up_tile, merge, moved
from cellweave.stack import Region, Stack, VoxelSize

Columns = dict[str, np.ndarray]


def measure_labels(
    cells: Volume | None,
    nuclei: Volume | None = None,
    *,
    voxel_size: VoxelSize,
    stack: Stack | None = None,
    stats: Sequence[str] = STATS,
    tissue: Volume | None = None,
    box: Region | None = None,
    corner: Sequence[int] = (0, 0, 0),
    progress: Callable[[float], None] = lambda done: None,
    run: MapTasks = in_turn,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measure every cell or, without cells, every nucleus.

    Parameters
    ----------
    cells, nuclei : ndarray of int, shape (Z, Y, X), or None
        Ids need not be consecutive. A cell's nucleus is whatever part of it is not 0 in `nuclei`.
    voxel_size : (z, y, x)
        In micrometres. Values that depend on a size that is None are NaN.
    stack : Stack, optional
        Gives the intensities, each with the statistics in `stats`.
    tissue : ndarray, optional
        Each channel's background is measured where this is 0.
    box : three slices, optional
        Where all the objects lie. Only that part is read.
    corner : (z, y, x)
        If the arrays were cut, with a margin, from a larger volume: where they start in it.
    run : callable, optional
        Runs the tiles in which `Lazy` labels are measured.

    Returns
    -------
    table : DataFrame
        A row per object, by rising label.
    contacts : DataFrame
        A row per pair of objects that share a voxel face.
    """
    labels, inner = (nuclei, None) if cells is None else (cells, nuclei)
    assert labels is not None
    for name, other in (("nuclei", inner), ("image", stack)):
        if other is not None and other.shape != labels.shape:
            raise InputError(
                f"The labels have shape {labels.shape} but the {name} {other.shape}. Give both on one grid."
            )
    spacing = np.array(voxel_size, float)
    box, share = box or tuple(slice(0, side) for side in labels.shape), 0.3 if stack else 1.0

    def advance(done: float) -> None:
        progress(share * done)

    if isinstance(labels, Lazy):
        assert not isinstance(inner, np.ndarray)
        sums = merge(run(partial(add_up_tile, labels, inner, spacing), tiles(labels.shape), advance))
    else:
        sums = add_up(labels[box], None if inner is None else inner[box], spacing, advance)
        sums = moved(sums, [span.start for span in box])
    flat = labels.shape[0] == 1
    voxels = sums.moments[:, VOXELS]
    columns = {"label": sums.labels, "volume_um3": voxels * spacing.prod()}
    if flat:
        columns["area_um2"] = voxels * spacing[1:].prod()
    columns["voxels"] = voxels.astype(np.int64)
    columns |= (
        _position(moved(sums, corner), spacing) | _shape(sums, spacing, flat) | _borders(sums, labels.shape)
    )
    contacts = _contacts(sums, spacing)
    rows = pd.Index(sums.labels).get_indexer(sums.pairs.ravel())
    columns["neighbours"] = np.bincount(rows, minlength=len(voxels))
    touching = np.bincount(rows, contacts["contact_um2"].repeat(2), len(voxels))
    columns["contact_um2"] = np.where(np.isnan(spacing).any(), np.nan, touching)
    if inner is not None:
        columns["nucleus_volume_um3"] = sums.nucleus_voxels * spacing.prod()
        columns["nucleus_share"] = sums.nucleus_voxels / voxels
    table = pd.DataFrame(columns)
    if stack:
        wanted = Intensities(stack, labels, inner, cells is not None, stats, box, tissue)
        values = wanted.measure(
            sums.labels, sums.boxes, run, lambda done: progress(share + (1 - share) * done)
        )
        table = pd.concat([table, values], axis=1)
    return table, contacts


def _by_axis(pattern: str, values: np.ndarray) -> Columns:
    return {pattern.format(axis): column for axis, column in zip("zyx", values.T, strict=True)}


def _position(sums: Sums, spacing: np.ndarray) -> Columns:
    centre = sums.moments[:, ZYX] / sums.moments[:, VOXELS, None]
    starts, stops = sums.boxes[:, :3], sums.boxes[:, 3:]
    return (
        _by_axis("{}_um", centre * spacing)
        | _by_axis("{}", centre)
        | _by_axis("{}_start", starts)
        | _by_axis("{}_stop", stops)
        | _by_axis("extent_{}_um", (stops - starts) * spacing)
    )


def _shape(sums: Sums, spacing: np.ndarray, flat: bool) -> Columns:
    """The ellipsoid with each object's second moments (the ellipse, in a single plane), and its surface."""
    means = sums.moments / sums.moments[:, VOXELS, None]
    centre = means[:, ZYX]
    # A voxel is a box, not a point: it adds 1/12 of its side squared to the variance along each axis.
    covariance = means[:, PRODUCTS] - centre[:, :, None] * centre[:, None] + np.eye(3) / 12
    covariance = (covariance * np.outer(spacing, spacing))[:, flat:, flat:]
    moments, direction = np.full((2, len(means), 3), np.nan)
    if np.isfinite(spacing[flat:]).all():
        values, vectors = np.linalg.eigh(covariance)
        moments[:, [0, 2] if flat else [0, 1, 2]] = values
        direction[:, 0] = 0
        direction[:, flat:] = vectors[:, :, -1]
        direction *= np.sign(np.take_along_axis(direction, np.abs(direction).argmax(axis=1)[:, None], axis=1))
    minor, middle, major = np.sqrt((4 if flat else 5) * moments).T
    surface = np.where(flat or np.isnan(spacing).any(), np.nan, sums.surface)
    return {
        "surface_um2": surface,
        "sphericity": np.cbrt(np.pi * (6 * sums.moments[:, VOXELS] * spacing.prod()) ** 2) / surface,
        "semi_axis_major_um": major,
        "semi_axis_middle_um": middle,
        "semi_axis_minor_um": minor,
        **_by_axis("major_axis_{}", direction + 0.0),  # not -0.0
        "gyration_radius_um": np.sqrt(np.trace(covariance, axis1=1, axis2=2)),
        "elongation": major / (minor if flat else middle),
        "flatness": middle / minor,
    }


def _borders(sums: Sums, shape: tuple[int, ...]) -> Columns:
    touches = (sums.boxes[:, :3] == 0) | (sums.boxes[:, 3:] == shape)
    ends, sides = touches[:, 0] & (shape[0] > 1), touches[:, 1:].any(axis=1)
    return {"touches_border": ends | sides, "touches_z_border": ends, "touches_xy_border": sides}


def _contacts(sums: Sums, spacing: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "label_a": sums.pairs[:, 0],
            "label_b": sums.pairs[:, 1],
            "contact_um2": sums.faces @ (spacing.prod() / spacing),
            "faces": sums.faces.sum(axis=1),
        }
    )

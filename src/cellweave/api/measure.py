"""Measuring labels that were made anywhere."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.blocks.run import labels_need
from cellweave.io.images import ImageLike, VoxelSizeLike, lazy_labels, open_image, open_labels, read_labels
from cellweave.io.readers.headers import Scene
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import (
    Folder,
    check_output,
    is_result,
    read_history,
    read_run,
    result_labels,
    result_tables,
)
from cellweave.labels.pairing import choose_cells
from cellweave.labels.pairs import add_up_pairs, overlaps
from cellweave.lazy import Lazy, tiles
from cellweave.parallel.budget import Resources
from cellweave.parallel.memory import Memory
from cellweave.parallel.pool import Scheduler
from cellweave.pipeline.build_result import Found, finish, time_points
from cellweave.pipeline.channels import recorded_roles
from cellweave.pipeline.pairing import FLAGS
from cellweave.pipeline.scoring import channel_names, check_grid
from cellweave.progress import say
from cellweave.report.review import review_sections
from cellweave.result import Result
from cellweave.stack import Region, Stack


def measure(
    labels: ImageLike,
    image: ImageLike = None,
    *,
    nuclei: ImageLike = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    out: Folder | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    overwrite: bool = False,
) -> Result:
    """Measure the size, shape, neighbours and intensities of every object of a label volume.

    Parameters
    ----------
    labels : path or array
        ZYX or TZYX labels, whose ids are kept. Or a result folder, which brings its nuclei, its image,
        its confidences and the corrections that were made in review.
    image : path or array, optional
        Gives the intensities. `axes` and `scene` say how to read it.
    nuclei : path or array, optional
        Labels, each of which goes to the cell that holds most of it, as in `segment`. Or a mask.
    voxel_size : (z, y, x), optional
        In micrometres. By default the image's, or else the labels'.
    out : path, optional
        Save a result folder here.
    memory, scheduler : optional
        As in `segment`. Labels that do not fit are measured in tiles.
    """
    inputs = [labels, image, nuclei]
    stack = None if image is None else open_image(image, axes=axes, scene=scene)
    given, earlier, reviewed, roles = {"cells": labels}, None, [], {}
    if is_result(labels):
        given, earlier = dict(result_labels(Path(labels))), result_tables(Path(labels))[0]
        reviewed = review_sections(read_history(Path(labels)), next(iter(given)))
        run = read_run(Path(labels))
        stack = stack or open_input(run)
        roles = recorded_roles(run, stack) if stack else {}
    if nuclei is not None:
        given["nuclei"] = nuclei
    volumes = {name: open_labels(source, image=stack) for name, source in given.items()}
    objects = next(iter(volumes.values()))
    for known in (stack.voxel_size if stack else None, voxel_size):
        objects = open_image(objects, voxel_size=known)
    for opened in filter(None, [*volumes.values(), stack]):
        say(opened.describe())
        check_grid(opened, objects)
    _ = objects.spacing  # asks for a missing voxel size
    check_output(out, overwrite=overwrite, inputs=[*inputs, stack])
    resources = Resources(list(filter(None, [*volumes.values(), stack])), out, memory, scheduler=scheduler)

    def read(at: Stack) -> Found:
        load: Any = read_labels if resources.fits(labels_need(objects)) else lazy_labels
        cells, inner = (load(volumes[n].at(at.time)) if n in volumes else None for n in ("cells", "nuclei"))
        found = Found(cells, inner, _known(earlier, at.time), sections=[] if at.time else reviewed)
        return _with_nuclei(found) if cells is not None and nuclei is not None else found

    paths = {name: one.source.path and one.source.path.resolve() for name, one in volumes.items()}
    with resources:
        return finish(
            map(read, time_points(objects)),
            command="measure",
            stack=stack,
            voxel_size=objects.voxel_size,
            settings=paths | (channel_names(stack, roles) if stack else {}),
            stains=roles,
            keep_ids=True,
            out=out,
            overwrite=overwrite,
            resources=resources,
        )


def _known(table: pd.DataFrame | None, time: int) -> dict[str, pd.Series]:
    """What an earlier result knows that labels alone do not tell."""
    if table is None:
        return {}
    rows = (table[table["t"] == time] if "t" in table else table).set_index("label")
    flags = [name for name in rows.select_dtypes(bool) if not name.endswith("_border")]
    return {name: rows[name] for name in ("confidence", *flags, "review") if name in rows}


def _with_nuclei(found: Found) -> Found:
    """Give each nucleus its cell's label, and cut it to that cell. The cells stay as they are."""
    cells, nuclei = found.cells, found.nuclei
    parts = np.hstack([overlaps(nuclei[tile], cells[tile]) for tile in tiles(cells.shape)])
    pairs, shared = add_up_pairs(parts[:2].T, parts[2])
    nucleus, cell = pairs.T
    ids, owners, held = choose_cells(nucleus, cell, shared)
    is_mask = len(ids) == 1

    def read(region: Region) -> np.ndarray:
        around, inner = cells[region], nuclei[region]
        inside = inner > 0
        if not is_mask:
            inside[inside] = owners[np.searchsorted(ids, inner[inside])] == around[inside]
        return around * inside

    holders = cell[nucleus > 0] if is_mask else owners
    counts = pd.Series(holders).value_counts().reindex(np.unique(cell[cell > 0]), fill_value=0)
    columns = {name: values for name, values in found.columns.items() if name not in FLAGS}
    columns["no_nucleus"] = counts == 0
    removed, details = {"nuclear voxels outside every cell": int(shared[cell == 0].sum())}, {}
    if not is_mask:
        columns["several_nuclei"] = counts > 1
        removed = {"nuclei: in no cell": int((owners == 0).sum())}
        sizes = pd.Series(shared).groupby(nucleus).sum()[ids].to_numpy()
        details = {"nuclei_trimmed_to_their_cell": int(((held < sizes) & (owners > 0)).sum())}
    named = Lazy(cells.shape, cells.dtype, read)
    inner = named if isinstance(cells, Lazy) else named[:]
    return replace(found, nuclei=inner, columns=columns, removed=removed, details=details)

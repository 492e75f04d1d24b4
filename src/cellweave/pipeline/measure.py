"""Measuring labels that were made anywhere."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.io.headers import Scene
from cellweave.io.images import ImageLike, VoxelSizeLike, lazy_labels, open_image, open_labels, read_labels
from cellweave.io.results import (
    Folder,
    check_output,
    is_result,
    open_input,
    read_history,
    read_run,
    result_labels,
    result_tables,
)
from cellweave.lazy import Lazy, tiles
from cellweave.memory import Memory
from cellweave.pipeline.finish import Found, finish, time_points
from cellweave.pipeline.large import labels_need
from cellweave.pipeline.pool import Scheduler
from cellweave.pipeline.resources import Resources
from cellweave.progress import say
from cellweave.report.review import review_sections
from cellweave.result import Result
from cellweave.stack import Stack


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
        Labels or a mask. The part of a cell that is not 0 here is its nucleus.
    voxel_size : (z, y, x), optional
        In micrometres. By default the image's, or else the labels'.
    out : path, optional
        Save a result folder here.
    memory, scheduler : optional
        As in `segment`. Labels that do not fit are measured in tiles.
    """
    inputs = [labels, image, nuclei]
    stack = None if image is None else open_image(image, axes=axes, scene=scene)
    given, earlier, reviewed = {"cells": labels}, None, []
    if is_result(labels):
        given, earlier = dict(result_labels(Path(labels))), result_tables(Path(labels))[0]
        reviewed = review_sections(read_history(Path(labels)), next(iter(given)))
        stack = stack or open_input(read_run(Path(labels)))
    if nuclei is not None:
        given["nuclei"] = nuclei
    volumes = {name: open_labels(source) for name, source in given.items()}
    objects = next(iter(volumes.values()))
    for known in (stack.voxel_size if stack else None, voxel_size):
        objects = open_image(objects, voxel_size=known)
    for opened in filter(None, [*volumes.values(), stack]):
        say(opened.describe())
        if (opened.n_times, *opened.shape) != (objects.n_times, *objects.shape):
            raise InputError(
                f"{opened.source.name} is {_grid(opened)}, but the labels are {_grid(objects)}. "
                "Give them on the same grid, or correct the image's axes with --axes."
            )
    _ = objects.spacing  # asks for a missing voxel size
    check_output(out, overwrite=overwrite, inputs=[*inputs, stack])
    resources = Resources(list(filter(None, [*volumes.values(), stack])), out, memory, scheduler=scheduler)

    def read(at: Stack) -> Found:
        load: Any = read_labels if resources.fits(labels_need(objects)) else lazy_labels
        cells, inner = (load(volumes[n].at(at.time)) if n in volumes else None for n in ("cells", "nuclei"))
        columns = {} if earlier is None else _confidence(earlier, at.time)
        sections = [] if at.time else reviewed
        if cells is None or inner is None:
            return Found(cells, inner, columns, sections=sections)
        outside = sum(np.count_nonzero(inner[tile][cells[tile] == 0]) for tile in tiles(cells.shape))
        named = Lazy(cells.shape, cells.dtype, lambda region: cells[region] * (inner[region] > 0))
        removed = {"nuclear voxels outside every cell": int(outside)}
        return Found(
            cells, named if isinstance(cells, Lazy) else named[:], columns, removed, sections=sections
        )

    with resources:
        return finish(
            map(read, time_points(objects)),
            command="measure",
            stack=stack,
            voxel_size=objects.voxel_size,
            settings={
                name: opened.source.path and opened.source.path.resolve() for name, opened in volumes.items()
            },
            keep_ids=True,
            out=out,
            overwrite=overwrite,
            resources=resources,
        )


def _confidence(table: pd.DataFrame, time: int) -> dict[str, pd.Series]:
    """What an earlier result knows that labels alone do not tell."""
    rows = table[table["t"] == time] if "t" in table else table
    return {name: rows.set_index("label")[name] for name in ("confidence", "review") if name in rows}


def _grid(stack: Stack) -> str:
    return " × ".join(map(str, (stack.n_times, *stack.shape))) + " (t, z, y, x)"

"""Measuring labels that were made anywhere."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from cellweave.errors import InputError
from cellweave.io.images import ImageLike, VoxelSizeLike, lazy_labels, open_image, open_labels, read_labels
from cellweave.io.readers.headers import Scene
from cellweave.io.store.batches import Batch, is_batch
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
from cellweave.measurement.calls import Positive, without_calls
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Memory, labels_need
from cellweave.parallel.pool import Scheduler
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.channels import Channels, recorded_roles, resolve_roles, role_names
from cellweave.pipeline.inputs import check_grid
from cellweave.pipeline.measure_options import MeasureOptions
from cellweave.pipeline.pairing import pair_labels
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import say
from cellweave.report.review import review_sections
from cellweave.result import Result


def measure(
    labels: ImageLike,
    image: ImageLike | None = None,
    *,
    nuclei: ImageLike | None = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    channel_names: Sequence[str] | None = None,
    positive: Positive = None,
    cell_types: int | str | None = None,
    type_markers: Channels = None,
    out: Folder | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    overwrite: bool = False,
) -> Result | Batch:
    """Measure the size, shape, neighbours and intensities of every object of a label volume.

    Parameters
    ----------
    labels : path or array
        ZYX or TZYX labels, whose ids are kept. Or a result folder, which brings its nuclei, its image,
        its confidences and the corrections that were made in review. Or a batch's folder, which gives
        a new `Batch`.
    image : path or array, optional
        Gives the intensities. `axes`, `scene` and `channel_names` say how to read it.
    nuclei : path or array, optional
        Labels or a mask. As in `segment`, a nucleus goes to the cell that holds most of it, and one in
        no cell becomes a cell flagged `stray_nucleus`.
    nucleus, membrane, cytoplasm : channel or channels, optional
        What the image's channels show, for the report, the review app and training.
    voxel_size : (z, y, x), optional
        In micrometres. By default the image's, or else the labels'.
    positive : channels, or a mapping of channels to thresholds, optional
        Call each object positive if its mean intensity is above a threshold, as in "Ki67,GFP=250". Without a
        value the threshold is found. "nucleus_mean_Ki67" calls by the nucleus alone.
    cell_types : int or "auto", optional
        Cluster the objects into this many types, by their mean intensities in `type_markers` or all channels.
    out : path, optional
        Save a result folder here.
    memory, scheduler : optional
        As in `segment`. Labels that do not fit are measured in tiles.

    Examples
    --------
    >>> "cell_mean_Ecad" in cellweave.measure("labels.tif", "embryo.ome.tif").table
    True
    """
    if is_batch(labels):
        options = {
            name: value for name, value in locals().items() if name not in ("labels", "out", "overwrite")
        }
        from cellweave.api.batch import measure_batch  # slow to import, as it can segment too

        return measure_batch(Path(labels), measure, out, overwrite, options)
    inputs = [labels, image, nuclei]
    stack = None if image is None else open_image(image, axes=axes, scene=scene, channel_names=channel_names)
    given, earlier, reviewed, roles = {"cells": labels}, None, [], {}
    if is_result(labels):
        given, earlier = dict(result_labels(Path(labels))), result_tables(Path(labels))[0]
        reviewed = review_sections(read_history(Path(labels)), next(iter(given)))
        run = read_run(Path(labels))
        stack = stack or open_input(run, folder=Path(labels))
        roles = recorded_roles(run, stack) if stack else {}
    if any(channels is not None for channels in (nucleus, membrane, cytoplasm)):
        if stack is None:
            raise InputError("--nucleus, --membrane and --cytoplasm name channels. Give their --image too.")
        roles = resolve_roles(stack, nucleus, membrane, cytoplasm)
    if nuclei is not None:
        given["nuclei"] = nuclei
    volumes = {name: open_labels(source, image=stack) for name, source in given.items()}
    objects = next(iter(volumes.values()))
    for known in (stack.voxel_size if stack else None, voxel_size):
        objects = open_image(objects, voxel_size=known)
    objects = replace(objects, is_recorded=objects.is_recorded and image is None and voxel_size is None)
    for opened in filter(None, [*volumes.values(), stack]):
        say(opened.describe())
        check_grid(opened, objects)
    _ = objects.spacing  # asks for a missing voxel size
    measures = MeasureOptions.parse(
        stack, positive=positive, cell_types=cell_types, type_markers=type_markers
    )
    check_output(out, overwrite=overwrite, inputs=[*inputs, stack])
    paths = {name: one.source.path and one.source.path.resolve() for name, one in volumes.items()}
    with Budget(list(filter(None, [*volumes.values(), stack])), out, memory, scheduler=scheduler) as budget:
        load: Any = read_labels if budget.fits(labels_need(objects)) else lazy_labels
        found = []
        for time in range(objects.n_times):
            cells, inner = (load(volumes[n].at(time)) if n in volumes else None for n in ("cells", "nuclei"))
            if cells is not None and inner is not None and nuclei is not None:
                found.append(pair_labels(cells, inner, _known(earlier, time)))
            else:
                found.append(Segmentation(cells, inner, _known(earlier, time)))
        return build_result(
            found,
            command="measure",
            stack=stack,
            voxel_size=objects.voxel_size,
            settings=paths | (role_names(stack, roles) if stack else {}),
            options=measures,
            sections=lambda: reviewed,
            keep_ids=True,
            out=out,
            overwrite=overwrite,
            budget=budget,
        )


def _known(table: pd.DataFrame | None, time: int) -> dict[str, pd.Series]:
    """What an earlier result knows that labels alone do not tell."""
    if table is None:
        return {}
    rows = (table[table["t"] == time] if "t" in table else table).set_index("label")
    flags = [name for name in without_calls(rows).select_dtypes(bool) if not name.endswith("_border")]
    return {name: rows[name] for name in ("confidence", *flags, "review") if name in rows}

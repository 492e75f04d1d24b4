"""Measuring labels that were made anywhere."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellweave.api.measure_inputs import Earlier
from cellweave.errors import InputError
from cellweave.io.images import (
    ImageLike,
    VoxelSizeLike,
    lazy_labels,
    one_time_point,
    open_image,
    open_labels,
    read_labels,
)
from cellweave.io.readers.headers import Scene
from cellweave.io.store.batches import Batch, is_batch
from cellweave.io.store.results import (
    Folder,
    check_output,
    is_result,
    read_history,
    result_labels,
)
from cellweave.measurement.call_options import Positive
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Memory, labels_need
from cellweave.parallel.pool import Scheduler
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.channels import Channels, recorded_roles, resolve_roles, role_names
from cellweave.pipeline.crop import Crop
from cellweave.pipeline.inputs import check_grid, labels_at
from cellweave.pipeline.measure_options import MeasureOptions
from cellweave.pipeline.pairing import pair_labels
from cellweave.pipeline.segmentation import Segmentation
from cellweave.pipeline.selection import Selection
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
    min_size: float | None = None,
    min_confidence: float | None = None,
    mask: ImageLike | None = None,
    time: int | None = None,
    expand: float | None = None,
    stats: str | Iterable[str] | None = None,
    spots: Positive = None,
    spot_size: float | None = None,
    neighbour_distance: float | None = None,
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
    min_size, min_confidence, mask, time : optional
        What to keep, as in `segment`.
    expand : float, optional
        Take the labels for nuclei, and grow each by so many µm into a cell.
    stats : names, optional
        Which of "median", "sd" and "max" to give beside mean and total. By default all, up to 8 channels.
    spots : channels, or a mapping of channels to their least contrast, optional
        Find the spots in these channels, and count them in each object.
    spot_size : float, optional
        Their width at half height, in µm. By default 0.3, or three pixels if that is more.
    neighbour_distance : float, optional
        Objects are near if their centres are within so many µm. By default each gets about six.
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
    stack = None if image is None else open_image(image, axes=axes, scene=scene, channel_names=channel_names)
    given: dict[str, ImageLike] = {"nuclei" if expand and nuclei is None else "cells": labels}
    earlier, reviewed, roles = None, [], {}
    if is_result(labels):
        given, earlier = dict(result_labels(Path(labels))), Earlier.read(Path(labels))
        reviewed = review_sections(read_history(Path(labels)), next(iter(given)))
        stack = earlier.image(stack)
        roles = recorded_roles(earlier.run, stack) if stack else {}
        if expand and "expand_um" in earlier.settings:  # the same nuclei grow by another distance
            del given["cells"]
    if any(channels is not None for channels in (nucleus, membrane, cytoplasm)):
        if stack is None:
            raise InputError("--nucleus, --membrane and --cytoplasm name channels. Give their --image too.")
        roles = resolve_roles(stack, nucleus, membrane, cytoplasm)
    if nuclei is not None:
        given["nuclei"] = nuclei
    volumes = {name: open_labels(source, image=stack) for name, source in given.items()}
    first = time or 0 if next(iter(volumes.values())).n_times > 1 else 0
    if stack and stack.source.time_point != time:
        stack = one_time_point(stack, time)
    volumes = {name: (labels_at if stack else one_time_point)(one, time) for name, one in volumes.items()}
    objects = next(iter(volumes.values()))
    for known in (stack.voxel_size if stack else None, voxel_size):
        objects = open_image(objects, voxel_size=known)
    objects = replace(objects, is_recorded=objects.is_recorded and image is None and voxel_size is None)
    for opened in filter(None, [*volumes.values(), stack]):
        say(opened.describe())
        check_grid(opened, objects)
    _ = objects.spacing  # asks for a missing voxel size
    selection = Selection.parse(stack or objects, min_size, expand, min_confidence, mask)
    selection.kinds(list(volumes))
    measures = MeasureOptions.parse(
        stack,
        stats=stats,
        spots=spots,
        spot_size=spot_size,
        neighbour_distance=neighbour_distance,
        positive=positive,
        cell_types=cell_types,
        type_markers=type_markers,
    )
    measures = earlier.options(measures, stack) if earlier else measures
    check_output(out, overwrite=overwrite, inputs=[labels, image, nuclei, mask, stack])
    paths = {name: one.source.path and one.source.path.resolve() for name, one in volumes.items()}
    with Budget(list(filter(None, [*volumes.values(), stack])), out, memory, scheduler=scheduler) as budget:
        load: Any = read_labels if budget.fits(labels_need(objects)) else lazy_labels
        found, whole = [], Crop.parse(objects, None, None)
        for at in range(objects.n_times):
            cells, inner = (load(volumes[n].at(at)) if n in volumes else None for n in ("cells", "nuclei"))
            columns = earlier.columns(first + at) if earlier else {}
            if cells is not None and inner is not None and nuclei is not None:
                one = pair_labels(cells, inner, columns)
            else:
                one = Segmentation(cells, inner, columns)
            if earlier:
                one = earlier.added_to(one, first + at, same_objects=nuclei is None)
            found.append(selection.apply(one, whole, objects.at(at), budget.pool.map))
        return build_result(
            found,
            command="measure",
            stack=stack,
            voxel_size=objects.voxel_size,
            settings={
                **paths,
                **(role_names(stack, roles) if stack else {}),
                **(earlier.settings if earlier else {}),
                **selection.settings,
                **({} if time is None else {"time": time}),
            },
            options=measures,
            sections=lambda: reviewed,
            keep_ids=True,
            out=out,
            overwrite=overwrite,
            budget=budget,
        )

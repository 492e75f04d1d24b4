"""`cellweave.segment`: from an image to cells and nuclei."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cellweave.api.train import adapt_to
from cellweave.blocks.run import plan_blocks, run
from cellweave.errors import InputError
from cellweave.io.export.boundaries import boundary_files
from cellweave.io.images import ImageLike, VoxelSizeLike, one_time_point
from cellweave.io.masks import kept_files
from cellweave.io.readers.headers import Scene
from cellweave.io.store.results import Folder, check_output
from cellweave.io.store.score_models import ScoreModelLike
from cellweave.measurement.call_options import Positive
from cellweave.models.builtin.layout import kinds_shown
from cellweave.models.builtin.model import BUILTIN
from cellweave.options import Numbers
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import BASE, Memory
from cellweave.parallel.pool import Scheduler
from cellweave.pipeline.assess import assess
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.channels import Channels, role_names
from cellweave.pipeline.crop import Crop, CropLike, middle_of
from cellweave.pipeline.flags import drop_flagged, parse_flags, renumbered
from cellweave.pipeline.inputs import open_inputs, open_nuclei, time_points
from cellweave.pipeline.measure_options import MeasureOptions
from cellweave.pipeline.methods.choose import choose_method, parse_method
from cellweave.pipeline.model_choice import ModelChoice, ModelLike, ModelOptions
from cellweave.pipeline.normalise import normalise
from cellweave.pipeline.selection import Selection
from cellweave.pipeline.widths import find_widths, given_widths
from cellweave.result import Result

_ADAPT_BYTES = 250  # per voxel


def segment(
    image: ImageLike,
    *,
    out: Folder | None = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    nuclei: ImageLike | None = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    channel_names: Sequence[str] | None = None,
    diameter: float | None = None,
    nucleus_diameter: float | None = None,
    model: ModelLike = BUILTIN,
    model_options: ModelOptions = None,
    model_python: str | os.PathLike[str] | None = None,
    keep_masks: bool = False,
    adapt: bool = False,
    device: str = "cpu",
    drop: str | Iterable[str] | None = None,
    min_size: float | None = None,
    min_confidence: float | None = None,
    mask: ImageLike | None = None,
    time: int | None = None,
    expand: float | None = None,
    crop: CropLike = None,
    downsample: Numbers = None,
    boundaries: bool = False,
    method: str | None = None,
    jaccard: Numbers = None,
    min_slices: int | None = None,
    every: Numbers = None,
    choose_by: str | None = None,
    score_model: ScoreModelLike | None = None,
    stats: str | Iterable[str] | None = None,
    spots: Positive = None,
    spot_size: float | None = None,
    neighbour_distance: float | None = None,
    positive: Positive = None,
    cell_types: int | str | None = None,
    type_markers: Channels = None,
    workers: int | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    block: Numbers = None,
    overwrite: bool = False,
) -> Result:
    """Find every cell and nucleus in a 3D or 2D image.

    Parameters
    ----------
    image : path, array, or a list with one for each channel
    out : path, optional
        The result folder to create. Without it, nothing is written.
    nucleus, membrane, cytoplasm : channel or channels, optional
        Names or numbers from 0; at least one role is needed. A membrane or cytoplasm gives cells, and a
        nucleus gives nuclei.
    nuclei : path or array, optional
        Your own nuclei, as seeds for the cells: labels on the image's grid, or a result folder. They need
        a membrane or cytoplasm channel and the method "maps", and no nucleus channel.
    voxel_size, axes, scene, channel_names : optional
        As in `open_image`.
    diameter, nucleus_diameter : float, optional
        Typical widths in µm, found from the image by default. With only a nucleus channel, either sets it.
    model : name, path or function
        "builtin", a saved model, one of `list_models`, or any function from a YX plane to its labels.
    model_options : mapping, optional
        That model's own settings.
    model_python : path, optional
        The environment in which to run that model.
    keep_masks : bool
        Compose the labels from 2D masks, and save those, for ``compose(masks=out)``.
    adapt : bool
        First train the model on the objects of this image that it is surest of (in a time series, those of
        the first time point). The model that was used is saved in `out`, as ``model.onnx``.
    device : {"cpu", "cuda", "coreml", "directml", "rocm"}
        Other models take their library's names, such as "cuda:1" or "mps".
    drop : flag or flags, optional
        Remove the objects flagged "no_nucleus", "several_nuclei", "stray_nucleus", "touches_border",
        "touches_xy_border" or "touches_z_border".
    min_size, min_confidence : float, optional
        Remove the objects below this volume in µm³ (in a single plane, area in µm²), or this confidence.
    mask : path or array, optional
        Keep the objects that lie mostly within a mask image, or within ImageJ ROIs (.roi, .zip).
    time : int, optional
        Segment only this time point, from 0.
    expand : float, optional
        With only a nucleus channel: grow each nucleus by so many µm into a cell.
    crop : "Z0:Z1,Y0:Y1,X0:X1" or three slices, optional
        Segment only this box. The labels still have the image's shape.
    downsample : (z, y, x), optional
        Segment a copy that keeps the brightest voxel of each block of this size.
    boundaries : bool
        Also save the rims of the objects as label images.
    method : {"maps", "consensus", "paper"}, optional
        "maps" takes 3D objects straight from the built-in network, and is its default. The other two
        compose 2D masks; "consensus" is the default with another model, and with `keep_masks`.
    jaccard, min_slices, choose_by, score_model : optional
        For "paper", as in `compose`.
    every : (xy, xz, yz), optional
        For "paper": segment only every n-th plane of each view. 0 leaves a side view out.
    stats, spots, spot_size, neighbour_distance, positive, cell_types, type_markers : optional
        As in `measure`.
    workers : int, optional
        Threads to use; all cores by default. The labels do not depend on it.
    memory : str or int, optional
        The most that the run may use, such as "4GB"; 60% of the machine's by default. What needs more is
        done in blocks, into OME-Zarr labels, and goes on from the finished ones if it is run again.
    scheduler : str or dask.distributed.Client, optional
        Run the blocks on this cluster, which shares the file system. `memory` is then for each task.
    block : (z, y, x), optional
        Work in blocks of this many voxels, whatever the need.
    overwrite : bool
        Replace an earlier result in `out`.

    Examples
    --------
    >>> result = cellweave.segment("embryo.ome.tif", nucleus="DAPI", membrane="Ecad")
    >>> result.cells.shape == cellweave.open_image("embryo.ome.tif").shape
    True
    """
    stack, roles = open_inputs(image, (nucleus, membrane, cytoplasm), voxel_size, axes, scene, channel_names)
    seeds = None if nuclei is None else open_nuclei(nuclei, stack, time)
    stack = one_time_point(stack, time)
    given = given_widths(stack, kinds_shown(roles), diameter, nucleus_diameter)
    flags, part = parse_flags(drop), Crop.parse(stack, crop, downsample)
    selection = Selection.parse(stack, min_size, expand, min_confidence, mask)
    selection.kinds(list(given))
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
    check_output(out, overwrite=overwrite, inputs=[stack, seeds, mask])
    if keep_masks and part.settings:
        raise InputError("--keep-masks needs the whole image. Leave it out, or --crop and --downsample.")
    if selection.area and not keep_masks:
        part = part.around(selection.area.box, stack.spacing)
    models = ModelChoice.load(model, device, model_options, model_python)
    needs_masks = f"--model {models.settings['model']}" if models.other else "--keep-masks" * keep_masks
    options = parse_method(
        method, needs_masks, part.depth, jaccard, min_slices, choose_by, score_model, every
    )
    given = _seeded(given, options.name) if seeds else models.select(given, adapt)
    settings = {
        **role_names(stack, roles),
        **({"nuclei": seeds.source.path.resolve() if seeds.source.path else "array"} if seeds else {}),
        "diameter_um": diameter,
        "nucleus_diameter_um": nucleus_diameter,
        **options.settings,
        **part.settings,
        **models.settings,
        "drop": flags,
        **selection.settings,
        **({} if time is None else {"time": time}),
    }
    files = (
        dict(boundary_files(selection.kinds([*given, "nuclei"] if seeds else list(given))))
        if boundaries
        else {}
    )
    whole_only = "--boundaries" if boundaries else "--keep-masks" if keep_masks else None
    inputs = [stack, seeds] if seeds else [stack]
    with Budget(inputs, out, memory, workers, scheduler, block, whole_only) as budget:
        if adapt:
            sample = middle_of(part.of(stack), (budget.memory - BASE) / _ADAPT_BYTES)
            network, settings["adapt"] = adapt_to(models.network, sample, roles, given, budget.seconds)
            models = replace(models, network=network)
            files["model.onnx"] = partial(Path.write_bytes, data=network.data)
        chosen, budget.settings = choose_method(options, models.masks, keep_masks), (settings, models.weights)
        volumes = []
        for volume in time_points(stack):
            own_nuclei = seeds and part.of(replace(seeds.at(volume.time), voxel_size=stack.voxel_size))
            with normalise(part.of(volume), roles, budget, own_nuclei) as pixels:
                widths = find_widths(models.network, pixels, given, budget)
                plan = plan_blocks(chosen, pixels, widths, budget)
                found = run(chosen, pixels, widths, plan, budget)
                found = assess(found, pixels, widths, budget, is_maps=options.name == "maps")
            found = selection.apply(found, part, volume, budget.pool.map)
            volumes.append(part.restore(drop_flagged(renumbered(found), flags)))
        files |= kept_files([found.masks for found in volumes if found.masks], stack.voxel_size)
        return build_result(
            volumes,
            command="segment",
            stack=stack,
            settings=settings,
            options=measures,
            out=out,
            overwrite=overwrite,
            files=files,
            budget=budget,
        )


def _seeded(given: Mapping[str, float | None], method: str) -> dict[str, float | None]:
    """Return the widths to find when the user brings the nuclei, or say why those cannot be used."""
    if "cells" not in given:
        raise InputError(
            "--nuclei are seeds for cells. Say what shows the cells, with --membrane or --cytoplasm."
        )
    if method != "maps":
        raise InputError(
            "--nuclei needs the built-in model's own method. Leave out --model, --method and --keep-masks, "
            "or pair the nuclei afterwards with `cellweave measure RESULT --nuclei LABELS`."
        )
    return {"cells": given["cells"]}

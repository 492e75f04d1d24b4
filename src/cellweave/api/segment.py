"""`cellweave.segment`: from an image to cells and nuclei."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from cellweave.api.train import adapt_to
from cellweave.blocks.run import BlockSegmenter, labels_need, middle_part
from cellweave.errors import InputError
from cellweave.io.export.boundaries import boundary_files
from cellweave.io.images import ImageLike, VoxelSizeLike, open_image
from cellweave.io.masks import kept_files
from cellweave.io.readers.headers import Scene as SceneName
from cellweave.io.store.results import Folder, check_output
from cellweave.io.store.score_models import ScoreModelLike
from cellweave.models.layout import kinds_shown
from cellweave.models.model import BUILTIN
from cellweave.models.scale import choose_scales
from cellweave.options import Numbers
from cellweave.parallel.budget import Resources
from cellweave.parallel.memory import Memory
from cellweave.parallel.pool import Scheduler
from cellweave.pipeline.build_result import Found, finish, time_points
from cellweave.pipeline.channels import Channels, read_scene, resolve_roles
from cellweave.pipeline.crop import Crop, Part
from cellweave.pipeline.methods.choose import ModelLike, ModelOptions, Segmenter
from cellweave.pipeline.methods.paper import parse_method
from cellweave.pipeline.pairing import assemble, parse_flags
from cellweave.pipeline.scoring import with_quality
from cellweave.progress import say, step
from cellweave.report.scale import scale_section
from cellweave.result import Result
from cellweave.stack import Stack
from cellweave.threads import limit_threads

_WIDTH_LIMITS = (2, 1000)  # in pixels


def segment(
    image: ImageLike,
    *,
    out: Folder | None = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: SceneName = None,
    diameter: float | None = None,
    nucleus_diameter: float | None = None,
    model: ModelLike = BUILTIN,
    model_options: ModelOptions = None,
    model_python: str | os.PathLike[str] | None = None,
    keep_masks: bool = False,
    adapt: bool = False,
    device: str = "cpu",
    drop: str | Iterable[str] | None = None,
    crop: Crop = None,
    downsample: Numbers = None,
    boundaries: bool = False,
    method: str = "consensus",
    jaccard: Numbers = None,
    min_slices: int | None = None,
    every: Numbers = None,
    choose_by: str | None = None,
    score_model: ScoreModelLike | None = None,
    workers: int | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    block: Numbers = None,
    overwrite: bool = False,
) -> Result:
    """Find every cell and nucleus in a 3D or 2D image.

    Parameters
    ----------
    image : path or array
    out : path, optional
        The result folder to create. Without it, nothing is written.
    nucleus, membrane, cytoplasm : channel or channels, optional
        Names or numbers from 0; at least one role is needed. A membrane or cytoplasm gives cells, and a
        nucleus gives nuclei.
    voxel_size, axes, scene : optional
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
        Also save the 2D masks of the three views, for ``compose(masks=out)``.
    adapt : bool
        First train the model on the objects of this image that it is surest of (in a time series, those of
        the first time point). The model that was used is saved in `out`, as ``model.onnx``.
    device : {"cpu", "cuda", "coreml", "directml", "rocm"}
        Other models take their library's names, such as "cuda:1" or "mps".
    drop : flag or flags, optional
        Remove the objects flagged "no_nucleus", "several_nuclei", "stray_nucleus" or "touches_border".
    crop : "Z0:Z1,Y0:Y1,X0:X1" or three slices, optional
        Segment only this box. The labels still have the image's shape.
    downsample : (z, y, x), optional
        Segment a copy that keeps the brightest voxel of each block of this size.
    boundaries : bool
        Also save the rims of the objects as label images.
    method : {"consensus", "paper"}
    jaccard, min_slices, choose_by, score_model : optional
        For "paper", as in `compose`.
    every : (xy, xz, yz), optional
        For "paper": segment only every n-th plane of each view. 0 leaves a side view out.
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
    """
    stack = open_image(image, axes=axes, voxel_size=voxel_size, scene=scene)
    say(stack.describe())
    roles = resolve_roles(stack, nucleus, membrane, cytoplasm)
    given = _given_widths(stack, kinds_shown(roles), diameter, nucleus_diameter)
    flags = parse_flags(drop)
    part = Part.parse(stack, crop, downsample)
    paper = parse_method(method, part.depth, jaccard, min_slices, choose_by, score_model, every)
    check_output(out, overwrite=overwrite, inputs=[stack])
    segmenter = Segmenter.load(model, device, model_options, model_python, keep_masks)
    network, given = segmenter.network, segmenter.select(given, adapt, partial=bool(part.settings))
    settings = {
        **{role: [stack.channels[number] for number in numbers] for role, numbers in roles.items()},
        "diameter_um": diameter,
        "nucleus_diameter_um": nucleus_diameter,
        "method": method.lower(),
        **(paper.settings if paper else {}),
        **part.settings,
        **segmenter.settings,
        "drop": flags,
    }
    seconds: dict[str, float] = {}
    files = dict(boundary_files(given)) if boundaries else {}
    whole_only = "--method paper" if paper else "--boundaries" if boundaries else segmenter.whole_only
    resources = Resources([stack], out, memory, workers, scheduler, block, whole_only)

    def segment_volume(volume: Stack) -> Found:
        in_blocks = BlockSegmenter(
            network, segmenter.other, roles, given, flags, resources, settings, seconds
        )
        if not resources.fits(labels_need(stack)):
            return in_blocks(volume)
        with step("Reading", seconds):
            picture = read_scene(volume, roles)
        with step("Finding the scale", seconds):
            scales = choose_scales(network, picture, given)
        widths = {kind: scale.width for kind, scale in scales.items()}
        if in_blocks.is_needed(stack, picture, widths, volume):
            del picture
            return in_blocks(volume, scales)
        with step("Segmenting", seconds) as advance:
            objects, choice = segmenter.find(network, volume, roles, picture, widths, paper, advance)
            found = assemble(objects, flags)
        files.update(kept_files(segmenter.kept, stack.voxel_size))
        details = {**found.details, **choice.details}
        details |= {f"width_of_{kind}_um": width for kind, width in widths.items()}
        sections = [*choice.sections, scale_section(scales, stack.spacing[2])]
        with step("Scoring", seconds):
            return with_quality(replace(found, details=details, sections=sections), objects, picture)

    with resources, limit_threads(workers):
        if adapt:
            sample = middle_part(part.of(stack), resources)
            network, settings["adapt"] = adapt_to(network, sample, roles, given, seconds)
            files["model.onnx"] = lambda path: path.write_bytes(network.data)
        return finish(
            map(part.around(segment_volume), time_points(stack)),
            command="segment",
            stack=stack,
            settings=settings,
            seconds=seconds,
            stains=roles,
            out=out,
            overwrite=overwrite,
            files=files,
            resources=resources,
        )


def _given_widths(
    stack: Stack, kinds: list[str], diameter: float | None, nucleus_diameter: float | None
) -> Mapping[str, float | None]:
    """Return the width in µm that the user set for each kind of object, or None."""
    pixel = stack.spacing[2]
    low, high = (limit * pixel for limit in _WIDTH_LIMITS)
    for option, width in (("--diameter", diameter), ("--nucleus-diameter", nucleus_diameter)):
        if width is not None and not low <= width <= high:
            raise InputError(
                f"{option} is {width:g} µm, which is {width / pixel:.3g} pixels of this image. "
                f"Give it in µm, from {low:.3g} to {high:.4g}, or leave it out."
            )
    widths = {"cells": diameter, "nuclei": nucleus_diameter or (None if "cells" in kinds else diameter)}
    return {kind: widths[kind] for kind in kinds}

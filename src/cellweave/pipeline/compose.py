"""`cellweave.compose`: from 2D masks made elsewhere to 3D cells."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations

import numpy as np

from cellweave.composition.consensus import consensus
from cellweave.errors import InputError
from cellweave.io.boundaries import boundary_files
from cellweave.io.headers import Scene
from cellweave.io.images import ImageLike, VoxelSizeLike, open_image, open_labels, read_labels
from cellweave.io.results import Folder, check_output
from cellweave.io.score_models import ScoreModelLike
from cellweave.pipeline.assemble import assemble
from cellweave.pipeline.finish import Found, finish
from cellweave.pipeline.judging import check_grid
from cellweave.pipeline.numbers import Numbers
from cellweave.pipeline.paper import compose_best, image_scorer, parse_method
from cellweave.pipeline.roles import Channels, read_scene, resolve_roles
from cellweave.progress import say, step
from cellweave.result import Result
from cellweave.stack import UNKNOWN_SIZE, Stack
from cellweave.threads import limit_threads

VIEWS = ("xy", "xz", "yz")


def compose(
    xy: ImageLike,
    xz: ImageLike = None,
    yz: ImageLike = None,
    *,
    out: Folder | None = None,
    method: str = "consensus",
    voxel_size: VoxelSizeLike = None,
    boundaries: bool = False,
    nuclei: ImageLike = None,
    jaccard: Numbers = None,
    min_slices: int | None = None,
    choose_by: str | None = None,
    score_model: ScoreModelLike | None = None,
    image: ImageLike = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    axes: str | None = None,
    scene: Scene = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> Result:
    """Compose 3D cells from the 2D masks of one, two or three views.

    Parameters
    ----------
    xy, xz, yz : path or array
        ZYX volumes of one shape, with the masks of the planes ``[z]``, ``[:, y]`` and ``[:, :, x]``. 0 is
        background, and any other value names a region within its own plane only.
    out : path, optional
        The result folder to create. Without it, nothing is written.
    voxel_size : (z, y, x), optional
        In µm; by default the masks' own, if they have one. Only the measurements depend on it.
    method : {"consensus", "paper"}
    boundaries : bool
        Also save the rims of the objects as label images.
    nuclei : path or array, optional
        For "paper": the XY masks of the nuclei. Cells without one are removed.
    jaccard : float or floats, optional
        For "paper": the threshold for linking slices, or those to choose from. By default 0, 0.1 .. 0.7
        with an image to score them by, and otherwise 0.1.
    min_slices : int, optional
        For "paper": the fewest z slices of a cell; 4 by default.
    choose_by : {"quality", "published"}, optional
        For "paper": the score that picks the threshold. `score_model` is the published score's model.
    image, nucleus, membrane, cytoplasm, axes, scene : optional
        For "paper": the image and its channels, as in `segment`.
    workers : int, optional
        Threads to use; all cores by default. The labels do not depend on it.
    overwrite : bool
        Replace an earlier result in `out`.
    """
    given = dict(zip((*VIEWS, "nuclei"), (xy, xz, yz, nuclei), strict=True))
    stacks = {
        view: open_labels(masks, voxel_size=voxel_size) for view, masks in given.items() if masks is not None
    }
    for view, stack in stacks.items():
        say(f"{view}: {stack.describe()}")
    _check_shapes(stacks)
    paper = parse_method(
        method, stacks["xy"].shape[0], jaccard, min_slices, choose_by, score_model, nuclei=nuclei, image=image
    )
    size = next((s.voxel_size for s in stacks.values() if any(s.voxel_size)), UNKNOWN_SIZE)
    picture, roles = None, {}
    if image is not None:
        picture = open_image(image, axes=axes, scene=scene, voxel_size=size if any(size) else None)
        say(picture.describe())
        check_grid(picture, stacks["xy"])
        roles, size = resolve_roles(picture, nucleus, membrane, cytoplasm), picture.spacing
    elif any(value is not None for value in (nucleus, membrane, cytoplasm, choose_by, score_model)) or (
        paper and len(paper.thresholds) > 1
    ):
        raise InputError("Thresholds are scored by the image. Give it with --image, or give one --jaccard.")
    check_output(out, overwrite=overwrite, inputs=[*stacks.values(), picture])
    seconds: dict[str, float] = {}

    def compose_volume(time: int) -> Found:
        with step("Reading", seconds):
            masks = [_read_masks(stacks[view].at(time)) if view in stacks else None for view in given]
        with step("Composing", seconds) as advance:
            if not paper:
                return assemble({"cells": consensus(masks[:3], advance)})
            at = picture and picture.at(time)
            scorer = at and image_scorer(at, roles, read_scene(at, roles), paper, nuclei is not None)
            objects, choice = compose_best(masks, "cells", paper, scorer, advance)
            return replace(assemble(objects), details=choice.details, sections=choice.sections)

    with limit_threads(workers):
        return finish(
            map(compose_volume, range(stacks["xy"].n_times)),
            command="compose",
            stack=picture,
            stains=roles,
            voxel_size=size,
            settings={
                "method": method.lower(),
                **(paper.settings if paper else {}),
                **{view: stack.source.path or "array" for view, stack in stacks.items()},
            },
            seconds=seconds,
            out=out,
            overwrite=overwrite,
            files=boundary_files(["cells"] if nuclei is None else ["cells", "nuclei"])
            if boundaries
            else None,
        )


def _read_masks(stack: Stack) -> np.ndarray:
    return stack.read() if stack.dtype.kind in "iu" else read_labels(stack)


def _check_shapes(stacks: Mapping[str, Stack]) -> None:
    if "xy" not in stacks:
        raise InputError("The XY masks are missing. Give them with --xy.")
    wanted = stacks["xy"].shape
    for view, stack in stacks.items():
        if stack.n_times != stacks["xy"].n_times:
            raise InputError(
                f"xy has {stacks['xy'].n_times} time points and {view} {stack.n_times}. Give equal ones."
            )
        if stack.shape == wanted:
            continue
        orders = [order for order in permutations(range(3)) if tuple(stack.shape[i] for i in order) == wanted]
        cure = "Give every view on the same ZYX grid."
        if orders and view in VIEWS:
            # Where two sides are equal, the likelier order is the one that has the view's planes first.
            order = max(orders, key=lambda order: order[VIEWS.index(view)] == 0)
            found = "".join("ZYX"[order.index(axis)] for axis in range(3))
            cure = (
                f"{view} seems to be in {found} order: bring it to ZYX with numpy.transpose({view}, {order})."
            )
        raise InputError(f"The views differ in shape: xy is {wanted} and {view} is {stack.shape}. {cure}")

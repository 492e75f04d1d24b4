"""`cellweave.compose`: from 2D masks made elsewhere to 3D cells."""

from collections.abc import Iterable
from dataclasses import replace

from cellweave.api.compose_inputs import compose_masks, open_inputs
from cellweave.blocks.run import compose_in_blocks, compose_need, held_need, read_masks
from cellweave.errors import InputError
from cellweave.io.export.boundaries import boundary_files
from cellweave.io.images import ImageLike, VoxelSizeLike
from cellweave.io.readers.headers import Scene
from cellweave.io.store.results import Folder, check_output
from cellweave.io.store.score_models import ScoreModelLike
from cellweave.options import Numbers
from cellweave.parallel.budget import Resources
from cellweave.parallel.memory import Memory
from cellweave.parallel.pool import Scheduler
from cellweave.pipeline.build_result import Found, finish
from cellweave.pipeline.channels import Channels, read_scene
from cellweave.pipeline.methods.paper import image_scorer, parse_method
from cellweave.pipeline.pairing import assemble, parse_flags
from cellweave.pipeline.scoring import channel_names, with_quality
from cellweave.progress import step
from cellweave.result import Result
from cellweave.threads import limit_threads


def compose(
    xy: ImageLike = None,
    xz: ImageLike = None,
    yz: ImageLike = None,
    *,
    out: Folder | None = None,
    method: str = "consensus",
    voxel_size: VoxelSizeLike = None,
    boundaries: bool = False,
    nuclei: ImageLike = None,
    nuclei_xz: ImageLike = None,
    nuclei_yz: ImageLike = None,
    masks: Folder | None = None,
    drop: str | Iterable[str] | None = None,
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
    memory: Memory = None,
    scheduler: Scheduler = None,
    block: Numbers = None,
    overwrite: bool = False,
) -> Result:
    """Compose 3D cells from the 2D masks of one, two or three views.

    Parameters
    ----------
    xy, xz, yz : path or array
        ZYX volumes of one shape, with the masks of the planes ``[z]``, ``[:, y]`` and ``[:, :, x]``. 0 is
        background, and any other value names a region within its own plane only. Or a folder with a
        file for each plane, such as the masks of what `planes` wrote; a ``*`` in the name picks files.
    out : path, optional
        The result folder to create. Without it, nothing is written.
    voxel_size : (z, y, x), optional
        In µm; by default the image's or the masks' own. The composition does not depend on it.
    method : {"consensus", "paper"}
    boundaries : bool
        Also save the rims of the objects as label images.
    nuclei, nuclei_xz, nuclei_yz : path or array, optional
        The same for nuclei. "paper" uses only their XY masks, and removes cells without a nucleus.
    masks : path, optional
        A result made with `keep_masks`, which gives all the masks, the image and its channels.
    drop : flag or flags, optional
        As in `segment`.
    jaccard : float or floats, optional
        For "paper": the threshold for linking slices, or those to choose from. By default 0, 0.1 .. 0.7,
        scored by the image or, without one, by the side views' masks.
    min_slices : int, optional
        For "paper": the fewest z slices of a cell; 4 by default.
    choose_by : {"quality", "published"}, optional
        For "paper": the score that picks the threshold. `score_model` is the published score's model.
    image, nucleus, membrane, cytoplasm, axes, scene : optional
        The image and its channels, as in `segment`, for intensities, scores and the report's pictures.
    workers : int, optional
        Threads to use; all cores by default. The labels do not depend on it.
    memory, scheduler, block : optional
        As in `segment`.
    overwrite : bool
        Replace an earlier result in `out`.
    """
    given = {"cells": (xy, xz, yz), "nuclei": (nuclei, nuclei_xz, nuclei_yz)}
    inputs = open_inputs(given, masks, image, (nucleus, membrane, cytoplasm), voxel_size, axes, scene)
    stacks, picture, roles = inputs.named, inputs.image, inputs.roles
    first, kinds, flags = next(iter(stacks.values())), list(inputs.views), parse_flags(drop)
    paper = parse_method(method, first.shape[0], jaccard, min_slices, choose_by, score_model)
    if not roles and (choose_by is not None or score_model is not None):
        raise InputError(
            "Scores belong to an image. Give it with --image and its channels, or leave them out."
        )
    check_output(out, overwrite=overwrite, inputs=[*stacks.values(), picture])
    seconds: dict[str, float] = {}
    whole_only = "--method paper" if paper else "--boundaries" if boundaries else None
    resources = Resources(list(stacks.values()), out, memory, workers, scheduler, block, whole_only)

    def compose_volume(time: int) -> Found:
        views = {kind: [view and view.at(time) for view in inputs.views[kind]] for kind in kinds}
        if not resources.fits(compose_need(first.shape, len(kinds), len(roles)) + held_need(first)):
            return compose_in_blocks(views, flags, resources, seconds)
        with step("Reading", seconds):
            volumes = {kind: [view and read_masks(view) for view in views[kind]] for kind in kinds}
            at = picture.at(time) if picture and roles else None
            stained = at and read_scene(at, roles)
        with step("Composing", seconds) as advance:
            scorer = (
                image_scorer(at, roles, stained, paper, len(kinds) == 2) if paper and at and stained else None
            )
            objects, choice = compose_masks(volumes, paper, scorer, advance)
            found = assemble(objects, flags)
        found = replace(found, details={**found.details, **choice.details}, sections=choice.sections)
        return with_quality(found, objects, stained) if stained else found

    with resources, limit_threads(workers):
        return finish(
            map(compose_volume, range(first.n_times)),
            command="compose",
            stack=picture,
            stains=roles,
            voxel_size=inputs.voxel_size,
            settings={
                "method": method.lower(),
                **(paper.settings | ({} if roles else {"choose_by": "support"}) if paper else {}),
                **{view: stack.source.path or "array" for view, stack in stacks.items()},
                **(channel_names(picture, roles) if picture else {}),
                "drop": flags,
            },
            seconds=seconds,
            out=out,
            overwrite=overwrite,
            files=boundary_files(kinds) if boundaries else None,
            resources=resources,
        )

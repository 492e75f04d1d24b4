"""`cellweave.compose`: from 2D masks made elsewhere to 3D cells."""

from collections.abc import Iterable

from cellweave.api.compose_inputs import open_compose_inputs
from cellweave.blocks.run import plan_blocks, run
from cellweave.errors import InputError
from cellweave.io.export.boundaries import boundary_files
from cellweave.io.images import ImageLike, VoxelSizeLike
from cellweave.io.readers.headers import Scene
from cellweave.io.store.results import Folder, check_output
from cellweave.io.store.score_models import ScoreModelLike
from cellweave.options import Numbers
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Memory
from cellweave.parallel.pool import Scheduler
from cellweave.pipeline.assess import assess
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.channels import Channels, role_names
from cellweave.pipeline.flags import drop_flagged, parse_flags
from cellweave.pipeline.inputs import time_points
from cellweave.pipeline.methods.choose import choose_method, parse_method
from cellweave.pipeline.methods.mask_sources import FileMasks
from cellweave.pipeline.normalise import normalise
from cellweave.pipeline.widths import Widths
from cellweave.result import Result


def compose(
    xy: ImageLike | None = None,
    xz: ImageLike | None = None,
    yz: ImageLike | None = None,
    *,
    out: Folder | None = None,
    method: str = "consensus",
    voxel_size: VoxelSizeLike = None,
    boundaries: bool = False,
    nuclei: ImageLike | None = None,
    nuclei_xz: ImageLike | None = None,
    nuclei_yz: ImageLike | None = None,
    masks: Folder | None = None,
    drop: str | Iterable[str] | None = None,
    jaccard: Numbers = None,
    min_slices: int | None = None,
    choose_by: str | None = None,
    score_model: ScoreModelLike | None = None,
    image: ImageLike | None = None,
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

    Examples
    --------
    >>> cellweave.compose("xy.tif", "xz.tif", "yz.tif")
    <Result: ... cells, ... voxels, not saved>
    """
    given = {"cells": (xy, xz, yz), "nuclei": (nuclei, nuclei_xz, nuclei_yz)}
    inputs = open_compose_inputs(given, masks, image, (nucleus, membrane, cytoplasm), voxel_size, axes, scene)
    stacks, picture, roles = inputs.named, inputs.image, inputs.roles
    first, flags = next(iter(stacks.values())), parse_flags(drop)
    options = parse_method(method, "compose", first.shape[0], jaccard, min_slices, choose_by, score_model)
    if not roles and (choose_by is not None or score_model is not None):
        raise InputError(
            "Scores belong to an image. Give it with --image and its channels, or leave them out."
        )
    files = [*stacks.values(), *([picture] if picture else [])]
    check_output(out, overwrite=overwrite, inputs=files)
    settings = {
        **options.settings,
        **({"choose_by": "support"} if options.paper and not roles else {}),
        **{option: stack.source.path or "array" for option, stack in stacks.items()},
        **(role_names(picture, roles) if picture else {}),
        "drop": flags,
    }
    chosen, widths = choose_method(options, FileMasks(inputs.views)), Widths()
    with Budget(
        files, out, memory, workers, scheduler, block, "--boundaries" if boundaries else None
    ) as budget:
        budget.settings, volumes = settings, []
        for volume in time_points(picture or first):
            with normalise(volume, roles, budget) as pixels:
                plan = plan_blocks(chosen, pixels, widths, budget)
                found = assess(run(chosen, pixels, widths, plan, budget, "Composing"), pixels, widths, budget)
            volumes.append(drop_flagged(found, flags))
        return build_result(
            volumes,
            command="compose",
            stack=picture,
            voxel_size=inputs.voxel_size,
            settings=settings,
            out=out,
            overwrite=overwrite,
            files=boundary_files(inputs.views) if boundaries else None,
            budget=budget,
        )

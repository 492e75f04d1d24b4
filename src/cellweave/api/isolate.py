"""Finding the one cell in a stack."""

import math

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.io.images import ImageLike, VoxelSizeLike, open_image
from cellweave.io.readers.headers import Scene
from cellweave.io.store.results import Folder, check_output
from cellweave.io.store.tables import write_table
from cellweave.isolation.masks import MOST_VOXELS, Mask
from cellweave.isolation.outcome import FLAGS, Isolated
from cellweave.isolation.recipes import Isolator, Search, parse_recipe
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.inputs import time_points
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import say, step
from cellweave.report.isolation import isolation_section
from cellweave.report.page import by_time
from cellweave.result import Result
from cellweave.stack import Channel, Stack, numbered


def isolate(
    image: ImageLike,
    *,
    out: Folder | None = None,
    recipe: str = "auto",
    channel: Channel | None = None,
    nucleus: Channel | None = None,
    thresholds: str | range = "1:254",
    min_size: int = 500,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    overwrite: bool = False,
) -> Result:
    """Segment the one bright cell of a stack.

    Parameters
    ----------
    image : path, array or Stack
    out : path, optional
        The result folder to write.
    recipe : str
        "auto"; "A1", "A2", "A11", "A12", "A21" or "A22" of Bajcsy et al. (2015); or steps, such as "T1,F,L".
    channel : int or str, optional
        The stain of the whole cell. Needed if there is a choice.
    nucleus : int or str, optional
        A nuclear stain, which "auto" uses to tell the cell from debris, and whose nucleus it outlines.
    thresholds : "FIRST:LAST[:STEP]" or range
        The candidates of T1 and T2, on a scale of 0 to 255.
    min_size : int
        T2 counts the objects with more voxels than this.
    voxel_size, axes, scene
        As for `open_image`. The mask does not depend on the voxel size.

    Returns
    -------
    Result
        `cells` is 1 in the cell, and all 0 if none was found. So is `nuclei` in its nucleus, given `nucleus`.
        ``run["details"][0]`` has the threshold, the count after each step, the step that emptied the mask,
        and the reasons for doubt.

    Examples
    --------
    >>> cellweave.isolate("stacks/gel/cell01.tif", channel="actin").summary()
    '1 cell'
    """
    steps, search = parse_recipe(recipe), Search.parse(thresholds, min_size)
    stack = open_image(image, axes=axes, voxel_size=voxel_size, scene=scene)
    say(stack.describe())
    cell, nuclear = choose_channels(stack, channel, nucleus)
    if nuclear is not None and steps[0] != "auto":
        say(f"Only the recipe auto uses the nucleus channel; {recipe} does not.")
        nuclear = None
    if not all(stack.voxel_size[stack.shape[0] == 1 :]):
        say("Sizes in µm are left empty, as the voxel size is not known. Give it with --voxel-size Z,Y,X.")
    check_output(out, overwrite=overwrite, inputs=[stack])
    seconds: dict[str, float] = {}
    outcomes = []
    for volume in time_points(stack):
        with step("Finding the cell", seconds):
            outcomes.append(Isolator(*read_stains(volume, cell, nuclear), search).run(steps))
        for doubt in outcomes[-1].doubts:
            say(f"Doubtful: {doubt}.")
    settings: dict[str, object] = {"recipe": recipe, "steps": steps, "channel": stack.channels[cell]}
    if steps[0] == "auto":
        settings["nucleus"] = None if nuclear is None else stack.channels[nuclear]
    else:
        settings |= {"thresholds": str(search), "min_size": min_size}
    curves = {"threshold.csv": lambda path: write_table(path, _curve_table(outcomes))}
    return build_result(
        [_as_segmentation(outcome, nuclear is not None) for outcome in outcomes],
        command="isolate",
        stack=stack,
        settings=settings,
        seconds=seconds,
        sections=lambda: by_time([[isolation_section(outcome)] for outcome in outcomes]),
        out=out,
        overwrite=overwrite,
        files=curves if outcomes[0].threshold.curve else None,
    )


def choose_channels(stack: Stack, channel: Channel | None, nucleus: Channel | None) -> tuple[int, int | None]:
    """Return the numbers of the channel to segment and of the nuclear one."""
    nuclear = None if nucleus is None else stack.index(nucleus)
    if channel is not None:
        return stack.index(channel), nuclear
    others = [number for number in range(len(stack.channels)) if number != nuclear] or [0]
    if len(others) > 1:
        raise InputError(
            f"{stack.source.name} has the channels {numbered(stack.channels)}. "
            "Say which one shows the whole cell with --channel."
        )
    return others[0], nuclear


def read_stains(stack: Stack, cell: int, nuclear: int | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Read the two channels, unless the stack is too large for the recipes."""
    depth, height, width = stack.shape
    if depth * height * (width + -width % 64) > MOST_VOXELS:
        raise InputError(f"{stack.source.name} has over 2 billion voxels. Crop it to the cell.")
    return stack.read(cell), None if nuclear is None else stack.read(nuclear)


def _as_segmentation(found: Isolated, with_nucleus: bool) -> Segmentation:
    box = found.mask.box() if found.voxels else (slice(0, 1),) * 3

    def labels(mask: Mask | None) -> np.ndarray:
        volume = np.zeros(found.mask.shape, np.uint16)
        if mask:
            volume[box] = mask.array(box)
        return volume

    flags = {flag: flag in found.flags for flag in FLAGS if flag != "no_cell"}
    return Segmentation(
        labels(found.mask),
        labels(found.nucleus) if with_nucleus else None,
        box=box,
        is_alone=True,
        columns={
            name: np.array([value]) for name, value in {"confidence": found.confidence, **flags}.items()
        },
        details={
            "threshold": found.threshold.value,
            "rule": found.threshold.rule,
            "total_voxels": math.prod(found.mask.shape),
            "counts": found.counts,
            "emptied_by": found.emptied_by,
            "doubts": found.doubts,
        },
    )


def _curve_table(outcomes: list[Isolated]) -> pd.DataFrame:
    tables = [pd.DataFrame(found.threshold.curve).rename(columns={"t": "threshold"}) for found in outcomes]
    return tables[0] if len(tables) == 1 else pd.concat(dict(enumerate(tables)), names=["t"]).reset_index("t")

"""`cellweave.compose`: from 2D masks made elsewhere to 3D cells."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from cellweave.composition.consensus import consensus
from cellweave.errors import InputError
from cellweave.io.images import ImageLike, VoxelSizeLike, open_labels, read_labels
from cellweave.io.results import Folder, check_output
from cellweave.pipeline.assemble import assemble
from cellweave.pipeline.finish import Found, finish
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
    workers : int, optional
        Threads to use; all cores by default. The labels do not depend on it.
    overwrite : bool
        Replace an earlier result in `out`.
    """
    if method != "consensus":
        raise InputError(f"There is no method {method!r}. Use consensus.")
    given = zip(VIEWS, (xy, xz, yz), strict=True)
    stacks = {view: open_labels(masks, voxel_size=voxel_size) for view, masks in given if masks is not None}
    for view, stack in stacks.items():
        say(f"{view}: {stack.describe()}")
    _check_shapes(stacks)
    check_output(out, overwrite=overwrite, inputs=stacks.values())
    seconds: dict[str, float] = {}

    def compose_volume(time: int) -> Found:
        with step("Reading", seconds):
            masks = [_read_masks(stacks[view].at(time)) if view in stacks else None for view in VIEWS]
        with step("Composing", seconds) as advance:
            return assemble({"cells": consensus(masks, advance)})

    with limit_threads(workers):
        return finish(
            map(compose_volume, range(stacks["xy"].n_times)),
            command="compose",
            voxel_size=next((s.voxel_size for s in stacks.values() if any(s.voxel_size)), UNKNOWN_SIZE),
            settings={
                "method": method,
                **{view: stack.source.path or "array" for view, stack in stacks.items()},
            },
            seconds=seconds,
            out=out,
            overwrite=overwrite,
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
        if orders:
            # Where two sides are equal, the likelier order is the one that has the view's planes first.
            order = max(orders, key=lambda order: order[VIEWS.index(view)] == 0)
            found = "".join("ZYX"[order.index(axis)] for axis in range(3))
            cure = (
                f"{view} seems to be in {found} order: bring it to ZYX with numpy.transpose({view}, {order})."
            )
        raise InputError(f"The views differ in shape: xy is {wanted} and {view} is {stack.shape}. {cure}")

"""Opening the masks that `compose` takes, and their image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

from cellweave.errors import InputError
from cellweave.io.images import ImageLike, VoxelSizeLike, open_image, open_labels
from cellweave.io.masks import kept_masks, on_grid, open_masks
from cellweave.io.readers.headers import Scene
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import Folder, read_run
from cellweave.models.adapters.slicing import VIEWS, Slicing
from cellweave.pipeline.channels import Channels, given_roles
from cellweave.pipeline.inputs import check_grid
from cellweave.progress import say
from cellweave.stack import UNKNOWN_SIZE, Stack, VoxelSize

OPTIONS = {"cells": VIEWS, "nuclei": ("nuclei", "nuclei-xz", "nuclei-yz")}


@dataclass(frozen=True)
class Inputs:
    """The masks of each kind and view on one ZYX grid, with their image if there is one."""

    views: Mapping[str, Sequence[Any]]
    image: Stack | None
    roles: dict[str, list[int]]
    voxel_size: VoxelSize

    @property
    def named(self) -> dict[str, Stack]:
        """The masks by the option that gave them, the main XY view first."""
        return _named(self.views)


def open_compose_inputs(
    given: Mapping[str, Sequence[ImageLike | None]],
    kept: Folder | None,
    image: ImageLike | None,
    channels: Sequence[Channels],
    voxel_size: VoxelSizeLike,
    axes: str | None,
    scene: Scene,
) -> Inputs:
    """Open the masks that are `given` by kind and view, or those `kept` in a result, with its image."""
    if kept is not None:
        if _named(given):
            raise InputError("--masks already names every view. Leave it out, or --xy and the others.")
        given, run = kept_masks(Path(kept)), read_run(Path(kept))
        image = open_input(run, image, folder=Path(kept))
        if image and all(channel is None for channel in channels):
            channels = [run["settings"].get(role) for role in ("nucleus", "membrane", "cytoplasm")]
    given = {kind: views for kind, views in given.items() if any(view is not None for view in views)}
    for kind, sources in (given or {"cells": [None]}).items():
        if sources[0] is None:
            raise InputError(f"The XY masks are missing. Give them with --{OPTIONS[kind][0]}.")
    views = {kind: [m if m is None else open_masks(m, voxel_size) for m in given[kind]] for kind in given}
    for name, stack in _named(views).items():
        say(f"{name}: {stack.describe()}")
    first = next(iter(_named(views).values()))
    volumes = [stack for stack in _named(views).values() if stack.shape == first.shape]
    size = next((stack.voxel_size for stack in volumes if any(stack.voxel_size)), UNKNOWN_SIZE)
    picture, roles, shape = None, {}, first.shape
    if image is not None:
        picture = open_image(image, axes=axes, scene=scene, voxel_size=voxel_size)
        # A model's own files often carry a default size, so the image's comes first.
        picture = open_image(
            picture, voxel_size=[a or b for a, b in zip(picture.voxel_size, size, strict=True)]
        )
        say(picture.describe())
        roles, size, shape = given_roles(picture, *channels), picture.voxel_size, picture.shape
    elif any(channel is not None for channel in channels):
        raise InputError("Channels belong to an image. Give it with --image, or leave them out.")

    z, y, x = picture.spacing if picture else size

    def placed(masks: Stack | None, axis: int) -> Stack | None:
        if masks and picture and picture.n_times > 1:
            masks = open_labels(masks, image=picture)
        if masks and z and y and x:
            return on_grid(masks, Slicing.native(shape, (z, y, x), axis))
        is_folder = masks and masks.source.format.startswith("folder")
        return on_grid(masks, Slicing.plain(shape, axis)) if masks and is_folder else masks

    views = {kind: [placed(masks, axis) for axis, masks in enumerate(views[kind])] for kind in views}
    inputs = Inputs(views, picture, roles, size)
    if picture:
        check_grid(picture, next(iter(inputs.named.values())))
    _check_shapes(inputs.named)
    return inputs


def _named(views: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    pairs = (pair for kind in views for pair in zip(OPTIONS[kind], views[kind], strict=True))
    return {name: masks for name, masks in pairs if masks is not None}


def _check_shapes(stacks: Mapping[str, Stack]) -> None:
    main, first = next(iter(stacks.items()))
    wanted = first.shape
    for option, stack in stacks.items():
        if stack.n_times != first.n_times:
            raise InputError(
                f"{main} has {first.n_times} time points and {option} {stack.n_times}. Give equal ones."
            )
        if stack.shape == wanted:
            continue
        orders = [order for order in permutations(range(3)) if tuple(stack.shape[i] for i in order) == wanted]
        cure = (
            "Give every view on the same ZYX grid. For the masks of what `cellweave planes` wrote, "
            "give one for every plane, with the same --image and --voxel-size."
        )
        if orders and option[-2:] in VIEWS:
            # Where two sides are equal, the likelier order is the one that has the view's planes first.
            order = max(orders, key=lambda order: order[VIEWS.index(option[-2:])] == 0)
            found = "".join("ZYX"[order.index(axis)] for axis in range(3))
            cure = (
                f"{option} seems to be in {found} order: "
                f"bring it to ZYX with numpy.transpose({option}, {order})."
            )
        raise InputError(
            f"The views differ in shape: {main} is {wanted} and {option} is {stack.shape}. {cure}"
        )

"""Opening a command's image, and the labels that go with it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from cellweave.errors import InputError
from cellweave.io.images import ImageLike, VoxelSizeLike, one_time_point, open_image, open_labels
from cellweave.io.readers.headers import Scene
from cellweave.io.store.results import is_result, result_labels
from cellweave.pipeline.channels import Channels, resolve_roles
from cellweave.progress import say
from cellweave.stack import Stack


def open_inputs(
    image: ImageLike,
    channels: tuple[Channels, Channels, Channels],
    voxel_size: VoxelSizeLike,
    axes: str | None,
    scene: Scene,
    channel_names: Sequence[str] | None = None,
) -> tuple[Stack, dict[str, list[int]]]:
    """Open an image, say how it was read, and find its nucleus, membrane and cytoplasm `channels`."""
    stack = open_image(image, axes=axes, voxel_size=voxel_size, scene=scene, channel_names=channel_names)
    say(stack.describe())
    return stack, resolve_roles(stack, *channels)


def open_nuclei(nuclei: ImageLike, image: Stack, time: int | None = None) -> Stack:
    """Open labels of an image's nuclei, or those of one time point: a file, an array or a result folder."""
    if is_result(nuclei):
        folder = Path(nuclei)
        if not (stored := result_labels(folder).get("nuclei")):
            raise InputError(f"{folder} has no nuclei. Give --nuclei a result that has, or a label file.")
        nuclei = stored
    labels = open_labels(nuclei, image=image)
    say(f"Nuclei: {labels.describe()}")
    labels = labels_at(labels, time)
    check_grid(one_time_point(image, time), labels)
    return labels


def labels_at(labels: Stack, time: int | None) -> Stack:
    """Return the labels of a chosen time point. Labels that have only one are taken to be that one's."""
    return one_time_point(labels, time) if labels.n_times > 1 else labels


def time_points(stack: Stack) -> Iterator[Stack]:
    """Yield the stack at each time point."""
    for time in range(stack.n_times):
        if stack.n_times > 1:
            say(f"Time point {time} ({time + 1} of {stack.n_times})")
        yield stack.at(time)


def check_grid(image: Stack, labels: Stack) -> None:
    """Raise an InputError unless labels have the shape and the time points of their image."""
    grids = [" × ".join(map(str, (stack.n_times, *stack.shape))) for stack in (image, labels)]
    if grids[0] != grids[1]:
        raise InputError(
            f"{image.source.name} is {grids[0]} (t, z, y, x), but the labels ({labels.source.name}) are "
            f"{grids[1]}. Give them on the same grid, or correct the image's axes with --axes."
        )


def open_label_volumes(
    image: Stack, cells: ImageLike | None, nuclei: ImageLike | None = None
) -> dict[str, Stack]:
    """Open an image's "cells", "nuclei" or both, in that order. Either may be a result folder."""
    given: dict[str, ImageLike | None] = (
        dict(result_labels(Path(cells))) if is_result(cells) else {"cells": cells}
    )
    if nuclei is not None:
        given["nuclei"] = result_labels(Path(nuclei)).get("nuclei", nuclei) if is_result(nuclei) else nuclei
    volumes = {name: open_labels(one, image=image) for name, one in given.items() if one is not None}
    if not volumes:
        raise InputError("There is nothing to score. Give labels with --cells or --nuclei.")
    return volumes


def choose_time_point(stack: Stack, labels: list[Stack], time: int | None) -> Stack:
    """Return one time point of the image that `labels` belong to, with a complete voxel size."""
    for volume in labels:
        check_grid(stack, volume)
        known = [own or other for own, other in zip(stack.voxel_size, volume.voxel_size, strict=True)]
        stack = open_image(stack, voxel_size=known)
    say(stack.describe())
    _ = stack.spacing  # asks for a missing voxel size
    if (time is None and stack.n_times > 1) or not 0 <= (time or 0) < stack.n_times:
        raise InputError(
            f"Choose a time point of {stack.source.name} with --time, from 0 to {stack.n_times - 1}."
        )
    return stack.at(time or 0)

"""What the commands that score labels share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.io.images import ImageLike, open_image, open_labels
from cellweave.io.store.results import is_result, result_labels
from cellweave.labels.counts import renumber, sizes
from cellweave.models.scene import Scene
from cellweave.objects import Objects
from cellweave.pipeline.build_result import Found
from cellweave.pipeline.channels import Channels, resolve_roles
from cellweave.progress import say
from cellweave.quality.estimate.score import quality
from cellweave.quality.published.metrics import Evaluator
from cellweave.report.quality import quality_section
from cellweave.stack import Stack

GUESSED = "The channels were chosen to fit the labels. Set them with --nucleus, --membrane or --cytoplasm."


def evaluator_for(
    stack: Stack, roles: Mapping[str, Sequence[int]], areas: tuple[int, int] | None = None
) -> Evaluator:
    """Read every channel of one volume for the published score."""
    z, y, x = stack.spacing
    stains = [number for numbers in roles.values() for number in numbers]
    return Evaluator([stack.read(number) for number in range(len(stack.channels))], z * y * x, stains, areas)


def with_quality(found: Found, objects: Mapping[str, Objects], scene: Scene) -> Found:
    """Add to a result's record and report the `quality` of the objects, before any were dropped."""
    judged = quality(
        scene.channels, objects["cells" if "cells" in objects else "nuclei"].labels, scene.spacing
    )
    details = {**found.details, "quality": judged.score, "quality_lost_to": judged.lost}
    return replace(found, details=details, sections=[quality_section(judged), *found.sections])


def check_grid(image: Stack, labels: Stack) -> None:
    """Raise an InputError unless labels have the shape and the time points of their image."""
    grids = [" × ".join(map(str, (stack.n_times, *stack.shape))) for stack in (image, labels)]
    if grids[0] != grids[1]:
        raise InputError(
            f"{image.source.name} is {grids[0]} (t, z, y, x), but the labels ({labels.source.name}) are "
            f"{grids[1]}. Give them on the same grid, or correct the image's axes with --axes."
        )


def open_candidate(image: Stack, cells: ImageLike, nuclei: ImageLike = None) -> dict[str, Stack]:
    """Open an image's "cells", "nuclei" or both, in that order. Either may be a result folder."""
    given: dict[str, ImageLike] = dict(result_labels(Path(cells))) if is_result(cells) else {"cells": cells}
    if nuclei is not None:
        given["nuclei"] = result_labels(Path(nuclei)).get("nuclei", nuclei) if is_result(nuclei) else nuclei
    volumes = {name: open_labels(one, image=image) for name, one in given.items() if one is not None}
    if not volumes:
        raise InputError("There is nothing to score. Give labels with --cells or --nuclei.")
    return volumes


def open_judged(stack: Stack, labels: list[Stack], time: int | None) -> Stack:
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


def given_roles(stack: Stack, *channels: Channels) -> dict[str, list[int]]:
    """Return the roles of the nucleus, membrane and cytoplasm channels, if any is named."""
    return resolve_roles(stack, *channels) if any(given is not None for given in channels) else {}


def channel_names(stack: Stack, roles: Mapping[str, list[int]]) -> dict[str, list[str]]:
    return {role: [stack.channels[number] for number in numbers] for role, numbers in roles.items()}


def count_objects(labels: np.ndarray, spacing: tuple[float, float, float]) -> dict[str, Any]:
    """Return the count and the median volume, which belong beside any score."""
    return describe_sizes(sizes(renumber(labels)[0])[1:], len(labels), spacing)


def describe_sizes(voxels: np.ndarray, depth: int, spacing: tuple[float, float, float]) -> dict[str, Any]:
    solid = len(voxels) and depth > 1
    return {
        "objects": len(voxels),
        "median_volume_um3": float(np.median(voxels) * np.prod(spacing)) if solid else None,
    }

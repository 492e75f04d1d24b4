"""What the commands that score labels share."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cellweave.labels.counts import renumber, sizes
from cellweave.models.builtin.layout import kinds_shown
from cellweave.quality.published.metrics import Evaluator
from cellweave.stack import Region, Stack

GUESSED = "The channels were chosen to fit the labels. Set them with --nucleus, --membrane or --cytoplasm."


def scored_labels[Labels](volumes: Mapping[str, Labels], roles: Collection[str]) -> tuple[str, Labels]:
    """Return the kind of object that gets a `quality`, and its labels: cells, if any channel shows them.

    With only a nucleus channel, labels that came as "cells" are taken for nuclei.
    """
    shown = kinds_shown(roles)
    kind = next((kind for kind in shown if kind in volumes), shown[0])
    return kind, volumes.get(kind, next(iter(volumes.values())))


def evaluator_for(
    stack: Stack,
    roles: Mapping[str, Sequence[int]],
    areas: tuple[int, int] | None = None,
    region: Region = (),
) -> Evaluator:
    """Read every channel of one volume, or of a region of it, for the published score."""
    z, y, x = stack.spacing
    stains = [number for numbers in roles.values() for number in numbers]
    return Evaluator(
        [stack.read(number, region) for number in range(len(stack.channels))], z * y * x, stains, areas
    )


def count_objects(labels: np.ndarray, spacing: tuple[float, float, float]) -> dict[str, Any]:
    """Return the count and the median volume, which belong beside any score."""
    return describe_sizes(sizes(renumber(labels)[0])[1:], len(labels), spacing)


def describe_sizes(voxels: np.ndarray, depth: int, spacing: tuple[float, float, float]) -> dict[str, Any]:
    solid = len(voxels) and depth > 1
    return {
        "objects": len(voxels),
        "median_volume_um3": float(np.median(voxels) * np.prod(spacing)) if solid else None,
    }

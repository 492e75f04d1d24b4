"""What the commands that score labels share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cellweave.errors import InputError
from cellweave.models.scene import Scene
from cellweave.objects import Objects
from cellweave.pipeline.finish import Found
from cellweave.quality.metrics import Evaluator
from cellweave.quality.score import quality
from cellweave.report.quality import quality_section
from cellweave.stack import Stack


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

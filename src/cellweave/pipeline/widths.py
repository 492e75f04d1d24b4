"""The typical width of each kind of object, which sets the scale that models work at."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cellweave.errors import InputError
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.scale import Scale, choose_scales
from cellweave.parallel.budget import Budget
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.progress import step
from cellweave.stack import Stack

_WIDTH_LIMITS = (2, 1000)  # in pixels


@dataclass(frozen=True)
class Widths:
    """The widths in µm of "cells", "nuclei" or both, and what run.json records of them."""

    um: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    network: Model | None = None
    scales: Mapping[str, Scale] = field(default_factory=dict)
    """What `network` saw at each width, which scoring need not look at again."""


def find_widths(
    network: Model, image: NormalisedImage, given: Mapping[str, float | None], budget: Budget
) -> Widths:
    """Return the `given` width of each kind, or where that is None, the one that the network finds."""
    with step("Finding the scale", budget.seconds):
        scales = choose_scales(network, image.overview(budget.pool), given)
    widths = {kind: scale.width for kind, scale in scales.items()}
    tried = {kind: [[look.tried, look.certainty] for look in scale.looks] for kind, scale in scales.items()}
    details = {f"width_of_{kind}_um": widths[kind] for kind in widths} | {"widths_tried": tried}
    return Widths(widths, details, network, scales)


def given_widths(
    stack: Stack, kinds: list[str], diameter: float | None, nucleus_diameter: float | None
) -> dict[str, float | None]:
    """Return the width in µm that the user set for each kind of object, or None."""
    pixel = stack.spacing[2]
    low, high = (limit * pixel for limit in _WIDTH_LIMITS)
    for option, width in (("--diameter", diameter), ("--nucleus-diameter", nucleus_diameter)):
        if width is not None and not low <= width <= high:
            raise InputError(
                f"{option} is {width:g} µm, which is {width / pixel:.3g} pixels of this image. "
                f"Give it in µm, from {low:.3g} to {high:.4g}, or leave it out."
            )
    widths = {"cells": diameter, "nuclei": nucleus_diameter or (None if "cells" in kinds else diameter)}
    return {kind: widths[kind] for kind in kinds}

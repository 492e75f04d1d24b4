"""Finding cells and nuclei in a scene with the built-in network, on the scene's own grid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cellweave.labels.pieces import keep_largest_pieces
from cellweave.models.joining import LEAST_CONFIDENCE, find_objects
from cellweave.models.maps import INSIDE, predict, turn_maps, view_axes
from cellweave.models.model import Model
from cellweave.models.scene import Scene
from cellweave.objects import Objects
from cellweave.progress import Advance
from cellweave.resample import nearest, resample_labels

BEST_WIDTH = {"cells": 19.0, "nuclei": 16.0}
"""How many of its pixels wide the network likes objects to be."""
_LEAST_WIDTH = 12.0


def working_pixels(scene: Scene, widths: Mapping[str, float]) -> dict[str, float]:
    """Return the side in µm of the network's voxels, for objects of each kind that are `widths` µm wide."""
    # Enlarging adds no detail, and its cost grows with the cube, so small objects go only part of the way.
    pixels = {
        kind: width / float(np.clip(1.5 * width / scene.spacing[2], _LEAST_WIDTH, BEST_WIDTH[kind]))
        for kind, width in widths.items()
    }
    finest, coarsest = min(pixels.values()), max(pixels.values())
    # One pass of the network gives both kinds, if their scales are close.
    return pixels if coarsest > 1.35 * finest else dict.fromkeys(pixels, float(np.sqrt(finest * coarsest)))


def find(
    model: Model,
    scene: Scene,
    widths: Mapping[str, float],
    advance: Advance = lambda done: None,
    least: float = LEAST_CONFIDENCE,
) -> dict[str, Objects]:
    """Return the objects of each kind in `widths` with at least that confidence, each one connected piece."""
    pixels, found = working_pixels(scene, widths), {}
    passes = sorted(set(pixels.values()))
    for number, pixel in enumerate(passes):
        kinds, axes = [kind for kind in pixels if pixels[kind] == pixel], view_axes(scene.grid(pixel))

        def report(done: float, number: int = number) -> None:
            advance((number + 0.8 * done) / len(passes))

        for kind, maps in predict(model, scene.at(pixel), kinds, axes, report).items():
            if not scene.shows(kind):
                maps.fill(0)
            objects = find_objects(model, maps, kind, len(set(axes)), len(maps) == 1, least)
            back = [(1 / size, -start / size) for size, start in scene.placed(pixel)]
            labels, old = keep_largest_pieces(
                resample_labels(objects.labels, maps[..., INSIDE], scene.shape, back)
            )
            found[kind] = replace(objects, labels=labels, confidence=objects.confidence[np.append(0, old)])
    if scene.nuclei is not None:
        found["nuclei"] = Objects(scene.nuclei, np.sign(np.arange(scene.nuclei.max(initial=0) + 1.0)))
    return {kind: found[kind] for kind in ("cells", "nuclei") if kind in found}


def view_masks(
    model: Model,
    scene: Scene,
    kind: str,
    width: float,
    axes: Sequence[int] = (0, 1, 2),
    advance: Advance = lambda done: None,
) -> list[np.ndarray]:
    """Return the 2D masks of the planes across each axis, as ZYX labels. Each view stands alone."""
    pixel = working_pixels(scene, {kind: width})[kind]
    channels, masks = scene.at(pixel), []
    for axis in axes:
        maps = predict(model, channels, [kind], [axis])[kind] * scene.shows(kind)
        objects = find_objects(model, turn_maps(maps, axis), kind, 1, flat=True)
        masks.append(nearest(np.moveaxis(objects.labels, 0, axis), scene.shape))
        advance(len(masks) / len(axes))
    return masks

"""Showing the network a sample of an image at several scales, as evidence for `quality`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellweave.models.builtin import layout
from cellweave.models.builtin.joining import find_candidates
from cellweave.models.builtin.maps import DEPTH, EDGE, INSIDE, Channels, predict_planes, view_axes
from cellweave.models.builtin.model import Model, load_model
from cellweave.models.builtin.scale import find_scales
from cellweave.models.builtin.segmenting import working_pixels
from cellweave.models.contrast import to_bytes
from cellweave.models.stained import StainedVolume
from cellweave.objects import Objects
from cellweave.quality.estimate.survey import Planes, Survey, Windows, choose_windows
from cellweave.resample import resample, resample_labels
from cellweave.stack import Region
from cellweave.threads import in_threads

ZOOMS = (0.72, 1.0, 1.4, 2.0)
"""The sizes of the network's pixels, against those that suit the objects' width."""
AREA = 1100  # of all the windows, in squared object widths
_VIEW_SHARES = (0.5, 0.25, 0.25)
_POINTS = 20_000


def survey_image(stained: StainedVolume, kind: str) -> Survey:
    """Gather the built-in network's evidence on "cells" or "nuclei", at the width that it finds for them."""
    model = load_model()
    return take_survey(model, stained, kind, find_scales(model, stained, [kind])[kind].width)


def take_survey(
    model: Model,
    stained: StainedVolume,
    kind: str,
    width: float,
    area: float = AREA,
    zooms: Sequence[float] = ZOOMS,
) -> Survey:
    """Gather evidence on objects that are about `width` µm wide. Only parts of `stained` are read."""
    pixel = working_pixels(model, stained, {kind: width})[kind]
    points = np.random.default_rng(0).integers(stained.shape, size=(_POINTS, 3))
    is_bright = np.any([_stand_out(image[*points.T]) for image in stained.channels.values()], axis=0)
    # A 2D image gets more, so that most are seen whole.
    shares = np.bincount(view_axes(stained.grid(pixel)), _VIEW_SHARES) * (2.5 if stained.shape[0] == 1 else 1)
    voxels, planes = width / np.array(stained.spacing), []
    for axis, share in enumerate(shares):
        windows = choose_windows(stained.shape, voxels, axis, share * area, points, is_bright)
        planes.append(_look_into(model, stained, kind, windows, [zoom * pixel for zoom in zooms], width))
    return Survey(kind, width, stained.spacing, planes, not stained.shows(kind))


def _stand_out(levels: np.ndarray) -> np.ndarray:
    low, middle = np.percentile(levels, (16, 50))
    return levels > min(middle + 4 * (middle - low) + 0.02, 0.35)


def _look_into(
    model: Model, stained: StainedVolume, kind: str, windows: Windows, pixels: Sequence[float], width: float
) -> Planes:
    axis = windows.axis
    cuts = [_cut(stained, region, axis, pixels) for region in windows.regions]
    shown = {role: np.stack([planes[role] for planes, _ in cuts]) for role in stained.channels}
    shape = next(iter(shown.values())).shape

    def look(number: int) -> tuple[Objects, np.ndarray]:
        channels = {role: np.concatenate([slabs[number][role] for _, slabs in cuts]) for role in shown}
        middles = np.arange(len(cuts)) * len(_SLAB) + len(_SLAB) // 2
        # Mirrored planes give another look than the run itself had.
        mirrored = {role: image[:, ::-1, ::-1] for role, image in channels.items()}
        maps = predict_planes(model, mirrored, [kind], middles, axis)[kind]
        found = find_candidates(model, maps, kind, 1, flat=True).kept(0)
        maps = maps[:, ::-1, ::-1]
        labels = resample_labels(np.ascontiguousarray(found.labels[:, ::-1, ::-1]), maps[..., INSIDE], shape)
        fields = np.stack([resample(maps[..., field], shape) for field in (INSIDE, EDGE, DEPTH)])
        return replace(found, labels=labels), fields / 255

    looks, maps = zip(*in_threads(look, range(len(pixels))), strict=True)
    sizes = np.delete(np.multiply(stained.spacing, [span.step for span in windows.regions[0]]), axis)
    blur = [0, *(0.04 * width / sizes).tolist()]
    body, wall = (
        np.sqrt(resample(shown[role], shape, blur).clip(0, 2)) if role in shown else np.zeros(shape)
        for role in ("cytoplasm" if kind == "cells" else "nucleus", "membrane" if kind == "cells" else "")
    )
    fields = [*np.mean(maps, axis=0), np.std([inside for inside, _, _ in maps], axis=0), body, wall]
    return Planes(windows, list(looks), np.stack(fields, axis=-1, dtype=np.float16))


_SLAB = np.arange(layout.CONTEXT[0], layout.CONTEXT[-1] + 1)


def _cut(
    stained: StainedVolume, region: Region, axis: int, pixels: Sequence[float]
) -> tuple[Channels, Sequence[Channels]]:
    """Return a window's own pixels and, for each size of pixel, the slab around it that the network sees."""
    at, step = region[axis].start, region[axis].step
    reach = int((_SLAB[-1] + 1) * max(pixels) / (step * stained.spacing[axis])) + 1
    before = min(reach, at // step)
    slab = slice(at - before * step, at + reach * step + 1, step)
    part = stained.part((*region[:axis], slab, *region[axis + 1 :]))
    images = {role: np.moveaxis(image, axis, 0) for role, image in part.channels.items()}
    old, slabs = next(iter(images.values())).shape, []
    for pixel in pixels:
        rows, columns = np.delete(part.grid(pixel), axis).tolist()
        size = pixel / part.spacing[axis]
        placed = [(size, before + 0.5 - len(_SLAB) * size / 2), (old[1] / rows, 0), (old[2] / columns, 0)]
        shape = (len(_SLAB), rows, columns)
        slabs.append(
            {role: to_bytes(resample(image, shape, placed=placed)) for role, image in images.items()}
        )
    return {role: image[before] for role, image in images.items()}, slabs

"""Where to look in an image: a mask image, or ImageJ ROIs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from roifile import ImagejRoi

from cellweave.errors import InputError, reading
from cellweave.io.images import ImageLike, open_image, open_labels
from cellweave.io.sheets.outlines import fill_rois, read_rois
from cellweave.lazy import Lazy, tiles
from cellweave.progress import say
from cellweave.regions import extent
from cellweave.stack import Region, Stack
from cellweave.words import counted


@dataclass(frozen=True)
class Area:
    """The voxels of an image that the user marked."""

    name: str
    volumes: Sequence[Lazy]
    """For each time point, a volume that is 1 inside and 0 outside."""
    box: Region
    """It holds all that is inside, at any time."""


def open_area(mask: ImageLike, image: Stack) -> Area:
    """Open a mask for an image. A single plane or time point stands for all."""
    path = Path(mask).expanduser() if isinstance(mask, str | os.PathLike) else None
    name, rois = str(path.resolve()) if path else "array", []
    if path and not path.exists():
        raise InputError(f"--mask is {path}, which does not exist. Check the path.")
    if path and path.is_file():
        with reading(path):
            rois = read_rois(path)
    if path and not rois and path.suffix.lower() == ".zip":
        raise InputError(f"{path} holds no ROIs. Save them from ImageJ's ROI Manager, or give a mask image.")
    if rois and path and path.suffix.lower() == ".tif":
        say(f"{path} holds ROIs, which are used in place of its pixels.")
    times = range(image.n_times) if image.source.time_point is None else [image.source.time_point]
    volumes = _drawn(rois, name, image, times) if rois else _painted(mask, image, times)
    return Area(name, volumes, _box(list(dict.fromkeys(volumes)), name))


def _painted(mask: ImageLike, image: Stack, times: Sequence[int]) -> list[Lazy]:
    is_picture = isinstance(mask, str | os.PathLike) and Path(mask).suffix.lower() == ".png"
    stack = open_image(mask) if is_picture else open_labels(mask, image=image)
    given, needed = ((one.n_times, *one.shape) for one in (stack, image))
    fits_in_time = given[0] in (1, needed[0]) or given[0] > times[0] == image.source.time_point
    if given[2:] != needed[2:] or not fits_in_time or given[1] not in (1, needed[1]):
        raise InputError(
            f"--mask is {' × '.join(map(str, given))} (t, z, y, x), but the image is "
            f"{' × '.join(map(str, needed))}. Give a mask of that shape, or of one plane."
        )
    read = [partial(_read_painted, stack.at(time)) for time in range(stack.n_times)]
    volumes = [Lazy(image.shape, np.dtype(np.uint8), one) for one in read]
    return [volumes[time % len(volumes)] for time in times]


def _read_painted(mask: Stack, region: Region) -> np.ndarray:
    own = (slice(0, 1), *region[1:]) if mask.shape[0] == 1 else region
    colours = len(mask.channels) - (len(mask.channels) in (2, 4))  # without opacity
    pixels = np.max([mask.read(colour, own) for colour in range(colours)], axis=0)
    return np.broadcast_to(pixels > 0, extent(region)).astype(np.uint8)


def _drawn(rois: Sequence[ImagejRoi], name: str, image: Stack, times: Sequence[int]) -> list[Lazy]:
    """ImageJ notes the slice and frame that were showing, so ROIs on only one of them mean all.

    Otherwise a slice or frame takes the ROIs of the nearest that has any. Slices beyond those are outside.
    """
    plain_axis = "z" if image.shape[0] > 1 else "t"  # a stack that is no hyperstack has one position

    def positions(axis: str) -> np.ndarray:
        at = [getattr(roi, f"{axis}_position") or roi.position * (axis == plain_axis) for roi in rois]
        return np.array(at) * (len(set(at) - {0}) > 1) - 1  # -1 stands for all

    def nearest(at: np.ndarray, wanted: int) -> np.ndarray:
        return (at < 0) | (at == min(at[at >= 0], key=lambda one: (abs(one - wanted), one), default=-1))

    slices, frames = positions("z"), positions("t")
    span = f"slices {slices[slices >= 0].min() + 1} to {slices.max() + 1}" if slices.max() >= 0 else ""
    say(f"Mask: {counted(len(rois), 'ROIs')}, for {span or 'every slice'}")
    planes: dict[bytes, np.ndarray] = {}

    def plane(shown: np.ndarray, z: int) -> np.ndarray:
        at = np.where(shown, slices, -1)
        is_between = at.max() >= z >= at[at >= 0].min(initial=z + 1)
        chosen = shown & (nearest(at, z) if is_between else at < 0)
        if (key := chosen.tobytes()) not in planes:
            planes[key] = fill_rois(list(compress(rois, chosen)), name, image.shape[1:])
        return planes[key]

    def volume(time: int) -> Lazy:
        stacked = [plane(nearest(frames, time), z) for z in range(image.shape[0])]
        return Lazy(image.shape, np.dtype(np.uint8), partial(_read_planes, stacked))

    return list(map(volume, times)) if frames.max() >= 0 else [volume(0)] * len(times)


def _read_planes(planes: Sequence[np.ndarray], region: Region) -> np.ndarray:
    return np.stack([plane[region[1:]] for plane in planes[region[0]]]).view(np.uint8)


def _box(volumes: Sequence[Lazy], name: str) -> Region:
    used = [np.zeros(side, bool) for side in volumes[0].shape]
    for volume in volumes:
        for tile in tiles(volume.shape):
            inside = volume[tile]
            for axis, span in enumerate(tile):
                used[axis][span] |= inside.any(axis=tuple({0, 1, 2} - {axis}))
    if not used[0].any():
        raise InputError(f"--mask ({name}) marks nothing of the image. A mask is above 0 where to look.")
    return tuple(slice(int(line.argmax()), len(line) - int(line[::-1].argmax())) for line in used)

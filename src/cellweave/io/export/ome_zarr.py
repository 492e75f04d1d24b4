"""Writing OME-Zarr 0.4, the version that most viewers read."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from cellweave.lazy import CHUNK, TILE_VOXELS, MapTasks, in_turn, tiles
from cellweave.stack import Region, Stack

_CHANNEL_COLOURS = ["4682FF", "00FF00", "FF00FF", "FFFF00", "00FFFF", "FF8000"]


def write_image(path: Path, stack: Stack, progress: Callable[[float], None]) -> None:
    """Write an image whose coarser levels are means."""
    group = zarr.create_group(path, zarr_format=2)
    coarsest = _write_pyramid(group, "image", stack, progress, is_labels=False)
    colours = itertools.cycle(_CHANNEL_COLOURS if len(stack.channels) > 1 else ["FFFFFF"])
    channels: list[Any] = []
    for number, (name, colour) in enumerate(zip(stack.channels, colours, strict=False)):
        values = np.percentile(coarsest[0, number], [0, 1, 99.9, 100]).tolist()
        window = dict(zip(["min", "start", "end", "max"], values, strict=True))
        channels.append({"label": name, "color": colour, "active": number < 3, "window": window})
    group.attrs["omero"] = {"version": "0.4", "channels": channels}


def write_labels(
    path: Path,
    name: str,
    labels: Stack,
    progress: Callable[[float], None],
    *,
    inside: bool,
    run: MapTasks = in_turn,
) -> None:
    """Write labels whose coarser levels are samples: `inside` the image at `path`, or as a store there."""
    if inside:
        parent: Any = zarr.open_group(path / "labels", mode="a", zarr_format=2)
        parent.attrs["labels"] = [*parent.attrs.get("labels", []), name]
    group = zarr.create_group(path / "labels" / name if inside else path, zarr_format=2)
    _write_pyramid(group, name, labels, progress, is_labels=True, run=run)
    group.attrs["image-label"] = {"version": "0.4"} | ({"source": {"image": "../../"}} if inside else {})


def _write_pyramid(
    group: zarr.Group,
    name: str,
    stack: Stack,
    progress: Callable[[float], None],
    *,
    is_labels: bool,
    run: MapTasks = in_turn,
) -> Any:
    """Write every level, each from tiles of the one before. Returns the coarsest."""
    spacing = np.array([size or 1.0 for size in stack.voxel_size])
    levels = _level_factors(np.array(stack.shape), spacing)
    datasets: list[Any] = []
    finer, done = None, 0.0
    work = sum(1 / factors.prod() for factors in levels)
    for level, factors in enumerate(levels):
        shape = (-(-np.array(stack.shape) // factors)).tolist()
        array: Any = group.create_array(
            str(level),
            shape=(stack.n_times, len(stack.channels), *shape),
            chunks=(1, 1, *map(min, CHUNK, shape)),
            dtype=stack.dtype,
            fill_value=0,
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )
        step = factors // levels[max(level - 1, 0)]
        run(
            partial(_write_tile, array, stack if finer is None else finer, step, is_labels),
            tiles(array.shape, TILE_VOXELS // int(step.prod())),
            lambda share: progress((done + share / factors.prod()) / work),  # noqa: B023
        )
        finer, done = array, done + 1 / factors.prod()
        # A mean lies in the middle of its block of voxels, and a sample at its first.
        shift = 0 * spacing if is_labels else (factors - 1) / 2 * spacing
        transforms = [
            {"type": "scale", "scale": [1.0, 1.0, *(factors * spacing).tolist()]},
            {"type": "translation", "translation": [0.0, 0.0, *shift.tolist()]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}] + [
        {"name": axis, "type": "space"} | ({"unit": "micrometer"} if size else {})
        for axis, size in zip("zyx", stack.voxel_size, strict=True)
    ]
    method = "nearest" if is_labels else "mean"
    group.attrs["multiscales"] = [
        {"version": "0.4", "name": name, "type": method, "axes": axes, "datasets": datasets}
    ]
    return finer


def _write_tile(array: Any, source: Any, step: np.ndarray, is_labels: bool, tile: Region) -> None:
    t, c, region = tile[0].start, tile[1].start, tile[2:]
    if isinstance(source, Stack):
        array[t, c, *region] = source.at(t).read(c, region)
    else:
        finer = (slice(span.start * k, span.stop * k) for span, k in zip(region, step.tolist(), strict=True))
        array[t, c, *region] = _shrink(source[t, c, *finer], step, is_labels)


def _level_factors(shape: np.ndarray, spacing: np.ndarray) -> list[np.ndarray]:
    """Halve y and x until a plane fits one chunk, and z too once it is no coarser than they become."""
    levels = [np.ones(3, int)]
    while len(levels) < 2 or (shape / levels[-1])[1:].max() > CHUNK[1]:
        sizes = levels[-1] * spacing
        halve_z = shape[0] > levels[-1][0] and sizes[0] < 1.5 * sizes[1:].max()
        levels.append(levels[-1] * [1 + halve_z, 2, 2])
    return levels


def _shrink(slab: np.ndarray, step: np.ndarray, is_labels: bool) -> np.ndarray:
    if is_labels:
        return slab[:: step[0], :: step[1], :: step[2]]
    padded = np.pad(slab, [(0, extra) for extra in -np.array(slab.shape) % step], "edge")
    total = sum(
        padded[z :: step[0], y :: step[1], x :: step[2]].astype(float) for z, y, x in np.ndindex(*step)
    )
    mean = total / step.prod()
    return (mean if slab.dtype.kind == "f" else np.rint(mean)).astype(slab.dtype)

"""Zeiss CZI files, read a subblock at a time."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import czifile
import numpy as np

from cellweave.errors import damaged
from cellweave.io.readers.grid import Index, complete_grid
from cellweave.io.readers.headers import BEST_COMPRESSION, Scene, check_size, choose_scene
from cellweave.io.units import to_um
from cellweave.stack import Region, Source

_AXES = "TCZYXS"


@dataclass(frozen=True)
class _Tile:
    """A subblock, and where it lies along `_AXES`."""

    entry: int
    scene: tuple[tuple[str, int], ...]
    """Its position along every other axis: scene, view, illumination and so on."""
    start: np.ndarray
    shape: np.ndarray
    dtype: np.dtype


def open_czi(path: Path, scene: Scene) -> Source:
    """Read the directory of a CZI file. The tiles of a mosaic are put together at their stored positions."""
    with _open(path) as czi:
        tiles = _finest_tiles(czi.subblock_directory)
        last = _segment(czi, max(czi.subblock_directory, key=lambda entry: entry.file_position))
        if last.data_offset + last.data_size > path.stat().st_size:
            raise damaged(path, "some of its planes are missing")
        starts = np.array([tile.start[:3] for tile in tiles])
        planes = {(tile.scene, *tile.start[:3]) for tile in tiles}
        # A plane may be absent on purpose, or because its entry is damaged.
        if len(planes) < len({tile.scene for tile in tiles}) * np.prod(np.ptp(starts, axis=0) + 1.0):
            for entry in czi.subblock_directory:
                _segment(czi, entry)
        metadata = ElementTree.fromstring(czi.metadata())
    places = sorted({tile.scene for tile in tiles})
    number, scenes = choose_scene(path, [_scene_name(place, places, metadata) for place in places], scene)
    tiles = [tile for tile in tiles if tile.scene == places[number]]
    origin = np.min([tile.start for tile in tiles], axis=0)
    extent = np.max([tile.start + tile.shape for tile in tiles], axis=0) - origin
    dtype = np.result_type(*{tile.dtype for tile in tiles})
    check_size(path, extent, dtype.itemsize, path.stat().st_size * BEST_COMPRESSION)
    channels = metadata.findall("Metadata/Information/Image/Dimensions/Channels/Channel")
    present = {
        Index(*at)
        for tile in tiles
        for at in itertools.product(*map(range, tile.start[:3], (tile.start + tile.shape)[:3]))
    }
    grid = complete_grid(path, present, {c: channel.get("Name", "") for c, channel in enumerate(channels)})
    shape = (*(len(grid.ticks[axis]) for axis in "TCZ"), *extent[3:].tolist())
    z, y, x = (to_um(metadata.findtext(f".//Scaling/Items/Distance[@Id='{a}']/Value"), "m") for a in "ZYX")
    axes = _AXES if shape[-1] > 1 else _AXES[:-1]
    read = partial(_read, path.resolve(), tiles, origin, grid.ticks["C"], dtype)
    source = Source("Zeiss CZI", axes, shape[: len(axes)], dtype, read, (z, y, x), grid.channels, path)
    return replace(source, scenes=scenes, scene=number, notes=grid.notes)


def _finest_tiles(directory: Any) -> list[_Tile]:
    """The subblocks in the order of drawing, without the levels of a pyramid.

    Airyscan Fast also stores fewer pixels than a subblock covers, but has no finer copy of them.
    """
    tiles = []
    finest: dict[tuple[Any, ...], tuple[bool, int]] = {}
    for number, entry in sorted(enumerate(directory), key=lambda item: item[1].mosaic_index or 0):
        tile = _tile(number, entry)
        plane = (tile.scene, *tile.start[:3])
        # Sizes are rounded, so the tiles of one level differ a little in their share of stored pixels.
        share = math.prod(entry.stored_shape) / math.prod(entry.shape)
        rank = (entry.pyramid_type == 0, min(round(math.log2(share)), 0))
        finest[plane] = max(finest.get(plane, rank), rank)
        tiles.append((tile, plane, rank))
    has_base = any(is_base for is_base, _ in finest.values())
    return [tile for tile, plane, rank in tiles if rank == finest[plane] and rank[0] == has_base]


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    with czifile.CziFile(str(path)) as czi:
        # Without its directory, czifile would go on with whatever subblocks it can find.
        if not 0 < max(czi.header.directory_position, czi.header.metadata_position) < path.stat().st_size:
            raise damaged(path, "its directory is missing")
        yield czi


def _tile(number: int, entry: Any) -> _Tile:
    start, shape = (dict(zip(entry.dims[:-1], values, strict=False)) for values in (entry.start, entry.shape))
    scene = {axis: at for axis, at in start.items() if axis not in "TCZYX"}
    scene["S"] = max(entry.scene_index, 0)
    return _Tile(
        number,
        tuple(sorted(scene.items())),
        np.array([start.get(axis, 0) for axis in _AXES[:-1]] + [0]),
        np.array([shape.get(axis, 1) for axis in _AXES[:-1]] + [entry.shape[-1]]),
        entry.pixel_type.dtype,
    )


def _scene_name(place: tuple[tuple[str, int], ...], places: list[Any], metadata: ElementTree.Element) -> str:
    parts = []
    for axis, at in place:
        named = metadata.find(f".//Dimensions/S/Scenes/Scene[@Index='{at}']") if axis == "S" else None
        if any((axis, at) not in other for other in places):
            parts.append(f"{axis}{at}" if named is None else named.get("Name") or f"S{at}")
    return " ".join(parts) or "image"


def _segment(czi: Any, entry: Any) -> Any:
    """Return a subblock, having checked the directory against the copy of its entry that it holds."""
    segment = entry.read_segment_data(czi)
    fields = attrgetter("start", "shape", "stored_shape", "pixel_type", "compression")
    if fields(segment.directory_entry) != fields(entry):
        raise ValueError("its directory does not match its planes")
    return segment


def _decode(czi: Any, tile: _Tile) -> np.ndarray:
    entry = czi.subblock_directory[tile.entry]
    sizes = dict(zip(entry.dims[:-1], entry.stored_shape, strict=False))
    stored = [*(sizes.get(axis, 1) for axis in _AXES[:-1]), tile.shape[-1]]
    pixels = _segment(czi, entry).data().reshape(stored)
    for axis, (have, want) in enumerate(zip(stored, tile.shape, strict=True)):
        if have != want:  # the nearest pixel, as czifile takes
            pixels = pixels.take(((np.arange(want) + 0.5) * have / want).astype(int), axis)
    return pixels


def _read(
    path: Path, tiles: list[_Tile], origin: np.ndarray, channels: Sequence[int], dtype: np.dtype, key: Region
) -> np.ndarray:
    low, high = origin + np.array([(part.start, part.stop) for part in (*key, slice(0, 1))[: len(_AXES)]]).T
    block = np.zeros(high - low, dtype)  # a mosaic need not cover its bounding box
    with _open(path) as czi:
        for number, channel in enumerate(channels[key[1]]):
            low[1], high[1] = channel, channel + 1
            for tile in tiles:
                start, stop = np.maximum(low, tile.start), np.minimum(high, tile.start + tile.shape)
                if (start < stop).all():
                    part = _decode(czi, tile)[tuple(map(slice, start - tile.start, stop - tile.start))]
                    block[:, number : number + 1][tuple(map(slice, start - low, stop - low))] = part
    return block.reshape(block.shape[: len(key)])

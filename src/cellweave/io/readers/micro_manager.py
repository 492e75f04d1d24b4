"""Micro-Manager's stack files and NDTiff data sets. Each stage position is a scene.

tifffile parses their indexes. Its series are not used: they join all positions, and fill gaps with zeros.
"""

import itertools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cellweave.errors import damaged
from cellweave.io.readers.grid import Frame, Index, Layout, complete_grid, grid_source
from cellweave.io.readers.headers import Scene, check_size, choose_scene
from cellweave.io.readers.tiff_pages import open_strictly, page_at, page_layout
from cellweave.io.units import to_um
from cellweave.stack import Region, Source, VoxelSize

NDTIFF_INDEX = "NDTiff.index"
_NDTIFF_AXES = {"time": "T", "channel": "C", "z": "Z"}
_NDTIFF_GRAY8, _NDTIFF_RGB = 0, 2  # every other pixel type is stored in 16 bits
_IDENTITY = ("UUID", "Prefix", "StartTime", "Time")

Json = dict[str, Any]


def open_if_micro_manager(path: Path, tif: tifffile.TiffFile, scene: Scene) -> Source | None:
    """Open the acquisition that a TIFF file belongs to. None if it has no index from Micro-Manager."""
    if tif.is_ndtiff and path.with_name(NDTIFF_INDEX).is_file():
        if any(entry[1] == path.name for entry in tifffile.read_ndtiff_index(path.with_name(NDTIFF_INDEX))):
            return open_ndtiff(path, scene)
    elif tif.is_micromanager:
        summary, entries = _read_index(path)
        if entries and "MicroManagerVersion" in summary:
            return _open_stack(path, summary, entries, scene)
    return None


def open_ndtiff(path: Path, scene: Scene) -> Source:
    """Open an NDTiff data set, given its folder or any of its files."""
    folder = (path if path.is_dir() else path.parent).resolve()
    if not (folder / NDTIFF_INDEX).is_file():
        folder /= "Full resolution"  # version 2
    entries = list(tifffile.read_ndtiff_index(folder / NDTIFF_INDEX))
    by_scene = defaultdict(list)
    for entry in entries:
        extra = sorted((axis, at) for axis, at in entry[0].items() if axis not in _NDTIFF_AXES)
        by_scene[" ".join(at if isinstance(at, str) else f"{axis}{at}" for axis, at in extra)].append(entry)
    files = {name: folder / name for name in {NDTIFF_INDEX, *(entry[1] for entry in entries)}}
    number, scenes = choose_scene(path, list(by_scene), scene, filter(Path.is_file, files.values()))
    entries = list(by_scene.values())[number]

    along, names = {}, {}
    for name, axis in _NDTIFF_AXES.items():
        values: list[Any] = [entry[0].get(name, 0) for entry in entries]
        if any(isinstance(value, str) for value in values):  # numbered in the order of acquisition
            numbers = {value: i for i, value in enumerate(dict.fromkeys(values))}
            values = [numbers[value] for value in values]
            names[axis] = {i: str(value) for value, i in numbers.items()}
        along[axis] = values
    indexed = dict(zip(map(Index, along["T"], along["C"], along["Z"]), entries, strict=True))
    grid = complete_grid(path, indexed, names.get("C", {}))
    if len({entry[3:7] for entry in entries}) > 1:
        raise damaged(path, "its planes differ in size or type")
    width, height, pixel_type = entries[0][3:6]
    shape = (height, width, 3)[: 2 + (pixel_type == _NDTIFF_RGB)]
    dtype = np.dtype("u1" if pixel_type in (_NDTIFF_GRAY8, _NDTIFF_RGB) else "<u2")
    for name, offset in dict(sorted(entry[1:3] for entry in entries)).items():
        if not files[name].is_file():
            raise damaged(path, f"some of its planes are missing: {name} is not beside it")
        check_size(files[name], shape, dtype.itemsize, files[name].stat().st_size - offset)

    def metadata(z: int) -> Json:
        entry = indexed[Index(grid.ticks["T"][0], grid.ticks["C"][0], grid.ticks["Z"][z])]
        with files[entry[1]].open("rb") as file:
            file.seek(entry[7])
            return json.loads(file.read(entry[8]).decode(errors="replace") or "{}")

    summary = _read_index(files[entries[0][1]])[0]
    voxel_size = _voxel_size(summary, metadata(0), metadata(-1), len(grid.ticks["Z"]))
    frames = {index: Frame(files[entry[1]], entry[2]) for index, entry in indexed.items()}
    layout = Layout("YXS"[: len(shape)], shape, dtype, partial(_read_raw, shape, dtype))
    order = "".join(sorted(along, key=lambda axis: np.count_nonzero(np.diff(along[axis]))))  # as stored
    source = grid_source("NDTiff", path, frames, grid, layout, voxel_size, order, [files[NDTIFF_INDEX]])
    return replace(source, scenes=scenes, scene=number)


def plane_file_size(path: Path) -> VoxelSize:
    """Return what the metadata.txt beside a plane that Micro-Manager saved by itself says of its voxels."""
    if not (path.name.startswith("img_") and path.with_name("metadata.txt").is_file()):
        return None, None, None
    with path.with_name("metadata.txt").open(encoding="latin-1") as file:
        start = file.read(2**18)  # it goes on for every plane, and has no end if the run was stopped
    found = re.findall(r'"(z-step_um|PixelSize_um|PixelSizeUm)":\s*"?(-?[\d.]+(?:[eE]-?\d+)?)', start)
    summary = {key: float(value) for key, value in reversed(found)}
    return _voxel_size(summary, {}, {}, 1)


def _read_index(path: Path) -> tuple[Json, list[list[int]]]:
    """The summary, and each plane's channel, slice, frame, position and offset."""
    with path.open("rb") as file:
        found = tifffile.read_micromanager_metadata(file, {"Summary", "IndexMap"})
    return found.get("Summary", {}), [row for row in np.asarray(found.get("IndexMap", [])).tolist() if row[4]]


def _open_stack(path: Path, summary: Json, entries: list[list[int]], scene: Scene) -> Source:
    planned = {key: int(summary.get(key, 1)) for key in ("Positions", "Frames", "Channels", "Slices")}
    by_file = {path.resolve(): entries}
    if len(entries) < math.prod(planned.values()) and (stem := re.match(r".*_MM(Stack|Images)", path.name)):
        for file in sorted(path.parent.iterdir()):
            if file.name.startswith(stem[0]) and file.suffix.lower() == ".tif" and file.stat().st_size > 40:
                other, rows = _read_index(file)
                if all(other.get(key) == summary.get(key) for key in _IDENTITY):
                    by_file.setdefault(file.resolve(), rows)
    by_position: dict[int, dict[Index, Frame]] = defaultdict(dict)
    for file, rows in by_file.items():
        for c, z, t, position, offset in rows:
            by_position[position].setdefault(Index(t, c, z), Frame(file, offset))
    listed = summary.get("StagePositions") or summary.get("InitialPositionList") or []
    labels = {i: place.get("label") or place.get("Label") for i, place in enumerate(listed)}
    positions = sorted(by_position)
    number, scenes = choose_scene(path, [labels.get(at) or f"Pos{at}" for at in positions], scene, by_file)
    frames = by_position[positions[number]]
    names = dict(enumerate(summary.get("ChNames") or []))
    grid = complete_grid(path, frames, names, planned["Slices"], planned["Frames"])

    def metadata(z: int) -> Json:
        frame = frames[Index(grid.ticks["T"][0], grid.ticks["C"][0], grid.ticks["Z"][z])]
        with open_strictly(frame.file) as tif:
            return page_at(tif, frame.address, True).tags.valueof("MicroManagerMetadata") or {}

    voxel_size = _voxel_size(summary, metadata(0), metadata(-1), len(grid.ticks["Z"]))
    layout = page_layout(frames[max(frames)], by_offset=True)
    order = "TZC" if summary.get("SlicesFirst", True) else "TCZ"  # as tifffile gives them
    source = grid_source("Micro-Manager stack", path, frames, grid, layout, voxel_size, order)
    return replace(source, scenes=scenes, scene=number)


def _voxel_size(summary: Json, first: Json, last: Json, slices: int) -> VoxelSize:
    """From the summary, and the metadata of a stack's first and last planes. 0 stands for unknown."""
    stated = itertools.product((first, summary), ("PixelSizeUm", "PixelSize_um"))
    pixel = next(filter(None, (to_um(_number(where.get(key)), "µm") for where, key in stated)), None)
    step = _number(summary.get("z-step_um"))
    for key in ("ZPosition_um_Intended", "ZPositionUm"):
        if not step and slices > 1 and key in first and key in last:
            step = (_number(last[key]) - _number(first[key])) / (slices - 1)
    return to_um(abs(step), "µm"), pixel, pixel


def _number(value: Any) -> float:
    """Early releases of Micro-Manager 2 wrap some values with their type."""
    return float((value.get("PropVal") if isinstance(value, dict) else value) or 0)


def _read_raw(
    shape: tuple[int, ...], dtype: np.dtype, path: Path, offsets: list[int], part: Region
) -> Iterator[np.ndarray]:
    for offset in offsets:
        yield np.array(np.memmap(path, dtype, "r", offset, shape)[part])

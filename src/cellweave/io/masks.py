"""The 2D masks of one view, as a stack or a folder of planes, and the planes that they are made from."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cellweave.errors import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.folders import open_folder
from cellweave.io.images import ImageLike, VoxelSizeLike, open_labels
from cellweave.io.readers.formats import image_files, is_zarr, open_path
from cellweave.io.store.records import read_record
from cellweave.io.store.results import Writers, read_run, stored_file
from cellweave.models.adapters.slicing import VIEWS, Slicing
from cellweave.models.builtin.layout import KINDS
from cellweave.stack import Region, Source, Stack, VoxelSize

PLANES_RECORD, PLANES_FORMAT = "planes.json", 1
_PLANE = re.compile(r"(xy|xz|yz)_(t\d+_z)?\d{4,}\.tif")  # as `write_planes` names them


def write_planes(
    folder: Path, slicing: Slicing, time: int | None, indices: Iterable[int], planes: np.ndarray
) -> None:
    """Save NCYX planes of one view in its subfolder, a file each."""
    view = VIEWS[slicing.axis]
    (folder / view).mkdir(exist_ok=True)
    for index, plane in zip(indices, planes, strict=True):
        name = f"{view}_{'' if time is None else f't{time:03}_z'}{index:04}.tif"
        tifffile.imwrite(
            folder / view / name,
            plane,
            imagej=True,
            resolution=(1 / slicing.pixel,) * 2,
            metadata={"axes": "CYX", "unit": "um"},
        )


def open_masks(masks: ImageLike, voxel_size: VoxelSizeLike = None) -> Stack:
    """Open masks in a file, a folder, the files that match a pattern, or an array."""
    if isinstance(masks, str | Path) and not is_zarr(path := Path(masks).expanduser()):
        matches = "*" in path.name and path.parent.is_dir()
        folder = path.parent if matches else path
        files = (
            [f for f in image_files(folder) if not matches or f.match(path.name)] if folder.is_dir() else []
        )
        # Many tools save masks beside their input.
        if files and folder.name in VIEWS and (folder.parent / PLANES_RECORD).is_file():
            read_record(folder.parent / PLANES_RECORD, PLANES_FORMAT)
            files = [file for file in files if not _PLANE.fullmatch(file.name)]
            if not files:
                raise InputError(
                    f"{path} holds planes but no masks. Run a model on them, and give its masks."
                )
        if files:
            masks = open_folder(folder, files, open_path, only_planes=True)
    return open_labels(masks, voxel_size=voxel_size)


def on_grid(masks: Stack, slicing: Slicing) -> Stack:
    """Return masks that hold one view's planes as a ZYX volume. Any others come back as they are."""
    shape, axis, is_folder = tuple(slicing.shape), slicing.axis, masks.source.format.startswith("folder")
    # Where both readings fit, the files of a folder are planes, and a stack is ZYX.
    if masks.shape == shape and not (axis and is_folder):
        return masks
    if is_folder and masks.shape == (shape[axis], *slicing.original):
        slicing = Slicing.plain(shape, axis)
    elif masks.shape != (shape[axis], *slicing.padded):
        return masks
    read = partial(_read_on_grid, masks, slicing)
    source = Source(masks.source.format, "TZYX", (masks.n_times, *shape), masks.dtype, read)
    return open_labels(replace(source, path=masks.source.path))


def _read_on_grid(masks: Stack, slicing: Slicing, key: Region) -> np.ndarray:
    time, *region = key
    planes = slicing.restore(masks.at(time.start).read(0, (region.pop(slicing.axis),)))
    return np.moveaxis(planes[:, *region], 0, slicing.axis)[None]


def kept_files(times: Sequence[Mapping[str, Sequence[Any]]], voxel_size: VoxelSize) -> Writers:
    """Return writers for the ZYX masks of each kind and view, given those of every time point."""

    def write(kind: str, axis: int, path: Path) -> None:
        series = [masks[kind][axis] for masks in times]
        volume = series[0] if len(series) == 1 else np.stack(series)
        write_ome_tiff(path, volume, "TZYX"[-volume.ndim :], voxel_size)

    return {
        _kept_name(kind, VIEWS[axis]): partial(write, kind, axis)
        for first in times[:1]
        for kind, views in first.items()
        for axis, masks in enumerate(views)
        if masks is not None
    }


def kept_masks(result: Path) -> dict[str, list[Path | None]]:
    """Return the files of a result's 2D masks, by kind and view."""
    files = read_run(result)["files"]
    names = {kind: [_kept_name(kind, view) for view in VIEWS] for kind in KINDS}
    if not any(views[0] in files for views in names.values()):
        raise InputError(f"{result} holds no 2D masks. Run segment with --keep-masks.")
    return {
        kind: [stored_file(result, name) if name in files else None for name in names[kind]] for kind in KINDS
    }


def _kept_name(kind: str, view: str) -> str:
    return f"masks_{kind}_{view}.ome.tif"

"""OME-Zarr 0.1 to 0.6 and plain Zarr, in a folder or a zip file."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import zarr

from cellweave.errors import InputError
from cellweave.io.readers.arrays import axis_letter, read_zarr_array
from cellweave.io.readers.bare import bare_axes, bare_voxel_size, is_picture
from cellweave.io.readers.headers import Scene, choose_scene
from cellweave.io.units import to_um
from cellweave.stack import Region, Source, VoxelSize

_METADATA = ("zarr.json", ".zgroup", ".zarray")


def open_zarr(path: Path, scene: Scene) -> Source:
    """Open an image at full resolution. Each image of a collection or a plate is a scene."""
    with _open(path) as root:
        names = ["."] if isinstance(root, zarr.Array) else _image_paths(root)
        number, scenes = choose_scene(path, names, scene)
        array = node = root if names[number] == "." else root[names[number]]
        if isinstance(node, zarr.Array):
            attributes = node.attrs.asdict()
            attributes.setdefault("_ARRAY_DIMENSIONS", getattr(node.metadata, "dimension_names", None))
            name, listed = "Zarr", []
            axes, voxel_size = bare_axes(node.shape, attributes), bare_voxel_size(attributes)
        else:
            multiscale = _ome(node)["multiscales"][0]
            name, array = "OME-Zarr", node[multiscale["datasets"][0]["path"]]
            axes, voxel_size = _geometry(multiscale, array.ndim)
            listed = (_ome(node).get("omero") or {}).get("channels", [])
    channels = tuple(channel.get("label") or "" for channel in listed)
    read, notes = partial(_read_zipped, path.resolve(), array.path), []
    if path.is_dir():
        read = partial(read_zarr_array, _with_stored_separator(array))
        if not any((path / array.path).glob("[0-9c]*")):
            notes.append("It stores no chunks, so all its pixels are equal. Was only its metadata copied?")
    source = Source(name, axes, array.shape, array.dtype, read, voxel_size, channels, path, scenes, number)
    parts = ((path / names[number]).resolve(),) if scenes and path.is_dir() else ()
    return replace(source, notes=tuple(notes), parts=parts)


@contextmanager
def _open(path: Path, inside: str | None = None) -> Iterator[Any]:
    if path.is_dir():
        yield zarr.open(path.resolve(), mode="r")
        return
    if inside is None:
        with zipfile.ZipFile(path) as archive:  # zipping a folder puts the store one level down
            roots = [name.parent for name in map(PurePosixPath, archive.namelist()) if name.name in _METADATA]
        if not roots:
            raise InputError(f"{path} is a zip file with no Zarr store in it. Unzip it, and give the images.")
        inside = "/".join(min(roots, key=lambda root: len(root.parts)).parts)
    with zarr.storage.ZipStore(path, mode="r") as store:
        yield zarr.open(store, mode="r", path=inside)


def _read_zipped(path: Path, inside: str, key: Region) -> np.ndarray:
    with _open(path, inside) as array:
        return np.asarray(array[key])


def _with_stored_separator(array: Any) -> Any:
    """Version 0.2 put chunks in nested folders before Zarr could say so. They would all seem absent."""
    if getattr(array.metadata, "dimension_separator", "/") == "/":
        return array
    first = next((array.store.root / array.path).glob("[0-9]*"), None)
    if first is None or not first.is_dir():
        return array
    return zarr.Array(zarr.AsyncArray(replace(array.metadata, dimension_separator="/"), array.store_path))


def _ome(group: Any) -> dict[str, Any]:
    attributes = group.attrs.asdict()
    return attributes.get("ome", attributes)  # version 0.5 nests what 0.4 has at the top


def _geometry(multiscale: dict[str, Any], dimensions: int) -> tuple[str, VoxelSize]:
    steps = multiscale["datasets"][0].get("coordinateTransformations", [])
    if systems := multiscale.get("coordinateSystems"):
        # From 0.6 on, a dataset names its physical system. Further transformations lead to other systems.
        output = steps[0].get("output")
        output = output.get("name") if isinstance(output, dict) else output
        described = next((system for system in systems if system["name"] == output), systems[0])["axes"]
    else:
        steps = steps + (multiscale.get("coordinateTransformations") or [])
        described = multiscale.get("axes") or "tczyx"[-dimensions:]  # unnamed before 0.3
    described = [{"name": axis} if isinstance(axis, str) else axis for axis in described]
    axes = "".join(
        {"time": "T", "channel": "C"}.get(a.get("type")) or axis_letter(a["name"]) for a in described
    )
    sizes = {
        letter: to_um(abs(size), axis.get("unit"))
        for letter, size, axis in zip(axes, _scale(steps, dimensions), described, strict=True)
    }
    return axes, (sizes.get("Z"), sizes.get("Y"), sizes.get("X"))


def _scale(steps: list[dict[str, Any]], dimensions: int) -> np.ndarray:
    scale = np.ones(dimensions)
    for step in steps:
        if step["type"] == "sequence":
            scale *= _scale(step["transformations"], dimensions)
        elif step["type"] not in ("translation", "identity"):
            scale *= step.get("scale", 0)  # any other leaves the size unknown
    return scale


def _image_paths(root: zarr.Group) -> list[str]:
    ome = _ome(root)
    if "multiscales" in ome:
        return ["."]
    if "plate" in ome:
        wells = [well["path"] for well in ome["plate"]["wells"]]
        return [f"{well}/{image['path']}" for well in wells for image in _ome(root[well])["well"]["images"]]
    if "well" in ome:
        return [image["path"] for image in ome["well"]["images"]]
    if "labels" in ome:
        return ome["labels"]
    found: list[str] = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about files that are not Zarr's
        members = dict(root.members())
    for name in sorted(members, key=lambda name: (name.isdecimal() and len(name), name)):
        member = members[name]
        if isinstance(member, zarr.Group):
            found += [name if inner == "." else f"{name}/{inner}" for inner in _image_paths(member)]
        elif is_picture(member):
            found.append(name)
    return found

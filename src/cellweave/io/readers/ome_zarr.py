"""Reading OME-Zarr 0.4 and 0.5, and bare Zarr arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from cellweave.io.headers import Scene, choose_scene
from cellweave.io.units import to_um
from cellweave.stack import Source


def open_zarr(path: Path, scene: Scene) -> Source:
    """Open an image at full resolution. Each image of a collection or a plate is a scene."""
    root = zarr.open(path.resolve(), mode="r")
    if isinstance(root, zarr.Array):
        axes = "YX" if root.ndim == 2 else "Q" * root.ndim
        return Source("Zarr", axes, root.shape, root.dtype, root.__getitem__, path=path)  # type: ignore[arg-type]
    names = _image_paths(root)
    number, scenes = choose_scene(path, names, scene)
    group: Any = root if names[number] == "." else root[names[number]]
    multiscale = _ome(group)["multiscales"][0]
    finest = multiscale["datasets"][0]
    array = group[finest["path"]]
    steps = finest["coordinateTransformations"] + multiscale.get("coordinateTransformations", [])
    scale = np.prod([step["scale"] for step in steps if step["type"] == "scale"], axis=0)
    axes = "".join(map(_letter, multiscale["axes"]))
    sizes = {
        a: to_um(s, axis.get("unit")) for a, s, axis in zip(axes, scale, multiscale["axes"], strict=True)
    }
    voxel_size = sizes.get("Z"), sizes.get("Y"), sizes.get("X")
    channels = tuple(
        channel.get("label") or "" for channel in _ome(group).get("omero", {}).get("channels", [])
    )
    read = array.__getitem__
    return Source(
        "OME-Zarr", axes, array.shape, array.dtype, read, voxel_size, channels, path, scenes, number
    )


def _ome(group: Any) -> dict[str, Any]:
    attributes = group.attrs.asdict()
    return attributes.get("ome", attributes)  # version 0.5 nests what 0.4 has at the top


def _letter(axis: dict[str, str]) -> str:
    by_name = axis["name"].upper() if len(axis["name"]) == 1 else "Q"
    return {"time": "T", "channel": "C"}.get(axis.get("type", ""), by_name)


def _image_paths(root: zarr.Group) -> list[str]:
    ome = _ome(root)
    if "multiscales" in ome:
        return ["."]
    if "plate" in ome:
        wells = [well["path"] for well in ome["plate"]["wells"]]
        return [f"{well}/{image['path']}" for well in wells for image in _ome(root[well])["well"]["images"]]
    if "well" in ome:
        return [image["path"] for image in ome["well"]["images"]]
    numbered: list[str] = []  # as bioformats2raw writes a file's series
    while "bioformats2raw.layout" in ome and str(len(numbered)) in root:
        numbered.append(str(len(numbered)))
    return numbered or ome.get("labels", [])

"""Arrays that are stored with few conventions or none: .npy files, HDF5 datasets and plain Zarr arrays."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.io.readers.arrays import axis_letter
from cellweave.io.readers.headers import Scene, choose_scene
from cellweave.io.units import to_um
from cellweave.stack import Region, Source, VoxelSize

_MOST_COLOURS = 4


def open_npy(path: Path, scene: Scene) -> Source:
    """Read the header of a NumPy file. One that holds Python objects is never unpickled."""
    choose_scene(path, [path.name], scene)
    with path.open("rb") as file:
        if b"'|O'" in file.read(128):
            raise InputError(
                f"{path} holds Python objects, not an image. Save the array alone with numpy.save."
            )
    array = np.load(path, mmap_mode="r")
    read = partial(_read_npy, path.resolve())
    return Source("NumPy", bare_axes(array.shape, {}), array.shape, array.dtype, read, path=path)


def _read_npy(path: Path, key: Region) -> np.ndarray:
    return np.array(np.load(path, mmap_mode="r")[key])


def is_picture(array: Any) -> bool:
    """Tell whether one of a file's arrays could be an image, and not a table or a list."""
    return array.dtype.kind in "buif" and sum(length > 1 for length in array.shape or ()) >= 2


def as_text(value: Any) -> str:
    """Decode an attribute, which HDF5 may store as bytes or as an array of single characters."""
    if isinstance(value, np.ndarray):
        value = b"".join(value.ravel().tolist()) if value.dtype.kind == "S" else "".join(map(str, value.flat))
    return value.decode(errors="replace").strip("\0") if isinstance(value, bytes) else str(value)


def bare_axes(shape: Sequence[int], attributes: Mapping[str, Any]) -> str:
    """Return the axes that an array's attributes name, or else those that its shape suggests."""
    names: Any = None
    if "axistags" in attributes:  # ilastik
        names = [axis["key"] for axis in json.loads(as_text(attributes["axistags"]))["axes"]]
    for key in ("DIMENSION_LABELS", "_ARRAY_DIMENSIONS", "axis_order", "axes"):
        names = attributes.get(key) if names is None else names
    if names is not None:
        axes = "".join(axis_letter(as_text(n)) for n in (as_text(names) if np.isscalar(names) else names))
        if len(axes) == len(shape) and set(axes) != {"Q"}:
            return axes
    if len(shape) == 3 and len(attributes.get("element_size_um", ())) == 3:
        return "ZYX"
    if len(shape) < 2 or (len(shape) > 2 and shape[-1] <= _MOST_COLOURS):
        return "Q" * len(shape)
    return "Q" * (len(shape) - 2) + "YX"


def bare_voxel_size(attributes: Mapping[str, Any]) -> VoxelSize:
    """Return the size that PlantSeg and Fiji's HDF5 plug-in store, in z, y, x order."""
    sizes = [to_um(size, "µm") for size in np.ravel(attributes.get("element_size_um", ()))]
    z, y, x = [None, None, None, *sizes][-3:]
    return z, y, x

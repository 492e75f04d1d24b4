"""NumPy, Dask, Zarr and xarray arrays as images."""

import errno
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.io.units import to_um
from cellweave.stack import Region, Source

_DIMENSIONS = {"time": "T", "channel": "C", "channels": "C"} | {axis.lower(): axis for axis in "TCZYXS"}


def open_array(array: Any) -> Source:
    """Wrap an array without computing or copying it. Only an xarray can name its axes."""
    if not (hasattr(array, "shape") and hasattr(array, "dtype")):
        raise InputError(f"An image must be a path or an array, not {type(array).__name__}.")
    shape, dtype = tuple(array.shape), np.dtype(array.dtype)
    by_convention = {2: "YX", 3: "ZYX"}.get(len(shape), "Q" * len(shape))
    if not hasattr(array, "dims"):
        is_on_disk = hasattr(getattr(array, "store", None), "root")
        read = partial(read_zarr_array, array) if is_on_disk else array.__getitem__
        return Source("array", by_convention, shape, dtype, read)
    axes = "".join(map(axis_letter, array.dims))
    coordinates = {
        axis: array.coords[name] for axis, name in zip(axes, array.dims, strict=True) if name in array.coords
    }
    z, y, x = (_step(coordinates.get(axis)) for axis in "ZYX")
    names = coordinates.get("C")
    channels = tuple(map(str, names.values)) if names is not None and names.dtype.kind in "OUT" else ()
    axes = by_convention if set(axes) == {"Q"} else axes
    return Source("xarray", axes, shape, dtype, array.data.__getitem__, (z, y, x), channels)


def axis_letter(name: object) -> str:
    """Return the letter for a dimension with a name such as "z" or "channel", or Q."""
    return _DIMENSIONS.get(str(name).lower(), "Q")


def read_zarr_array(array: Any, key: Region) -> np.ndarray:
    """Read from a Zarr array in a folder. Zarr itself would give its fill value if the folder is gone."""
    block = np.asarray(array[key])
    folder = Path(array.store.root, array.path)
    if not any((folder / name).exists() for name in ("zarr.json", ".zarray")):
        raise FileNotFoundError(errno.ENOENT, "No such array", str(folder))
    return block


def _step(coordinate: Any) -> float | None:
    """The spacing of a coordinate that states its unit; without one, it may just count pixels."""
    if coordinate is None or coordinate.size < 2 or "units" not in coordinate.attrs:
        return None
    span = abs(float(coordinate[-1]) - float(coordinate[0]))
    return to_um(span / (coordinate.size - 1), coordinate.attrs["units"])

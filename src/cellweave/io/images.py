"""Opening images and label volumes, from paths or arrays."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cellweave.errors import InputError
from cellweave.io.axes import resolve_axes
from cellweave.io.readers.arrays import open_array
from cellweave.io.readers.formats import open_path
from cellweave.io.readers.headers import Scene, check_size
from cellweave.io.units import parse_voxel_size
from cellweave.labels.dtypes import label_dtype
from cellweave.lazy import Lazy
from cellweave.stack import UNKNOWN_SIZE, Region, Source, Stack
from cellweave.words import counted


class ArrayLike(Protocol):
    """A NumPy, Dask, Zarr or xarray array, or any other that can be sliced."""

    @property
    def shape(self) -> tuple[Any, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


OneImage = str | os.PathLike[str] | Stack | Source | ArrayLike
ImageLike = OneImage | Sequence[OneImage]
"""A path, a Stack or an array; or a list with one of those for each channel."""

VoxelSizeLike = str | Sequence[float | None] | None

# Besides Q and I for unknown, tifffile makes up S for three or four planes, and C for an ImageJ file.
_MADE_UP_AXES = ("QQQ", "QYX", "IYX", "SYX", "CYX", "QQQQ", "QQYX", "QSYX")


def open_image(
    image: ImageLike,
    *,
    axes: str | None = None,
    voxel_size: VoxelSizeLike = None,
    scene: Scene = None,
    channel_names: Sequence[str] | None = None,
) -> Stack:
    """Open an image without reading its pixels.

    Parameters
    ----------
    image : path, array, Stack, or a list with one for each channel
        An array of two dimensions is YX and one of three is ZYX; others need `axes`.
    axes : str, optional
        A letter per dimension, such as "ZCYX". Overrides the file.
    voxel_size : (z, y, x) or "Z,Y,X", optional
        In micrometres. Overrides the file.
    scene : int or str, optional
        Which image of a file that holds several.
    channel_names : sequence of str, optional
        Overrides the file.

    Examples
    --------
    >>> dapi, membrane = np.zeros((2, 10, 64, 64))
    >>> stack = cellweave.open_image([dapi, membrane], channel_names=["DAPI", "Ecad"])
    >>> stack.read("Ecad").shape
    (10, 64, 64)
    """
    if isinstance(image, list | tuple):
        opened = [open_image(one, axes=axes, voxel_size=voxel_size, scene=scene) for one in image]
        stack = _join_channels(opened)
    elif isinstance(image, Stack) and axes is None:
        stack = image
    else:
        source = _open_source(image, scene)
        axes, notes = resolve_axes(source, axes)
        known = image.voxel_size if isinstance(image, Stack) else source.voxel_size
        stack = Stack(source, axes, known, _channel_names(source, axes), source.notes + notes)
    if voxel_size is not None:
        stack = replace(stack, voxel_size=parse_voxel_size(voxel_size, stack.voxel_size))
    if channel_names is not None:
        channel_names = channel_names.split(",") if isinstance(channel_names, str) else channel_names
        if len(channel_names) != len(stack.channels):
            raise InputError(
                f"{stack.source.name} has {counted(len(stack.channels), 'channels')}. Name each."
            )
        stack = replace(stack, channels=tuple(str(name).strip() for name in channel_names))
    return stack


def one_time_point(stack: Stack, time: int | None) -> Stack:
    """Return a stack that holds only one time point of a series. None leaves it as it is."""
    if time is None:
        return stack
    if not isinstance(time, int | np.integer) or not 0 <= time < stack.n_times:
        last = stack.n_times - 1
        cure = f"Give a time point from 0 to {last}." if last else "It has only one, so leave --time out."
        raise InputError(f"{stack.source.name} has no time point {time}. {cure}")
    if stack.n_times == 1:
        return stack
    source, axis = stack.source, stack.axes.index("T")
    shape = (*source.shape[:axis], 1, *source.shape[axis + 1 :])
    read = partial(_read_time_point, source.read, axis, int(time))
    return replace(stack, source=replace(source, shape=shape, read=read, time_point=int(time)), time=0)


def _read_time_point(read: Callable[[Region], np.ndarray], axis: int, time: int, key: Region) -> np.ndarray:
    return read((*key[:axis], slice(time, time + 1), *key[axis + 1 :]))


def _join_channels(stacks: list[Stack]) -> Stack:
    grids = {(stack.n_times, *stack.shape) for stack in stacks}
    if len(grids) != 1 or any(len(stack.channels) > 1 for stack in stacks):
        shapes = ", ".join(str(stack.source.shape) for stack in stacks) or "none"
        raise InputError(f"A list of images must hold single channels of one shape. These are: {shapes}.")
    sizes = [stack.voxel_size for stack in stacks if any(stack.voxel_size)] or [UNKNOWN_SIZE]
    if not np.allclose(np.array(sizes, float), np.array(sizes[0], float), rtol=1e-3, equal_nan=True):
        raise InputError(f"The channels differ in voxel size: {sizes}. Give the right one with --voxel-size.")
    names = [stack.channels[0] for stack in stacks]
    dtype, (times, *shape) = np.result_type(*(stack.dtype for stack in stacks)), grids.pop()
    known = tuple(names) if len(set(names)) == len(names) else ()
    read = partial(_read_channels, stacks, dtype)
    return open_image(
        Source("list of channels", "TCZYX", (times, len(stacks), *shape), dtype, read, sizes[0], known)
    )


def _read_channels(stacks: list[Stack], dtype: np.dtype, key: Region) -> np.ndarray:
    times = range(key[0].start, key[0].stop)
    return np.array([[stack.at(time).read(0, key[2:]) for stack in stacks[key[1]]] for time in times], dtype)


def open_labels(labels: ImageLike, *, voxel_size: VoxelSizeLike = None, image: Stack | None = None) -> Stack:
    """Open a label volume without reading it.

    Where its file does not name its axes, they are those of its `image` if the shapes agree. Otherwise they
    are ZYX or TZYX, since labels have no channels.
    """
    source = _open_source(labels, None)
    if image and (fitted := _with_axes_of(source, image)):
        labels = replace(open_image(fitted), voxel_size=getattr(labels, "voxel_size", source.voxel_size))
    elif not isinstance(labels, Stack):
        axes = "TZYX"[-len(source.shape) :] if source.axes in _MADE_UP_AXES else source.axes
        labels = replace(source, axes=axes, axes_question="")
    stack = open_image(labels, voxel_size=voxel_size)
    if len(stack.channels) > 1:
        raise InputError(
            f"{stack.source.name} has {len(stack.channels)} channels, so it is not a label volume. "
            "Give one channel of whole numbers, with 0 for background."
        )
    return stack


def _with_axes_of(labels: Source, image: Stack) -> Source | None:
    is_unnamed = labels.axes in (*_MADE_UP_AXES, "ZCYX") or labels.format == "array" or labels.axes_question
    sizes = {a: n for a, n in zip(image.axes, image.source.shape, strict=True) if a in "TZYX" and n > 1}
    if not is_unnamed or not {"Y", "X"} <= sizes.keys():
        return None
    labels = replace(labels, channels=(), axes_question="")
    if [length for length in labels.shape if length > 1] == list(sizes.values()):
        return replace(labels, axes=resolve_axes(labels, "".join(sizes))[0])
    depth, *plane = image.shape
    if labels.shape == (image.n_times * depth, *plane) and "".join(sizes) == "TZYX":  # a flat list
        read = partial(_read_pages_as_series, labels.read, depth)
        return replace(labels, axes="TZYX", shape=tuple(sizes.values()), read=read)
    return None


def _read_pages_as_series(read: Callable[[Region], np.ndarray], depth: int, key: Region) -> np.ndarray:
    times, slices, *plane = key
    starts = range(times.start * depth, times.stop * depth, depth)
    return np.stack([read((slice(first + slices.start, first + slices.stop), *plane)) for first in starts])


def read_labels(labels: ImageLike, region: Region = ()) -> np.ndarray:
    """Return one time point of labels, or a region of it, as ZYX uint16 or uint32, with its ids kept."""
    stack = open_labels(labels)
    volume = stack.read(0, region)
    low, top = volume.min(), volume.max()
    if low < 0 or int(top) >= 2**32 or (volume.dtype.kind == "f" and (volume != np.rint(volume)).any()):
        raise InputError(
            f"{stack.source.name} is not a label volume: its values run from {low:g} to {top:g}. "
            "Labels are whole numbers from 0, the background, to 4,294,967,295."
        )
    return volume.astype(label_dtype(int(top)), copy=False)


def lazy_labels(stack: Stack) -> Lazy:
    """Return one time point of labels, to be read and checked by slices."""
    dtype = np.dtype(np.uint16 if stack.dtype.itemsize <= 2 else np.uint32)
    return Lazy(stack.shape, dtype, lambda region: read_labels(stack, region).astype(dtype, copy=False))


def _open_source(image: ImageLike, scene: Scene) -> Source:
    if isinstance(image, Stack):
        return image.source
    if isinstance(image, Source):
        return image
    path = Path(image).expanduser() if isinstance(image, str | os.PathLike) else None
    source = open_path(path, scene) if path else open_array(image)
    if source.dtype.kind not in "buif":
        raise InputError(f"{source.name} holds {source.dtype} values. Convert them to integers or floats.")
    check_size(source.name, source.shape, source.dtype.itemsize)
    if path and "Y" not in source.axes and {"Z", "X"} <= set(source.axes):
        z, _, x = source.voxel_size
        notes = (*source.notes, "An XZ scan: read as one plane, whose rows (y) are the steps in z.")
        return replace(source, axes=source.axes.replace("Z", "Y"), voxel_size=(None, z, x), notes=notes)
    return source


def _channel_names(source: Source, axes: str) -> tuple[str, ...]:
    count = math.prod(length for axis, length in zip(axes, source.shape, strict=True) if axis in "CS")
    names = source.channels if len(source.channels) == count else ("",) * count
    if not any(names) and "S" in axes and count == source.shape[axes.index("S")] in (3, 4):
        return ("red", "green", "blue", "alpha")[:count]
    return tuple(name or f"ch{number}" for number, name in enumerate(names))

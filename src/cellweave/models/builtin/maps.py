"""Running the network through a volume along its axes, and averaging what the views say of each voxel."""

from collections.abc import Mapping, Sequence
from functools import cache

import numba
import numpy as np

from cellweave.models.builtin import layout
from cellweave.models.builtin.model import Model
from cellweave.progress import Advance
from cellweave.threads import in_threads

FIELDS = INSIDE, EDGE, DEPTH, SQUARED_DEPTH, TO_Z, TO_Y, TO_X, OCTAVES = range(8)
"""The bytes of a voxel's maps, each from 0 to 255. The directions and the width have their zero halfway."""

_BATCH_PIXELS = 2**16
_THINNEST = 12  # side views of fewer rows show too little of any cell
_MARGIN = 24  # of empty space that side views keep around what the XY view found
_TRACE = 3  # of INSIDE, below which space is empty

Channels = Mapping[str, np.ndarray]
"""ZYX bytes on the network's grid, by role."""


def view_axes(shape: Sequence[int]) -> list[int]:
    """Return the axes of three views. Where side views would be too small, all three are across z."""
    return [0, 1, 2] if min(shape) >= _THINNEST else [0, 0, 0]


def predict(
    model: Model,
    channels: Channels,
    kinds: Sequence[str],
    axes: Sequence[int],
    advance: Advance = lambda done: None,
) -> dict[str, np.ndarray]:
    """Return (Z, Y, X, FIELDS) maps for each kind of object, averaged over the views across `axes`.

    A view that is asked for again is mirrored, which gives the network another look at it.
    """
    shape = next(iter(channels.values())).shape
    maps = {kind: np.zeros((*shape, len(FIELDS)), np.uint8) for kind in kinds}
    occupied = None
    for number, axis in enumerate(axes):

        def report(done: float, number: int = number) -> None:
            advance((number + done) / len(axes))

        mirrored = (number,) if axis in axes[:number] else ()
        _add_view(
            model,
            {role: np.flip(image, mirrored) for role, image in channels.items()},
            axis,
            _tables(axis, tuple(axes), mirrored),
            None if occupied is None else np.flip(occupied, mirrored),
            {kind: np.flip(volume, mirrored) for kind, volume in maps.items()},
            report,
        )
        if number == 0 and len(axes) > 1:
            occupied = np.logical_or.reduce([volume[..., INSIDE] >= _TRACE for volume in maps.values()])
    return maps


def predict_planes(
    model: Model, channels: Channels, kinds: Sequence[str], planes: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the maps of only some XY planes, from one look at each."""
    output = model.run(gather(channels, planes, 0))
    shape = (len(planes), *next(iter(channels.values())).shape[1:], len(FIELDS))
    maps = {kind: np.zeros(shape, np.uint8) for kind in kinds}
    for kind, volume in maps.items():
        _add(output, _first_output(kind), _tables(0, (0,), ()), volume.view(np.uint64)[..., 0])
    return maps


def _first_output(kind: str) -> int:
    return 4 * len(layout.MAPS) * layout.KINDS.index(kind)


def _add_view(
    model: Model,
    channels: Channels,
    axis: int,
    tables: np.ndarray,
    occupied: np.ndarray | None,
    maps: dict[str, np.ndarray],
    advance: Advance,
) -> None:
    facing = {role: np.ascontiguousarray(np.moveaxis(image, axis, 0)) for role, image in channels.items()}
    depth, rows, columns = next(iter(facing.values())).shape
    batch = max(_BATCH_PIXELS // (rows * columns), 1)

    def run(start: int) -> None:
        planes = slice(start, min(start + batch, depth))
        window = (slice(None),) * 2 if occupied is None else _window(np.moveaxis(occupied, axis, 0)[planes])
        if window:
            cropped = {role: image[:, *window] for role, image in facing.items()}
            output = model.run(gather(cropped, np.arange(planes.start, planes.stop), axis))
            for kind, volume in maps.items():
                voxels = np.moveaxis(volume.view(np.uint64)[..., 0], axis, 0)[planes, *window]
                _add(output, _first_output(kind), tables, voxels)
        advance(planes.stop / depth)

    in_threads(run, range(0, depth, batch))


def turn_maps(maps: np.ndarray, axis: int) -> np.ndarray:
    """Return maps with `axis` first, as if the volume had been taken that way round."""
    directions = [TO_Z + along for along in (axis, *sorted({0, 1, 2} - {axis}))]
    return np.moveaxis(maps, axis, 0).take([*FIELDS[:TO_Z], *directions, OCTAVES], axis=-1)


def gather(channels: Channels, planes: np.ndarray, axis: int) -> np.ndarray:
    """Return the network's input for some planes of volumes whose first axis is `axis`."""
    depth, rows, columns = next(iter(channels.values())).shape
    padded = [-(-side // layout.STRIDE) * layout.STRIDE for side in (rows, columns)]
    inputs = np.zeros((len(planes), *padded, layout.INPUTS), np.uint8)
    inputs[:, :rows, :columns, -1] = layout.VIEW_MARKS[axis]
    context = (planes[:, None] + layout.CONTEXT).clip(0, depth - 1)
    for role, image in channels.items():
        _interleave(
            np.ascontiguousarray(image[context]), layout.ROLES.index(role) * len(layout.CONTEXT), inputs
        )
    return inputs


def decode(levels: np.ndarray, name: str) -> np.ndarray:
    """Return what the bytes of one of the network's maps stand for: a probability, a direction or octaves."""
    number = layout.MAPS.index(name)
    values = (levels / 128 - 1) * layout.MAP_RANGES[number]
    return 1 / (1 + np.exp(-values)) if number < 3 else values


def _window(occupied: np.ndarray) -> tuple[slice, ...]:
    """Return the rows and columns of some planes that are worth a look; none if they are empty."""
    any_plane = np.logical_or.reduce(occupied)
    used = np.flatnonzero(any_plane.any(axis=1)), np.flatnonzero(any_plane.any(axis=0))
    # The network's answer shifts a little with a pixel's place within its stride, so that place is kept.
    return tuple(
        slice(max(at[0] - _MARGIN, 0) // layout.STRIDE * layout.STRIDE, at[-1] + 1 + _MARGIN)
        for at in used
        if len(at)
    )


@cache
def _tables(axis: int, axes: tuple[int, ...], mirrored: tuple[int, ...]) -> np.ndarray:
    """Return what each byte of each of the network's maps adds to a voxel, whose 8 fields are one integer."""
    values = {name: decode(np.arange(256), name) for name in layout.MAPS}
    shares = np.zeros((len(layout.MAPS), 256, len(FIELDS)))
    for field, name in ((INSIDE, "inside"), (EDGE, "edge"), (DEPTH, "depth")):
        shares[layout.MAPS.index(name), :, field] = values[name] / len(axes)
    shares[layout.MAPS.index("depth"), :, SQUARED_DEPTH] = values["depth"] ** 2 / len(axes)
    shares[layout.MAPS.index("width"), :, OCTAVES] = np.arange(256) / 256 / len(axes)
    for name, along in zip(("rows", "columns"), sorted({0, 1, 2} - {axis}), strict=True):
        towards = -values[name] if along in mirrored else values[name]
        views = sum(other != along for other in axes)
        shares[layout.MAPS.index(name), :, TO_Z + along] = (towards + 1) / 2.01 / views
    return np.round(shares * 255).astype(np.uint8).view(np.uint64)[..., 0]


@numba.njit(cache=True, nogil=True)
def _interleave(planes: np.ndarray, first: int, inputs: np.ndarray) -> None:
    for n in range(planes.shape[0]):
        for y in range(planes.shape[2]):
            for k in range(planes.shape[1]):
                source, target = planes[n, k, y], inputs[n, y, :, first + k]
                for x in range(len(source)):
                    target[x] = source[x]


@numba.njit("void(u1[:, :, :, ::1], i8, u8[:, ::1], u8[:, :, :])", cache=True, nogil=True)
def _add(output: np.ndarray, first: int, tables: np.ndarray, voxels: np.ndarray) -> None:
    for n in range(voxels.shape[0]):
        for y in range(voxels.shape[1]):
            for x in range(voxels.shape[2]):
                at, total = np.uint64(first + 2 * (y & 1) + (x & 1)), voxels[n, y, x]
                for k in range(6):
                    total += tables[k, output[n, y >> 1, x >> 1, at + np.uint64(4 * k)]]
                voxels[n, y, x] = total

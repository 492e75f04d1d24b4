"""Running the network through a volume along its axes, and averaging what the views say of each voxel."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count

import numba
import numpy as np

from cellweave.models.builtin import layout
from cellweave.models.builtin.model import Model
from cellweave.progress import Advance, portion
from cellweave.threads import in_threads

FIELDS = INSIDE, EDGE, DEPTH, SQUARED_DEPTH, TO_Z, TO_Y, TO_X, OCTAVES = range(8)
"""The bytes of a voxel's maps, each from 0 to 255. The directions and the width have their zero halfway."""

_BATCH_PIXELS = 2**16
_THINNEST = 12  # side views of fewer rows show too little of any cell
_MARGIN = 24  # of empty space that side views keep around what the XY view found
_TRACE = 3  # of INSIDE, below which space is empty
_LOW_SEVEN_BITS = np.uint64(0x7F7F7F7F7F7F7F7F)  # of each field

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

    A view that is asked for again is mirrored, which gives the network another look at it. A model whose
    record has a `plane_step` of 2 looks at every second plane of three views, and fills in the others.
    """
    shape = next(iter(channels.values())).shape
    maps = {kind: np.zeros((*shape, len(FIELDS)), np.uint8) for kind in kinds}
    step = model.record.get("plane_step", 1) if len(set(axes)) == 3 else 1
    shadows = None
    for number, axis in enumerate(axes):
        mirrored = (number,) if axis in axes[:number] else ()
        _add_view(
            model,
            {role: np.flip(image, mirrored) for role, image in channels.items()},
            axis,
            step,
            _tables(axis, tuple(axes), mirrored),
            shadows and [np.flip(shadow, mirrored) for shadow in shadows],
            {kind: np.flip(volume, mirrored) for kind, volume in maps.items()},
            portion(advance, number, len(axes)),
        )
        if number == 0 and len(axes) > 1:
            shadows = _shadows(list(maps.values()))
    return maps


def predict_planes(
    model: Model, channels: Channels, kinds: Sequence[str], planes: np.ndarray, axis: int = 0
) -> dict[str, np.ndarray]:
    """Return the maps of only some planes, from one look at each. The image's `axis` comes first."""
    output = model.run(gather(channels, planes, axis, model.stride))
    shape = (len(planes), *next(iter(channels.values())).shape[1:], len(FIELDS))
    maps = {kind: np.zeros(shape, np.uint8) for kind in kinds}
    for kind, volume in maps.items():
        _add(output, _first_output(kind), _tables(0, (0,), ()), volume.view(np.uint64)[..., 0], 0, 1)
    return maps


def _first_output(kind: str) -> int:
    return 4 * len(layout.MAPS) * layout.KINDS.index(kind)


def _add_view(
    model: Model,
    channels: Channels,
    axis: int,
    step: int,
    tables: np.ndarray,
    shadows: Sequence[np.ndarray] | None,
    maps: dict[str, np.ndarray],
    advance: Advance,
) -> None:
    facing = {role: np.ascontiguousarray(np.moveaxis(image, axis, 0)) for role, image in channels.items()}
    depth, rows, columns = next(iter(facing.values())).shape
    batch = step * max(_BATCH_PIXELS // (rows * columns), 1)
    starts, done = range(0, depth, batch), count(1)

    def run(start: int) -> None:
        reached = slice(max(start + 1 - step, 0), start + batch)
        window = _window(shadows, axis, reached, model.stride) if shadows else (slice(None),) * 2
        if window:
            cropped = {role: image[:, *window] for role, image in facing.items()}
            output = model.run(
                gather(cropped, np.arange(start, min(start + batch, depth), step), axis, model.stride)
            )
            for kind, volume in maps.items():
                voxels = np.moveaxis(volume.view(np.uint64)[..., 0], axis, 0)[:, *window]
                _add(output, _first_output(kind), tables, voxels, start, step)
        advance(next(done) / len(starts))

    # Neighbouring batches both add to the skipped plane between them, so they must not run at once.
    for turn in range(step):
        in_threads(run, starts[turn::step])


def turn_maps(maps: np.ndarray, axis: int) -> np.ndarray:
    """Return maps with `axis` first, as if the volume had been taken that way round."""
    directions = [TO_Z + along for along in (axis, *sorted({0, 1, 2} - {axis}))]
    return np.moveaxis(maps, axis, 0).take([*FIELDS[:TO_Z], *directions, OCTAVES], axis=-1)


def gather(channels: Channels, planes: np.ndarray, axis: int, stride: int) -> np.ndarray:
    """Return the network's input for some planes of volumes whose first axis is `axis`."""
    depth, rows, columns = next(iter(channels.values())).shape
    padded = [-(-side // stride) * stride for side in (rows, columns)]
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


def _shadows(maps: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return where there is a trace of any object, projected along z, y and x."""
    depth, rows, columns, _ = maps[0].shape
    shapes = (1, rows, columns), (depth, 1, columns), (depth, rows, 1)
    along_z, along_y, along_x = shadows = [np.zeros(shape, bool) for shape in shapes]
    for z in range(depth):
        occupied = np.logical_or.reduce([volume[z, ..., INSIDE] >= _TRACE for volume in maps])
        along_z |= occupied
        along_y[z, 0], along_x[z, :, 0] = occupied.any(axis=0), occupied.any(axis=1)
    return shadows


def _window(shadows: Sequence[np.ndarray], axis: int, planes: slice, stride: int) -> tuple[slice, ...]:
    """Return the rows and columns of some planes that are worth a look; none if they are empty."""
    used = [
        np.flatnonzero(np.moveaxis(shadows[along], axis, 0)[planes].any(axis=0))
        for along in sorted({0, 1, 2} - {axis}, reverse=True)
    ]
    # The network's answer shifts a little with a pixel's place within its stride, so that place is kept.
    return tuple(
        slice(max(at[0] - _MARGIN, 0) // stride * stride, at[-1] + 1 + _MARGIN) for at in used if len(at)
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


@numba.njit("void(u1[:, :, :, ::1], i8, u8[:, ::1], u8[:, :, :], i8, i8)", cache=True, nogil=True)
def _add(
    output: np.ndarray, first: int, tables: np.ndarray, voxels: np.ndarray, start: int, step: int
) -> None:
    """Add the output to every `step`-th plane from `start`, and half of it to the skipped planes beside."""
    for n in range(len(output)):
        z = start + n * step
        for y in range(voxels.shape[1]):
            for x in range(voxels.shape[2]):
                at, total = np.uint64(first + 2 * (y & 1) + (x & 1)), np.uint64(0)
                for k in range(6):
                    total += tables[k, output[n, y >> 1, x >> 1, at + np.uint64(4 * k)]]
                voxels[z, y, x] += total
                if step > 1:
                    half = total >> np.uint64(1) & _LOW_SEVEN_BITS
                    if z:
                        voxels[z - 1, y, x] += half
                    if z + 1 < len(voxels):
                        voxels[z + 1, y, x] += total - half if z + 2 < len(voxels) else total

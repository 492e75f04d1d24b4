"""Images whose frames lie anywhere in one or more files, found through an index."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cellweave.errors import InputError
from cellweave.stack import Region, Source, VoxelSize
from cellweave.words import counted


class Index(NamedTuple):
    """A frame's place in its image."""

    t: int = 0
    c: int = 0
    z: int = 0


class Frame(NamedTuple):
    """A file, and whatever its reader needs to find one frame in it."""

    file: Path
    address: Any = None


ReadFile = Callable[[Path, list[Any], Region], Iterable[np.ndarray]]
"""Gives the same region of the frames at these addresses in a file."""


@dataclass(frozen=True)
class Layout:
    """What all the frames of an image have in common."""

    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read_file: ReadFile


@dataclass(frozen=True)
class Grid:
    """The time points, channels and slices at all of which an image has a frame."""

    ticks: Mapping[str, Sequence[int]]
    """For each of T, C and Z."""
    channels: tuple[str, ...]
    notes: tuple[str, ...]


def complete_grid(
    path: Path, present: Collection[Index], names: Mapping[int, str], slices: int = 0, times: int = 0
) -> Grid:
    """Find the part of an acquisition that has all its frames. A gap is an error, and never filled in.

    Microscopes leave two kinds of gap on purpose: an acquisition is stopped early, and a channel takes one
    plane where the others take a stack. Those parts are left out, with a note. `slices` and `times` are how
    many the file says were planned.
    """
    slices_of = defaultdict(set)
    for _, c, z in present:
        slices_of[c].add(z)
    all_times, all_slices = {t for t, _, _ in present}, {z for _, _, z in present}
    depth = range(min(all_slices), max(max(all_slices) + 1, min(all_slices) + slices))
    # In a stack that was cut short, a channel with one plane is lost data.
    has_stack = len(depth) > 2 and any(len(found) == len(depth) for found in slices_of.values())
    flat = sorted(c for c, found in slices_of.items() if has_stack and len(found) == 1)
    channels = sorted(slices_of.keys() - set(flat))
    notes = [flat_note(names.get(c) or c) for c in flat]

    start, last = min(all_times), max(all_times)
    for t in range(start, last + 1):
        gap = next(((c, z) for c in channels for z in depth if (t, c, z) not in present), None)
        if gap and start < t == last:
            last -= 1
        elif gap:
            raise InputError(
                f"{path} has no plane for time point {t}, channel {names.get(gap[0]) or gap[0]}, slice "
                f"{gap[1]}. If some of its files are elsewhere, put them beside it. If the microscope "
                "skipped that plane, save the part that is complete as a file of its own, as with Fiji."
            )
    kept = range(start, last + 1)
    if len(kept) < (planned := max(times, len(all_times))):
        notes.append(stopped_note(planned, len(kept)))
    return Grid({"T": kept, "C": channels, "Z": depth}, tuple(names.get(c, "") for c in channels), (*notes,))


def flat_note(channel: object) -> str:
    """Say why a channel is left out."""
    return f"Channel {channel} has one plane and no stack, so it is left out."


def stopped_note(planned: int, kept: int) -> str:
    """Say why time points are left out."""
    return (
        f"Of {counted(planned, 'time points')}, only the first {kept:,} can be read: the acquisition was "
        "stopped, or the files with the rest are elsewhere."
    )


def grid_source(
    name: str,
    path: Path,
    frames: Mapping[Index, Frame],
    grid: Grid,
    layout: Layout,
    voxel_size: VoxelSize,
    order: str = "TCZ",
    beside: Iterable[Path] = (),
) -> Source:
    """Return the image in the format `name`, with those axes of `order` that are longer than 1.

    `beside` are its files that hold no frames.
    """
    ticks = {axis: grid.ticks[axis] for axis in order}
    places = (dict(zip(order, at, strict=True)) for at in itertools.product(*ticks.values()))
    listed = [frames[Index(at["T"], at["C"], at["Z"])] for at in places]
    sizes = {axis: len(along) for axis, along in ticks.items() if len(along) > 1}
    return Source(
        name,
        "".join(sizes) + layout.axes,
        (*sizes.values(), *layout.shape),
        layout.dtype,
        partial(_read, listed, tuple(sizes.values()), layout),
        voxel_size,
        grid.channels,
        path,
        parts=(*{frame.file for frame in frames.values()}, *beside),
        notes=grid.notes,
    )


def _read(frames: list[Frame], outer: tuple[int, ...], layout: Layout, key: Region) -> np.ndarray:
    """Open each file once, however many of the frames it holds."""
    block = np.empty([part.stop - part.start for part in key], layout.dtype)
    numbers = np.arange(len(frames)).reshape(outer)[key[: len(outer)]]
    by_file: dict[Path, dict[tuple[int, ...], Any]] = defaultdict(dict)
    for at, number in np.ndenumerate(numbers):
        by_file[frames[number].file][at] = frames[number].address
    for file, addresses in by_file.items():
        parts = layout.read_file(file, list(addresses.values()), key[len(outer) :])
        for at, pixels in zip(addresses, parts, strict=True):
            if pixels.shape != block.shape[len(outer) :] or not np.can_cast(pixels.dtype, block.dtype):
                raise InputError(f"{file} does not match the other files of its image. Copy them all again.")
            block[at] = pixels
    return block

"""An image whose pixels are read on demand, with its voxel size and channel names."""

import platform
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cellweave.errors import InputError, reading

VoxelSize = tuple[float | None, float | None, float | None]
"""Micrometres along z, y and x; None where unknown."""

Channel = int | str
Region = tuple[slice, ...]

UNKNOWN_SIZE: VoxelSize = (None, None, None)
# Microscopes stay well inside these. A size typed in nm among others in µm is off by 1,000.
_FINEST_RATIO, _COARSEST_RATIO = 0.02, 300


@dataclass(frozen=True)
class Source:
    """One image as its file or array holds it. This is all that a reader has to provide."""

    format: str
    axes: str
    """A letter per dimension: T, C, Z, Y, X, S for colour samples, and Q where the file does not say."""
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Region], np.ndarray]
    """Takes a slice per dimension. It holds no open file and can be pickled."""
    voxel_size: VoxelSize = UNKNOWN_SIZE
    channels: tuple[str, ...] = ()
    path: Path | None = None
    scenes: tuple[str, ...] = ()
    """The names of all the images in the file, if there are several."""
    scene: int = 0
    parts: tuple[Path, ...] = ()
    """The files with this scene's pixels and metadata, as absolute paths, unless `path` holds it all."""
    notes: tuple[str, ...] = ()
    """What the user should know about this file."""
    time_point: int | None = None
    """Which time point of the file's series this is, if only one was chosen."""
    axes_question: str = ""
    """Why the file's axes cannot be trusted, and what to answer. It is raised unless the user gives them."""

    @property
    def files(self) -> tuple[Path, ...]:
        """The files or folders that this scene is read from, as sorted absolute paths."""
        return tuple(sorted(set(self.parts))) or ((self.path.resolve(),) if self.path else ())

    @property
    def name(self) -> str:
        """What messages call this image."""
        return str(self.path or "The array")


@dataclass(frozen=True)
class Stack:
    """A ZYX volume per channel and time point. A 2D image is a stack of one plane."""

    source: Source
    axes: str
    """What each dimension of the source is taken to be."""
    voxel_size: VoxelSize
    channels: tuple[str, ...]
    notes: tuple[str, ...] = ()
    """What the user should know about how the image was read."""
    time: int = 0
    """The time point that `read` reads."""
    is_recorded: bool = False
    """Whether the voxel size is a stored result's, which stands even if a new run would refuse it."""

    def _length(self, axis: str) -> int:
        return self.source.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def shape(self) -> tuple[int, int, int]:
        """Voxels along z, y and x."""
        return self._length("Z"), self._length("Y"), self._length("X")

    @property
    def n_times(self) -> int:
        """The number of time points."""
        return self._length("T")

    @property
    def dtype(self) -> np.dtype:
        """The type that `read` returns: the file's, in a form that compiled code takes."""
        stored = self.source.dtype.newbyteorder("=")
        return np.dtype({"bool": "uint8", "float16": "float32"}.get(stored.name, stored))

    @property
    def spacing(self) -> tuple[float, float, float]:
        """The voxel size for work that depends on it; an InputError asks for what is missing.

        A single plane needs no z size: its x size stands in.
        """
        z, y, x = self.voxel_size
        is_plane = self.shape[0] == 1
        z, y, x = complete_size((z or x if is_plane else z, y, x), self.source.name)
        for axis, size in [("z", z), ("y", y)][is_plane:]:
            if not (self.is_recorded or _FINEST_RATIO <= size / x <= _COARSEST_RATIO):
                raise InputError(
                    f"{self.source.name} has voxels of {z:g} × {y:g} × {x:g} µm (z, y, x). The ratio of "
                    f"{axis} to x is {size / x:.4g}, outside the limits of {_FINEST_RATIO:g} to "
                    f"{_COARSEST_RATIO}. Is one size in another unit? Give --voxel-size Z,Y,X in µm."
                )
        return z, y, x

    def at(self, time: int) -> Stack:
        """Return the same image at another time point."""
        return replace(self, time=time)

    def index(self, channel: Channel) -> int:
        """Return the number of a channel given by its number from 0, or by its name in any letter case."""
        return pick(channel, self.channels, "channel", self.source.name)

    def indices(self, channels: Channel | Iterable[Channel] | None) -> list[int]:
        """Return the numbers of the channels in a list, or in a string such as "DAPI,2"."""
        if channels is None:
            return []
        if isinstance(channels, str):
            is_one_name = _plain(channels) in map(_plain, self.channels)
            channels = [channels] if is_one_name else channels.split(",")
        elif not isinstance(channels, Iterable):
            channels = [channels]
        return list(dict.fromkeys(map(self.index, channels)))

    def read(self, channel: Channel = 0, region: Region = ()) -> np.ndarray:
        """Return one channel as a C-ordered ZYX array, or the part of it within `region`.

        `region` holds up to three slices, for z, y and x, without steps. Do not write to the result: it can
        be a view of the caller's own array.
        """
        number = self.index(channel)
        colour, sample = divmod(number, self._length("S"))
        points = {"T": self.time, "C": colour, "S": sample}
        wanted = {axis: slice(at, at + 1) for axis, at in points.items()} | dict(
            zip("ZYX", region, strict=False)
        )
        key = tuple(
            slice(*wanted.get(axis, slice(None)).indices(length)[:2])
            for axis, length in zip(self.axes, self.source.shape, strict=True)
        )
        with reading(self.source.name):
            block = self._read_source(key)
            spatial = [self.axes.index(axis) for axis in "ZYX" if axis in self.axes]
            block = np.moveaxis(block, spatial, range(-len(spatial), 0))
            depth = block.shape[-3] if "Z" in self.axes else 1
            volume = np.ascontiguousarray(block.reshape(depth, *block.shape[-2:]), self.dtype)
        if volume.dtype.kind == "f" and not np.isfinite(volume).all():
            raise InputError(
                f"{self.source.name} has NaN or infinite pixels in channel {self.channels[number]!r}. "
                "Replace them with the background value, for example with numpy.nan_to_num."
            )
        return volume

    def _read_source(self, key: Region) -> np.ndarray:
        try:
            return np.asarray(self.source.read(key))
        except FileNotFoundError as error:
            raise InputError(
                f"{error.filename or self.source.name} cannot be found on the computer {platform.node()}. "
                "Put it back if it was moved. On a cluster, every worker must see it under this path."
            ) from error

    def describe(self) -> str:
        """Say in a few lines how the image was read."""
        source = self.source
        sizes = " × ".join(f"{size:.4g}" if size else "?" for size in self.voxel_size)
        lines = [
            f"{source.path or 'Array'} ({source.format}, {source.dtype.name})",
            f"  axes        {self.axes}, {' × '.join(map(str, source.shape))}",
            f"  channels    {numbered(self.channels)}",
            f"  voxel size  {f'{sizes} µm (z, y, x)' if any(self.voxel_size) else 'unknown'}",
        ]
        if source.scenes:
            lines.append(f"  scene       {source.scene} ({source.scenes[source.scene]})")
        return "\n".join(lines + [f"  note        {note}" for note in self.notes])


def numbered(names: Iterable[str]) -> str:
    """List channels or scenes with the numbers that pick them."""
    return ", ".join(f"{number} ({name})" for number, name in enumerate(names))


def pick(choice: int | str, names: Sequence[str], kind: str, owner: object) -> int:
    """Return the position in `names` that a number from 0, or a name in any letter case, stands for."""
    text = str(choice).strip()
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    found = [i for i, name in enumerate(names) if _plain(name) == _plain(text)]
    if len(found) == 1:
        return found[0]
    cause = f"several {kind}s named" if found else f"no {kind}"
    raise InputError(f"{owner} has {cause} {text!r}. Use one of: {numbered(names)}.")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def complete_size(voxel_size: VoxelSize, owner: object) -> tuple[float, float, float]:
    """Return a voxel size that is known along all three axes, or ask for the rest."""
    z, y, x = voxel_size
    if z and y and x:
        return z, y, x
    missing = " or ".join(axis for axis, size in zip("zyx", voxel_size, strict=True) if not size)
    example = ",".join(f"{size:g}" if size else axis for axis, size in zip("ZYX", voxel_size, strict=True))
    raise InputError(f"{owner} has no voxel size along {missing}. Give it in µm with --voxel-size {example}.")

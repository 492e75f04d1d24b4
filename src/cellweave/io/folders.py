"""A folder of files as one image: a file per plane, per channel, per time point, or per mix of them."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError, reading
from cellweave.io.frames import Position, gather
from cellweave.stack import Region, Source

Coordinates = dict[str, list[Any]]
"""For each axis, every file's place along it."""

_TAGS = {"T": "t|time", "C": "c|ch|channel|w", "Z": "z"}
_NUMBER = re.compile(r"(\d+)")


def natural_key(name: str) -> list[Any]:
    """Sort names as people do: z2 before z10."""
    return [int(part) if i % 2 else part for i, part in enumerate(_NUMBER.split(name.casefold()))]


def open_folder(path: Path, files: list[Path], open_file: Callable[[Path], Source]) -> Source:
    """Stack files of one shape along the axes that their names suggest."""
    files = sorted(files, key=lambda file: natural_key(file.name))
    first = open_file(files[0])
    if len(files) == 1:
        return first
    if first.format == "multi-file OME-TIFF":
        return replace(first, path=path)
    sources = [first, *map(open_file, files[1:])]
    for source in sources:
        if (source.axes, source.shape) != (first.axes, first.shape):
            raise InputError(
                f"The files in {path} are not parts of one image: {files[0].name} has shape {first.shape} "
                f"and {source.name} has {source.shape}. Give one file, or move the others away."
            )
    inner = first.axes.replace("I", "Q")
    inner = inner.replace("Q", "Z") if inner in ("QYX", "QYXS") else inner
    stems = [file.stem.removesuffix(".ome") for file in files]
    coordinates = _tagged(stems) or _untagged(stems, "Z" not in inner)
    if list(coordinates) == ["C"]:
        coordinates = {"C": stems}  # the whole name says more than a number
    if set(coordinates) & set(inner):
        raise InputError(f"Each file in {path} is an image of its own, with axes {inner}. Give one of them.")
    ticks = {axis: _ticks(axis, places) for axis, places in coordinates.items()}
    by_place = dict(zip(zip(*coordinates.values(), strict=True), sources, strict=True))
    if len(by_place) < len(files):
        raise InputError(f"{path} has files that differ only in their endings. Keep one of each.")
    for place in itertools.product(*ticks.values()):
        if place not in by_place:
            where = ", ".join(f"{axis.lower()} = {at}" for axis, at in zip(ticks, place, strict=True))
            raise InputError(f"{path} has no file for {where}. Add it, or renumber the files.")
    dtype = np.result_type(*{source.dtype for source in sources})
    names = ticks.get("C", first.channels)
    return replace(
        first,
        format=f"folder of {first.format}",
        axes="".join(ticks) + inner,
        shape=(*map(len, ticks.values()), *first.shape),
        dtype=dtype,
        read=partial(_read, by_place, ticks, dtype),
        channels=tuple(f"ch{name}" if isinstance(name, int) else name for name in names),
        path=path,
    )


def _tagged(stems: list[str]) -> Coordinates:
    """Places from names such as "embryo_t2_z014_ch01", if those tell all the files apart."""
    coordinates = {}
    for axis, tags in _TAGS.items():
        found = [re.findall(rf"(?<![a-z])(?:{tags})[-_ ]?(\d+)", stem, re.IGNORECASE) for stem in stems]
        places = [int(numbers[-1]) for numbers in found if numbers]
        if len(places) == len(stems) and len(set(places)) > 1:
            coordinates[axis] = places
    return coordinates if len(set(zip(*coordinates.values(), strict=True))) == len(stems) else {}


def _untagged(stems: list[str], planes: bool) -> Coordinates:
    """The last number counts planes, and the words around it name channels."""
    parts = [_NUMBER.split(stem) for stem in stems]
    if not planes or any(len(split) == 1 for split in parts):
        return {"C": stems}
    words = ["".join([*split[:-2], split[-1]]).strip("-_ .") for split in parts]
    numbers = [int(split[-2]) for split in parts]
    if len(set(words)) == 1 and max(numbers) - min(numbers) < 1.5 * len(stems):
        return {"Z": numbers}
    if len({tuple(split[::2]) for split in parts}) == 1:  # the numbers give an order, but not a count
        return {"Z": list(range(len(stems)))}
    if min(map(words.count, set(words))) > 1 and len(set(numbers)) < len(stems):
        return {"C": words, "Z": numbers}
    return {"C": stems}


def _ticks(axis: str, places: list[Any]) -> Sequence[Any]:
    """The places that must have a file. Planes are evenly spaced, so a gap among them is a lost file."""
    ticks = list(dict.fromkeys(places)) if isinstance(places[0], str) else sorted(set(places))
    return range(ticks[0], ticks[-1] + 1, np.diff(ticks).min()) if axis == "Z" and len(ticks) > 1 else ticks


def _read(
    by_place: dict[tuple[Any, ...], Source], ticks: dict[str, Sequence[Any]], dtype: np.dtype, key: Region
) -> np.ndarray:
    def read_file(at: Position, part: Region) -> np.ndarray:
        source = by_place[tuple(ticks[axis][i] for axis, i in at.items())]
        with reading(source.name):
            return source.read(part)

    return gather(read_file, "".join(ticks), key, dtype)

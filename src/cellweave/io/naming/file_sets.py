"""An image that is made of several files, and the place of each file in it."""

import itertools
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

CUT = "\0"
"""Stands in a name for a part that was understood and taken out."""

_NUMBER = re.compile(r"(\d+)")


@dataclass(frozen=True)
class FileSet:
    """One image in a folder: a file, a scene of a file, or files that are stacked along `axes`."""

    folder: Path
    name: str
    """What tells it from the folder's other images. It may be empty."""
    files: tuple[Path, ...]
    """In C order along `axes`."""
    axes: str = ""
    shape: tuple[int, ...] = ()
    channels: tuple[str, ...] = ()
    scene: str | None = None
    """Which of the images in its one file it is."""
    is_z_untagged: bool = False
    """Whether a number without a tag was taken for z."""
    problem: str = ""
    """Why it cannot be opened."""

    @property
    def note(self) -> str:
        """What the user should know about a reading that the names leave open."""
        if not (self.is_z_untagged and "Z" in self.axes):
            return ""
        return (
            "The numbers in the names are read as z. For separate images, put {s} in their place in the path."
        )

    @property
    def is_one_file(self) -> bool:
        return len(self.files) == 1 and not self.problem

    @property
    def path(self) -> Path:
        """What messages call it: its one file, or the files' common name with * for what varies."""
        if len(self.files) == 1:
            return self.files[0]
        start, _, end = split_common([file.relative_to(self.folder).as_posix() for file in self.files])
        return self.folder / f"{start}*{end}"


@dataclass
class Placed:
    """A file, with what has been understood of its name so far."""

    file: Path
    rest: str
    """The name without those parts. Files with the same rest make one image."""
    place: dict[str, Any] = field(default_factory=dict)
    stain: str = ""

    def cut(self, start: int, stop: int) -> None:
        self.rest = self.rest[:start] + CUT + self.rest[stop:]


def natural_key(name: str) -> list[Any]:
    """Sort names as people do: z2 before z10."""
    return [int(part) if i % 2 else part for i, part in enumerate(_NUMBER.split(name.casefold()))]


def readable(text: str) -> str:
    """Read the bytes of a file name that are not UTF-8 as Latin-1, which old instruments' computers write."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)


def split_words(name: str) -> list[str]:
    """Cut a name into numbers, words and single other characters."""
    return re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+|.", name, re.DOTALL)


def split_common(names: Sequence[str]) -> tuple[str, list[str], str]:
    """Return the start that names share, their middles, and the end that they share. Words stay whole."""
    parts: list[Any] = [split_words(name) for name in names]
    start = len(os.path.commonprefix(parts))  # noqa: RUF071 (these are words, not paths)
    end = len(os.path.commonprefix([words[start:][::-1] for words in parts]))  # noqa: RUF071
    middles = ["".join(words[start : len(words) - end]) for words in parts]
    return "".join(parts[0][:start]), middles, "".join(parts[0][len(parts[0]) - end :])


def plain_name(rest: str) -> str:
    """Close the gaps that cutting left in a name."""
    name = re.sub(rf"[-_ .]*{CUT}[-_ .{CUT}]*", "_", rest)
    return re.sub(r"_*/[_/]*", "/", name).replace("_)", ")").replace("()", "").strip("_/ ")


def arrange(folder: Path, members: Sequence[Placed]) -> FileSet:
    """Put the files of one image in order. An axis along which they do not differ is left out."""
    image = FileSet(folder, plain_name(members[0].rest), tuple(member.file for member in members))
    ticks = {axis: in_order([m.place[axis] for m in members]) for axis in "TCZ" if axis in members[0].place}
    ticks = {axis: values for axis, values in ticks.items() if len(values) > 1}
    by_place: dict[tuple[Any, ...], Path] = {}
    for member in members:
        twin = by_place.setdefault(tuple(member.place[axis] for axis in ticks), member.file)
        if twin != member.file:
            cure = "Move one away, or give a pattern."
            problem = f"{twin} and {member.file.name} have the same place in one image. {cure}"
            return replace(image, problem=problem)
    for place in _missing(ticks, by_place):
        where = ", ".join(f"{axis.lower()} = {at}" for axis, at in place.items())
        return replace(image, problem=f"{image.path} has no file for {where}. Add it, or renumber the files.")
    stains = {member.place.get("C"): member.stain for member in members}
    return replace(
        image,
        files=tuple(by_place[place] for place in itertools.product(*ticks.values())),
        axes="".join(ticks),
        shape=tuple(map(len, ticks.values())),
        channels=tuple(stains[at] or (f"ch{at}" if isinstance(at, int) else at) for at in ticks.get("C", ())),
    )


def in_order(places: Collection[Any]) -> list[Any]:
    """Return the distinct places along an axis, which are numbers or names."""
    has_words = any(isinstance(at, str) for at in places)
    return sorted(set(places), key=(lambda at: (natural_key(str(at)), str(at))) if has_words else None)


def _missing(
    ticks: Mapping[str, list[Any]], by_place: Mapping[tuple[Any, ...], Path]
) -> Iterator[dict[str, Any]]:
    """Planes are evenly spaced, so a gap among them is a lost file too."""
    pairs = list(itertools.pairwise(ticks.get("Z", [])))
    step = min((high - low for low, high in pairs), default=0)
    yield from ({"Z": low + step} for low, high in pairs if high - low > step)
    for place in itertools.product(*ticks.values()):
        if place not in by_place:
            yield dict(zip(ticks, place, strict=True))

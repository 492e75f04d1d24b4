"""One image of many: its name, its group and its files."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

from cellweave.errors import InputError, reading
from cellweave.io.folders import open_set
from cellweave.io.images import open_image
from cellweave.io.naming.file_sets import FileSet, readable
from cellweave.io.readers.formats import SUFFIXES, open_path
from cellweave.stack import Source, Stack

FILE_HEADERS = "filename filepath path image imagefile imagepath stackfile"
GROUP_HEADERS = "condition scaffold treatment groupname"

_LONGEST_NAME = 220  # bytes; of the 255 that file systems allow, our own endings take some
ENDING = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, (*SUFFIXES, '.zarr')))})$", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    """One image of many."""

    name: str
    path: Path
    group: str
    options: dict[str, Any] = field(default_factory=dict)
    """What the sheet says of this image: `axes`, `scene`, `voxel_size`, and the stains asked for."""
    parts: FileSet | None = None
    """Its files, if it is made of several by their names. `path` then only describes them."""
    metadata: dict[str, str] = field(default_factory=dict, compare=False)
    """The sheet's other columns, such as well, dose and replicate."""

    def image(self) -> Path | Source:
        """Return what `open_image` and the commands take as this sample's image."""
        if self.parts is None:
            return self.path
        with reading(self.path):
            return open_set(self.parts, open_path, self.options.get("scene"))

    def open(self) -> Stack:
        given = {key: self.options.get(key) for key in ("axes", "voxel_size", "scene")}
        return open_image(self.image(), **given)

    def layout(self) -> list[Any]:
        """Return how its files are joined, which its result depends on as it does on their bytes."""
        parts = self.parts
        return [parts.axes, parts.shape, parts.channels, [file.name for file in parts.files]] if parts else []

    def files(self) -> tuple[Path, ...]:
        """Return every file or store that its pixels and metadata are read from."""
        if self.parts:
            return self.parts.files
        with suppress(InputError):  # whoever opens it will say what is wrong
            return open_path(self.path, self.options.get("scene")).files
        return (self.path,)


@dataclass
class Listing:
    """The images of a run, and the files among its sources that are none."""

    samples: list[Sample] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    """Each with the reason."""
    origins: dict[str, tuple[Path, str]] = field(default_factory=dict)
    """For each sample's name, the cells `file` and `scene` that would list it in a sheet."""
    sheet: Path | None = None


def file_name(name: str) -> str:
    """Spell a sample's name so that any system takes it as part of a file name."""
    plain = re.sub(r'^\.|[. ]$|[<>:"|?*\x00-\x1f]', "_", re.sub(r"[/\\]", "__", name))
    if len(plain.encode()) > _LONGEST_NAME:
        start = plain.encode()[: _LONGEST_NAME - 9].decode(errors="ignore")
        plain = f"{start}-{zlib.crc32(plain.encode()):08x}"
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?= *(\.|$))", r"\1_", plain)  # devices on Windows


class Names:
    """Finds a sample from what people call it: its name, or the end of its path, in any letter case."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._exact: dict[str, Sample] = {}
        self._loose: dict[str, dict[str, Sample]] = defaultdict(dict)
        for sample in samples:
            self._exact[name_key(sample.name)] = sample
            parts, base = sample.path.parts, PurePosixPath(sample.name).name
            tails = ["/".join(parts[at:]) for at in range(1, len(parts))]
            for text in (str(sample.path), base, f"{sample.group}_{base}", *tails):
                self._loose[name_key(text)][sample.name] = sample

    def find(self, text: str, group: str | None, place: object) -> str:
        """Return the name that `text` stands for; `place` says where it was written."""
        key = name_key(text)
        fits = [self._exact[key]] if key in self._exact else list(self._loose.get(key, {}).values())
        if len(fits) > 1:
            fits = [sample for sample in fits if name_key(sample.group) == name_key(group or "")] or fits
        if len(fits) == 1:
            return fits[0].name
        cause = "fits several stacks" if fits else "is not a stack that the study has segmented"
        example = (fits or list(self._exact.values()))[0].name
        raise InputError(f"{place}: {text!r} {cause}. Use its full name, like {example!r}.")


def name_key(name: str) -> str:
    """Return what two names share if they would be the same file name on some system."""
    return normalize("NFC", file_name(ENDING.sub("", readable(name)))).casefold()

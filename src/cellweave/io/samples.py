"""Lists of images: a folder with a subfolder per group, or a sample sheet."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

from cellweave.errors import InputError, reading
from cellweave.io.folders import natural_key
from cellweave.io.formats import SUFFIXES, image_files, is_zarr
from cellweave.io.sheets import Row, read_sheet
from cellweave.io.units import parse_voxel_size
from cellweave.stack import UNKNOWN_SIZE

UNGROUPED = "all"
FILE_HEADERS = "filename filepath path image imagefile imagepath stackfile"
GROUP_HEADERS = "condition scaffold treatment groupname"

_COLUMNS = {
    "file": FILE_HEADERS,
    "name": "stack stackname sample samplename sampleid",
    "group": GROUP_HEADERS,
    "axes": "",
    "scene": "series",
    "voxel_size": "voxel voxelsizezyx",
    "voxel_z": "voxelsizez dz zstep zspacing voxeldepth",
    "voxel_y": "voxelsizey dy pixelheight",
    "voxel_x": "voxelsizex dx pixelwidth",
    "voxel_xy": "voxelsizexy dxy pixelsize",
}
_ENDING = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, (*SUFFIXES, '.zarr')))})$", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    """One image of many."""

    name: str
    path: Path
    group: str
    options: dict[str, Any] = field(default_factory=dict)
    """What the sheet says of this image: `axes`, `scene`, `voxel_size`, and the stains asked for."""


def read_samples(source: Path, stains: Sequence[str] = ()) -> list[Sample]:
    """List the images of a folder or sheet, without opening them.

    `stains` are the further columns that the sheet may have, such as "nucleus". No two samples get the same
    `file_name`, in any letter case.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of images or a sample sheet.")
    with reading(source):
        samples = list(_from_folder(source) if source.is_dir() else _from_sheet(source, stains))
    if not samples:
        raise InputError(f"{source} lists no images. Give a folder with a subfolder per group, or a sheet.")
    return _distinct(samples)


def find_samples(sources: Sequence[Path], stains: Sequence[str] = ()) -> list[Sample]:
    """List the images of one folder or sheet, or else those that paths and patterns name."""
    if (
        len(sources) == 1
        and sources[0].exists()
        and not (is_zarr(sources[0]) or _ENDING.search(sources[0].name))
    ):
        return read_samples(sources[0], stains)
    found: set[Path] = set()
    for source in sources:
        matches = [source] if source.exists() else glob.glob(str(source.expanduser()), recursive=True)  # noqa: PTH207
        if not matches:
            raise InputError(f"Nothing matches {source}. Give images, a folder of them, or a sample sheet.")
        found |= {Path(os.path.abspath(path)) for path in matches}  # noqa: PTH100
    if len({path.anchor.casefold() for path in found}) > 1:
        raise InputError("These images are on several drives. List them in a sample sheet.")
    top = Path(os.path.commonpath([path.parent for path in found]))
    return _distinct(list(_named(top, list(found))))


def with_defaults(sample: Sample, options: dict[str, Any]) -> Sample:
    """Return a sample with the options of the whole run, where its sheet gives none."""
    merged = options | sample.options
    if options.get("voxel_size") is not None and "voxel_size" in sample.options:
        default = parse_voxel_size(options["voxel_size"], UNKNOWN_SIZE)
        merged["voxel_size"] = parse_voxel_size(sample.options["voxel_size"], default)
    return replace(sample, options=merged)


def _distinct(samples: list[Sample]) -> list[Sample]:
    seen: dict[str, Sample] = {}
    for sample in samples:
        if (twin := seen.setdefault(_key(sample.name), sample)) is not sample:
            raise InputError(
                f"Two images are called {sample.name!r}: {twin.path} and {sample.path}. "
                "Remove one, or give each its own name in the column 'name' of a sample sheet."
            )
    return samples


def file_name(name: str) -> str:
    """Spell a sample's name so that any system takes it as part of a file name."""
    plain = re.sub(r'^\.|[. ]$|[<>:"|?*\x00-\x1f]', "_", re.sub(r"[/\\]", "__", name))
    return re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?= *(\.|$))", r"\1_", plain)  # devices on Windows


class Names:
    """Finds a sample from what people call it: its name, or the end of its path, in any letter case."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._exact: dict[str, Sample] = {}
        self._loose: dict[str, dict[str, Sample]] = defaultdict(dict)
        for sample in samples:
            self._exact[_key(sample.name)] = sample
            parts, base = sample.path.parts, PurePosixPath(sample.name).name
            tails = ["/".join(parts[at:]) for at in range(1, len(parts))]
            for text in (str(sample.path), base, f"{sample.group}_{base}", *tails):
                self._loose[_key(text)][sample.name] = sample

    def find(self, text: str, group: str | None, place: object) -> str:
        """Return the name that `text` stands for; `place` says where it was written."""
        key = _key(text)
        fits = [self._exact[key]] if key in self._exact else list(self._loose.get(key, {}).values())
        if len(fits) > 1:
            fits = [sample for sample in fits if _key(sample.group) == _key(group or "")] or fits
        if len(fits) == 1:
            return fits[0].name
        cause = "fits several stacks" if fits else "is not a stack that the study has segmented"
        example = (fits or list(self._exact.values()))[0].name
        raise InputError(f"{place}: {text!r} {cause}. Use its full name, like {example!r}.")


def _key(name: str) -> str:
    return normalize("NFC", file_name(_ENDING.sub("", name))).casefold()


def _from_folder(source: Path) -> Iterator[Sample]:
    def subfolders(folder: Path) -> list[Path]:
        return [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__"))]

    paths = image_files(source)
    for folder in subfolders(source):
        paths += [folder] if is_zarr(folder) else image_files(folder) + subfolders(folder)
    return _named(source, paths)


def _named(source: Path, paths: list[Path]) -> Iterator[Sample]:
    for path in sorted(paths, key=lambda path: natural_key(path.as_posix())):
        name = _ENDING.sub("", path.relative_to(source).as_posix())
        yield Sample(name, path.absolute(), UNGROUPED if path.parent == source else path.parent.name)


def _from_sheet(source: Path, stains: Sequence[str]) -> Iterator[Sample]:
    sheet = read_sheet(source, _COLUMNS | {stain: f"{stain}channel" for stain in stains}, ["file", "name"])
    for header in sheet.others:
        if re.search("voxel|pixel", header, re.IGNORECASE):
            raise InputError(
                f"{source} has a column {header!r}. Give sizes in µm, as voxel_z, voxel_y and voxel_x."
            )
    folder = Path(os.path.abspath(source.parent))  # noqa: PTH100 (links stay as the user named them)
    groups: dict[str, str] = {}
    for row in sheet.rows:
        cells = dict(row.cells)
        if "file" not in sheet.columns and "name" in cells:
            cells["file"] = cells.pop("name")
        for needed in {"file": 1, "group": 1} if "group" in sheet.columns else ["file"]:
            if needed not in cells:
                raise InputError(f"{row.place}, has no {needed}. Fill it in, or delete the row.")
        path = _typed_path(folder, cells["file"])
        parts = path.relative_to(folder).parts if path.is_relative_to(folder) else path.parts[1:][-2:]
        name = _ENDING.sub("", "/".join(part for part in parts if part != ".."))
        name += f" {cells['scene']}" if "scene" in cells else ""
        group = cells.get("group", UNGROUPED)
        options: dict[str, Any] = {key: cells[key] for key in ("axes", "scene", *stains) if key in cells}
        if size := _voxel_size(row):
            options["voxel_size"] = size
        yield Sample(cells.get("name", name), path, groups.setdefault(_key(group), group), options)


def _typed_path(folder: Path, text: str) -> Path:
    typed = os.path.expanduser(text.strip('"').replace("\\", "/"))  # noqa: PTH111
    # macOS may store an accent apart from its letter, and copies on other systems keep that.
    paths = [folder / form for form in (typed, normalize("NFC", typed), normalize("NFD", typed))]
    return next(filter(os.path.exists, paths), paths[0])


def _voxel_size(row: Row) -> tuple[float | None, ...] | None:
    cells = row.cells
    sizes = [cells.get("voxel_z"), *(cells.get(f"voxel_{axis}", cells.get("voxel_xy")) for axis in "yx")]
    if whole := re.sub(r"[uµμ]m", "", cells.get("voxel_size", "")).strip("()[] "):
        # A comma separates only where nothing else does; otherwise it is a decimal comma.
        parts = re.split(r"\s*[;x×]\s*|,?\s+", whole)
        sizes = [*(parts if len(parts) > 1 else whole.split(","))]
    if not any(sizes):
        return None
    try:
        z, y, x = (size and float(re.sub(r"[uµμ]m$", "", size).replace(",", ".")) for size in sizes)
        return parse_voxel_size([z, y, x], UNKNOWN_SIZE)  # type: ignore[list-item]
    except ValueError:
        given = cells.get("voxel_size") or "; ".join(filter(None, sizes))
        raise InputError(
            f"{row.place}: {given!r} is not a voxel size. Give z, y and x in µm, such as 0.71; 0.24; 0.24."
        ) from None

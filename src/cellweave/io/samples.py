"""Lists of images: a folder with a subfolder per group, or a sample sheet."""

import glob
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from unicodedata import normalize

from cellweave.errors import InputError, reading
from cellweave.io.folders import open_set, pattern_images, scene_names, scenes_of, single_files
from cellweave.io.formats import SUFFIXES, is_image, list_contents, open_path
from cellweave.io.images import open_image
from cellweave.io.naming.file_sets import FileSet, readable
from cellweave.io.naming.patterns import is_pattern
from cellweave.io.search import UNGROUPED, Search, name_images
from cellweave.io.sheets import Row, read_sheet
from cellweave.io.units import parse_voxel_size
from cellweave.progress import say
from cellweave.stack import UNKNOWN_SIZE, Source, Stack
from cellweave.words import counted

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
_NAMES_SHOWN = 20
_LONGEST_NAME = 220  # bytes; of the 255 that file systems allow, our own endings take some
_ENDING = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, (*SUFFIXES, '.zarr')))})$", re.IGNORECASE)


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


def read_samples(source: Path, stains: Sequence[str] = ()) -> list[Sample]:
    """List the images of a folder or sheet."""
    return find_samples([source], stains).samples


def find_samples(
    sources: Sequence[Path], stains: Sequence[str] = (), options: Mapping[str, Any] | None = None
) -> Listing:
    """List the images of one sheet, or of folders, files and patterns, from their names and headers.

    `stains` are the further columns that a sheet may have, such as "nucleus". `options` are those of the
    whole run. No two samples get the same `file_name`, in any letter case.
    """
    options, first = dict(options or {}), sources[0]
    with reading(first):
        if len(sources) == 1 and first.is_file() and not is_image(first):
            listing = _from_sheet(first, stains, options)
        else:
            listing = _from_paths(sources, options)
    if listing.skipped:
        names = [readable(path.name) for path in listing.skipped]
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        say(f"Skipping {counted(len(names), 'files')} (no images): {', '.join(names[:_NAMES_SHOWN])}{more}")
    if not listing.samples:
        raise InputError(f"{first} lists no images. Give a folder with a subfolder per group, or a sheet.")
    listing.samples = [with_defaults(sample, options) for sample in _distinct(listing.samples)]
    return listing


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
    return normalize("NFC", file_name(_ENDING.sub("", readable(name)))).casefold()


def _from_paths(
    sources: Sequence[Path], options: Mapping[str, Any], named_as_image: Path | None = None
) -> Listing:
    size = options.get("voxel_size")
    search = Search(size is not None and parse_voxel_size(size, UNKNOWN_SIZE)[0] is None, named_as_image)
    paths, patterns = set[Path](), dict[FileSet, tuple[Path, str]]()
    for source in (Path(os.path.abspath(source.expanduser())) for source in sources):  # noqa: PTH100
        if is_pattern(source):
            images = pattern_images(source)
            names = scene_names(images) if len(images) > 1 else [""]
            patterns |= {image: (source, name) for image, name in zip(images, names, strict=True)}
            continue
        matches = [source] if source.exists() else glob.glob(str(source), recursive=True)  # noqa: PTH207
        if not matches:
            raise InputError(f"Nothing matches {source}. Give images, a folder of them, or a sample sheet.")
        paths |= _without_batches(set(map(Path, matches)))
    if len({path.anchor.casefold() for path in paths}) > 1:
        raise InputError("These images are on several drives. List them in a sample sheet.")
    paths = {path for path in paths if paths.isdisjoint(path.parents)}  # a folder stands for all in it
    is_one_folder = not patterns and len(paths) == 1 and min(paths).is_dir() and not is_image(min(paths))
    if is_one_folder:
        search.add_folder(min(paths))
    else:
        search.add(paths)
    images = [*search.images, *patterns]
    listing = Listing(skipped=search.skipped)
    if images:
        folders = [*(path.parent for path in paths), *(image.folder for image in images)]
        top = min(paths) if is_one_folder else Path(os.path.commonpath(folders))
        for image, name, group in name_images(top, _one_per_file(images, options)):
            own = {"scene": image.scene} if image.scene is not None else {}
            listing.samples.append(Sample(name, image.path, group, own, None if image.is_one_file else image))
            by_name = (
                (image.folder, image.name or image.path.name)
                if image.axes
                else (image.path, image.scene or "")
            )
            listing.origins[name] = patterns.get(image, by_name)
    return listing


def _without_batches(matches: set[Path]) -> set[Path]:
    """On a rerun, a pattern such as **/*.tif also matches what the first run wrote."""
    folders = {folder for path in matches for folder in path.parents}
    ours = {one for one in folders if (one / "batch.json").exists() or (one / "study.sqlite").exists()}
    return {path for path in matches if ours.isdisjoint(path.parents)} or matches


def _one_per_file(images: list[FileSet], options: Mapping[str, Any]) -> list[FileSet]:
    """A scene that is chosen for the whole run stands in for each file's list of scenes."""
    if options.get("scene") is None:
        return images
    whole = (one if one.scene is None else single_files(one)[0] for one in images)
    return list(dict.fromkeys(whole))


def _from_sheet(source: Path, stains: Sequence[str], options: Mapping[str, Any]) -> Listing:
    listing, seen = Listing(sheet=source), dict[object, Sample]()
    list_folder = cache(lambda path: _from_paths([path], options, path))
    for row in _sheet_rows(source, stains):
        for sample in _images_of_row(row, list_folder, options, listing.skipped):
            files = sample.files()
            # Rows that name two files of one multi-file image, and say the same of them, are one image.
            twin = seen.setdefault((files, sample.group, repr(sample.options)), sample)
            if twin.path != sample.path and len(files) > 1:
                listing.skipped[sample.path] = f"a part of {twin.name}"
            else:
                listing.samples.append(sample)
    return listing


def _images_of_row(
    row: Sample, list_folder: Callable[[Path], Listing], options: Mapping[str, Any], skipped: dict[Path, str]
) -> list[Sample]:
    """Return the image that a row names or, if it picks none of several, each of them."""
    scene, is_glob = row.options.get("scene"), "*" in row.path.name and not row.path.exists()
    with suppress(InputError):  # the row then fails by name, when it is opened
        if is_pattern(row.path) or is_glob or (row.path.is_dir() and not is_image(row.path)):
            inside = list_folder(row.path)
            skipped |= inside.skipped
            found = [
                one
                for one in inside.samples
                if scene is None or inside.origins[one.name] == (row.path, scene)
            ]
            said = {key: value for key, value in row.options.items() if key != "scene"}
            return [
                replace(
                    one,
                    name=row.name if len(found) == 1 else f"{row.name}/{one.name}",
                    group=one.group if row.group == UNGROUPED and len(found) > 1 else row.group,
                    options=said | one.options,
                )
                for one in found
            ] or [row]
        if scene is None and options.get("scene") is None:
            scenes = scenes_of(list_contents(row.path).scenes)
            return [
                replace(row, name=f"{row.name} {name}", options=row.options | {"scene": pick})
                for pick, name in scenes.items()
            ] or [row]
    return [row]


def _sheet_rows(source: Path, stains: Sequence[str]) -> Iterator[Sample]:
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
        name = _ENDING.sub("", readable("/".join(part for part in parts if part != "..")))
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
    return next(filter(os.path.exists, paths), None) or _as_on_disk(paths[0])


def _as_on_disk(path: Path) -> Path:
    """Find a path whose name is not UTF-8 from the way that `readable` shows it."""
    if str(path).isascii() or path.exists():
        return path
    folder = _as_on_disk(path.parent)
    return next((one for one in folder.glob("*") if readable(one.name) == path.name), folder / path.name)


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

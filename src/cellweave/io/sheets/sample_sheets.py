"""Sample sheets: tables with a row per image."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

from cellweave.errors import InputError
from cellweave.io.naming.file_sets import readable
from cellweave.io.samples.sample import ENDING, FILE_HEADERS, GROUP_HEADERS, Sample, name_key
from cellweave.io.samples.search import UNGROUPED
from cellweave.io.sheets.reading import Row, read_sheet
from cellweave.io.units import parse_voxel_size
from cellweave.stack import UNKNOWN_SIZE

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


def read_sheet_rows(source: Path, stains: Sequence[str]) -> Iterator[Sample]:
    """Yield a sample for each row, without opening its file."""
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
        name = ENDING.sub("", readable("/".join(part for part in parts if part != "..")))
        name += f" {cells['scene']}" if "scene" in cells else ""
        group = cells.get("group", UNGROUPED)
        options: dict[str, Any] = {key: cells[key] for key in ("axes", "scene", *stains) if key in cells}
        if size := _voxel_size(row):
            options["voxel_size"] = size
        if "mask" in options:
            options["mask"] = _typed_path(folder, options["mask"])
        group = groups.setdefault(name_key(" ".join(normalize("NFKC", group).split())), group)
        yield Sample(cells.get("name", name), path, group, options, metadata=row.others)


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

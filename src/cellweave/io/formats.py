"""Choosing the reader for a path. Each reader is imported only when it is needed."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from cellweave.errors import InputError, reading
from cellweave.io.converters import conversion_advice
from cellweave.io.folders import open_folder
from cellweave.io.headers import Scene, SeveralScenes
from cellweave.stack import Source

KNOWN = (
    "TIFF, OME-TIFF, ImageJ hyperstacks, OME-Zarr, Zeiss CZI, Leica LIF, Nikon ND2, PNG, "
    "and folders with a file per plane or channel"
)
SUFFIXES = (".tif", ".tiff", ".tf2", ".tf8", ".btf", ".lsm", ".stk", ".czi", ".lif", ".nd2", ".png")

_BY_SIGNATURE = {
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): "tiff:open_tiff",
    (b"ZISRAWFILE",): "czi:open_czi",
    (b"\x70\0\0\0",): "lif:open_lif",
    (b"\xda\xce\xbe\x0a",): "nd2:open_nd2",
    (b"\x89PNG",): "png:open_png",
}


@dataclass(frozen=True)
class Contents:
    """The images that a path opens."""

    scenes: tuple[str, ...]
    """Their names, in the order of `--scene`. Empty if there is only one image."""
    files: tuple[Path, ...]
    """The files or folders that they are read from, as sorted absolute paths."""


def open_path(path: Path, scene: Scene) -> Source:
    """Read the header of an image. A file's first bytes tell its format, whatever its name."""
    with reading(path):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        refuse_batch(path)
        if (path / "run.json").is_file() and (path / "cells.csv").is_file():
            raise InputError(f"{path} is a result, not an image. Give the image, or one file in that folder.")
        if reader := _reader(path):
            return resolve_name(f"cellweave.io.readers.{reader}")(path, scene)
        if path.is_dir() and (files := image_files(path)):
            return open_folder(path, files, lambda file: open_path(file, scene))
    raise InputError(
        conversion_advice(path) or f"{path} is not an image in a known format. cellweave reads {KNOWN}."
    )


def list_contents(path: Path) -> Contents:
    """List the scenes of an image and its files, from headers alone. A bad scene hides no others."""
    try:
        return Contents((), open_path(path, None).files)
    except SeveralScenes as found:
        return Contents(found.names, found.files)


def is_image(path: Path) -> bool:
    """Tell, without opening it, whether a file or a store such as a Zarr folder is named like an image.

    That includes the formats that need converting, for which `open_path` raises `conversion_advice`. A plain
    folder of planes is not an image by this test.
    """
    if path.is_dir():
        return _reader(path) is not None
    return path.suffix.lower() in SUFFIXES or conversion_advice(path) is not None


def _reader(path: Path) -> str | None:
    """The module in `readers` and its function that open a path."""
    if not path.is_file():
        return "ome_zarr:open_zarr" if is_zarr(path) else None
    with path.open("rb") as file:
        start = file.read(16)
    return next((reader for signs, reader in _BY_SIGNATURE.items() if start.startswith(signs)), None)


def refuse_batch(path: Path) -> None:
    """Raise an InputError if a batch's folder was given in place of one of its results."""
    if (path / "batch.json").is_file():
        example = min(path.glob("results/[!.]*"), default=path / "results" / "NAME")
        raise InputError(f"{path} is a batch. Give one of its results, such as {example}.")


def is_zarr(path: Path) -> bool:
    """Tell whether a path is a Zarr store."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def image_files(folder: Path) -> list[Path]:
    """Return the files in a folder that are named like images, without hidden ones."""
    visible = (file for file in folder.iterdir() if not file.name.startswith("."))
    return [file for file in visible if file.suffix.lower() in SUFFIXES and file.is_file()]

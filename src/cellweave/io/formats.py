"""Choosing the reader for a path. Each reader is imported only when it is needed."""

from pathlib import Path
from pkgutil import resolve_name

from cellweave.errors import InputError, reading
from cellweave.io.folders import open_folder
from cellweave.io.headers import Scene
from cellweave.stack import Source

KNOWN = (
    "TIFF, OME-TIFF, ImageJ hyperstacks, OME-Zarr, Zeiss CZI, Leica LIF, Nikon ND2, PNG, "
    "and folders with a file per plane or channel"
)
SUFFIXES = (".tif", ".tiff", ".btf", ".lsm", ".czi", ".lif", ".nd2", ".png")

_READERS = {
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): "cellweave.io.tiff:open_tiff",
    (b"ZISRAWFILE",): "cellweave.io.zeiss:open_czi",
    (b"\x70\0\0\0",): "cellweave.io.leica:open_lif",
    (b"\xda\xce\xbe\x0a",): "cellweave.io.nikon:open_nd2",
    (b"\x89PNG",): "cellweave.io.png:open_png",
}


def open_path(path: Path, scene: Scene) -> Source:
    """Read the header of an image. A file's first bytes tell its format, whatever its name."""
    with reading(path):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        refuse_batch(path)
        if (path / "run.json").is_file() and (path / "cells.csv").is_file():
            raise InputError(f"{path} is a result, not an image. Give the image, or one file in that folder.")
        if is_zarr(path):
            return resolve_name("cellweave.io.ome_zarr:open_zarr")(path, scene)
        if path.is_dir() and (files := image_files(path)):
            return open_folder(path, files, lambda file: open_path(file, scene))
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(16)
            for signatures, reader in _READERS.items():
                if start.startswith(signatures):
                    return resolve_name(reader)(path, scene)
    raise InputError(f"{path} is not an image in a known format. cellweave reads {KNOWN}.")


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

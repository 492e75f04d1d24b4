"""Choosing the reader for a path. Each reader is imported only when it is needed."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from cellweave.errors import InputError, reading
from cellweave.io.folders import axis_folders, open_folder, open_pattern
from cellweave.io.naming.patterns import is_pattern
from cellweave.io.readers.converters import conversion_advice, picture_advice
from cellweave.io.readers.headers import Scene, SeveralScenes
from cellweave.stack import Source

KNOWN = (
    "TIFF, OME-TIFF, ImageJ hyperstacks, OME-Zarr, Zeiss CZI, Leica LIF, Nikon ND2, Olympus OIR, OIF and "
    "OIB, Imaris, HDF5, Micro-Manager, MetaMorph, NumPy, PNG, and folders with a file per plane or channel"
)
_ARRAY_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".npy")
_HEADER_SUFFIXES = (".ome", ".nd", ".oif")
SUFFIXES = (
    *(".tif", ".tiff", ".tf2", ".tf8", ".btf", ".lsm", ".stk", ".png", ".ozx", ".zarr.zip"),
    *(".czi", ".lif", ".nd2", ".oir", ".oib", ".ims", *_ARRAY_SUFFIXES, *_HEADER_SUFFIXES),
)

_BY_SIGNATURE = {
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): "tiff:open_tiff",
    (b"ZISRAWFILE",): "czi:open_czi",
    (b"\x70\0\0\0",): "lif:open_lif",
    (b"\xda\xce\xbe\x0a",): "nd2:open_nd2",
    (b"\x89PNG",): "png:open_png",
    (b"\x89HDF",): "hdf5:open_hdf5",
    (b"\x93NUMPY",): "bare:open_npy",
    (b"OLYMPUSRAWFORMAT",): "olympus:open_oir",
    (b'"NDInfoFile"',): "metamorph:open_nd",
}
# These start as other formats do, or with nothing fixed: the ending, and bytes that the start must hold.
_BY_ENDING = {
    (".nd2", b"jP  "): "nd2:open_nd2",
    (".oib", b"\xd0\xcf\x11\xe0"): "olympus:open_oif",
    (".oif", b"["): "olympus:open_oif",
    (".ozx", b"PK"): "ome_zarr:open_zarr",
    (".zip", b"PK"): "ome_zarr:open_zarr",
    (".ome", b"<"): "ome_tiff:open_companion",
    (".xml", b"<OME"): "ome_tiff:open_companion",
    (".xml", b"<SpimData"): "hdf5:open_bdv_xml",
    (".index", b"NDTiff"): "micro_manager:open_ndtiff",
    **{(ending, b"\x89HDF"): "hdf5:open_hdf5" for ending in _ARRAY_SUFFIXES},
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
        if is_pattern(path):
            return open_pattern(path, open_path, scene)
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        refuse_batch(path)
        if (path / "run.json").is_file() and (path / "cells.csv").is_file():
            raise InputError(f"{path} is a result, not an image. Give the image, or one file in that folder.")
        if reader := _reader(path):
            return resolve_name(f"cellweave.io.readers.{reader}")(path, scene)
        folders = [path, *axis_folders(path, image_files, open_path)] if path.is_dir() else []
        if files := [file for folder in folders for file in image_files(folder)]:
            return open_folder(path, files, open_path, scene)
        if folders and not conversion_advice(path) and any(map(Path.is_dir, path.iterdir())):
            raise InputError(
                f"{path} holds no image file. Give one of its subfolders, or use `cellweave batch`."
            )
    advice = conversion_advice(path) or picture_advice(path)
    raise InputError(advice or f"{path} is not an image in a known format. cellweave reads {KNOWN}.")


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
        return _reader(path) is not None or conversion_advice(path) is not None
    return _is_named_as_image(path) or conversion_advice(path) is not None


def _is_named_as_image(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(SUFFIXES) and not name.endswith("_seg.npy")  # Cellpose's pickled session


def _reader(path: Path) -> str | None:
    """The module in `readers` and its function that open a path."""
    if not path.is_file():
        if any((folder / "NDTiff.index").is_file() for folder in (path, path / "Full resolution")):
            return "micro_manager:open_ndtiff"
        return "ome_zarr:open_zarr" if is_zarr(path) else None
    with path.open("rb") as file:
        start = file.read(4096)
    readers = [reader for signatures, reader in _BY_SIGNATURE.items() if start.startswith(signatures)]
    readers += [
        r for (ending, mark), r in _BY_ENDING.items() if path.suffix.lower() == ending and mark in start
    ]
    return next(iter(readers), None)


def refuse_batch(path: Path) -> None:
    """Raise an InputError if a batch's folder was given in place of one of its results."""
    if (path / "batch.json").is_file():
        example = min(path.glob("results/[!.]*"), default=path / "results" / "NAME")
        raise InputError(f"{path} is a batch. Give one of its results, such as {example}.")


def is_zarr(path: Path) -> bool:
    """Tell whether a path is a Zarr store."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def image_files(folder: Path) -> list[Path]:
    """Return the files in a folder that are named like images, without hidden ones.

    Beside other images, HDF5 and NumPy files are left out: they are then what some tool made of those.
    """
    visible = (file for file in folder.iterdir() if not file.name.startswith("."))
    files = [file for file in visible if _is_named_as_image(file) and file.is_file()]
    return [file for file in files if file.suffix.lower() not in _ARRAY_SUFFIXES] or files

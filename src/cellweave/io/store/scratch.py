"""Unfinished work, kept in a hidden folder beside the output so that a run can go on from it."""

import hashlib
import io
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from cellweave.errors import InputError, reading
from cellweave.io.store.output import write_file
from cellweave.stack import Region

LOCK = "run.lock"
_CHUNK = (32, 128, 128)


def stamp(*facts: object) -> str:
    """Return a short hash of everything that some work depends on, and of cellweave's version."""

    def spell(value: object) -> str:
        return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else str(value)

    text = json.dumps([version("cellweave"), facts], sort_keys=True, default=spell)
    return hashlib.sha256(text.encode()).hexdigest()[:12]  # short, as Windows limits paths


@contextmanager
def locked(folder: Path, out: Path) -> Iterator[None]:
    """Create a folder, and keep other runs out of it. The lock ends with this process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK, blocking=False):
            yield
    except Timeout:
        raise InputError(f"Another run is working on {out}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(
            f"Could not write {out}: {error.strerror or error}. Mend that, and run the same command again: "
            "what is finished is kept."
        ) from error


@contextmanager
def scratch_folder(out: Path, name: str) -> Iterator[Path]:
    """Yield the folder for the work called `name`, which is removed only if the block succeeds.

    Other work for the same output is out of date, and is removed first.
    """
    target = out.resolve()
    root = target.with_name(f".{target.name}.unfinished")
    try:
        with locked(root, out):
            for entry in list(root.iterdir()):
                if entry.name not in (LOCK, name):
                    shutil.rmtree(entry, ignore_errors=True)
            (root / name).mkdir(exist_ok=True)
            try:
                yield root / name
            except InputError:
                if not any((root / name).iterdir()):  # refused before there was anything to keep
                    shutil.rmtree(root, ignore_errors=True)
                raise
            shutil.rmtree(root / name, ignore_errors=True)
            shutil.rmtree(root, ignore_errors=True)
    finally:
        with suppress(OSError):
            root.rmdir()  # Windows keeps the folder until the lock ends


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Save small arrays, whole or not at all."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, count=len(arrays), **arrays)
    write_file(path, buffer.getvalue())


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    with _reading_work(path), path.open("rb") as file, np.load(file) as stored:
        arrays = dict(stored)
        if arrays.pop("count", None) != len(arrays):  # a zip file with a damaged index seems to hold less
            raise ValueError("some of its arrays are missing")
        return arrays


def save_volume(path: Path, volume: np.ndarray) -> None:
    """Save a ZYX volume. Doing so again, even at the same time, never leaves a chunk missing."""
    import zarr  # slow to import, and most runs have no blocks
    from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec

    array = zarr.open_array(
        path,
        mode="a",
        shape=volume.shape,
        dtype=volume.dtype,
        chunks=_CHUNK,
        codecs=[BytesCodec(), BloscCodec(cname="lz4"), Crc32cCodec()],
    )
    array[:] = volume


def read_volume(path: Path, region: Region) -> np.ndarray:
    import zarr

    with _reading_work(path):
        return np.asarray(zarr.open_array(path, mode="r")[region])


@contextmanager
def _reading_work(path: Path) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except InputError as error:
        root = next(folder for folder in path.parents if folder.suffix == ".unfinished")
        raise InputError(
            f"The unfinished work in {root} cannot be read ({error.__cause__}). Delete that folder, and run "
            "the same command again."
        ) from error

"""Checksums of each chunk of a result's OME-Zarr labels, so that only what is read has to be checked."""

import itertools
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cellweave.errors import InputError
from cellweave.io.images import open_labels
from cellweave.lazy import CHUNK
from cellweave.stack import Region, Stack

_METADATA = (".zgroup", ".zattrs", "0/.zarray")
_SIDES = (1, 1, *CHUNK)  # TCZYX


def write_chunk_checks(store: Path, path: Path) -> None:
    """Save the CRC-32 of the metadata, and of each chunk at full resolution."""
    grid = -(-np.array(open_labels(store).source.shape) // _SIDES)
    chunks = np.array([_crc(_chunk(store, index)) for index in np.ndindex(*grid)], np.uint32)
    np.savez(path, metadata=[_crc(store / name) for name in _METADATA], chunks=chunks.reshape(grid))


def open_checked(store: Path, checks: Path) -> Stack:
    """Open labels whose every read is checked against what `write_chunk_checks` saved."""
    with np.load(checks) as saved:
        for name, crc in zip(_METADATA, saved["metadata"], strict=True):
            _check(store / name, crc)
        stack = open_labels(store)
        read = partial(_read_checked, stack.source.read, store.resolve(), saved["chunks"])
    return replace(stack, source=replace(stack.source, read=read))


def changed_file(path: Path) -> InputError:
    """Return the error for a file of a result that is not as the run wrote it."""
    return InputError(
        f"{path} is missing, damaged or was edited. Restore it from a copy, or make a new result "
        "by giving the label file itself to `cellweave measure`."
    )


def _read_checked(
    read: Callable[[Region], np.ndarray], store: Path, crcs: np.ndarray, key: Region
) -> np.ndarray:
    spans = [range(span.start // side, -(-span.stop // side)) for span, side in zip(key, _SIDES, strict=True)]
    for index in itertools.product(*spans):
        _check(_chunk(store, index), crcs[index])
    return read(key)


def _chunk(store: Path, index: tuple[int, ...]) -> Path:
    return store.joinpath("0", *map(str, index))


def _check(path: Path, crc: int) -> None:
    if _crc(path) != crc:
        raise changed_file(path)


def _crc(path: Path) -> int:
    return zlib.crc32(path.read_bytes()) if path.is_file() else 0  # Zarr leaves out chunks of background

"""Opening TIFF files strictly, and reading single pages, for every format that is built on TIFF."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cellweave.errors import damaged
from cellweave.io.readers.grid import Frame, Layout
from cellweave.io.readers.headers import BEST_COMPRESSION, check_size
from cellweave.io.readers.tiff_chunks import read_chunks
from cellweave.stack import Region

SMALLEST_PAGE = 64
"""The bytes that a page takes at least, for its tags."""


@contextmanager
def open_strictly(path: Path, **options: Any) -> Iterator[tifffile.TiffFile]:
    """Open a file, and raise the errors that tifffile only logs before it goes on with what is left."""
    thread = threading.get_ident()
    errors: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.ERROR:
            errors.append(record.getMessage().rpartition("> ")[2])
        return record.thread != thread

    tifffile.logger().addFilter(collect)
    try:
        with tifffile.TiffFile(path, **options) as tif:
            yield tif
    finally:
        tifffile.logger().removeFilter(collect)
    if errors:
        raise damaged(path, errors[0])


def most_pixels(page: tifffile.TiffPage) -> float:
    """Return how many pixels like this page's its file could hold."""
    bits = page.parent.filehandle.size * 8
    return bits / page.bitspersample * (1 if page.compression == 1 else BEST_COMPRESSION)


def is_whole(page: tifffile.TiffPage | tifffile.TiffFrame) -> bool:
    """tifffile fills in a piece that has no place or no length. Only a tile may be left out on purpose."""
    assert page.keyframe is not None
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=False))
    return len(pieces) >= math.prod(page.keyframe.chunked) and all(
        0 < offset < offset + count <= page.parent.filehandle.size
        or (page.keyframe.is_tiled and offset == count == 0)
        for offset, count in pieces
    )


def page_at(tif: tifffile.TiffFile, address: int, by_offset: bool) -> tifffile.TiffPage:
    """Return the page with a number, or at an offset in bytes, having checked that its pixels are there."""
    page = None
    if by_offset and address < tif.filehandle.size:
        tif.filehandle.seek(address)
        page = tifffile.TiffPage(tif, 1)
    elif not by_offset and address < len(tif.pages):
        page = tif.pages[address].aspage()
    if page is None or not is_whole(page):
        raise damaged(tif.filehandle.path, "some of its planes are missing")
    check_size(tif.filehandle.path, page.shape, 1, most_pixels(page))
    return page


def page_layout(last: Frame, by_offset: bool = False) -> Layout:
    """Describe an image of pages by its last one, which is the first to be lost when a copy is cut short."""
    with open_strictly(last.file) as tif:
        page = page_at(tif, last.address, by_offset)
        return Layout(
            page.axes, page.shape, np.dtype(page.dtype), partial(_read_pages, page.shape, by_offset)
        )


def _read_pages(
    shape: tuple[int, ...], by_offset: bool, path: Path, addresses: list[int], part: Region
) -> Iterator[np.ndarray]:
    with open_strictly(path) as tif:
        for address in addresses:
            page = page_at(tif, address, by_offset)
            if page.shape != shape:
                raise damaged(path, "its planes differ in size from the rest of the image")
            if page.is_tiled:
                yield read_chunks(page.aszarr(), part)
            else:
                yield np.array(page.asarray(out="memmap" if page.is_memmappable else None)[part])

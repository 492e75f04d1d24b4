"""TIFF, OME-TIFF and ImageJ hyperstacks."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from cellweave.errors import damaged
from cellweave.io.frames import Position, gather
from cellweave.io.headers import BEST_COMPRESSION, Scene, check_size, choose_scene
from cellweave.io.units import to_um
from cellweave.stack import UNKNOWN_SIZE, Region, Source, VoxelSize

_MOST_PLANES = 10**7
_COARSEST_PIXEL_UM = 50  # anything coarser in a plain TIFF is a screen's or a printer's resolution


def open_tiff(path: Path, scene: Scene) -> Source:
    """Read the header of a TIFF file."""
    options: dict[str, Any] = {}
    with _open(path) as tif:
        _check_claims(path, tif)
        # A stack that was appended plane by plane looks like one image per plane.
        if tif.is_shaped and len(tif.series) > 1 and {s.shape for s in tif.series} == {tif.pages.first.shape}:
            options = {"is_shaped": False}
        else:
            return _describe(path, tif, scene, options)
    with _open(path, **options) as tif:
        return _describe(path, tif, scene, options)


@contextmanager
def _open(path: Path, **options: Any) -> Iterator[tifffile.TiffFile]:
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


def _ome_pixels(tif: tifffile.TiffFile) -> list[ElementTree.Element]:
    return ElementTree.fromstring(tif.ome_metadata).findall("{*}Image/{*}Pixels") if tif.ome_metadata else []


def _check_claims(path: Path, tif: tifffile.TiffFile) -> None:
    """Refuse absurd sizes before tifffile builds lists as long as they say."""
    if not tif.pages:
        raise damaged(path, "it has no first plane")
    page = tif.pages.first
    if (
        page.description.startswith(("<?xml", "<OME"))
        and "<OME" in page.description
        and "OME>" not in page.description
    ):
        raise damaged(path, "its OME header has no end")  # tifffile would go on without it
    check_size(path, ((tif.imagej_metadata or {}).get("images", 1), *page.shape), 1, _room(tif, page))
    for pixels in _ome_pixels(tif):
        shape = [int(pixels.attrib[f"Size{axis}"]) for axis in "TCZYX"]
        check_size(path, shape, 1, _MOST_PLANES * math.prod(shape[-2:]))


def _room(tif: tifffile.TiffFile, page: tifffile.TiffPage) -> float:
    """The most pixels that the file could hold."""
    return tif.filehandle.size * 8 / page.bitspersample * (1 if page.compression == 1 else BEST_COMPRESSION)


def _describe(path: Path, tif: tifffile.TiffFile, scene: Scene, options: dict[str, Any]) -> Source:
    number, scenes = choose_scene(path, [s.name or f"image {i}" for i, s in enumerate(tif.series)], scene)
    if any(not other.shape or 0 in other.shape for other in tif.series):
        raise damaged(path, "it has a plane without pixels")
    series = tif.series[number]
    _check_complete(path, series)
    if not series.is_multifile:
        check_size(path, series.shape, 1, _room(tif, series.keyframe))
    axes = series.axes
    if series.kind == "shaped" and axes.endswith("SYX"):
        # tifffile stores an array of three or four planes as colours unless it is told otherwise.
        axes = axes.replace("S", "Q") if axes != "SYX" else "QQQ"
    name, (voxel_size, channels) = "TIFF", _plain_metadata(series.keyframe)
    if series.kind == "ome":
        name = "multi-file OME-TIFF" if series.is_multifile else "OME-TIFF"
        voxel_size, channels = _ome_metadata(_ome_pixels(tif)[number])
    elif tif.imagej_metadata:
        name, (voxel_size, channels) = "ImageJ TIFF", _imagej_metadata(tif.imagej_metadata, series)
    read = partial(_read, path.resolve(), number, options)
    files = {Path(page.parent.filehandle.path) for page in series if page} if series.is_multifile else ()
    return Source(
        name,
        axes,
        series.shape,
        series.dtype,
        read,
        voxel_size,
        channels,
        path,
        scenes,
        number,
        tuple(sorted(files)),
    )


def _check_complete(path: Path, series: tifffile.TiffPageSeries) -> None:
    if series.dataoffset is not None:
        assert series.parent is not None
        whole = series.dataoffset + series.nbytes <= series.parent.filehandle.size
    else:
        whole = all(page is not None and _is_whole(page) for page in series)
    if not whole:
        raise damaged(path, "some of its planes are missing")


def _is_whole(page: tifffile.TiffPage | tifffile.TiffFrame) -> bool:
    """tifffile fills in a piece that has no place or no length. Only a tile may be left out on purpose."""
    assert page.keyframe is not None
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=False))
    return len(pieces) >= math.prod(page.keyframe.chunked) and all(
        0 < offset < offset + count <= page.parent.filehandle.size
        or (page.keyframe.is_tiled and offset == count == 0)
        for offset, count in pieces
    )


def _ome_metadata(pixels: ElementTree.Element) -> tuple[VoxelSize, tuple[str, ...]]:
    z, y, x = (to_um(pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "µm")) for a in "ZYX")
    return (z, y, x), tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))


def _imagej_metadata(
    metadata: dict[str, Any], series: tifffile.TiffPageSeries
) -> tuple[VoxelSize, tuple[str, ...]]:
    unit = metadata.get("unit")
    height, width = _pixel_size(series.keyframe)
    z = to_um(metadata.get("spacing"), metadata.get("zunit", unit))
    # Slice labels name channels only if they repeat from one z plane to the next.
    labels, count = metadata.get("Labels", []), metadata.get("channels", 1)
    repeat = isinstance(labels, list) and count > 1 and labels == labels[:count] * (len(labels) // count)
    channels = tuple(labels[:count]) if repeat else ()
    return (z, to_um(height, metadata.get("yunit", unit)), to_um(width, unit)), channels


def _plain_metadata(page: tifffile.TiffPage) -> tuple[VoxelSize, tuple[str, ...]]:
    unit = {3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    y, x = (to_um(size, unit) for size in _pixel_size(page))
    return (None, y, x) if x and x < _COARSEST_PIXEL_UM else UNKNOWN_SIZE, ()


def _pixel_size(page: tifffile.TiffPage) -> list[float | None]:
    ratios = (page.tags.valueof(name, (0, 1)) for name in ("YResolution", "XResolution"))
    return [length / pixels if pixels else None for pixels, length in ratios]


def _read(path: Path, number: int, options: dict[str, Any], key: Region) -> np.ndarray:
    with _open(path, **options) as tif:
        series = tif.series[number]
        if key == tuple(slice(0, length) for length in series.shape):
            return series.asarray()
        if series.dataoffset is not None:
            return _read_plain(path, series, series.dataoffset, series.dtype.newbyteorder(tif.byteorder), key)
        import zarr  # slow to import, and not needed for a whole file

        with series.aszarr(level=0) as store:
            return np.asarray(zarr.open_array(store, mode="r")[key])


def _read_plain(
    path: Path, series: tifffile.TiffPageSeries, offset: int, dtype: np.dtype, key: Region
) -> np.ndarray:
    """Read only the rows wanted of an uncompressed file, where one strip is often a whole plane."""
    outer = series.axes.rindex("Y") if "Y" in series.axes else 0
    rows, row_shape = key[outer], series.shape[outer + 1 :]
    with path.open("rb") as file:

        def read_rows(at: Position, part: Region) -> np.ndarray:
            first = np.ravel_multi_index((*at.values(), rows.start), series.shape[: outer + 1])
            file.seek(offset + int(first) * math.prod(row_shape) * dtype.itemsize)
            values = np.empty((rows.stop - rows.start, *row_shape), dtype)
            if file.readinto(values.view(np.uint8).data) < values.nbytes:
                raise damaged(path, "some of its planes are missing")
            return values[:, *part[1:]]

        return gather(read_rows, "0123456789"[:outer], key, series.dtype)

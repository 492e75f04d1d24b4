"""TIFF files. Those that are part of a larger set go to the reader of that set."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from cellweave.errors import damaged
from cellweave.io.readers import ome_tiff
from cellweave.io.readers.frames import Position, gather, split_scenes
from cellweave.io.readers.headers import Scene, check_size, choose_scene
from cellweave.io.readers.micro_manager import open_if_micro_manager
from cellweave.io.readers.tiff_chunks import read_chunks
from cellweave.io.readers.tiff_metadata import with_metadata
from cellweave.io.readers.tiff_pages import is_whole, most_pixels, open_strictly
from cellweave.stack import Region, Source

_SCENE_AXES = "PMRA"  # position or phase, mosaic tile, region and angle


def open_tiff(path: Path, scene: Scene) -> Source:
    """Read the header of a TIFF file."""
    # An index of Micro-Manager's that we could not use must not be used by tifffile either.
    options: dict[str, Any] = {"is_mmstack": False, "is_ndtiff": False}
    with open_strictly(path) as tif:
        if not tif.pages:
            raise damaged(path, "it has no first plane")
        if source := open_if_micro_manager(path, tif, scene):
            return source
        page, ome = tif.pages.first, _ome_header(path, tif)
        if ome is not None and (source := ome_tiff.open_if_in_several_files(path, ome, scene)):
            return source
        if ome is not None:
            ome_tiff.check_claims(path, ome)
            if ome_tiff.describes(ome, page):
                options["omexml"] = _without_links(tif.ome_metadata or "")
            else:
                options["is_ome"] = False
        check_size(path, ((tif.imagej_metadata or {}).get("images", 1), *page.shape), 1, most_pixels(page))
        # A stack that was appended plane by plane looks like one image per plane.
        if tif.is_shaped and len(tif.series) > 1 and {s.shape for s in tif.series} == {page.shape}:
            options["is_shaped"] = False
    with open_strictly(path, **options) as tif:
        return _describe(path, tif, ome, scene, options)


def _ome_header(path: Path, tif: tifffile.TiffFile) -> ElementTree.Element | None:
    text = tif.pages.first.description
    if text.startswith(("<?xml", "<OME")) and "<OME" in text and "OME>" not in text:
        raise damaged(path, "its OME header has no end")  # tifffile would go on without it
    return ElementTree.fromstring(tif.ome_metadata) if tif.ome_metadata else None


def _without_links(xml: str) -> str | None:
    """Every plane is in this file, but if it was renamed, tifffile may look for it under its old name."""
    plain, count = re.subn(r"<(\w+:)?UUID\b[^>]*(/>|>[^<]*</(\w+:)?UUID>)", "", xml)
    return plain if count else None


def _describe(
    path: Path, tif: tifffile.TiffFile, ome: ElementTree.Element | None, scene: Scene, options: dict[str, Any]
) -> Source:
    if any(not series.shape or 0 in series.shape for series in tif.series):
        raise damaged(path, "it has a plane without pixels")
    found = []
    for number, series in enumerate(tif.series):
        if not number or not (series.kind == "lsm" or (series.kind != "ome" and series.keyframe.is_reduced)):
            check_size(path, series.shape, 1, most_pixels(series.keyframe))
            sizes = dict(zip(series.axes, series.shape, strict=True))
            extra = {axis: sizes[axis] for axis in _SCENE_AXES if axis in sizes and series.kind != "shaped"}
            name = series.name or ("" if extra else f"image {number}")
            found += [(label, number, fixed) for label, fixed in split_scenes(name, extra)]
    chosen, scenes = choose_scene(path, [label for label, _, _ in found], scene)
    _, number, fixed = found[chosen]
    series = tif.series[number]
    _check_complete(path, series)
    kept = [
        (axis, length) for axis, length in zip(series.axes, series.shape, strict=True) if axis not in fixed
    ]
    axes, shape = "".join(axis for axis, _ in kept), tuple(length for _, length in kept)
    if series.kind == "shaped" and axes.endswith("SYX"):
        # tifffile stores an array of three or four planes as colours unless it is told otherwise.
        axes = axes.replace("S", "Q") if axes != "SYX" else "QQQ"
    read = partial(_read_stained, path.resolve(), number, options, fixed)
    source = Source("TIFF", axes, shape, series.dtype, read, path=path, scenes=scenes, scene=chosen)
    if ome is not None and series.kind == "ome":
        voxel_size, channels = ome_tiff.series_metadata(ome, list(tif.series), number)
        return replace(source, format="OME-TIFF", voxel_size=voxel_size, channels=channels)
    if ome is not None and series.kind != "shaped":
        question = ome_tiff.lost_header_question(path, ome)
        notes = () if question else ("Its OME header does not fit its planes, and is not used.",)
        source = replace(source, notes=notes, axes_question=question)
    return with_metadata(source, tif, series.keyframe)


def _check_complete(path: Path, series: tifffile.TiffPageSeries) -> None:
    if series.dataoffset is not None:
        assert series.parent is not None
        whole = series.dataoffset + series.nbytes <= series.parent.filehandle.size
    else:
        whole = all(page is not None and is_whole(page) for page in series)
    if not whole:
        raise damaged(path, "some of its planes are missing")


def _read_stained(
    path: Path, number: int, options: dict[str, Any], fixed: Position, key: Region
) -> np.ndarray:
    with open_strictly(path, **options) as tif:
        series, parts = tif.series[number], iter(key)
        whole = tuple(slice(fixed[a], fixed[a] + 1) if a in fixed else next(parts) for a in series.axes)
        return _read(path, tif, series, whole).reshape([part.stop - part.start for part in key])


def _read(path: Path, tif: tifffile.TiffFile, series: tifffile.TiffPageSeries, key: Region) -> np.ndarray:
    if key == tuple(slice(0, length) for length in series.shape):
        return series.asarray()
    if series.dataoffset is not None:
        return _read_plain(path, series, series.dataoffset, series.dtype.newbyteorder(tif.byteorder), key)
    return read_chunks(series.aszarr(level=0), key)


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

"""Outlines that people drew on projections: ImageJ ROIs and mask images, named STACK_VIEW."""

import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import roifile
import tifffile
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from cellweave.errors import InputError, reading
from cellweave.io.images import open_image
from cellweave.io.store.checksums import is_litter

_SUFFIXES = (".roi", ".zip", ".tif", ".tiff", ".png")
_NAME = re.compile(r"(?:mask of )?(.+)[ _.-](xy|xz|yz)(?:[ _.-].*)?", re.IGNORECASE)
_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)


@dataclass(frozen=True)
class Drawing:
    """One outline in a file."""

    place: str
    stack: str
    view: str
    fill: Callable[[tuple[int, ...]], np.ndarray]
    """Takes the projection's shape, and returns the pixels inside."""


def outline_files(source: Path) -> list[Path]:
    """Return a file, or the files in a folder and its subfolders that could be outlines."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    if source.is_file():
        return [source]
    files = (file for file in source.rglob("*") if file.suffix.lower() in _SUFFIXES)
    return sorted(file for file in files if not file.name.startswith(".") and file.is_file())


def read_drawings(path: Path) -> Iterator[Drawing]:
    """Yield the outline that a file is named for or, from a set of ROIs, the one that each is named for."""
    with reading(path):
        rois = read_rois(path)
    if named := _NAME.fullmatch(path.name):
        fill = partial(fill_rois, rois, path) if rois else partial(_read_mask, path)
        yield Drawing(str(path), named[1], named[2].lower(), fill)
        return
    if not rois:
        raise _misnamed(path, path.name)
    for roi in rois:
        if not (named := _NAME.fullmatch(roi.name)):
            raise _misnamed(path, roi.name)
        place = f"{path}, {roi.name}"
        yield Drawing(place, named[1], named[2].lower(), partial(fill_rois, [roi], place))


def _misnamed(path: Path, name: str) -> InputError:
    return InputError(
        f"{path}: the name {name!r} does not say which stack and view it outlines. "
        "Name it after the projection that it was drawn on: STACK_xy, STACK_xz or STACK_yz."
    )


def fill_polygons(rings: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Return the pixels whose centre is inside, by the even-odd rule.

    Points are (x, y) as in ImageJ: the top left pixel reaches from (0, 0) to (1, 1).
    """
    height, width = shape
    crossings = np.zeros((height, width + 1), np.uint8)
    for ring in rings:
        points = np.asarray(ring, float)
        for (x0, y0), (x1, y1) in zip(points, np.roll(points, -1, axis=0), strict=True):
            rows = np.arange(*np.ceil(np.sort([y0, y1]) - 0.5).clip(0, height).astype(int))
            xs = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0 or 1)
            crossings[rows, np.ceil(xs - 0.5).clip(0, width).astype(int)] ^= 1
    return np.bitwise_xor.accumulate(crossings, axis=1)[:, :width].astype(bool)


def read_rois(path: Path) -> list[ImagejRoi]:
    """Return the ROIs of a .roi, .zip or .tif file. Other files have none."""
    if path.suffix.lower() == ".tif":
        with tifffile.TiffFile(path) as tif:
            if not {"ROI", "Overlays"} & set(tif.imagej_metadata or ()):
                return []
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not is_litter(Path(name).name)]
            return [_named_roi(archive.read(name), name) for name in names if name.lower().endswith(".roi")]
    elif path.suffix.lower() != ".roi":
        return []
    rois = roifile.roiread(path)
    return rois if isinstance(rois, list) else [rois]


def _named_roi(data: bytes, entry: str) -> ImagejRoi:
    """ImageJ calls a ROI in a set by its file name, whatever name it holds."""
    roi = ImagejRoi.frombytes(data)
    roi.name = Path(entry).stem if _NAME.fullmatch(Path(entry).stem) else roi.name
    return roi


def fill_rois(rois: Sequence[ImagejRoi], place: object, shape: tuple[int, ...]) -> np.ndarray:
    """Return the pixels that are inside any of the ROIs. `place` names them in errors."""
    inside = np.zeros(shape, bool)
    for roi in rois:
        if roi.roitype not in _AREAS:
            raise InputError(f"{place} is a line or points, not an area. Draw a polygon instead.")
        if roi.options & ROI_OPTIONS.SPLINE_FIT or roi.rounded_rect_arc_size:
            raise InputError(
                f"{place} is a spline or has rounded corners, which the file does not spell out. "
                "In ImageJ, use Edit > Selection > Create Mask and save the mask."
            )
        with reading(place):
            rings = _rings(roi)
            if not all(np.isfinite(ring).all() for ring in rings):
                raise ValueError("a point is not a number")
            inside |= fill_polygons(rings, shape)
    return inside


def _rings(roi: ImagejRoi) -> Sequence[np.ndarray]:
    if roi.composite or roi.roitype not in (ROI_TYPE.OVAL, ROI_TYPE.RECT):
        return list(roi.coordinates(multi=True))
    corner, size = np.array([roi.left, roi.top]), np.array([roi.right - roi.left, roi.bottom - roi.top])
    if roi.subpixelrect:
        corner, size = np.array([roi.xd, roi.yd]), np.array([roi.widthd, roi.heightd])
    turn = np.linspace(0, 2 * np.pi, 720)
    oval = (1 + np.column_stack([np.cos(turn), np.sin(turn)])) / 2
    return [corner + size * (oval if roi.roitype == ROI_TYPE.OVAL else [[0, 0], [1, 0], [1, 1], [0, 1]])]


def _read_mask(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    stack = open_image(path)
    if stack.shape != (1, *shape):
        raise InputError(
            f"{path} has {' × '.join(map(str, stack.shape[stack.shape[0] == 1 :]))} pixels, but its "
            f"projection {shape[0]} × {shape[1]}. Draw on the projection as it is, without resizing."
        )
    colours = len(stack.channels) - (len(stack.channels) in (2, 4))  # without opacity
    pixels = np.max([stack.read(colour)[0] for colour in range(colours)], axis=0)
    if len(np.unique(pixels)) > 2 or pixels[[0, 0, -1, -1], [0, -1, 0, -1]].all():
        raise InputError(f"{path} is not a mask. A mask has two values, with 0 outside the cell.")
    return pixels != 0

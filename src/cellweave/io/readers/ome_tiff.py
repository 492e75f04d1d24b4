"""OME-XML, and the OME-TIFF images that it spreads over several files.

tifffile reads those in one file. For the others it opens every file of every scene on each read, ignores
companion files, and fills missing planes with zeros, so their planes are looked up here.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import tifffile

from cellweave.errors import InputError, damaged
from cellweave.io.readers.grid import Frame, Index, complete_grid, grid_source
from cellweave.io.readers.headers import BEST_COMPRESSION, Scene, check_size, choose_scene
from cellweave.io.readers.tiff_pages import SMALLEST_PAGE, open_strictly, page_layout
from cellweave.io.units import to_um
from cellweave.stack import Source, VoxelSize
from cellweave.words import counted

Locate = Callable[[Element], Path]
"""Gives the file that a TiffData element points to."""


def open_companion(path: Path, scene: Scene) -> Source:
    """Open the images that a .companion.ome file describes."""
    return _open_set(path, path.resolve(), _read_header(path), scene)


def open_if_in_several_files(path: Path, root: Element, scene: Scene) -> Source | None:
    """Open the set that an OME-TIFF with the header `root` belongs to. None if it stands alone."""
    if (link := root.find("{*}BinaryOnly")) is not None:
        header = (path.parent / link.attrib["MetadataFile"]).absolute()
        if not header.is_file():
            return None
        root = _read_header(header)
        listed = set(map(_locator(header, root), root.iterfind(".//{*}TiffData")))
        return _open_set(path, header, root, scene) if path.resolve() in listed else None
    locate = _locator(path.absolute(), root)
    if {locate(data) for data in root.iterfind("{*}Image/{*}Pixels/{*}TiffData")} <= {path.resolve()}:
        return None
    return _open_set(path, path.absolute(), root, scene)


def lost_header_question(path: Path, root: Element) -> str:
    """Return what to ask about a file that stands alone, if it says that its header is in another."""
    link = root.find("{*}BinaryOnly")
    if link is None:
        return ""
    return (
        f"{path} has its axes and sizes in {link.get('MetadataFile')}, which is not beside it or does not "
        "list it. Keep the set's files together under their own names, or read it alone with --axes."
    )


def check_claims(path: Path, root: Element) -> None:
    """Refuse sizes that one file cannot hold, before tifffile builds lists as long as they say."""
    size = path.stat().st_size
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        if pixels.find("{*}MetadataOnly") is None:
            shape = [int(pixels.attrib[f"Size{axis}"]) for axis in "TCZYX"]
            check_size(path, shape, 1, min(BEST_COMPRESSION, math.prod(shape[-2:]) / SMALLEST_PAGE) * size)
        if any(_plane_count(data) > size / SMALLEST_PAGE for data in pixels.iterfind("{*}TiffData")):
            raise damaged(path, "its header claims more planes than it can hold")


def describes(root: Element, page: tifffile.TiffPage) -> bool:
    """Tell whether a header has an image of this page's size. Some tools crop, and keep the header."""
    sizes = {(pixels.get("SizeY"), pixels.get("SizeX")) for pixels in root.iterfind("{*}Image/{*}Pixels")}
    return (str(page.imagelength), str(page.imagewidth)) in sizes


def series_metadata(
    root: Element, all_series: list[tifffile.TiffPageSeries], number: int
) -> tuple[VoxelSize, tuple[str, ...]]:
    """Return the voxel size and channel names of a series. tifffile skips the images that it cannot read."""
    images = (image for image in root.iterfind("{*}Image") if image.find(".//{*}TiffData") is not None)
    for series in all_series[: number + 1]:
        wanted = series.name or "", str(series.keyframe.imagewidth)
        image = next(i for i in images if (i.get("Name", ""), _pixels(i).get("SizeX")) == wanted)
    return _metadata(_pixels(image))


def _pixels(image: Element) -> Element:
    return image.findall("{*}Pixels")[0]


def _metadata(pixels: Element) -> tuple[VoxelSize, tuple[str, ...]]:
    z, y, x = (to_um(pixels.get(f"PhysicalSize{a}"), pixels.get(f"PhysicalSize{a}Unit", "µm")) for a in "ZYX")
    return (z, y, x), tuple(c.get("Name") or c.get("Fluor", "") for c in pixels.findall("{*}Channel"))


def _read_header(path: Path) -> Element:
    with path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            return ElementTree.parse(path).getroot()
    with open_strictly(path) as tif:
        return ElementTree.fromstring(tif.ome_metadata or "")


def _locator(header: Path, root: Element) -> Locate:
    """A file that was renamed still names itself by its old name, so it is known by its UUID."""
    names = defaultdict(set)
    for link in root.iterfind("{*}Image/{*}Pixels/{*}TiffData/{*}UUID"):
        names[(link.text or "").strip()].add(link.get("FileName"))
    every = set().union(*names.values())
    own = names.get(root.get("UUID", ""), set()) if root.get("UUID") else every
    if len(own) > 1 or header.suffix.lower() in (".ome", ".xml"):
        own = set()

    @cache
    def find(name: str | None) -> Path:
        return (header if name is None or name in own else header.parent / name).resolve()

    return lambda data: find(next((link.get("FileName") for link in data), None))


def _open_set(path: Path, header: Path, root: Element, scene: Scene) -> Source:
    locate = _locator(header, root)
    files = {image: set(map(locate, image.iterfind(".//{*}TiffData"))) for image in root.iterfind("{*}Image")}
    every = set().union(*files.values())
    present = {file for file in every if file.is_file()}
    if not every:
        raise InputError(f"{path} describes images, but names no TIFF files. Give one of those.")
    if not present:
        raise InputError(f"{path} has its pixels in {min(every).name}. Put the image's files beside it.")
    names = {
        image: image.get("Name") or f"image {i}" for i, image in enumerate(files) if files[image] & present
    }
    # Each file of a set may carry the whole header. One of them is no part of another scene.
    beside = [] if header.resolve() in every else [header.resolve()]
    number, scenes = choose_scene(path, list(names.values()), scene, [*present, *beside])
    image = list(names)[number]
    if lost := files[image] - present:
        raise damaged(path, f"some of its planes are missing: {min(lost).name} is not beside it")

    pixels = _pixels(image)
    voxel_size, channels = _metadata(pixels)
    order = pixels.attrib["DimensionOrder"][:1:-1]
    sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in order}
    sizes["C"] //= int(next(pixels.iterfind("{*}Channel"), pixels).get("SamplesPerPixel", 1))
    room = sum(file.stat().st_size for file in files[image]) / SMALLEST_PAGE
    frames = _frames(path, pixels, sizes, locate, room)
    if len(frames) < (claimed := math.prod(sizes.values())):
        raise damaged(path, f"its header claims {claimed:,} planes, and its files hold {len(frames):,}")
    grid = complete_grid(path, frames, dict(enumerate(channels)))
    layout = page_layout(frames[max(frames)])
    stated = [int(pixels.attrib[f"Size{axis}"]) for axis in "YX"]
    if stated != [layout.shape[layout.axes.index(axis)] for axis in "YX"]:
        raise damaged(path, f"its header claims planes of {stated[0]} × {stated[1]}, which it does not hold")
    name = "multi-file OME-TIFF" if len(files[image]) > 1 else "OME-TIFF"
    source = grid_source(name, path, frames, grid, layout, voxel_size, order, beside)
    absent = sum(map(bool, files.values())) - len(names)
    note = f"Its header lists {counted(absent, 'images')} more, in files that are not beside it."
    return replace(source, scenes=scenes, scene=number, notes=source.notes + (note,) * bool(absent))


def _plane_count(data: Element) -> int:
    """0 stands for all the pages of the file."""
    return int(data.get("PlaneCount", data.get("NumPlanes", "IFD" in data.attrib)))


def _frames(
    path: Path, pixels: Element, sizes: dict[str, int], locate: Locate, room: float
) -> dict[Index, Frame]:
    frames: dict[Index, Frame] = {}
    shape = tuple(sizes.values())
    for data in pixels.iterfind("{*}TiffData"):
        file, page, count = locate(data), int(data.get("IFD", 0)), _plane_count(data)
        if not count:
            with open_strictly(file) as tif:
                count = len(tif.pages)
        if len(frames) + count > room:
            raise damaged(path, "its header claims more planes than its files can hold")
        first = int(np.ravel_multi_index([int(data.get(f"First{axis}", 0)) for axis in sizes], shape))
        places = np.unravel_index(range(first, min(first + count, math.prod(shape))), shape)
        along = dict(zip(sizes, (place.tolist() for place in places), strict=True))
        for step, index in enumerate(map(Index, along["T"], along["C"], along["Z"])):
            frames[index] = Frame(file, page + step)
    return frames

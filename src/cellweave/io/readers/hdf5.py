"""HDF5 files: Imaris, BigDataViewer, and any other, such as PlantSeg's or ilastik's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np

from cellweave.errors import InputError, damaged
from cellweave.io.readers.bare import as_text, bare_axes, bare_voxel_size, is_picture
from cellweave.io.readers.grid import Frame, Index, Layout, complete_grid, grid_source
from cellweave.io.readers.headers import Scene, choose_scene
from cellweave.io.units import to_um
from cellweave.stack import Region, Source


def open_hdf5(path: Path, scene: Scene) -> Source:
    """Read the structure of an HDF5 file. Unless it is from Imaris or BigDataViewer, a dataset is a scene."""
    with _open(path) as file:
        if "DataSet/ResolutionLevel 0" in file and "DataSetInfo" in file:
            return _imaris(path, file, scene)
        if any(re.fullmatch(r"s\d\d+", name) and f"{name}/resolutions" in file for name in file):
            return _big_data_viewer(path, file, scene)
        names: list[str] = []
        file.visit_links(lambda name: names.append(name) if _is_image(file.get(name)) else None)
        number, scenes = choose_scene(path, names, scene)
        data = file[names[number]]
        parts = _files_behind(path, data)
        axes, voxel_size = bare_axes(data.shape, data.attrs), bare_voxel_size(data.attrs)
        read = partial(_read_dataset, path.resolve(), names[number])
        return Source("HDF5", axes, data.shape, data.dtype, read, voxel_size, (), path, scenes, number, parts)


def open_bdv_xml(path: Path, scene: Scene) -> Source:
    """Open the HDF5 file that a BigDataViewer XML file describes."""
    name = ElementTree.parse(path).findtext("SequenceDescription/ImageLoader/hdf5")
    if name is None:
        raise InputError(
            f"{path} is a BigDataViewer data set not in HDF5. Resave it as HDF5 or OME-Zarr in Fiji."
        )
    if not (path.parent / name).is_file():
        raise InputError(f"{path} has its pixels in {name}. Put that file beside it.")
    with _open(path.parent / name) as file:
        return _big_data_viewer(path, file, scene)


def _open(path: Path) -> h5py.File:
    return h5py.File(path, "r", locking=False)  # many network drives cannot lock


def _is_image(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and is_picture(item)


def _files_behind(path: Path, data: h5py.Dataset) -> tuple[Path, ...]:
    """A virtual dataset would read its fill value in place of a file that is gone."""
    holder = Path(data.file.filename).resolve()
    names = {source.file_name for source in data.virtual_sources()} - {"."} if data.is_virtual else set()
    files = [path.resolve(), holder]
    for name in sorted(names):
        places = holder.parent / name, holder.parent / Path(name).name  # where the library looks
        if (found := next(filter(Path.is_file, places), None)) is None:
            raise InputError(f"{path} has some of its pixels in {name}. Put that file beside it.")
        files.append(found.resolve())
    return tuple(files)


def _imaris(path: Path, file: h5py.File, scene: Scene) -> Source:
    groups = [name for name in file if re.fullmatch(r"DataSet\d*", name)]
    groups.sort(key=lambda name: (len(name), name))
    number, scenes = choose_scene(path, groups, scene)
    level = file[f"{groups[number]}/ResolutionLevel 0"]
    info = file[groups[number].replace("DataSet", "DataSetInfo")]
    frames, resolved = {}, path.resolve()
    for time in level:
        for channel in level[time]:
            index = Index(int(time.split()[-1]), int(channel.split()[-1]))
            frames[index] = Frame(resolved, f"{level.name}/{time}/{channel}/Data")
    names = {c: _attribute(info.get(f"Channel {c}"), "Name") for c in {index.c for index in frames}}
    names = {c: name for c, name in names.items() if name != "(name not specified)"}
    grid = complete_grid(path, frames, names)
    # The datasets are padded to whole chunks.
    data, image = file[frames[min(frames)].address], info.get("Image")
    shape = tuple(int(_attribute(data.parent, f"ImageSize{a}") or _attribute(image, a)) for a in "ZYX")
    if any(length > stored for length, stored in zip(shape, data.shape, strict=True)):
        raise damaged(path, "its header claims more pixels than it holds")
    extents = [[float(_attribute(image, f"Ext{end}{i}") or 0) for end in ("Min", "Max")] for i in (2, 1, 0)]
    z, y, x = (
        to_um(abs(high - low) / length, _attribute(image, "Unit") or "µm")
        for (low, high), length in zip(extents, shape, strict=True)
    )
    layout = Layout("ZYX", shape, data.dtype, partial(_read_datasets, None))
    return replace(grid_source("Imaris", path, frames, grid, layout, (z, y, x)), scenes=scenes, scene=number)


def _attribute(group: h5py.Group | None, key: str) -> str:
    return "" if group is None else as_text(group.attrs.get(key, "")).strip()


def _big_data_viewer(path: Path, file: h5py.File, scene: Scene) -> Source:
    """The setups that differ only in their channel are one scene. Only the XML file tells which they are."""
    xml, holder = path.with_suffix(".xml"), Path(file.filename).resolve()
    files = [holder, *([xml.resolve()] if xml.is_file() else [])]
    root = ElementTree.parse(xml).getroot() if xml.is_file() else ElementTree.Element("SpimData")
    described = {int(setup.findtext("id", "")): setup for setup in root.iterfind(".//ViewSetup")}
    by_scene: dict[str, dict[int, str]] = defaultdict(dict)
    for name in sorted(
        (name for name in file if re.fullmatch(r"s\d+", name)), key=lambda name: int(name[1:])
    ):
        setup = described.get(int(name[1:]), ElementTree.Element("ViewSetup"))
        at = {item.tag: item.text for item in setup.iterfind("attributes/*")}
        channel = at.pop("channel", None)
        place = " ".join(f"{axis}{value}" for axis, value in at.items()) if channel else name
        by_scene[name if int(channel or 0) in by_scene.get(place, {}) else place][int(channel or 0)] = name
    number, scenes = choose_scene(path, list(by_scene), scene, files)
    setups = list(by_scene.values())[number]
    times = [name for name in file if re.fullmatch(r"t\d+", name)]
    # Time points may be numbered with gaps, and a view may be absent from some.
    times = [time for time in sorted(times) if any(setup in file[time] for setup in setups.values())]
    frames = {
        Index(t, c): Frame(holder, f"{time}/{setup}/0/cells")
        for t, time in enumerate(times)
        for c, setup in setups.items()
        if setup in file[time]
    }
    if not frames:
        raise damaged(path, "some of its planes are missing")
    names = {
        int(c.findtext("id", "")): c.findtext("name", "") for c in root.iterfind(".//Attributes/Channel")
    }
    names = {c: name for c, name in names.items() if name != str(c)}  # by default, its own number
    grid = complete_grid(path, frames, names)
    first = setups[min(setups)]
    setup = described.get(int(first[1:]), root)
    sizes = setup.findtext("voxelSize/size", "0 0 0").split()
    x, y, z = (to_um(size, setup.findtext("voxelSize/unit")) for size in sizes)
    data = file[frames[min(frames)].address]
    # Java has no unsigned types, so BigDataViewer stores the bits of uint16 as int16.
    is_unsigned = data.dtype.name == "int16" and _attribute(file[first], "dataType") != "int16"
    dtype = np.dtype(np.uint16) if is_unsigned else data.dtype
    layout = Layout("ZYX", data.shape, dtype, partial(_read_datasets, dtype if is_unsigned else None))
    source = grid_source("BigDataViewer", path, frames, grid, layout, (z, y, x), beside=files)
    return replace(source, scenes=scenes, scene=number)


def _read_dataset(path: Path, name: str, key: Region) -> np.ndarray:
    [block] = _read_datasets(None, path, [name], key)
    return block


def _read_datasets(cast: np.dtype | None, path: Path, names: list[str], part: Region) -> Iterator[np.ndarray]:
    with _open(path) as file:
        for name in names:
            data = file[name]
            _files_behind(path, data)
            if not all(map(h5py.h5z.filter_avail, data.filter_ids)):
                import hdf5plugin  # noqa: F401 (registers LZ4, which Imaris uses, Blosc and others)

                data = file[name]
            yield data[part] if cast is None else data[part].astype(cast)

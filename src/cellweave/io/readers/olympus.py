"""Olympus (Evident) FluoView files: OIR, and the older OIF with its one-file form OIB."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError, damaged
from cellweave.io.readers.grid import Frame, Index, Layout, complete_grid, grid_source
from cellweave.io.readers.headers import Scene, choose_scene
from cellweave.io.units import to_um
from cellweave.stack import Region, Source

_OIF_PLANE = re.compile(r"s_((?:[A-Z]\d+)+)\.tif", re.IGNORECASE)  # reference images end in -R001.tif


def open_oir(path: Path, scene: Scene) -> Source:
    """Read the index of an OIR file and of its continuation files. Each step of a lambda scan is a scene."""
    import oirfile

    # oirfile reads only whole images, with zeros for what is missing. So planes are read from its index,
    # which is not public: pyproject.toml limits its version.
    with oirfile.OirFile(path) as oir:
        files = [path.resolve(), *(Path(file).resolve() for file in oir.companion_files)]
        if "Y" not in oir.sizes:
            raise InputError(f"{path} holds a line scan or a map, and no image. Choose another file.")
        shape, dtype, scales = (oir.sizes["Y"], oir.sizes["X"]), oir.dtype, oir.coord_scales
        numbers = {guid: c for c, guid in enumerate(oir._get_ordered_channel_guids())}
        names = {numbers[channel.id]: channel.name for channel in oir.channels if channel.id in numbers}
        planned = oir._axis_info.get("ZSTACK", {}).get("maxSize", 0)
        by_step: dict[int, dict[Index, Frame]] = defaultdict(dict)
        for (t, step, z, guid), blocks in oir._pixel_map.items():
            if sum(length for _, _, length in blocks) == shape[0] * shape[1] * dtype.itemsize:
                pieces = [(files[file], offset, length) for file, offset, length in blocks]
                by_step[step][Index(t, numbers[guid], z)] = Frame(files[0], pieces)
    steps = sorted(by_step)
    number, scenes = choose_scene(path, [f"L{step}" for step in steps], scene, files)
    frames = by_step[steps[number]]
    grid = complete_grid(path, frames, names)
    notes = grid.notes
    if 1 < len(grid.ticks["Z"]) < planned:
        notes += (
            f"It has {len(grid.ticks['Z'])} of {planned} slices: the acquisition was stopped, or the file "
            f"{path.stem}_{len(files):05} is elsewhere.",
        )
    depth, height, width = (to_um(scales.get(axis), "µm") for axis in "ZYX")
    layout = Layout("YX", shape, dtype, partial(_read_oir, shape, dtype))
    source = grid_source("Olympus OIR", path, frames, grid, layout, (depth, height, width), "TZC", files)
    return replace(source, scenes=scenes, scene=number, notes=notes)


def _read_oir(
    shape: tuple[int, ...], dtype: np.dtype, _: Path, planes: list[Any], part: Region
) -> Iterator[np.ndarray]:
    for pieces in planes:
        data = [np.fromfile(file, np.uint8, length, offset=offset) for file, offset, length in pieces]
        yield np.concatenate(data).view(dtype).reshape(shape)[part]


def open_oif(path: Path, scene: Scene) -> Source:
    """Read the settings of an OIF or OIB file. Each step of a lambda scan is a scene."""
    import oiffile

    is_oib, files = path.suffix.lower() != ".oif", [path.resolve()]
    if is_oib:
        with oiffile.OifFile(path) as oib:
            settings = oib.mainfile
            stored = {name.rpartition("/")[2]: Frame(files[0], name) for name in oib.glob()}
    else:
        settings, folder = oiffile.SettingsFile(path), path.with_name(f"{path.name}.files")
        if not folder.is_dir():
            raise InputError(f"{path} has its pixels in the folder {folder.name}. Put that beside it.")
        stored = {file.name: Frame(file.resolve()) for file in folder.iterdir()}
        files += [frame.file for frame in stored.values() if frame.file.suffix.lower() in (".tif", ".bmp")]
    by_scene: dict[str, dict[Index, Frame]] = defaultdict(dict)
    for name, frame in sorted(stored.items()):
        if found := _OIF_PLANE.fullmatch(name):
            at = {axis: int(number) for axis, number in re.findall(r"([A-Z])(\d+)", found[1].upper())}
            index = Index(*(at.pop(axis, 1) for axis in "TCZ"))
            by_scene[" ".join(f"{axis}{number}" for axis, number in at.items())][index] = frame
    number, scenes = choose_scene(path, list(by_scene), scene, files)
    frames = list(by_scene.values())[number]

    axes = {
        v.get("AxisCode"): v for key, v in settings.items() if re.fullmatch(r"Axis \d Parameters Common", key)
    }
    planned = {code: int(axes.get(code, {}).get("MaxSize") or 0) for code in "TCZ"}
    # An XZ or XT scan has that axis within each frame.
    planned |= {code: 0 for code in "TZ" if not any(re.search(rf"{code}\d", name) for name in stored)}
    names = {c: _channel_name(settings.get(f"Channel {c} Parameters", {})) for _, c, _ in frames}
    if len(names) < planned["C"]:
        raise damaged(path, "some of its channels are missing")
    grid = complete_grid(path, frames, names, planned["Z"], planned["T"])
    reference, depth = settings.get("Reference Image Parameter", {}), axes.get("Z", {})
    y, x = (
        to_um(_number(reference.get(f"{side}ConvertValue")), reference.get(f"{side}Unit"))
        for side in ("Height", "Width")
    )
    z = to_um(_number(depth.get("Interval")), depth.get("PixUnit") or depth.get("UnitName"))
    last = frames[max(frames)]
    [plane] = _read_oif(last.file, [last.address], ())
    layout = Layout("YXS"[: plane.ndim], plane.shape, plane.dtype, _read_oif)
    name = "Olympus OIB" if is_oib else "Olympus OIF"
    source = grid_source(name, path, frames, grid, layout, (z, y, x), "TCZ", files)
    return replace(source, scenes=scenes, scene=number)


def _channel_name(section: dict[str, Any]) -> str:
    names = (str(section.get(key) or "") for key in ("DyeName", "CH Name"))
    return next((name for name in names if name not in ("", "None", "(null)")), "")


def _number(value: object) -> float:
    """FluoView writes a decimal comma where Windows is set to one, and may still add ".0"."""
    text = str(value or 0)
    return abs(float(text.removesuffix(".0").replace(",", ".") if "," in text else text))


def _read_oif(path: Path, names: list[str | None], part: Region) -> Iterator[np.ndarray]:
    import oiffile
    import tifffile

    with ExitStack() as exits:
        oib = exits.enter_context(oiffile.OifFile(path)) if names[0] else None
        for name in names:
            yield (oib.asarray(name) if oib and name else tifffile.imread(path))[part]

"""MetaMorph and VisiView .nd files, which list a TIFF or STK file per wavelength, position and time point."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cellweave.errors import InputError, damaged
from cellweave.io.readers.grid import Frame, Index, Layout, complete_grid, flat_note, grid_source
from cellweave.io.readers.headers import Scene, choose_scene
from cellweave.io.readers.tiff import open_tiff
from cellweave.io.units import to_um
from cellweave.stack import Region, Source


def open_nd(path: Path, scene: Scene) -> Source:
    """Open an acquisition. Each stage position is a scene."""
    with path.open(encoding="cp1252", errors="replace", newline="") as text:
        rows = csv.reader(text, skipinitialspace=True)
        fields = {row[0]: ".".join(row[1:]).strip() for row in rows if row}  # joins a decimal comma

    def count(switch: str, key: str) -> int:
        return int(fields.get(key, 1)) if fields.get(switch) == "TRUE" else 0

    waves, slices = count("DoWave", "NWavelengths"), count("DoZSeries", "NZSteps")
    by_stage, files = _find_files(path)
    if not by_stage:
        raise InputError(
            f"{path} has its pixels in files named {path.stem}_*.tif or .stk. Put them beside it."
        )
    stages = sorted(by_stage)
    names = [fields.get(f"Stage{stage}") or f"s{stage}" for stage in stages]
    number, scenes = choose_scene(path, names, scene, [path.resolve(), *files])
    frames = by_stage[stages[number]]

    channels = {c: fields.get(f"WaveName{c}", "") for c in range(1, min(waves, len(fields)) + 1)}
    if lost := channels.keys() - {index.c for index in frames}:
        raise damaged(path, f"the files of its channel {channels[min(lost)]} are not beside it")
    flat = [c for c in channels if slices > 1 and fields.get(f"WaveDoZ{c}") == "FALSE"]
    flat = flat if len(flat) < len(channels) else []
    stacks = {index: frame for index, frame in frames.items() if index.c not in flat}
    grid = complete_grid(path, stacks, channels, times=count("DoTimelapse", "NTimePoints"))
    first = open_tiff(stacks[min(stacks)].file, None)
    axes = first.axes
    if slices > 1 and axes[0] != "Y":
        if first.shape[0] != slices:
            raise damaged(first.name, f"it has {first.shape[0]} planes, and {path.name} lists {slices}")
        axes = f"Z{axes[1:]}"
    elif (
        axes[0] != "Y" and len(grid.ticks["T"]) == 1 and count("DoTimelapse", "NTimePoints") == first.shape[0]
    ):
        axes, grid = f"T{axes[1:]}", replace(grid, notes=())  # a stream holds all time points in one file
    z, y, x = first.voxel_size
    z = to_um(abs(float(fields.get("ZStepSize") or 0)), "µm") or z if slices > 1 else None
    layout = Layout(axes, first.shape, first.dtype, partial(_read_file, first.shape))
    beside = [path.resolve(), *(files if len(stages) == 1 else ())]
    source = grid_source("MetaMorph ND", path, stacks, grid, layout, (z, y, x), beside=beside)
    notes = [flat_note(channels[c]) for c in flat]
    return replace(source, scenes=scenes, scene=number, notes=(*notes, *source.notes))


def _find_files(path: Path) -> tuple[dict[int, dict[Index, Frame]], list[Path]]:
    """The stacks of each stage position, and all the files, with the thumbnails."""
    pattern = re.compile(
        rf"{re.escape(path.stem)}(?:_w(\d).*?)?(?:_s(\d+))?(?:_t(\d+))?\.(?:tiff?|stk)", re.IGNORECASE
    )
    by_stage: dict[int, dict[Index, Frame]] = defaultdict(dict)
    files = []
    for file in sorted(path.parent.iterdir()):
        name = path.stem + re.sub("(?i)_thumb", "", file.name[len(path.stem) :])
        if file.name.lower().startswith(path.stem.lower()) and (found := pattern.fullmatch(name)):
            files.append(file.resolve())
            wave, stage, time = (int(number or 1) for number in found.groups())
            if len(name) == len(file.name):
                frames = by_stage[stage]
                if twin := frames.get(Index(time, wave)):
                    raise InputError(f"{path} could mean {twin.file.name} or {file.name}. Move one away.")
                frames[Index(time, wave)] = Frame(file.resolve())
    return by_stage, files


def _read_file(shape: tuple[int, ...], path: Path, _: list[None], part: Region) -> Iterator[np.ndarray]:
    source = open_tiff(path, None)
    if source.shape != shape:
        raise damaged(path, "it differs in size from the other files of its image")
    yield source.read(part)

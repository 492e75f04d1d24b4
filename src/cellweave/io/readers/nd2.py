"""Nikon ND2 files."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import nd2
import numpy as np

from cellweave.errors import damaged
from cellweave.io.readers.frames import Position, gather, image_axes, split_scenes
from cellweave.io.readers.grid import stopped_note
from cellweave.io.readers.headers import BEST_COMPRESSION, Scene, check_size, choose_scene
from cellweave.io.units import to_um
from cellweave.stack import Region, Source


def open_nd2(path: Path, scene: Scene) -> Source:
    """Read the header of an ND2 file. Each stage position is a scene."""
    with nd2.ND2File(path) as file:
        is_compressed = file.is_legacy or file.attributes.compressionType in ("lossless", "lossy")
        sizes, loops, notes = dict(file.sizes), _loops(file), []
        # The library would fill the frames of an interrupted acquisition with zeros.
        planned, taken = math.prod(loops.values()), file.attributes.sequenceCount
        if taken < planned:
            if next(iter(loops), "") != "T" or taken < planned // loops["T"]:
                raise damaged(path, "some of its planes are missing")
            sizes["T"] = taken // (planned // loops["T"])
            notes.append(stopped_note(loops["T"], sizes["T"]))
        room = path.stat().st_size * (BEST_COMPRESSION if is_compressed else 1)
        check_size(path, list(sizes.values()), file.dtype.itemsize, room)
        found = split_scenes("", sizes)
        number, scenes = choose_scene(path, [name or path.name for name, _ in found], scene)
        fixed = found[number][1]
        axes, shape = image_axes(sizes, fixed)
        channels = file.metadata.channels or []
        # An axis that is not calibrated reports a size of 1.
        calibrated = channels[0].volume.axesCalibrated if channels else (False,) * 3
        x, y, z = (
            to_um(size * known, "µm") for size, known in zip(file.voxel_size(), calibrated, strict=True)
        )
        if file.is_legacy:  # it never counts z as calibrated
            steps = [loop.parameters.stepUm for loop in file.experiment if loop.type == "ZStackLoop"]
            z = to_um(abs(steps[0]), "µm") if steps else None
        names = tuple(channel.channel.name for channel in channels)
        read = partial(_read, path.resolve(), fixed)
        source = Source("Nikon ND2", axes, shape, file.dtype, read, (z, y, x), names, path, scenes, number)
        return replace(source, notes=tuple(notes))


def _loops(file: nd2.ND2File) -> dict[str, int]:
    return {axis: length for axis, length in file.sizes.items() if axis not in "CYXS"}


def _read(path: Path, fixed: Position, key: Region) -> np.ndarray:
    with nd2.ND2File(path) as file:
        loops = _loops(file)

        def read_frame(at: Position, part: Region) -> np.ndarray:
            index = 0
            for axis, length in loops.items():
                index = index * length + (fixed | at)[axis]
            return file.read_frame(index)[part].copy()  # a view would outlive the file's memory map

        return gather(read_frame, "".join(axis for axis in loops if axis not in fixed), key, file.dtype)

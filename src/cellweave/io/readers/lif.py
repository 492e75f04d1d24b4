"""Leica LIF files."""

from functools import partial
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from cellweave.errors import damaged
from cellweave.io.readers.frames import Position, gather, image_axes, split_scenes
from cellweave.io.readers.headers import Scene, check_size, choose_scene
from cellweave.io.units import to_um
from cellweave.stack import Region, Source


def open_lif(path: Path, scene: Scene) -> Source:
    """Read the header of a LIF file. Each series, and each tile of one, is a scene."""
    with liffile.LifFile(path) as lif:
        found = []
        for series, image in enumerate(lif.images):
            if not image.is_flim and image.sizes and image.memory_block.size:
                check_size(path, image.shape, 1, path.stat().st_size)
                found += [(name, series, fixed) for name, fixed in split_scenes(image.path, image.sizes)]
        number, scenes = choose_scene(path, [name for name, _, _ in found], scene)
        _, series, fixed = found[number]
        image = lif.images[series]
        if image.memory_block.offset + image.nbytes > path.stat().st_size:
            raise damaged(path, "some of its planes are missing")
        axes, shape = image_axes(image.sizes, fixed)
        steps = {
            axis: abs(at[-1] - at[0]) / (len(at) - 1) for axis, at in image.coords.items() if axis in "ZYX"
        }
        z, y, x = (to_um(steps.get(axis), "m") for axis in "ZYX")
        # The format names a channel only by the colour it is shown in.
        colours = image.xml_element.findall("Data/Image/ImageDescription/Channels/ChannelDescription")
        channels = tuple(colour.get("LUTName", "") for colour in colours)
        read = partial(_read, path.resolve(), series, fixed, axes)
        return Source("Leica LIF", axes, shape, image.dtype, read, (z, y, x), channels, path, scenes, number)


def _read(path: Path, series: int, fixed: Position, axes: str, key: Region) -> np.ndarray:
    with liffile.LifFile(path) as lif:
        image: Any = lif.images[series]
        outer = axes[: -len(image.frames.frame_dims)]
        return gather(lambda at, part: image.frame(**fixed, **at)[part], outer, key, image.dtype)

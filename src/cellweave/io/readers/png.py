"""PNG planes."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageMode

from cellweave.io.readers.headers import Scene, choose_scene
from cellweave.stack import Region, Source


def open_png(path: Path, scene: Scene) -> Source:
    """Read the header of a PNG file. One with a palette gives its indices, as masks need."""
    choose_scene(path, [path.name], scene)
    with Image.open(path) as image:
        mode = ImageMode.getmode(image.mode)
        shape = (image.height, image.width, len(mode.bands))[: 2 + (len(mode.bands) > 1)]
    read = partial(_read, path.resolve())
    return Source("PNG", "YXS"[: len(shape)], shape, np.dtype(mode.typestr), read, path=path)


def _read(path: Path, key: Region) -> np.ndarray:
    with Image.open(path) as image:
        image.verify()  # decoding skips the checksums
    with Image.open(path) as image:
        return np.asarray(image)[key]

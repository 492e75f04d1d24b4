"""The real images that the built-in model learns from, each in many variants."""

from pathlib import Path

import numpy as np
import tifffile
from skimage.segmentation import expand_labels

from cellweave.learning.variants import make_variant
from cellweave.models.contrast import normalise
from cellweave.models.layout import ROLES

N, M, C = ROLES
PART = 200  # pixels along the side of a part of the CODEX tile


def labelled(folder, pattern):
    for path in sorted(Path(folder).glob(f"{pattern}.image.ome.tif")):
        yield tifffile.imread(path), tifffile.imread(path.with_name(path.name.replace(".image.", ".labels.")))


def widths(usual, copy):
    """Every fourth variant has any scale. Without them, the network would take all real images for usual."""
    return usual if copy % 4 else (6, 45)


def embryos(data, copies, rng):
    for image, labels in labelled(data / "stacks/embryo-nuclei", "train_*"):
        for copy in range(copies):
            # Whole embryos are too large to be enlarged far.
            sizes = np.minimum(widths((10, 21), copy), 27)
            yield make_variant({N: normalise(image)}, {"nuclei": labels}, 1.75 / 0.8, sizes, rng)


def worms(data, copies, rng):
    for image, labels in labelled(data / "stacks/worm-membrane", "train_*"):
        # These labels leave the membrane itself out.
        filled = np.stack([expand_labels(plane, 2) for plane in labels])
        for copy in range(2 * copies):
            sizes = widths((15, 32), copy)
            yield make_variant({M: normalise(image)}, {"cells": filled}, 0.43 / 0.18, sizes, rng)


def codex(data, copies, rng):
    for image, labels in labelled(data / "planes/codex", "train_*"):
        for copy in range(50 * copies):
            # Each part gets a contrast of its own, as it would if it were the whole image.
            y, x = rng.integers(np.subtract(labels.shape, PART))
            part = np.s_[None, y : y + PART, x : x + PART]
            roles = (N, C, M) if rng.random() < 0.25 else ROLES
            channels = {role: normalise(channel[part]) for role, channel in zip(roles, image, strict=True)}
            example = make_variant(channels, {"cells": labels[part]}, 1, widths((12, 24), copy), rng)
            example.choices = [[N, M], [N, M], [N, M, C], [N, M, C], [N, C]]
            yield example


def dsb2018(data, copies, rng):
    for image, labels in labelled(data / "planes/dsb2018", "*"):
        for copy in range(copies // 3):
            sizes = widths((10, 27), copy)
            yield make_variant({N: normalise(image[None])}, {"nuclei": labels[None]}, 1, sizes, rng)


REAL = {embryos: 0.11, worms: 0.03, codex: 0.10, dsb2018: 0.04}
"""Each kind of real data, with its share of the training planes."""

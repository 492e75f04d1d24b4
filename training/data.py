"""The real images that the built-in model learns from, each in many variants."""

from pathlib import Path

import numpy as np
import tifffile
from skimage.segmentation import expand_labels

from cellweave.learning.variants import make_variant
from cellweave.models.contrast import normalise
from cellweave.models.layout import ROLES

N, M, C = ROLES


def labelled(folder, pattern):
    for path in sorted(Path(folder).glob(f"{pattern}.image.ome.tif")):
        yield tifffile.imread(path), tifffile.imread(path.with_name(path.name.replace(".image.", ".labels.")))


def embryos(data, copies, rng):
    for image, labels in labelled(data / "stacks/embryo-nuclei", "train_*"):
        for _ in range(copies):
            yield make_variant({N: normalise(image)}, {"nuclei": labels}, 1.75 / 0.8, (10, 21), rng)


def worms(data, copies, rng):
    for image, labels in labelled(data / "stacks/worm-membrane", "train_*"):
        # These labels leave the membrane itself out.
        filled = np.stack([expand_labels(plane, 2) for plane in labels])
        for _ in range(2 * copies):
            yield make_variant({M: normalise(image)}, {"cells": filled}, 0.43 / 0.18, (15, 36), rng)


def codex(data, copies, rng):
    for image, labels in labelled(data / "planes/codex", "train_*"):
        channels = {role: normalise(channel[None]) for role, channel in zip(ROLES, image, strict=True)}
        for _ in range(3 * copies):
            example = make_variant(channels, {"cells": labels[None]}, 1, (12, 25), rng)
            example.choices = [[N, M], [N, M], [N, M, C], [N, M, C], [N, C]]
            yield example


def dsb2018(data, copies, rng):
    for image, labels in labelled(data / "planes/dsb2018", "*"):
        for copy in range(copies // 3):
            widths = (10, 27) if copy else (6, 60)
            yield make_variant({N: normalise(image[None])}, {"nuclei": labels[None]}, 1, widths, rng)


REAL = {embryos: 0.13, worms: 0.03, codex: 0.08, dsb2018: 0.04}
"""Each kind of real data, with its share of the training planes."""

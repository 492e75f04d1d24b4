"""What the built-in model learns from: the simulator, and variants of real images."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from skimage.segmentation import expand_labels

from cellweave.learning.lessons import Lesson
from cellweave.learning.simulated import simulated_plane, simulated_stack
from cellweave.learning.sources import Source
from cellweave.learning.variants import make_variant
from cellweave.models.builtin.layout import ROLES, kinds_shown
from cellweave.models.contrast import normalise
from cellweave.models.stained import StainedVolume
from cellweave.simulate.fields import log_uniform

N, M, C = ROLES


class DataSet(NamedTuple):
    share: float  # of the training planes, in percent
    roles: tuple
    z_step: float = 0  # in pixels; 0 for 2D images
    gaps: int = 0  # pixels by which the labels leave the membrane itself out


REAL = {
    "stacks/embryo-nuclei": DataSet(5.5, (N,), 1.75 / 0.8),
    "stacks/organoid-nuclei": DataSet(4, (N,), 9),
    "stacks/worm-membrane": DataSet(1.5, (M,), 0.43 / 0.18, gaps=2),
    "planes/codex": DataSet(2, ROLES),
    "planes/dsb2018": DataSet(4.5, (N,)),
    "planes/organ-nuclei": DataSet(6, (N,)),
    "planes/tumour-nuclei": DataSet(5.5, (N,)),
    "planes/fly-epithelium": DataSet(1, (M,)),
}
NAMES = [Path(name).name for name in REAL]
SIMULATED = [Source(simulated_stack, 45, 150, 24), Source(simulated_plane, 25, 10, 60, flat=True)]


def labelled(folder):
    """Yield a set's images with their labels. No file named test_* is opened."""
    for path in sorted(folder.glob("*.image.ome.tif")):
        if not path.name.startswith("test_"):
            yield (
                tifffile.imread(path),
                tifffile.imread(path.with_name(path.name.replace(".image.", ".labels."))),
            )


def lessons(folder, name):
    data = REAL[name]
    for image, labels in labelled(Path(folder, name)):
        labels = labels.reshape(-1, *labels.shape[-2:]).astype(np.int32)
        if data.gaps:
            labels = np.stack([expand_labels(plane, data.gaps) for plane in labels])
        channels = map(normalise, image.reshape(-1, *labels.shape))
        stained = StainedVolume(dict(zip(data.roles, channels, strict=True)), (data.z_step or 1, 1, 1))
        if labels.any():
            yield Lesson(stained, kinds_shown(data.roles)[0], labels)


def variant(group, rng):
    lesson = group[rng.integers(len(group))]
    # Without some at any scale, the network would take all real images for usual.
    widths = (12, 28) if rng.random() < 0.85 else (8, np.clip(1.5 * lesson.width, 30, 130))
    example = make_variant(lesson, log_uniform(*widths, rng), rng)
    if list(example.image) == list(ROLES):
        if rng.random() < 0.25:
            example.image[M], example.image[C] = example.image[C], example.image[M]
        example.choices = [[N, M], [N, M], [N, M, C], [N, M, C], [N, C]]
    elif lesson.kind == "nuclei" and rng.random() < 0.12:
        # Round cells that are filled with a dye look much like nuclei, and no real set shows any.
        example.image, example.truth = {C: example.image[N]}, {"cells": example.truth["nuclei"]}
        example.choices = [[C]]
    return example


def real_sources(folder, left_out=()):
    return [
        Source(
            partial(variant, list(lessons(folder, name))),
            data.share,
            *((80, 6) if data.z_step else (5, 24, True)),
        )
        for name, data in REAL.items()
        if Path(name).name not in left_out
    ]

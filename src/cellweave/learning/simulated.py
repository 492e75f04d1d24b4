"""Training examples from the simulator."""

import numpy as np

from cellweave.learning.batches import SIDE
from cellweave.learning.examples import Example, Truth
from cellweave.models.contrast import normalise, to_bytes
from cellweave.models.layout import ROLES, STRIDE
from cellweave.resample import resample
from cellweave.simulate.fields import log_uniform, texture
from cellweave.simulate.specimen import random_specimen

N, M, C = ROLES


def simulated_example(seed: int) -> Example:
    rng = np.random.default_rng([seed, 2])
    # A few are far too large or small, from which the network learns to tell the scale.
    diameter = log_uniform(*[(13, 38), (5.5, 13), (38, 130)][rng.choice(3, p=[0.78, 0.08, 0.14])], rng)
    # Thin stacks and narrow blocks end in padding, so the network must meet it, and at any depth.
    depth = rng.choice([SIDE, int(rng.integers(28, SIDE))], p=[0.7, 0.3])
    shape = tuple(([depth, SIDE, SIDE] - rng.integers(STRIDE, size=3)).tolist())
    specimen = random_specimen(shape, diameter, seed)
    image, cells, nuclei = specimen.image, specimen.fine_cells, specimen.fine_nuclei
    if rng.random() < 0.025:  # nothing but noise
        image = rng.poisson(log_uniform(0.05, 50, rng) * texture(image.shape[1:], 40, 0.1, rng), image.shape)
        cells, nuclei = np.zeros_like(cells), np.zeros_like(nuclei)
    choices = [[N]] * 4 + [[N, M]] * 3 + [[N, C], [N, M, C]]
    if not specimen.stains.unmarked:
        choices += [[M]] * 5 + [[C], [M, C]]
    channels = {role: to_bytes(resample(normalise(c), shape)) for role, c in zip(ROLES, image, strict=True)}
    return Example(channels, {"cells": Truth(cells), "nuclei": Truth(nuclei)}, choices)

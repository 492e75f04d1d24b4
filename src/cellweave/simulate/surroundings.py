"""What glows around the objects, and is none of them."""

import numpy as np
from numpy.random import Generator

from cellweave.resample import resample
from cellweave.simulate.bodies import Bodies, grow_bodies
from cellweave.simulate.fibres import neurites
from cellweave.simulate.fields import log_uniform, smooth_noise, sometimes, texture


def autofluorescence(shape: tuple[int, ...], width: float, rng: Generator) -> np.ndarray:
    """Return the glow of unstained tissue, around 1: wide patches with sharp edges, cracks and fibres."""
    glow = texture(shape, log_uniform(1, 3 * width, rng), rng.uniform(0.03, 0.35), rng)
    patches = smooth_noise(shape, width * rng.uniform(1.5, 6), rng)
    if rng.random() < 0.35:  # muscle fibres, or other large cells whose outlines are no nuclei's
        large = Bodies(
            width * rng.uniform(2.5, 9), rng.uniform(1, 4), lumps=0.03, crowding=log_uniform(0.3, 8, rng)
        )
        cells = grow_bodies(shape, large, rng)
        glow *= np.append(rng.uniform(0, 0.4), np.exp(rng.normal(0, 0.2, cells.max()))).astype(np.float32)[
            cells
        ]
    elif rng.random() < 0.6:
        glow[patches < rng.uniform(-1.2, 0.5)] *= rng.uniform(0, 0.6)
    if rng.random() < 0.4:
        glow[np.abs(patches - 0.7) < rng.uniform(0.02, 0.12)] *= rng.uniform(0.1, 0.8)
    if rng.random() < 0.3:
        glow += neurites(shape, width, rng.uniform(0.02, 0.2), rng) * np.float32(rng.uniform(0.2, 1))
    return glow


def neuropil(shape: tuple[int, ...], width: float, rng: Generator) -> np.ndarray:
    """Return a felt of neurites, around 1, with bright boutons and dark vessels."""
    felt = texture(shape, rng.uniform(0.8, width / 6 + 1), rng.uniform(0.04, 0.3), rng)
    felt *= texture(shape, width * rng.uniform(0.7, 3), rng.uniform(0.05, 0.3), rng)
    thick = rng.uniform(0.4, 0.4 + width / 14)
    fibres = neurites(shape, width, log_uniform(0.005, 0.15, rng), rng)
    felt += resample(fibres, shape, (thick,) * 3) * np.float32(sometimes(0.7, 0.5, 4, rng) * thick)
    felt += (smooth_noise(shape, 1.5, rng) > rng.uniform(2.3, 3)) * np.float32(sometimes(0.7, 0.3, 2, rng))
    vessels = smooth_noise(shape, width * rng.uniform(0.4, 1.5), rng) > rng.uniform(1.3, 2.2)
    felt[vessels] *= 1 - sometimes(0.7, 0.2, 0.8, rng)
    return felt

"""Random numbers and random fields for the simulator."""

import numpy as np
from numpy.random import Generator

from cellweave.resample import resample


def smooth_noise(shape: tuple[int, ...], grain: float, rng: Generator) -> np.ndarray:
    """Return a field of mean 0 and unit spread whose blobs are about `grain` voxels in radius."""
    step = max(grain, 1)
    coarse = rng.standard_normal([int(side / step) + 2 for side in shape], dtype=np.float32)
    field = resample(coarse, shape, (0.7 * grain / step,) * 3)
    sample = field[::2, ::2, ::2]
    field -= sample.mean()
    field /= sample.std() + 1e-6
    return field


def texture(shape: tuple[int, ...], grain: float, strength: float, rng: Generator) -> np.ndarray:
    """Return a positive field around 1."""
    return np.exp(smooth_noise(shape, grain, rng) * np.float32(strength))


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sometimes(chance: float, low: float, high: float, rng: Generator) -> float:
    """Return a number between `low` and `high` with the given chance, and otherwise 0."""
    return rng.uniform(low, high) * (rng.random() < chance)

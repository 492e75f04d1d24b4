"""The parts of a grid that a specimen fills."""

import numpy as np
from numpy.random import Generator

from cellweave.simulate.fields import smooth_noise, sometimes


def ball(shape: tuple[int, ...], width: float, share: float, rng: Generator) -> np.ndarray:
    """Return a lumpy ellipsoid whose radius is about that share of the grid's sides."""
    radii = np.maximum(np.multiply(shape, share * rng.uniform(0.75, 1.2, 3)), width)
    offsets = np.ogrid[tuple(map(slice, shape))]
    distance = sum(
        ((at - (side - 1) / 2) / r) ** 2 for at, side, r in zip(offsets, shape, radii, strict=True)
    )
    return distance + smooth_noise(shape, width, rng) * sometimes(0.5, 0, 0.3, rng) < 1


def patches(shape: tuple[int, ...], width: float, rng: Generator) -> np.ndarray | None:
    """Return where objects may lie: in patches and bands, or None for everywhere."""
    return smooth_noise(shape, 2 * width, rng) > rng.uniform(-0.8, 0.7) if rng.random() < 0.45 else None


def extrude(flat: np.ndarray, depth: int, height: np.ndarray, width: float, rng: Generator) -> np.ndarray:
    """Return a layer of that height on a gently waving floor, with walls that lean a little."""
    floor = (depth - height.max()) / 2 + smooth_noise(flat.shape, 3 * width, rng) * sometimes(0.4, 0, 5, rng)
    above = np.arange(depth)[:, None, None] - floor
    lean = [(above * 0.2 * smooth_noise(flat.shape, width, rng)).round().astype(int) for _ in "yx"]
    rows, columns = (
        (at + by).clip(0, side - 1)
        for at, by, side in zip(np.indices(flat.shape[1:]), lean, flat.shape[1:], strict=True)
    )
    return (flat[0][rows, columns] * ((above >= 0) & (above < height))).astype(np.int32)

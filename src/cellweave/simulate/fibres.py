"""Thin curves: the stress fibres of a cell, and the neurites of neuropil."""

import numpy as np
from numpy.random import Generator


def stress_fibres(cells: np.ndarray, width: float, rng: Generator) -> np.ndarray:
    """Return straight fibres that stay within their cell, and in each cell run about the same way."""
    places = np.argwhere(cells > 0)
    starts = places[rng.random(len(places)) < rng.uniform(0.2, 1.5) / width]
    owners = cells[*starts.T]
    angles = rng.uniform(0, np.pi, cells.max() + 1)[owners] + rng.normal(
        0, rng.uniform(0.1, 0.7), len(starts)
    )
    headings = np.column_stack([0 * angles, np.sin(angles), np.cos(angles)])
    points, seen = _trace(cells.shape, starts, headings, 0 * headings, width * rng.uniform(0.7, 2))
    seen &= cells[*points] == owners[:, None]
    return _light(cells.shape, points, seen, rng)


def neurites(shape: tuple[int, ...], width: float, density: float, rng: Generator) -> np.ndarray:
    """Return bent fibres of all directions, which fill about the share `density` of the grid."""
    length = 3 * width
    count = int(density * np.prod(shape) / length) + 1
    headings, bends = rng.normal(size=(2, count, 3)) * np.greater(shape, 1)
    headings /= np.linalg.norm(headings, axis=1, keepdims=True)
    points, seen = _trace(shape, rng.integers(shape, size=(count, 3)), headings, bends / 2 / length, length)
    return _light(shape, points, seen, rng)


def _trace(
    shape: tuple[int, ...], starts: np.ndarray, headings: np.ndarray, bends: np.ndarray, length: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxels along each curve, as (axis, curve, step), and which of them lie in the grid."""
    steps = np.arange(-length / 2, length / 2, 0.8)[:, None]
    points = (starts[:, None] + steps * headings[:, None] + steps**2 * bends[:, None]).round().astype(int)
    clipped = points.clip(0, np.subtract(shape, 1))
    return np.moveaxis(clipped, -1, 0), (points == clipped).all(axis=-1)


def _light(shape: tuple[int, ...], points: np.ndarray, seen: np.ndarray, rng: Generator) -> np.ndarray:
    light = np.zeros(shape, np.float32)
    light[*points[:, seen]] = (np.exp(rng.normal(0, 0.5, (len(seen), 1))) * seen)[seen]
    return light

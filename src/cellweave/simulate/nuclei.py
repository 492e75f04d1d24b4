"""The shapes of nuclei, one inside each cell."""

import numba
import numpy as np
from numpy.random import Generator

from cellweave.labels.depth import border_distance
from cellweave.simulate.fields import smooth_noise
from cellweave.simulate.tissue import Tissue, random_turns


def grow_nuclei(cells: np.ndarray, tissue: Tissue, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the nuclei, under their cells' labels, and for each label whether it is dividing."""
    count, flat = cells.max() + 1, cells.ravel()
    room = border_distance(cells)
    weight = room.ravel() ** 2
    total = np.bincount(flat, weight, count) + 1e-9
    grid = np.indices(cells.shape, np.float32)
    centres = np.stack([np.bincount(flat, axis.ravel() * weight, count) / total for axis in grid], axis=1)
    size, is_plane = np.bincount(flat, minlength=count), len(cells) == 1
    widths = (np.sqrt(size * 4 / np.pi) if is_plane else np.cbrt(size * 6 / np.pi)) + 0.1
    # A cell cut by the edge of the grid is larger than it looks, and its centre lies further out.
    for axis in range(is_plane, 3):
        for side, outwards in ((0, -1), (-1, 1)):
            face = np.bincount(cells.take(side, axis).ravel(), minlength=count)
            share = np.minimum(face / (widths if is_plane else 0.8 * widths**2), 2)
            centres[:, axis] += outwards * share * 0.18 * tissue.diameter
    centres += rng.normal(0, 0.15 * max(0.95 - tissue.nucleus_size, 0) * tissue.diameter, (count, 3))
    radii = tissue.nucleus_size * np.sqrt(widths * tissue.diameter) / 2
    radii *= np.exp(rng.normal(0, tissue.inequality / 2, count))
    axes = radii[:, None] * np.exp(rng.normal(0, tissue.nucleus_irregularity, (count, 3)))
    dividing = rng.random(count) < tissue.dividing
    axes[dividing] *= [0.45, 0.9, 0.9]
    metrics = random_turns(count, rng) / axes[:, :, None]
    if tissue.stretch > 0.2 and rng.random() < 0.5:  # flat or long, all the same way
        metrics = metrics @ np.diag(np.exp(rng.normal(0, 0.25, 3)))
    lumps = smooth_noise(cells.shape, tissue.diameter / 6, rng) * np.float32(
        tissue.nucleus_irregularity * 0.9
    )
    inside = _ellipsoids(cells, centres, metrics, lumps)
    gap = rng.choice([0, 1, tissue.diameter / 14], p=[0.3, 0.4, 0.3])
    nuclei = cells * (inside & (room > gap))
    width = tissue.nucleus_size * tissue.diameter
    crumb = np.bincount(nuclei.ravel(), minlength=count) < (0.08 * width**2 if is_plane else 0.02 * width**3)
    return nuclei * ~crumb[nuclei], dividing


@numba.njit(cache=True, nogil=True, fastmath=True)
def _ellipsoids(cells: np.ndarray, centres: np.ndarray, metrics: np.ndarray, lumps: np.ndarray) -> np.ndarray:
    inside = np.zeros(cells.shape, np.bool_)
    for z, y, x in np.ndindex(cells.shape):
        cell = cells[z, y, x]
        a, b, c = z - centres[cell, 0], y - centres[cell, 1], x - centres[cell, 2]
        distance = lumps[z, y, x]
        for k in range(3):
            distance += (metrics[cell, k, 0] * a + metrics[cell, k, 1] * b + metrics[cell, k, 2] * c) ** 2
        inside[z, y, x] = distance < 1
    return inside

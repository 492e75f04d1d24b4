"""The shapes of cells, on a grid of cubic voxels. Lengths are in voxels."""

from dataclasses import dataclass
from typing import Literal, Self

import numba
import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from cellweave.labels.pairs import contacts
from cellweave.simulate.fields import smooth_noise, sometimes

Outline = Literal["full", "ball", "shell", "sheet", "patches"]


@dataclass(frozen=True)
class Tissue:
    """How cells are shaped and arranged."""

    diameter: float = 20
    walled: bool = False  # boxes made by repeated division, as in plants, instead of a foam
    outline: Outline = "full"
    stretch: float = 0.1  # log spread of the three axes that all cells share
    irregularity: float = 0.08  # the same, for each cell's own axes
    inequality: float = 0.1  # log spread of diameters
    warp: float = 0.03
    reach: float = 1.1  # how far a cell extends from its centre, in diameters; near 0.5 cells are round
    occupancy: float = 1.0
    nucleus_size: float = 0.6  # as a share of the cell's diameter
    nucleus_irregularity: float = 0.1
    dividing: float = 0.02
    extent: float = 1.0  # the size of a ball or a shell, against one that nearly fills the grid

    @classmethod
    def random(cls, diameter: float, rng: Generator) -> Self:
        walled = rng.random() < 0.27
        loose = not walled and rng.random() < 0.4
        outlines: list[Outline] = ["full", "ball", "shell", "sheet", "patches"]
        return cls(
            diameter=diameter,
            walled=walled,
            outline=outlines[rng.choice(5, p=[0.48, 0.16, 0.08, 0.12, 0.16])],
            stretch=rng.uniform(0.1, 0.55) if walled or rng.random() < 0.3 else rng.uniform(0, 0.15),
            irregularity=rng.uniform(0, 0.2),
            inequality=rng.uniform(0.1, 0.45) if walled else rng.uniform(0.03, 0.25),
            warp=rng.uniform(0, 0.025 if walled else 0.075),
            reach=rng.uniform(0.48, 0.72) if loose else rng.uniform(0.8, 1.2),
            occupancy=rng.uniform(0.3, 1) ** 2 if loose and rng.random() < 0.5 else 1,
            nucleus_size=rng.uniform(0.35, 0.75) if walled else rng.uniform(0.45, 1.02),
            nucleus_irregularity=rng.uniform(0.02, 0.26),
            dividing=sometimes(0.5, 0, 0.12, rng),
        )


def grow_cells(shape: tuple[int, ...], tissue: Tissue, rng: Generator) -> np.ndarray:
    """Return the cells as labels, which need not be consecutive."""
    size = tissue.diameter
    points = np.indices(shape, np.float32)
    for axis in points:
        axis += smooth_noise(shape, size / 2, rng) * np.float32(size * tissue.warp)
        if tissue.walled:
            axis += smooth_noise(shape, size * 2, rng) * np.float32(size * 0.15)
    upright = Rotation.from_rotvec(np.add(rng.normal(0, 0.1, 3), [rng.uniform(0, np.pi), 0, 0]))
    turn = (upright if rng.random() < 0.6 or shape[0] == 1 else Rotation.random(None, rng)).as_matrix()
    lengths = rng.normal(0, tissue.stretch, 3).clip(-0.9, 0.9)
    # In the space that `frame` maps to, cells are about as long as wide.
    frame = np.diag(np.exp(lengths.mean() - lengths)) @ turn
    cells = (_divided if tissue.walled else _foam)(points, frame, tissue, rng)
    return cells if tissue.outline == "full" else _cut_to_outline(cells, points, turn[0], tissue, rng)


def fuse(cells: np.ndarray, share: float, rng: Generator) -> np.ndarray:
    """Join about that share of the cells to a neighbour, which makes cells with necks and bays."""
    if not share:
        return cells
    pairs, faces = contacts(cells)
    broad = pairs[faces.sum(axis=1) >= np.median(faces.sum(axis=1))] if len(pairs) else pairs
    joined = np.arange(cells.max() + 1, dtype=cells.dtype)
    is_free = np.ones(len(joined), bool)
    for first, second in rng.permuted(rng.permutation(broad), axis=1)[: int(share * len(joined))].tolist():
        if is_free[second]:
            joined[second], is_free[[first, second]] = joined[first], False
    return joined[cells]


def scatter(shape: tuple[int, ...], margin: float, volume: float, rng: Generator) -> np.ndarray:
    """Return random points, one per `volume`, in and around the grid."""
    box = np.add(shape, 2 * margin)
    return rng.random((int(box.prod() / volume) + 1, 3)) * box - margin


def _foam(points: np.ndarray, frame: np.ndarray, tissue: Tissue, rng: Generator) -> np.ndarray:
    size = tissue.diameter
    centres = scatter(points.shape[1:], size * 0.7, size**3 / 9, rng)
    radii = np.exp(rng.normal(0, tissue.inequality, len(centres)).clip(-0.7, 0.7))
    evened = centres @ frame.T
    pairs = KDTree(evened).query_pairs(0.71 * size * radii.max(), output_type="ndarray")
    gaps = np.linalg.norm(evened[pairs[:, 0]] - evened[pairs[:, 1]], axis=1)
    pairs = pairs[gaps < 0.71 * size * radii[pairs].mean(axis=1)]
    kept = rng.random(len(centres)) < tissue.occupancy**2
    for first, second in pairs[np.argsort(pairs[:, 0], kind="stable")].tolist():
        if kept[first]:
            kept[second] = False
    centres, radii = centres[kept], radii[kept]
    axes = size * radii[:, None] * np.exp(rng.normal(0, tissue.irregularity, (len(centres), 3)))
    metrics = random_turns(len(centres), rng) / axes[:, :, None] @ frame
    extents = np.linalg.norm(np.linalg.inv(metrics), axis=2) * tissue.reach + 3 * size * tissue.warp
    return nearest_centre(points, centres, metrics, extents, tissue.reach)


def random_turns(count: int, rng: Generator) -> np.ndarray:
    return np.linalg.qr(rng.standard_normal((count, 3, 3)))[0]


@numba.njit(cache=True, nogil=True, fastmath=True)
def nearest_centre(
    points: np.ndarray, centres: np.ndarray, metrics: np.ndarray, extents: np.ndarray, reach: float
) -> np.ndarray:
    """Label each point by the nearest centre within `reach`, as measured by that centre's own metric."""
    shape = points.shape[1:]
    labels, best = np.zeros(shape, np.int32), np.full(shape, reach**2, np.float32)
    for cell in range(len(centres)):
        centre, m = centres[cell], metrics[cell]
        low, high = centre - extents[cell], centre + extents[cell] + 1
        for z in range(max(int(low[0]), 0), min(int(high[0]), shape[0])):
            for y in range(max(int(low[1]), 0), min(int(high[1]), shape[1])):
                for x in range(max(int(low[2]), 0), min(int(high[2]), shape[2])):
                    a = points[0, z, y, x] - centre[0]
                    b = points[1, z, y, x] - centre[1]
                    c = points[2, z, y, x] - centre[2]
                    distance = 0.0
                    for k in range(3):
                        distance += (m[k, 0] * a + m[k, 1] * b + m[k, 2] * c) ** 2
                    if distance < best[z, y, x]:
                        best[z, y, x], labels[z, y, x] = distance, cell + 1
    return labels


def _divided(points: np.ndarray, frame: np.ndarray, tissue: Tissue, rng: Generator) -> np.ndarray:
    """Divide the whole space again and again, mostly across its longest side."""
    probes_per_cell, tilt = 40, rng.uniform(0.02, 0.25)
    probes = scatter(points.shape[1:], tissue.diameter, 0.52 * tissue.diameter**3 / probes_per_cell, rng)
    parts, walls, children = [probes @ frame.T], [], []
    for part in parts:
        if len(part) < max(1.4 * probes_per_cell * np.exp(3 * tissue.inequality * rng.uniform(-1.6, 1.6)), 8):
            walls.append(np.zeros(4))
            children.append(0)
            continue
        across = np.argmax(part.std(axis=0) * np.exp(rng.normal(0, 0.3, 3)))
        normal = np.eye(3)[across] + rng.normal(0, tilt, 3)
        height = part @ normal
        level = height.mean() + rng.uniform(-0.4, 0.4) * height.std()
        walls.append(np.append(normal @ frame, level))
        children.append(len(parts))
        parts += [part[height <= level], part[height > level]]
    return _descend(points.reshape(3, -1), np.array(walls), np.array(children)).reshape(points.shape[1:])


@numba.njit(cache=True, nogil=True)
def _descend(points: np.ndarray, walls: np.ndarray, children: np.ndarray) -> np.ndarray:
    labels = np.empty(points.shape[1], np.int32)
    for i in range(len(labels)):
        node = 0
        while children[node]:
            height = (
                walls[node, 0] * points[0, i] + walls[node, 1] * points[1, i] + walls[node, 2] * points[2, i]
            )
            node = children[node] + (height > walls[node, 3])
        labels[i] = node + 1
    return labels


def _cut_to_outline(
    cells: np.ndarray, points: np.ndarray, normal: np.ndarray, tissue: Tissue, rng: Generator
) -> np.ndarray:
    """Leave empty space and lumens, without slivers of cells at their edges."""
    shape, size = np.array(cells.shape), tissue.diameter
    offset = points - (shape * rng.uniform(0.42, 0.58, 3)).astype(np.float32)[:, None, None, None]
    if tissue.outline == "patches":
        height = (smooth_noise(cells.shape, 1.5 * size, rng) + rng.uniform(-0.6, 1)) * size
    elif tissue.outline == "sheet":
        across = np.tensordot(normal.astype(np.float32), offset, 1)
        height = size * rng.uniform(0.4, 1.6) - np.abs(across + smooth_noise(cells.shape, 3 * size, rng) * 4)
    else:
        radii = np.maximum(shape * rng.uniform(0.36, 0.6, 3) * tissue.extent, size).astype(np.float32)
        height = (1 - np.linalg.norm(offset / radii[:, None, None, None], axis=0)) * radii.mean()
        if tissue.outline == "shell":
            height = np.minimum(height, size * rng.uniform(0.8, 1.5) - height)
    inside = np.bincount(cells[height > 0], minlength=cells.max() + 1)
    kept = inside > 0.4 * np.bincount(cells.ravel())
    return cells * (kept[cells] & (height > -size * sometimes(0.5, 0, 0.4, rng)))

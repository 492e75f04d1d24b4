"""Objects that lie free or are packed together: balls, rods, bent nuclei, and cells with arms.

Each is a chain of overlapping beads. A grid of one plane gets flat objects. Lengths are in voxels.
"""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.random import Generator

from cellweave.labels.pieces import keep_largest_pieces
from cellweave.simulate.fields import log_uniform, smooth_noise
from cellweave.simulate.tissue import nearest_centre, random_turns, scatter

_MOST_TRIES = 9000


@dataclass(frozen=True)
class Bodies:
    """How objects are shaped and packed."""

    width: float = 16
    length: float = 1.3  # of the longest, in widths
    shortest: float = 0.0  # how near the shortest come to that length, from 0 to 1
    taper: float = 0.5  # 0 gives rods, and near 1 spindles
    bend: float = 0.2
    disorder: float = 3  # the spread of their directions; near 0 all lie the same way
    tilt: float = 1  # how freely they leave the XY plane
    inequality: float = 0.1  # log spread of widths
    giants: float = 0  # share of the objects that are 2.5 to 6 times as wide
    irregularity: float = 0.08  # log spread of each object's own axes
    lumps: float = 0.02  # how far the outline wanders, in widths
    crowding: float = 2  # attempts to place an object, for each that would fit
    overlap: float = 0.1  # how far neighbours press into each other
    reach: float = 1  # above 1, objects swell until they meet


def grow_bodies(
    shape: tuple[int, ...], bodies: Bodies, rng: Generator, room: np.ndarray | None = None
) -> np.ndarray:
    """Return labels 1..N, with their centres where `room` is true."""
    centres, radii = _place(shape, bodies, rng, room)
    beads, sizes = _chains(centres, radii, bodies, shape[0] == 1, rng)
    kept = _keep_apart(beads, sizes * (1 - bodies.overlap))
    return _paint(shape, beads[kept], sizes[kept], bodies, rng)


def grow_spread_cells(
    shape: tuple[int, ...], bodies: Bodies, arms: float, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return cells with about `arms` pointed arms each, and their nuclei, which have other labels."""
    centres, radii = _place(shape, bodies, rng)
    kept = _keep_apart(centres[:, None], radii[:, None] * (1 - bodies.overlap))
    centres, radii = centres[kept], radii[kept]
    each = (len(centres), 7, 1)
    headings = _unit(rng.normal(size=(*each, 3)) * [bodies.tilt * (shape[0] > 1), 1, 1])
    polar = rng.random(len(centres)) < 0.5  # as fibroblasts are: one arm opposite another
    headings[polar, 1] = -headings[polar, 0]
    lengths = radii[:, None, None] * (
        1 + bodies.length * rng.random(each) * rng.uniform(0.3, 1, (len(centres), 1, 1))
    )
    lengths *= np.arange(7)[:, None] < rng.poisson(arms, (len(centres), 1, 1))
    along = np.linspace(0, 1, int(10 + 7 * bodies.length))
    bends = rng.normal(0, bodies.bend, (*each, 3)) * np.greater(shape, 1)
    beads = centres[:, None, None] + (lengths * along)[..., None] * (headings + along[:, None] * bends)
    tips = np.maximum(radii[:, None, None] * log_uniform(0.04, 0.65, rng) * rng.uniform(0.5, 1.5, each), 1)
    sizes = tips + (radii[:, None, None] - tips) * (1 - along) ** log_uniform(0.6, 2.2, rng)
    cells = _paint(shape, beads.reshape(len(centres), -1, 3), sizes.reshape(len(centres), -1), bodies, rng)
    centres = centres + rng.normal(0, 0.1, centres.shape) * radii[:, None] * np.greater(shape, 1)
    cores = Bodies(bodies.width / 2, rng.uniform(1.1, 1.9), tilt=bodies.tilt)
    nuclei = _paint(
        shape, *_chains(centres, radii * rng.uniform(0.35, 0.7), cores, shape[0] == 1, rng), cores, rng
    )
    return cells, nuclei * (cells > 0)


def _place(
    shape: tuple[int, ...], bodies: Bodies, rng: Generator, room: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and radii to try, with any giants first so that they find room."""
    flat, margin = shape[0] == 1, bodies.width / 2
    volume = bodies.width**2 * (1 + 2 * margin if flat else bodies.width) * bodies.length**0.7
    centres = scatter(shape, margin, volume / bodies.crowding, rng)
    centres[0] = np.multiply(shape, rng.uniform(0.3, 0.7, 3))  # a field is never empty by chance
    centres[:, 0] *= not flat
    if room is not None and (inside := room[*centres.astype(int).clip(0, np.subtract(shape, 1)).T]).any():
        centres = centres[inside]
    centres = centres[:_MOST_TRIES]
    radii = bodies.width / 2 * np.exp(rng.normal(0, bodies.inequality, len(centres)).clip(-0.9, 0.9))
    giants = rng.poisson(bodies.giants * len(centres) / max(bodies.crowding, 1))
    radii[:giants] *= rng.uniform(2.5, 6) * rng.uniform(0.8, 1, len(radii[:giants]))
    return centres, np.maximum(radii, 1.5)


def _chains(
    centres: np.ndarray, radii: np.ndarray, bodies: Bodies, flat: bool, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the beads' centres as (object, bead, axis), and their radii."""
    count, freedom = len(centres), np.array([bodies.tilt * (not flat), 1, 1])
    headings = _unit(
        (_unit(rng.normal(size=3) * freedom) + rng.normal(0, bodies.disorder, (count, 3))) * freedom
    )
    share = bodies.shortest + (1 - bodies.shortest) * rng.random(count) ** 1.5
    halves = (bodies.length - 1) * share * np.minimum(radii, bodies.width)
    along = np.linspace(-1, 1, 2 * int(np.ceil(1.2 * (bodies.length - 1))) + 1)
    bends = rng.normal(0, bodies.bend, (count, 1, 3)) * freedom
    offsets = along[:, None] * (headings[:, None] + along[:, None] * bends)
    thinning = bodies.taper * 0.7 * np.minimum(halves / radii, 1)[:, None] * along**2
    return centres[:, None] + halves[:, None, None] * offsets, radii[:, None] * np.sqrt(1 - thinning)


def _paint(
    shape: tuple[int, ...], beads: np.ndarray, radii: np.ndarray, bodies: Bodies, rng: Generator
) -> np.ndarray:
    count, per_object = radii.shape
    points = np.indices(shape, np.float32)
    for axis in points[int(shape[0] == 1) :]:
        axis += smooth_noise(shape, bodies.width / 3, rng) * np.float32(bodies.width * bodies.lumps)
    axes = np.exp(rng.normal(0, bodies.irregularity, (count, 3, 1)))
    metrics = (random_turns(count, rng) / axes).repeat(per_object, 0) / radii.reshape(-1, 1, 1)
    extents = (radii * axes.max(axis=1)).reshape(-1, 1) * bodies.reach + 3 * bodies.width * bodies.lumps
    bead = nearest_centre(points, beads.reshape(-1, 3), metrics, extents.repeat(3, 1), float(bodies.reach))
    return keep_largest_pieces(((bead + per_object - 1) // per_object).astype(np.uint32))[0].astype(np.int32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _keep_apart(beads: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the objects, in order, that overlap none of those kept before them."""
    kept, count, middle = np.empty(len(beads), np.int64), 0, radii.shape[1] // 2
    spans = np.array(
        [_apart(beads[i, 0], beads[i, middle]) * 1.3 + radii[i].max() for i in range(len(beads))]
    )
    for new in range(len(beads)):
        fits = True
        for old in kept[:count]:
            if _apart(beads[new, middle], beads[old, middle]) < spans[new] + spans[old]:
                for i, j in np.ndindex(radii.shape[1], radii.shape[1]):
                    if _apart(beads[new, i], beads[old, j]) < radii[new, i] + radii[old, j]:
                        fits = False
                        break
                if not fits:
                    break
        if fits:
            kept[count], count = new, count + 1
    return kept[:count]


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _apart(a: np.ndarray, b: np.ndarray) -> float:
    return np.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)

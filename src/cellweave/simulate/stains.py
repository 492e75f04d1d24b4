"""Where the dyes sit in a tissue, before any microscope looks at it."""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.random import Generator

from cellweave.labels.depth import border_distance
from cellweave.resample import resample
from cellweave.simulate.fibres import stress_fibres
from cellweave.simulate.fields import log_uniform, smooth_noise, sometimes, texture


@dataclass(frozen=True)
class Stains:
    """How nuclei, membranes and cytoplasm take up their dyes. Spreads are logarithmic."""

    spread: float = 0.25  # from cell to cell, and from wall to wall
    chromatin: float = 0.22
    nucleoli: float = 0.5  # how dark they are
    speckles: float = 0.0
    hollow: float = 0.0  # how much darker a nucleus is inside than at its rim
    leak: float = 0.04  # nuclear dye in the cytoplasm
    broken: float = 0.3  # unevenness along a membrane
    flat_walls: float = 1.0  # brightness of membranes that face the objective
    faint_walls: float = 0.0  # share of membranes that are far dimmer, as after a division
    outer_wall: float = 1.0  # brightness of membranes that face empty space
    inner_glow: float = 0.06  # membrane dye in the cytoplasm
    vesicles: float = 0.3
    crosstalk: float = 0.0  # nuclei seen in the membrane channel
    unmarked: float = 0.0  # share of cells that lack the membrane and cytoplasm markers
    debris: float = 0.0
    fragments: float = 0.0  # bright crumbs of chromatin, such as polar bodies, per nucleus
    rim: float = 0.0  # extra brightness at a nucleus's envelope
    interior: float = 1.0  # brightness within that rim; near 0, nuclei show as rings
    seams: float = 0.0  # how much darker nuclei are at their very edge, which parts those that touch
    chromosomes: bool = False  # whether dividing nuclei show as a tangle, instead of a smooth plate
    wall_width: float = 0.0  # blur of the membranes, as a share of a cell's width
    cortex: float = 0.0  # membrane dye that fades from the wall inwards
    thinning: float = 0.0  # how much dimmer a cell is at its edge, where a spread cell is thin
    ruffles: float = 0.0  # bright stretches of the edge, as in an actin stain
    fibres: float = 0.0
    vacuoles: float = 0.0  # how dark they are
    reticulum: float = 0.0  # a bright net of inner membranes, which are no walls

    @classmethod
    def random(cls, rng: Generator) -> Self:
        return cls(
            spread=rng.uniform(0.05, 0.6),
            chromatin=rng.uniform(0.03, 0.45),
            nucleoli=sometimes(0.5, 0.3, 0.95, rng),
            speckles=sometimes(0.3, 0.3, 2.5, rng),
            hollow=sometimes(0.2, 0.2, 0.9, rng),
            leak=sometimes(0.6, 0, 0.55, rng) ** 2,
            broken=rng.uniform(0.05, 0.75),
            flat_walls=1 - sometimes(0.5, 0, 0.75, rng),
            faint_walls=sometimes(0.35, 0.05, 0.3, rng),
            outer_wall=log_uniform(0.35, 2.5, rng),
            inner_glow=sometimes(0.8, 0, 0.6, rng) ** 2,
            vesicles=sometimes(0.5, 0.1, 1.5, rng),
            crosstalk=sometimes(0.25, 0.2, 1, rng) ** 2,
            unmarked=sometimes(0.1, 0.2, 0.8, rng),
            debris=sometimes(0.3, 0.3, 3, rng),
            fragments=sometimes(0.25, 0.03, 0.3, rng),
            rim=(rim := sometimes(0.3, 0.2, 1.6, rng)),
            interior=rng.uniform(0.02, 0.5) if rim > 1.1 else 1,
            seams=sometimes(0.4, 0.1, 0.6, rng),
            chromosomes=rng.random() < 0.7,
            wall_width=sometimes(0.25, 0.03, 0.11, rng),
            cortex=sometimes(0.3, 0.1, 0.7, rng),
            thinning=sometimes(0.25, 0.2, 0.8, rng),
            ruffles=sometimes(0.2, 0.2, 1, rng),
            vacuoles=sometimes(0.25, 0.3, 0.95, rng),
            reticulum=sometimes(0.25, 0.3, 2.5, rng),
        )


def stain_nuclei(
    cells: np.ndarray, nuclei: np.ndarray, dividing: np.ndarray, width: float, stains: Stains, rng: Generator
) -> np.ndarray:
    """Return the density of a DNA dye; `width` is a typical nucleus's."""
    shape = cells.shape
    levels = _levels(len(dividing), stains.spread, rng) * (1 + dividing).astype(np.float32)
    dye = levels[nuclei] * texture(shape, log_uniform(0.6, max(width / 6, 1), rng), stains.chromatin, rng)
    depth = border_distance(nuclei)
    if stains.nucleoli or stains.hollow:
        if rng.random() < 0.4:  # one large nucleolus, as in plants
            nucleoli = depth + smooth_noise(shape, width / 5, rng) * 0.04 * width > width * rng.uniform(
                0.24, 0.4
            )
        else:
            nucleoli = (smooth_noise(shape, width / rng.uniform(5, 10), rng) > 1.1) & (depth > 1.5)
        dye[nucleoli] *= 1 - stains.nucleoli
        dye[depth > max(1.2, width * rng.uniform(0.05, 0.15))] *= 1 - stains.hollow
    if stains.speckles:
        dye[smooth_noise(shape, max(width / 12, 0.8), rng) > rng.uniform(1.2, 2.2)] *= 1 + stains.speckles
    if stains.seams:
        dye[depth == 1] *= 1 - stains.seams
    if stains.rim:
        envelope = (depth > 0) & (depth <= max(1, width * rng.uniform(0.02, 0.1)))
        patchy = texture(shape, width / rng.uniform(3, 10), rng.uniform(0.1, 0.5), rng)
        dye = dye * np.float32(stains.interior) + envelope * levels[nuclei] * patchy * np.float32(stains.rim)
    if stains.chromosomes and dividing.any():
        tangle = smooth_noise(shape, max(width / 11, 0.8), rng) + 0.25 * depth > rng.uniform(0, 0.8)
        dye = np.where(dividing[nuclei] & (nuclei > 0), levels[nuclei] * (0.1 + tangle), dye).astype(
            np.float32
        )
    if stains.leak:
        dye += (cells > 0) * texture(shape, width / rng.uniform(2, 8), 0.35, rng) * np.float32(stains.leak)
    if stains.fragments:
        _add_fragments(dye, cells, nuclei, width, stains.fragments, rng)
    return dye + _specks(shape, 3.5, stains.debris, rng)


def stain_cells(
    cells: np.ndarray, nuclei: np.ndarray, width: float, stains: Stains, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the densities of a membrane dye and of a cytoplasm dye; `width` is a typical cell's."""
    shape = cells.shape
    marked = np.where(rng.random(cells.max() + 1) < stains.unmarked, 0.05, 1).astype(np.float32)
    own = _levels(len(marked), stains.spread, rng) * marked
    own[0] = max(2 * stains.outer_wall - 1, -0.3) * (not stains.unmarked)
    per_wall = np.exp(rng.normal(0, stains.spread * 0.7, 1024)).astype(np.float32)
    if stains.faint_walls:
        per_wall[rng.random(len(per_wall)) < stains.faint_walls] *= rng.uniform(0.2, 0.5)
    walls = _walls(cells, own, per_wall, stains.flat_walls)
    if stains.wall_width:
        blur = max(stains.wall_width * width, 0.6)
        walls = np.float32(1.3 * blur) * resample(walls, shape, (blur,) * 3)
    elif rng.random() < 0.25:
        walls = 1.5 * resample(walls, shape, (rng.uniform(0.5, 0.5 + width / 30),) * 3)
    grain = texture(shape, log_uniform(0.7, max(width / 7, 1), rng), rng.uniform(0.05, 0.5), rng)
    body = grain * np.where(nuclei > 0, np.float32(sometimes(0.7, 0, 1.2, rng)), np.float32(1))
    if stains.vacuoles:
        holes = smooth_noise(shape, width / rng.uniform(4, 12), rng) > rng.uniform(0.3, 1.5)
        body[holes] *= 1 - stains.vacuoles
    if stains.reticulum:
        net = np.abs(smooth_noise(shape, max(width / rng.uniform(5, 14), 1), rng)) < rng.uniform(0.15, 0.5)
        body[net & (nuclei == 0)] *= 1 + stains.reticulum
    membrane = walls * texture(shape, width / rng.uniform(2.5, 10), stains.broken, rng)
    glows = _levels(len(marked), 0.45 + stains.reticulum / 5, rng) * marked
    membrane += glows[cells] * body * np.float32(stains.inner_glow)
    membrane += _specks(shape, rng.uniform(2.2, 3.2), stains.vesicles, rng) * (cells > 0)
    if stains.crosstalk:
        seen = rng.random(max(len(own), nuclei.max() + 1)) < rng.uniform(0.2, 1.3)
        membrane += (_levels(len(seen), 0.7, rng) * seen)[nuclei] * np.float32(stains.crosstalk)
    seam = 1 - np.minimum(walls * np.float32(rng.uniform(0.3, 1.5)), 0.95)
    level = (_levels(len(marked), stains.spread + 0.1, rng) * marked)[cells]
    cytoplasm = level * body * seam
    if stains.cortex or stains.thinning or stains.ruffles:
        near_wall = np.exp(border_distance(cells) / np.float32(-width * rng.uniform(0.08, 0.35)))
        membrane += np.float32(stains.cortex) * near_wall * level * grain
        cytoplasm *= 1 - np.float32(stains.thinning) * near_wall
        cytoplasm += np.float32(stains.ruffles) * level * near_wall**4 * texture(shape, width / 4, 0.8, rng)
    if stains.fibres:
        fibres = np.float32(stains.fibres) * level * stress_fibres(cells, width, rng)
        membrane, cytoplasm = membrane + 0.3 * fibres, cytoplasm + fibres
    debris = _specks(shape, 3.6, stains.debris, rng)
    return membrane + debris, cytoplasm + debris


def _add_fragments(
    dye: np.ndarray, cells: np.ndarray, nuclei: np.ndarray, width: float, per_nucleus: float, rng: Generator
) -> None:
    """Light small balls in the cytoplasm. They are no nuclei, and have no label."""
    places = np.argwhere((cells > 0) & (nuclei == 0))
    count = min(rng.poisson(per_nucleus * len(np.unique(nuclei))), len(places))
    for centre in rng.choice(places, count):
        radius = max(width * rng.uniform(0.08, 0.2), 1)
        box = tuple(slice(max(at - int(radius), 0), at + int(radius) + 1) for at in centre)
        offsets = np.indices(dye[box].shape).T + [span.start for span in box] - centre
        distance = np.linalg.norm(offsets, axis=-1).T
        ball = (distance <= radius) & (nuclei[box] == 0)
        dye[box][ball] = log_uniform(0.7, 5, rng)


def _levels(count: int, spread: float, rng: Generator) -> np.ndarray:
    """Return a brightness for each label, 0 for the background."""
    levels = np.exp(rng.normal(0, spread, count)).astype(np.float32)
    levels[0] = 0
    return levels


def _specks(shape: tuple[int, ...], rarity: float, brightness: float, rng: Generator) -> np.ndarray | float:
    return (smooth_noise(shape, 1.3, rng) > rarity) * np.float32(brightness) if brightness else 0.0


@numba.njit(cache=True, nogil=True)
def _walls(cells: np.ndarray, per_cell: np.ndarray, per_wall: np.ndarray, flat_walls: float) -> np.ndarray:
    """Light the voxels on both sides of every face between two labels."""
    light = np.zeros(cells.shape, np.float32)
    for z, y, x in np.ndindex(cells.shape):
        for before in ((max(z - 1, 0), y, x), (z, max(y - 1, 0), x), (z, y, max(x - 1, 0))):
            a, b = cells[z, y, x], cells[before]
            if a != b:
                level = (per_cell[a] + per_cell[b]) / 2 * per_wall[(a * b + 37 * (a + b)) % len(per_wall)]
                level *= flat_walls if before[0] != z else 1
                light[z, y, x] += level**2
                light[before] += level**2
    return np.sqrt(light)

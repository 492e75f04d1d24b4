"""Stacks of one cultured cell each, with the faults that make thresholding fail, and the noise phantoms."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from cellweave.resample import resample
from cellweave.simulate.fields import log_uniform, smooth_noise, texture
from cellweave.simulate.optics import Microscope, photograph

VOXEL_SIZE = (1.0, 0.5, 0.5)
KINDS = ("flat", "spindle", "branched")
FAULTS = ("heavy noise", "uneven background", "thin processes", "two slices", "at the edge", "large debris")


@dataclass(frozen=True)
class SingleCell:
    """Two 8-bit ZYX channels, and the cell's true mask."""

    actin: np.ndarray
    nucleus: np.ndarray
    truth: np.ndarray


def single_cell(
    kind: str, faults: Collection[str], rng: Generator, shape: tuple[int, int, int] = (24, 144, 144)
) -> SingleCell:
    """Simulate a cell of one of `KINDS`, with any of `FAULTS`. Cells grow with the width of the field."""
    field = np.array(shape) * VOXEL_SIZE
    unit = float(field[1:].min()) / 72
    centre = field * (0.5 + rng.uniform(-0.1, 0.1, 3))
    if "at the edge" in faults:
        axis = rng.integers(1, 3)
        centre[axis] = abs(rng.integers(2) * field[axis] - unit * rng.uniform(2, 6))
    truth, core = _cell(kind, faults, shape, centre, unit, rng)
    dye = truth * texture(shape, 3, rng.uniform(0.05, 0.3), rng) * np.where(core, rng.uniform(0.6, 1), 1)
    for _ in range(rng.integers(2, 9)):
        speck = _ellipsoid(shape, field * rng.random(3), unit * rng.uniform(0.6, 2, 3), 0)
        dye[speck & ~truth] = log_uniform(0.4, 2, rng)
    if "large debris" in faults:
        clump = _clump(truth, rng)
        dye[clump] = (log_uniform(0.5, 2, rng) * texture(shape, 3, 0.25, rng))[clump]
    if "uneven background" in faults:
        glow = smooth_noise(shape, max(shape) * rng.uniform(0.25, 0.6), rng)
        dye += (glow - glow.min()) / np.ptp(glow) * rng.uniform(0.5, 1.5)
    microscope = Microscope(
        z_step=1,
        blur=rng.uniform(0.4, 0.9),
        axial_blur=rng.uniform(0.3, 0.8),
        haze=rng.uniform(0, 0.1),
        fading=rng.uniform(1, 1.4),
        shading=0.05,
        background=rng.uniform(0.005, 0.04),
        photons=log_uniform(30, 200, rng),
    )
    if "heavy noise" in faults:
        noise = {"photons": log_uniform(2, 10, rng), "read_noise": rng.uniform(0.2, 0.7)}
        microscope = replace(microscope, background=rng.uniform(0.05, 0.5), **noise)
    gain = rng.uniform(60, 130)
    actin, nucleus = (
        np.rint(photograph(stain.astype(np.float32), microscope, rng) * gain).clip(0, 255).astype(np.uint8)
        for stain in (dye, core)
    )
    return SingleCell(actin, nucleus, truth)


def phantom(semi_axes: tuple[int, int, int]) -> np.ndarray:
    """Return the mask of a noise phantom: (50, 50, 50) is the paper's sphere, (50, 25, 25) its spheroid."""
    z, y, x = np.ogrid[-55:55, -64:64, -64:64]
    a, b, c = semi_axes
    return (z * b * c) ** 2 + (y * a * c) ** 2 + (x * a * b) ** 2 <= (a * b * c) ** 2


def with_noise(mask: np.ndarray, kind: str, level: float, rng: Generator) -> np.ndarray:
    """Return a mask as 0 and 255, with "uniform" noise up to ± `level`, or "gaussian" of that spread."""
    noise = rng.uniform(-level, level, mask.shape) if kind == "uniform" else rng.normal(0, level, mask.shape)
    return np.rint(mask * 255 + noise).clip(0, 255).astype(np.uint8)


def widefield(dye: np.ndarray, spread: float) -> np.ndarray:
    """Return a dye as a widefield microscope shows it, with its brightest voxel at 1.

    Every slice gets all the light of every other, blurred by `spread` pixels for each step between them.
    """
    light = np.zeros(dye.shape, np.float32)
    for apart in range(len(dye)):
        sigma = np.hypot(0.8, spread * apart)
        blurred = resample(dye, dye.shape, (0, sigma, sigma))
        light[apart:] += blurred[: len(dye) - apart]
        if apart:
            light[:-apart] += blurred[apart:]
    return light / light.max()


def _cell(
    kind: str,
    faults: Collection[str],
    shape: tuple[int, ...],
    centre: np.ndarray,
    unit: float,
    rng: Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of a cell and of its nucleus."""
    turn, thin = rng.uniform(0, np.pi), "thin processes" in faults
    radii = {"flat": (2.6, 12, 16), "spindle": (4, 4.5, 22), "branched": (4.5, 6, 7.5)}[kind]
    semi_axes = np.array(radii) * unit * rng.uniform(0.8, 1.15, 3) * (0.8 if thin else 1)
    ragged = smooth_noise((1, *shape[1:]), 9 * unit, rng) * (0.3 if kind == "flat" else 0.1)
    cell = _ellipsoid(shape, centre, semi_axes, turn, 1 + ragged.clip(-0.6, 0.6))
    arms = rng.integers(6, 10) if thin else rng.integers(3, 6) * (kind == "branched")
    for angle in turn + (np.arange(arms) + rng.uniform(-0.3, 0.3, arms)) * 2 * np.pi / (arms or 1):
        radius: float = rng.uniform(0.6, 0.9) if thin else unit * rng.uniform(1.8, 2.6)
        at, climb = centre.copy(), rng.normal(0, 0.12)
        for left in np.linspace(1, 0, int(unit * rng.uniform(18, 26) / 0.4)):
            angle += rng.normal(0, 0.04)
            at += 0.4 * np.array([climb, np.sin(angle), np.cos(angle)])
            _stamp(cell, at, radius if thin else radius * (0.5 + 0.5 * left))
    nucleus = _ellipsoid(shape, centre, (semi_axes * 0.7).clip(max=4.5 * unit), turn)
    if "two slices" in faults:
        first = int(centre[0] / VOXEL_SIZE[0])
        slices = np.isin(np.arange(shape[0]), (first, first + 1))[:, None, None]
        cell, nucleus = slices & cell.any(axis=0), slices & nucleus.any(axis=0)
    return cell, nucleus & cell


def _clump(cell: np.ndarray, rng: Generator) -> np.ndarray:
    """Return debris larger than the cell, anywhere that it overlaps the cell least in a few tries."""
    field = np.array(cell.shape) * VOXEL_SIZE
    volume = cell.sum() * np.prod(VOXEL_SIZE) * rng.uniform(1.3, 3)
    semi_axes = np.cbrt(volume / 4.19) * np.array([0.8, 1, 1.25])
    limit = 1 + 0.2 * smooth_noise(cell.shape, 5, rng).clip(-2, 2)
    tries = [
        _ellipsoid(cell.shape, field * rng.uniform((0.4, 0.1, 0.1), (0.6, 0.9, 0.9)), semi_axes, turn, limit)
        for turn in rng.uniform(0, np.pi, 8)
    ]
    return min(tries, key=lambda clump: (clump.any(axis=0) & cell.any(axis=0)).sum()) & ~cell


def _ellipsoid(
    shape: tuple[int, ...],
    centre: np.ndarray,
    semi_axes: np.ndarray,
    turn: float,
    limit: np.ndarray | float = 1,
) -> np.ndarray:
    """Lengths are in µm. The ellipsoid is turned about z; a varying `limit` roughens it."""
    grid = np.ogrid[: shape[0], : shape[1], : shape[2]]
    z, y, x = (at * size - middle for at, size, middle in zip(grid, VOXEL_SIZE, centre, strict=True))
    across, along = y * np.cos(turn) - x * np.sin(turn), y * np.sin(turn) + x * np.cos(turn)
    return (across / semi_axes[1]) ** 2 + (along / semi_axes[2]) ** 2 <= limit - (z / semi_axes[0]) ** 2


def _stamp(mask: np.ndarray, centre: np.ndarray, radius: float) -> None:
    low, high = (np.ceil((centre + reach) / VOXEL_SIZE).astype(int).clip(0) for reach in (-radius, radius))
    part = mask[tuple(map(slice, low, high))]
    part |= _ellipsoid(part.shape, centre - low * VOXEL_SIZE, np.full(3, radius), 0)

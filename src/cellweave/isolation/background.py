"""The smooth background of a stack, and its noise."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from cellweave.isolation.components import filled
from cellweave.isolation.masks import Mask
from cellweave.resample import nearest

_DEGREES = (0, 1, 2, 2, 3, 4, 4, 5, 6, 6)
_MOST_IN_Z = 3
_SAMPLES = 48  # along each axis


@dataclass(frozen=True)
class Background:
    """A level per slice, plus a polynomial in z, y and x that is too stiff to follow the edge of a cell."""

    coefficients: np.ndarray
    levels: np.ndarray

    def on(self, shape: tuple[int, ...], box: tuple[slice, ...] = (slice(None),) * 3) -> np.ndarray:
        """Return its values on a grid of `shape` that spans the stack, within `box`."""
        z, y, x = (
            _basis(side, terms - 1)[part].astype(np.float32)
            for side, terms, part in zip(shape, self.coefficients.shape, box, strict=True)
        )
        rows = y @ np.tensordot(z, self.coefficients.astype(np.float32), 1)
        rows[..., 0] += nearest(self.levels[:, None, None], (shape[0], 1, 1))[box[0], 0]
        return np.einsum("zyc,cx->zyx", rows, x.T.copy())  # BLAS would start threads for each slice


def fit_background(image: np.ndarray) -> tuple[Background, np.ndarray]:
    """Fit the background of a smoothed image; also return which voxels show it.

    Each round leaves out what stood above the last fit, then allows a higher degree. A glow is absorbed bit
    by bit from its flanks. An object with an edge has no flanks, and stays.
    """
    grid = tuple(slice(None, None, -(-side // _SAMPLES)) for side in image.shape)
    bases = [_basis(side, _DEGREES[-1])[part] for side, part in zip(image.shape, grid, strict=True)]
    levels = np.quantile(image[:, *grid[1:]], 0.08, axis=(1, 2))
    levelled = image - levels[:, None, None]
    values = levelled[grid]
    rim = np.append(levelled[:, [0, -1]], levelled[..., [0, -1]])  # a cell may fill most of the rest
    clear = levelled <= min(np.median(values), np.quantile(rim, 0.7))
    for degree in _DEGREES:
        background = Background(_least_squares(values, clear[grid], bases, degree), levels)
        residual = image - background.on(image.shape)
        raised = Mask.above(residual, 3 * spread(residual[grid][clear[grid]]) + 1e-3 * residual.max())
        objects = filled(raised.eroded().dilated()).dilated() | raised
        if objects.count() < 0.9 * image.size:
            clear = (~objects).array()
    return background, clear


def _least_squares(values: np.ndarray, known: np.ndarray, bases: list[np.ndarray], degree: int) -> np.ndarray:
    """Return the coefficients that fit the known voxels. The sums are taken one axis at a time."""

    def sums(weights: np.ndarray, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.einsum("za,zbc->abc", z, y.T @ (weights @ x))

    z, y, x = (basis[:, : degree + 1] for basis in bases)
    z = z[:, : min(_MOST_IN_Z + 1, len(z))]
    shape = z.shape[1], y.shape[1], x.shape[1]
    powers = np.argwhere(np.indices(shape).sum(axis=0) <= degree).T
    products = [(basis[:, :, None] * basis[:, None]).reshape(len(basis), -1) for basis in (z, y, x)]
    pairs = tuple(power[:, None] * count + power for power, count in zip(powers, shape, strict=True))
    # The penalty on high degrees keeps the fit calm where an object hides the background.
    stiffness = np.diag(1e-7 * (known.sum() + 1) * (powers.sum(axis=0) ** 4 + 1e-3))
    coefficients = np.zeros(shape)
    coefficients[*powers] = np.linalg.solve(
        sums(known, *products)[pairs] + stiffness, sums(values * known, z, y, x)[*powers]
    )
    return coefficients


def spread(values: np.ndarray) -> float:
    """Return the root mean square of values around 0, ignoring their largest hundredth."""
    squares = np.square(values.ravel()[:: values.size // 100_000 + 1], dtype=float)
    return float(np.sqrt(np.minimum(squares, np.quantile(squares, 0.99)).mean())) if squares.size else 0.0


def _basis(side: int, degree: int) -> np.ndarray:
    return legvander((np.arange(side) + 0.5) * 2 / side - 1, degree)

"""The smooth background of a stack, and its noise."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from cellweave.isolation.components import filled
from cellweave.isolation.masks import Mask

_DEGREES = (0, 1, 2, 2, 3, 4, 4, 5, 6, 6)
_MOST_IN_Z = 3
_SAMPLES = 20_000


@dataclass(frozen=True)
class Background:
    """A polynomial in z, y and x, which is too stiff to follow the edge of a cell."""

    coefficients: np.ndarray

    def on(self, shape: tuple[int, ...], box: tuple[slice, ...] = (slice(None),) * 3) -> np.ndarray:
        """Return its values on a grid of `shape` that spans the stack, within `box`."""
        z, y, x = (
            _basis(side, terms - 1)[part].astype(np.float32)
            for side, terms, part in zip(shape, self.coefficients.shape, box, strict=True)
        )
        return y @ np.tensordot(z, self.coefficients.astype(np.float32), 1) @ x.T


def fit_background(image: np.ndarray) -> tuple[Background, np.ndarray]:
    """Fit the background of a smoothed image; also return which voxels show it.

    Each round leaves out what stood above the last fit, then allows a higher degree. A glow is absorbed bit
    by bit from its flanks. An object with an edge has no flanks, and stays.
    """
    picks = np.random.default_rng(0).integers(image.size, size=min(_SAMPLES, 2 * image.size))
    where, values = np.unravel_index(picks, image.shape), image.ravel()[picks].astype(float)
    z, y, x = (_basis(side, max(_DEGREES))[at] for side, at in zip(image.shape, where, strict=True))
    powers = np.array(
        [p for p in np.ndindex(min(_MOST_IN_Z + 1, image.shape[0]), 7, 7) if sum(p) <= max(_DEGREES)]
    )
    terms = z[:, powers[:, 0]] * y[:, powers[:, 1]] * x[:, powers[:, 2]]
    clear = image <= np.quantile(values, 0.5)
    for degree in _DEGREES:
        used, known = powers.sum(axis=1) <= degree, clear[where]
        basis = terms[known][:, used]
        # The penalty on high degrees keeps the fit calm where an object hides the background.
        stiffness = np.diag(1e-7 * len(basis) * (powers[used].sum(axis=1) ** 4 + 1e-3))
        coefficients = np.zeros(powers.max(axis=0) + 1)
        coefficients[*powers[used].T] = np.linalg.solve(basis.T @ basis + stiffness, basis.T @ values[known])
        background = Background(coefficients)
        residual = image - background.on(image.shape)
        limit = 3 * spread(residual[where][known]) + 1e-3 * residual.max()
        objects = filled(Mask.above(residual, limit).eroded().dilated()).dilated() | Mask.above(
            residual, limit
        )
        if objects.count() < 0.9 * image.size:
            clear = (~objects).array()
    return background, clear


def spread(values: np.ndarray) -> float:
    """Return the root mean square of values around 0, ignoring their largest hundredth."""
    squares = np.square(values.ravel()[:: values.size // 100_000 + 1], dtype=float)
    return float(np.sqrt(np.minimum(squares, np.quantile(squares, 0.99)).mean())) if squares.size else 0.0


def _basis(side: int, degree: int) -> np.ndarray:
    return legvander((np.arange(side) + 0.5) * 2 / side - 1, degree)

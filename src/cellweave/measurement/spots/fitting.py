"""The likelihood-ratio test for a spot on an uneven background.

The patch around a place is fitted by least squares with each of many backgrounds, with and without a spot. A
background has any profile across a straight or curved line, so it can be an edge, a corner or a fibre.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from cellweave.measurement.spots.noise import Noise, covariance
from cellweave.measurement.spots.peaks import mirrored

# Lengths are in the standard deviation of the expected spot.
PATCH_SIGMAS = 5.1
_RADII, _DIRECTIONS = (20, 10, 6.2, 4.2), 16
# A wider spot and a sharp edge together would look like a blurred corner.
_WIDTHS, _SHIFTS = (0.75, 1.15), (-0.45, 0, 0.45)
# No background fits exactly, so a spot must be so many times the misfit, and the background's range.
_OVER_MISFIT, _OVER_RANGE = 8, 0.2
_SIMPLICITY = 36  # variances by which another background must fit better than a plane
_PIXELS_AT_ONCE = 150_000


@dataclass(frozen=True)
class _Models:
    rows: np.ndarray
    columns: np.ndarray
    """Where the patch's pixels lie, from its middle."""
    binning: tuple[np.ndarray, np.ndarray]
    """Along y and x, from those pixels to the fewer values that are fitted."""
    is_used: np.ndarray
    """Which of those values lie in the round patch."""
    whitening: np.ndarray
    """From those values to ones whose noise is independent and as large as `Noise.at`."""
    backgrounds: np.ndarray
    """By background, an orthonormal basis. The first is that of a plane, padded with zeros."""
    spots: np.ndarray
    """By background and shape of spot, the part of the spot that the background cannot fit, of length 1."""
    heights: np.ndarray
    """The height of each of those."""
    shapes: np.ndarray
    smoothed: np.ndarray
    """By shape, the share of its height that smoothing leaves."""


def fit_spots(
    planes: np.ndarray, points: np.ndarray, sigmas: np.ndarray, noise: Noise
) -> tuple[np.ndarray, np.ndarray]:
    """Return each spot's height after smoothing, and the root of the squared error that it takes away.

    The second is 0 where even the best fit is poor.
    """
    models, parts = _models(*sigmas.tolist(), noise.correlation), [np.empty((2, 0))]
    (to_y, to_x), step = models.binning, _PIXELS_AT_ONCE // (len(models.rows) * len(models.columns)) + 1
    for start in range(0, len(points), step):
        z, y, x = points[start : start + step].T[..., None, None]
        rows, columns = y + models.rows[:, None], x + models.columns
        pixels = planes[z, mirrored(rows, planes.shape[1]), mirrored(columns, planes.shape[2])]
        parts.append(_fit((to_y @ pixels @ to_x.T)[:, models.is_used], models, noise))
    contrast, evidence = np.hstack(parts)
    return contrast, evidence


def _fit(patches: np.ndarray, models: _Models, noise: Noise) -> np.ndarray:
    (count, size), each = patches.shape, np.arange(len(patches))
    white = (patches - patches.mean(axis=1, keepdims=True)) @ models.whitening

    def along(vectors: np.ndarray) -> np.ndarray:
        return (white @ vectors.reshape(-1, size).T).reshape(count, *vectors.shape[:2])

    without = np.square(white).sum(axis=1, keepdims=True) - np.square(along(models.backgrounds)).sum(axis=2)
    expected = np.square(noise.at(patches)).mean(axis=1)
    without[:, 0] -= _SIMPLICITY * expected
    gains = along(models.spots)
    errors = without - gains.max(axis=2).clip(0) ** 2
    best = errors.argmin(axis=1)
    shape, error = gains[each, best].argmax(axis=1), errors[each, best]
    gain = gains[each, best, shape].clip(0)
    height = gain * models.heights[best, shape]
    # Noise alone makes the error of a patch vary by about 30%.
    misfit = np.sqrt((error / (size - models.backgrounds.shape[1]) - 1.3 * expected).clip(0))
    low, high = np.quantile(patches - height[:, None] * models.shapes[shape], [0.05, 0.95], axis=1)
    is_good = (height > _OVER_MISFIT * misfit) & (height > _OVER_RANGE * (high - low))
    return np.array(
        [height * models.smoothed[shape], is_good * np.sqrt((without.min(axis=1) - error).clip(0))]
    )


@lru_cache(8)
def _models(sigma_y: float, sigma_x: float, correlation: float) -> _Models:
    (rows, to_y, y), (columns, to_x, x) = _bins(sigma_y), _bins(sigma_x)
    is_used = np.hypot(y[:, None], x) <= PATCH_SIGMAS
    y, x = (axis[is_used] for axis in np.meshgrid(y, x, indexing="ij"))
    shared = np.kron(*(bins @ covariance(correlation, bins.shape[1]) @ bins.T for bins in (to_y, to_x)))
    variances, axes = np.linalg.eigh(shared[np.ix_(is_used.ravel(), is_used.ravel())])
    # The finest detail of real noise is never as weak as that of blurred noise.
    whitening = axes / np.sqrt(variances.clip(0.03 * variances.max()))
    bases = list(_backgrounds(y, x))
    backgrounds = np.zeros((1 + len(bases), *bases[0].shape))
    backgrounds[0, :3] = np.linalg.qr((np.array([1 + 0 * y, y, x]) @ whitening).T).Q.T
    backgrounds[1:] = np.linalg.qr((np.array(bases) @ whitening).mT).Q.mT
    widths, down, across = np.array(list(product(_WIDTHS, _SHIFTS, _SHIFTS))).T[..., None]
    shapes = np.exp(-((y - down) ** 2 + (x - across) ** 2) / (2 * widths**2))
    spots = shapes @ whitening
    spots = spots - spots @ backgrounds.mT @ backgrounds
    heights = 1 / np.linalg.norm(spots, axis=2)
    return _Models(
        rows,
        columns,
        (to_y.astype(np.float32), to_x.astype(np.float32)),
        is_used,
        whitening.astype(np.float32),
        backgrounds.astype(np.float32),
        (spots * heights[..., None]).astype(np.float32),
        heights,
        shapes,
        (widths**2 / (widths**2 + 1))[:, 0],
    )


def _bins(sigma: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a patch's pixels along an axis, the matrix that averages them in bins, and the bins' places."""
    side = max(round(sigma / 1.1), 1)
    count = 2 * int(PATCH_SIGMAS * sigma / side) + 1
    pixels, bins = np.arange(count * side) - count * side // 2, np.eye(count).repeat(side, axis=1) / side
    return pixels, bins, bins @ pixels / sigma


def _backgrounds(y: np.ndarray, x: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a basis for each line, arc and corner in each direction."""
    for angle in np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS:
        across, along = y * np.sin(angle) + x * np.cos(angle), y * np.cos(angle) - x * np.sin(angle)
        arcs = [np.hypot(across + radius, along) for radius in _RADII]
        corner = across + np.logaddexp(along, -along)  # a right angle, rounded by blur
        for distance in ([across] if angle < np.pi else []) + [*arcs, corner]:
            # Any profile across the line, which may also change slowly along it.
            yield np.vstack(
                [_bumps(distance, 11), along * _bumps(distance, 5), along**2 * _bumps(distance, 2)]
            )


def _bumps(distance: np.ndarray, count: int) -> np.ndarray:
    middles, step = np.linspace(distance.min(), distance.max(), count, retstep=True)
    heights = np.exp(-(((distance - middles[:, None]) / step) ** 2))
    return heights / heights.sum(axis=0)

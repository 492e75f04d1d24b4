"""The noise of an image: how it grows with brightness, how far pixels share it, and hot pixels."""

import math
from dataclasses import dataclass, replace

import numba
import numpy as np

from cellweave.measurement.spots.peaks import around, mirrored

_SAMPLES, _LEAST_PER_LEVEL = 100_000, 400
_CORRELATIONS = np.linspace(0, 0.9, 46)
_MOST_TEXTURE = 2  # how many times the noise a mottled background may add up to
# Light spreads over more than a pixel, so a spot's neighbours get over a quarter of it.
_HOT, _HOT_PAIR = 3, 9


@dataclass(frozen=True)
class Noise:
    levels: np.ndarray
    variances: np.ndarray
    """Of a difference over four pixels, at those levels of brightness."""
    slope: float
    floor: float
    smoothed: float
    """The standard deviation after smoothing, as a multiple of `at`."""
    correlation: float
    """Between neighbouring pixels, as after deconvolution or resampling."""

    def at(self, level: np.ndarray) -> np.ndarray:
        """Return the standard deviation of the part of the noise that pixels do not share."""
        beyond = self.slope * (level - self.levels[-1]).clip(0)
        return np.sqrt(np.interp(level, self.levels, self.variances) + beyond).clip(self.floor)


def covariance(correlation: float, pixels: int) -> np.ndarray:
    """Return the noise's covariance along a row, in units of `Noise.at`, as if it had been blurred."""
    lags = np.subtract.outer(np.arange(pixels), np.arange(pixels))
    return correlation ** (lags**2) / (1 - correlation)


def measure_noise(
    planes: np.ndarray, smooth: np.ndarray, kernels: list[np.ndarray], radii: np.ndarray, floor: float
) -> Noise:
    """`smooth` is `planes` after `kernels` along y and x. Beyond `radii`, its noise is independent."""
    count = min(_SAMPLES, planes.size)
    chosen = np.sort(np.random.default_rng(0).choice(planes.size, count, False))
    points = np.column_stack(np.unravel_index(chosen, planes.shape))
    brightness, squares = smooth[*points.T], _differences(planes, points, 1) ** 2
    gains = [
        math.prod(math.sqrt(kernel @ covariance(correlation, len(kernel)) @ kernel) for kernel in kernels)
        for correlation in _CORRELATIONS
    ]
    white = Noise(*_by_brightness(brightness, squares), floor, gains[0], 0)
    if (gain := _gain_where_flat(smooth, points[:: count // 20_000 + 1], radii, white)) <= gains[0]:
        return white
    # Among crowded spots nothing is flat, but the darkest pixels still show how far they share their noise.
    dark = brightness <= np.quantile(brightness[squares > 0], 0.25)
    if squares[dark].any():
        ratio = np.abs(_differences(planes, points[dark], 2)).mean() / np.sqrt(squares[dark]).mean()
        gain = min(
            gain, _MOST_TEXTURE * np.interp(ratio, (1 - _CORRELATIONS**4) / (1 - _CORRELATIONS), gains)
        )
    correlation = _CORRELATIONS[np.abs(np.log(np.divide(gains, gain))).argmin()]
    return replace(white, smoothed=gain, correlation=float(correlation))


def _differences(planes: np.ndarray, points: np.ndarray, step: int) -> np.ndarray:
    """This difference over four pixels is as noisy as one, and blind to slopes and most edges."""
    z, y, x = points.T
    down, right = (
        np.where(at + step < side, at + step, mirrored(at - step, side))
        for at, side in zip((y, x), planes.shape[1:], strict=True)
    )
    return (planes[z, y, x] - planes[z, down, x] - planes[z, y, right] + planes[z, down, right]) / 2.0


def _by_brightness(brightness: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return some levels of brightness, the mean square at each, and its slope beyond the last."""
    order, groups = np.argsort(brightness), []
    while len(order):  # ever smaller groups towards the bright end, where voxels are few
        size = max(min(len(order) // 2, len(squares) // 8), _LEAST_PER_LEVEL)
        size = size if len(order) >= size + _LEAST_PER_LEVEL else len(order)
        groups.append(order[:size])
        order = order[size:]
    levels = np.array([brightness[group].mean(dtype=float) for group in groups])
    variances = np.array(
        [squares[g].clip(max=np.quantile(squares[g], 0.995)).mean(dtype=float) for g in groups]
    )
    middle = min(4, len(levels) - 1)
    slope = max(variances[-1] - variances[middle], 0) / ((levels[-1] - levels[middle]) or np.inf)

    return levels, variances, slope


def _gain_where_flat(smooth: np.ndarray, points: np.ndarray, radii: np.ndarray, white: Noise) -> float:
    """Return `Noise.smoothed` as it is where the image is flattest, or 0 if too little of it is noisy."""
    ring = around(smooth, points, radii)
    noise = white.at(level := ring.mean(axis=1))
    unevenness, residuals = ring.std(axis=1) / noise, (smooth[*points.T] - level) / noise
    is_noisy = noise > white.floor
    if is_noisy.sum() < _LEAST_PER_LEVEL:
        return 0
    flat = residuals[is_noisy & (unevenness <= np.quantile(unevenness[is_noisy], 0.25))]
    return 1.483 * np.median(np.abs(flat - np.median(flat))) / 1.04  # the ring adds 4%


@numba.njit(cache=True, nogil=True)
def mend_hot_pixels(raw: np.ndarray) -> None:
    """Lower each pixel, or pair, that is far above those beside it while they are hardly above the next."""
    depth, height, width = raw.shape
    for z in range(depth):
        plane = raw[z]
        for y in range(height):
            before, after = abs(y - 1), height - 1 - abs(height - 2 - y)
            for x in range(width):
                left, right = abs(x - 1), width - 1 - abs(width - 2 - x)
                a, b, c, d = plane[before, x], plane[after, x], plane[y, left], plane[y, right]
                value, least, high = plane[y, x], min(a, b, c, d), max(a, b, c, d)
                second = max(min(a, b), min(c, d), min(max(a, b), max(c, d)))
                if value - high > _HOT * (high - least) or value - second > _HOT_PAIR * (second - least):
                    low = plane[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3].min()
                    if value - second > _HOT_PAIR * (second - low) > 0:
                        plane[y, x] = second
                    elif value - high > _HOT * (high - low) > 0:
                        plane[y, x] = high

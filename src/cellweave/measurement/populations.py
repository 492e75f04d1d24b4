"""The threshold between a marker's negative and positive cells, if there are two such populations.

Intensities are skewed and sit on a camera's offset, so two normal distributions are fitted on each of several
scales, from logarithmic to linear. A fit counts if it beats every single population, has a valley between its
two peaks, and the brighter is clearly brighter.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, ndtr, ndtri

_MOST_VALUES = 1500
_OFFSETS = np.array([0.01, 0.04, 0.15, 0.6, 30])  # added before the logarithm, as shares of the values' range
_STARTS = (0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97)  # shares of negative cells from which a fit sets out
_ROUNDS = 40
_EVIDENCE = 6.0  # log-likelihood by which two populations must beat the best single one
_FREEDOM = 2.0  # log-likelihood that it costs to leave the plain logarithm, or the normal shape
_OVERLAP = 0.25  # the share of the smaller population that may lie on the wrong side
_VALLEY = 0.7  # cells at the threshold, as a share of the fewest that one population would have there
_LEAST_NEGATIVE = 0.02  # fewer dim objects than this are more likely debris than the negative cells
_FEW = 5  # cells
# How many times as bright the positive cells must be. A few may be outliers, and whole images differ by their
# exposure alone.
_CONTRAST, _CONTRAST_OF_FEW, _CONTRAST_OF_IMAGES = 1.15, 1.5, 3.0


@dataclass(frozen=True)
class _Fit:
    """Two normal distributions on one scale. Arrays hold the dimmer one first."""

    shares: np.ndarray
    means: np.ndarray
    sds: np.ndarray
    likelihood: float
    cut: float


def find_threshold(values: ArrayLike, images: ArrayLike | None = None) -> float | None:
    """Return the value above which cells are positive, or None unless they form two populations.

    The threshold lies where as many negative cells are expected above it as positive ones below it, so the
    share of positive cells is unbiased. `images` tells which image each value is from.
    """
    values = np.asarray(values, float)
    images = np.zeros(len(values), int) if images is None else np.unique(images, return_inverse=True)[1]
    images, values = images[np.isfinite(values)], values[np.isfinite(values)]
    if len(values) <= _FEW or not np.ptp(values):
        return None
    sample, splits = _sample(values), []
    span = np.ptp(np.quantile(sample, [0.01, 0.99])) or np.ptp(values)
    for likelihood, cut in _splits(sample, span):
        positive = values > (threshold := max(cut, values.min()))
        if smaller := min(positive.sum(), (~positive).sum()):
            sizes, bright = np.bincount(images), np.bincount(images, positive)
            within_images = np.minimum(bright, sizes - bright).sum() > 0.4 * smaller
            least = (
                (_CONTRAST if smaller >= _FEW else _CONTRAST_OF_FEW) if within_images else _CONTRAST_OF_IMAGES
            )
            if np.median(values[positive]) > least * np.median(values[~positive]):
                splits.append((within_images, likelihood, threshold))
    if not splits:
        return None
    # With more than two peaks, the likeliest fit may only part one narrow peak from all the others.
    splits = [split for split in splits if split[0] == max(splits)[0]]
    scaled = np.log(sample - sample[0] + 0.1 * span)
    explained = np.array([_explained(scaled, sample > threshold) for *_, threshold in splits])
    threshold = max(compress(splits, explained >= 0.7 * explained.max()))[2]
    # In an empty gap, the middle is safest for cells that are corrected later.
    below, above = values[values <= threshold].max(), values[values > threshold].min()
    return float(np.sqrt(below * above) if below > 0 else (below + above) / 2)


def _sample(values: np.ndarray) -> np.ndarray:
    """Return evenly spaced ranks. Values clipped at zero are no peak, so they are spread out below it."""
    values, count = np.sort(values), min(len(values), _MOST_VALUES)
    if (tied := np.count_nonzero(values == values[0])) > 2:
        spread = (np.median(values[tied : 2 * tied]) - values[tied]) / ndtri(0.75)
        values[:tied] += spread * ndtri((np.arange(tied) + 0.5) / (2 * tied))
    return values[((np.arange(count) + 0.5) * len(values) / count).astype(int)]


def _splits(sample: np.ndarray, span: float) -> Iterator[tuple[float, float]]:
    """Yield the log-likelihood and the threshold of each fit that shows two populations."""
    costs = dict.fromkeys(_OFFSETS * span - sample[0], _FREEDOM) | ({0.0: 0.0} if sample[0] > 0 else {})
    single = max(_one_population(np.log(sample + offset)) - cost for offset, cost in costs.items())
    for offset, cost in costs.items():
        scaled = np.log(sample + offset)
        for fit in _two_populations(scaled):
            if _has_valley(fit, scaled):
                likelihood = max(fit.likelihood, _apart(scaled, fit.cut) - 2 * _FREEDOM) - cost
                if likelihood > single + _EVIDENCE:
                    yield likelihood, np.exp(fit.cut) - offset


def _one_population(scaled: np.ndarray) -> float:
    """Return the log-likelihood of the raw values under one peak, which may be pointed, normal or flat."""
    powers = np.array([1, 2, 4, 16])
    centres = [np.median(scaled), scaled.mean(), scaled.mean(), (scaled[0] + scaled[-1]) / 2]
    distances = np.abs(scaled[:, None] - centres) + 1e-9
    widths = (powers * (distances**powers).mean(axis=0)) ** (1 / powers)
    each = np.log(powers / (2 * widths)) - gammaln(1 / powers) - 1 / powers
    return float((len(scaled) * each - _FREEDOM * (powers != 2)).max() - scaled.sum())


def _apart(scaled: np.ndarray, cut: float) -> float:
    """Return the log-likelihood with one such peak on either side of a cut, for peaks that are not normal."""
    sides = scaled[scaled <= cut], scaled[scaled > cut]
    if min(map(len, sides)) < _FEW:
        return -np.inf
    return sum(_one_population(side) + len(side) * np.log(len(side) / len(scaled)) for side in sides)


def _two_populations(scaled: np.ndarray) -> Iterator[_Fit]:
    """Fit by expectation-maximisation, from several starts at once. `scaled` is sorted."""
    count = len(scaled)
    starts = np.append(np.multiply(_STARTS, count).astype(int), np.diff(scaled).argmax() + 1)
    bright = (np.arange(count) >= np.unique(starts.clip(1, count - 1))[:, None]).astype(float)
    for _ in range(_ROUNDS):
        weights = np.stack([1 - bright, bright])
        sizes = weights.sum(axis=2) + 1e-9
        means = weights @ scaled / sizes
        squares = (scaled - means[..., None]) ** 2
        sums = (weights * squares).sum(axis=2)
        # A few cells borrow the spread of the rest, or any two alike would be a very likely population.
        variances = (sums + 2 * sums.sum(axis=0) / count) / (sizes + 2) + 1e-4 * scaled.var() + 1e-18
        heights = sizes / count / np.sqrt(2 * np.pi * variances)
        densities = heights[..., None] * np.exp(-0.5 * (squares / variances[..., None]).clip(max=600))
        bright = densities[1] / densities.sum(axis=0)
    likelihoods = np.log(densities.sum(axis=0)).sum(axis=1) - scaled.sum()
    for share, mean, sd, likelihood in zip(
        sizes.T / count, means.T, variances.T**0.5, likelihoods, strict=True
    ):
        if mean[0] < mean[1]:
            cuts = np.linspace(mean[0], mean[1], 401)[1:-1]
            errors = share[0] * ndtr((mean[0] - cuts) / sd[0]), share[1] * ndtr((cuts - mean[1]) / sd[1])
            yield _Fit(share, mean, sd, likelihood, cuts[np.maximum(*errors).argmin()])


def _has_valley(fit: _Fit, scaled: np.ndarray) -> bool:
    low, high = fit.means
    misplaced = fit.shares[1] * ndtr((fit.cut - high) / fit.sds[1])
    if misplaced > _OVERLAP * fit.shares.min() or fit.shares[0] < max(_LEAST_NEGATIVE, 1.5 / len(scaled)):
        return False
    # Between two places, the density of one (log-concave) population is at least their geometric mean.
    way, reach = (fit.cut - low) / (high - low), 0.5 * min(fit.cut - low, high - fit.cut)
    dim, between, bright = (np.count_nonzero(abs(scaled - at) <= reach) for at in (low, fit.cut, high))
    return bool(between < _VALLEY * dim ** (1 - way) * bright**way)


def _explained(scaled: np.ndarray, bright: np.ndarray) -> float:
    """Return the variance between the two sides of a threshold, as in Otsu's method."""
    return float(bright.var() * (scaled[bright].mean() - scaled[~bright].mean()) ** 2)

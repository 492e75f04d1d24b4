"""How far a figure from a sample may be from the true one."""

import numpy as np
from numpy.typing import ArrayLike

_Z_95 = 1.959963984540054


def wilson(successes: ArrayLike, trials: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds of the 95% Wilson interval; NaN without trials."""
    k, n = np.asarray(successes), np.where(np.asarray(trials) > 0, trials, np.nan)
    centre, reach = k + _Z_95**2 / 2, _Z_95 * np.sqrt(k * (n - k) / n + _Z_95**2 / 4)
    low, high = ((centre + sign * reach) / (n + _Z_95**2) for sign in (-1, 1))
    return low.clip(0, 1), high.clip(0, 1)


def welch(sample: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the difference of two means, and the bounds of its 95% interval, which allows unequal spreads.

    Each argument holds the size, the mean and the standard deviation. The bounds need two values in each.
    """
    from scipy.special import stdtrit  # slow to import

    (n, mean, sd), (n0, mean0, sd0) = sample, reference
    variance, variance0 = sd**2 / n, sd0**2 / n0
    with np.errstate(invalid="ignore", divide="ignore"):
        freedom = (variance + variance0) ** 2 / (variance**2 / (n - 1) + variance0**2 / (n0 - 1))
    reach = stdtrit(freedom, 0.975) * np.sqrt(variance + variance0)
    return mean - mean0, mean - mean0 - reach, mean - mean0 + reach


def hedges_g(sample: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the difference in pooled standard deviations, less its bias, and its 95% interval.

    The arguments are as for `welch`. The interval comes from the noncentral t distribution.
    """
    from scipy.special import nctdtrinc  # slow to import

    (n, mean, sd), (n0, mean0, sd0) = sample, reference
    freedom, scale = n + n0 - 2, np.sqrt(1 / n + 1 / n0)
    pooled = np.sqrt(((n - 1) * sd**2 + (n0 - 1) * sd0**2) / np.maximum(freedom, 1))
    d = (mean - mean0) / np.where(pooled > 1e-9 * np.abs(mean), pooled, np.nan)  # less is rounding error
    low, high = (nctdtrinc(freedom, share, d / scale) * scale for share in (0.975, 0.025))
    return d * (1 - 3 / (4 * freedom - 1)), low, high

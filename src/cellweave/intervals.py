"""How far a share that was counted in a sample may be from the true one."""

import numpy as np
from numpy.typing import ArrayLike

_Z_95 = 1.959963984540054


def wilson(successes: ArrayLike, trials: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds of the 95% Wilson interval; NaN without trials."""
    k, n = np.asarray(successes), np.where(np.asarray(trials) > 0, trials, np.nan)
    centre, reach = k + _Z_95**2 / 2, _Z_95 * np.sqrt(k * (n - k) / n + _Z_95**2 / 4)
    low, high = ((centre + sign * reach) / (n + _Z_95**2) for sign in (-1, 1))
    return low.clip(0, 1), high.clip(0, 1)

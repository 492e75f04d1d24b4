"""The two threshold searches: minimum error (T1) and topological stable state (T2)."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numba
import numpy as np

from cellweave.isolation.sweep import count_objects
from cellweave.threads import in_threads, shares

_TINY = 1e-6
_STABLE = 0.01


@dataclass(frozen=True)
class Threshold:
    """A chosen threshold, with the evidence for it."""

    value: float
    """In the image's own units. Foreground is strictly above it."""
    rule: str
    level: int | None = None
    """On the scale 0 to 255 that was searched."""
    at_limit: bool = False
    """Whether it is the first or last candidate."""
    curve: dict[str, list[float]] = field(default_factory=dict)
    """The candidates as "t", in the image's units, with "J", or with "n" and "f"."""


class Levels:
    """A volume on the scale 0 to 255: 8-bit data as it is, other data from its minimum to its maximum."""

    def __init__(self, volume: np.ndarray) -> None:
        self.whole_numbers = volume.dtype.kind != "f"
        self.low, self.span, self.array = 0.0, 255.0, volume
        if volume.dtype != np.uint8:
            self.low = float(volume.min())
            self.span = float(volume.max()) - self.low or 1.0
            self.array = _rescale(volume.ravel(), self.low, self.span).reshape(volume.shape)

    @cached_property
    def histogram(self) -> np.ndarray:
        flat = self.array.ravel()
        tables = in_threads(lambda part: _histograms(flat[slice(*part)]), shares(flat.size))
        return np.concatenate(tables)[:, :256].sum(axis=0, dtype=np.int64)

    def intensity(self, level: int) -> float:
        """Return the intensity above which voxels are above `level`."""
        edge = (level + 0.5) * self.span / 255
        if not self.whole_numbers:
            return self.low + edge
        below = math.floor(edge)
        return int(self.low) + below - (round(below * 255 / self.span) > level)

    def threshold(self, level: int, rule: str, candidates: range, **curves: np.ndarray) -> Threshold:
        curve = {"t": list(map(self.intensity, candidates))} | {k: v.tolist() for k, v in curves.items()}
        return Threshold(self.intensity(level), rule, level, level in (candidates[0], candidates[-1]), curve)


def minimum_error(levels: Levels, candidates: range) -> Threshold:
    """T1: the threshold at which two normal distributions fit best (Kittler and Illingworth, 1986).

    With P the share of voxels up to t, and s0 and s1 the standard deviations below and above it,
    J = P ln(s0 / P) + (1 - P) ln(s1 / (1 - P)). The lowest local minimum wins, or else the lowest J.
    """
    # Python's integers keep the sums exact, so that candidates which split alike get the very same J.
    counts = levels.histogram.tolist()
    sums = [list(accumulate(n * value**power for value, n in enumerate(counts))) for power in range(3)]

    def cost(n: int, first: int, second: int) -> float:
        share = n / sums[0][-1]
        spread = math.sqrt(n * second - first**2) / n if n else 0
        return share * math.log(spread / share) if min(share, spread) >= _TINY else math.nan

    j = np.array([cost(*(s[t] for s in sums)) + cost(*(s[-1] - s[t] for s in sums)) for t in candidates])
    points = np.flatnonzero(np.diff(j, prepend=np.nan) != 0)
    minima = points[1:-1][(j[points[1:-1]] < j[points[:-2]]) & (j[points[1:-1]] < j[points[2:]])]
    if minima.size:
        level, rule = candidates[minima[j[minima].argmin()]], "interior minimum"
    elif np.isfinite(j).any():
        level, rule = candidates[np.nanargmin(j)], "lowest J"
    else:
        level, rule = 0, "J undefined"
    return levels.threshold(level, rule, candidates, J=j)


def stable_state(levels: Levels, candidates: range, min_size: int) -> Threshold:
    """T2: the threshold at which the number of large objects stops changing (Pikaz and Averbuch, 1996).

    n counts the components above `min_size` voxels, and f the foreground. dn and df are their relative falls
    to the next candidate. The least df wins where both are small, or else the place where dn bends least.
    """
    thresholds = np.array(candidates)
    f = levels.array.size - levels.histogram.cumsum()[thresholds]
    n = count_objects(levels.array, thresholds, f, min_size)
    dn = np.where((n[:-1] > 0) & (n[:-1] >= n[1:]), -np.diff(n) / np.maximum(n[:-1], 1), np.nan)
    df = np.where(f[:-1] > 0, -np.diff(f) / np.maximum(f[:-1], 1), np.nan)
    stable, bend = np.flatnonzero((dn < _STABLE) & (df < _STABLE)), np.abs(np.diff(dn))
    if stable.size:
        index, rule = stable[df[stable].argmin()], "stable state"
    elif np.isfinite(bend).any():
        index, rule = np.nanargmin(bend) + 1, "steadiest change"
    else:
        index, rule = 0, "first candidate"
    return levels.threshold(candidates[index], rule, candidates, n=n, f=f)


@numba.njit(cache=True, nogil=True)
def _rescale(values: np.ndarray, low: float, span: float) -> np.ndarray:
    levels = np.empty(values.size, np.uint8)
    for i in range(values.size):
        levels[i] = np.int32(np.rint((values[i] - low) * 255 / span))
    return levels


@numba.njit(cache=True, nogil=True)
def _histograms(levels: np.ndarray) -> np.ndarray:
    # With one table, each count in a dark image would wait for the one before it.
    tables = np.zeros((8, 264), np.uint32)
    groups = levels[: levels.size // 8 * 8].reshape(-1, 8)
    for i in range(len(groups)):
        for k in range(8):
            tables[k, groups[i, k]] += 1
    for level in levels[groups.size :]:
        tables[0, level] += 1
    return tables

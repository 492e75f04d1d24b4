"""Small charts as inline SVG."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from cellweave.report.page import readable, render

LEFT, RIGHT, TOP, BOTTOM = 52, 344, 10, 186
_MOST_DOTS = 2000


@dataclass(frozen=True)
class Axis:
    """Maps values between the first and last tick to pixels."""

    ticks: np.ndarray
    start: float
    stop: float
    is_logarithmic: bool = False

    @classmethod
    def around(cls, values: ArrayLike, start: float, stop: float, whole: bool = False) -> Axis:
        finite = np.asarray(values, float)[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
        span = high - low or abs(high) or 1
        steps = 10 ** np.floor(np.log10(span / 5)) * np.array([1, 2, 5, 10])
        size = max(steps[np.argmax(span / steps <= 5)], whole)
        first = np.floor(low / size + 1e-9)
        return cls(np.arange(first, max(np.ceil(high / size - 1e-9), first + 1) + 1) * size, start, stop)

    @classmethod
    def logarithmic(cls, low: float, high: float, start: float, stop: float) -> Axis:
        if high >= 300 * low:
            powers = cls.around(np.log10([low, high]), start, stop, whole=True).ticks
            return cls(10**powers, start, stop, True)
        powers = 10 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        ticks = np.outer(powers, [1, 2, 5] if high < 40 * low else [1, 3]).ravel()
        first, last = max(np.searchsorted(ticks, low, "right") - 1, 0), np.searchsorted(ticks, high)
        return cls(ticks[first : last + 1], start, stop, True)

    def __call__(self, values: ArrayLike) -> np.ndarray:
        values, ends = np.asarray(values, float), self.ticks[[0, -1]]
        if self.is_logarithmic:
            values, ends = np.log(values.clip(ends[0])), np.log(ends)
        return np.interp(values, ends, [self.start, self.stop]).round(1)


def histogram(
    values: ArrayLike,
    title: str,
    x_label: str,
    y_label: str = "count",
    span: tuple[float, float] | None = None,
) -> Markup:
    """Draw how values are distributed, from zero or over `span`. NaN is left out."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    whole = np.asarray(values).dtype.kind in "iu"
    limits: ArrayLike = span or (finite.min(initial=0), finite.max(initial=0) + whole)
    x = Axis.around(limits, LEFT, RIGHT, whole)
    # Whole numbers need bins of a whole width, or some bins would hold more of them than others.
    parts = [k for k in (10, 5, 4, 2, 1) if not whole or (x.ticks[1] - x.ticks[0]) % k == 0]
    bins = (len(x.ticks) - 1) * next(k for k in parts if k < 10 or finite.size >= 200)
    return _bars(finite, x, bins, title, x_label, y_label)


def cut_histogram(values: np.ndarray, cut: float | None, title: str, x_label: str, y_label: str) -> Markup:
    """Draw finite intensities with a threshold. The axis is logarithmic if they span a wide range."""
    ends = np.append(np.quantile(values, [0.001, 0.999]), [] if cut is None else cut)
    low, high = ends.min(), ends.max()
    x = Axis.logarithmic(low, high, LEFT, RIGHT) if 0 < 4 * low < high else Axis.around(ends, LEFT, RIGHT)
    bins = int(np.clip(3 * np.sqrt(len(values)), 20, 60))
    return _bars(values, x, bins, title, x_label, y_label, cut=cut)


def _bars(
    values: np.ndarray, x: Axis, bins: int, title: str, x_label: str, y_label: str, **marks: Any
) -> Markup:
    first, last = x.ticks[[0, -1]]
    edges = (np.geomspace if x.is_logarithmic else np.linspace)(first, last, bins + 1)
    counts = np.histogram(values.clip(first, last), edges)[0]
    y = Axis.around(np.append(counts, 0), BOTTOM, TOP, whole=True)
    bars = [
        (x(low), y(count), round(x(high) - x(low) - 1, 1), f"{readable(low)} to {readable(high)}: {count}")
        for low, high, count in zip(edges, edges[1:], counts, strict=False)
        if count
    ]
    return _chart(title, x, y, x_label, y_label, bars=bars, **marks)


def scatter(
    xs: ArrayLike,
    ys: ArrayLike,
    title: str,
    x_label: str,
    y_label: str,
    y_span: tuple[float, float] | None = None,
) -> Markup:
    """Draw a dot per pair of values; of very many, an even sample."""
    points = np.column_stack([xs, ys]).astype(float)
    points = points[np.isfinite(points).all(axis=1)]
    x = Axis.around([0, *points[:, 0]], LEFT, RIGHT)
    y = Axis.around(y_span or points[:, 1], BOTTOM, TOP)
    points = points[:: len(points) // _MOST_DOTS + 1]
    return _chart(title, x, y, x_label, y_label, dots=zip(x(points[:, 0]), y(points[:, 1]), strict=True))


def lines(xs: ArrayLike, series: Mapping[str, ArrayLike], title: str, x_label: str, y_label: str) -> Markup:
    """Draw a line for each named series of values at `xs`, with a legend if there are several."""
    at, values = np.asarray(xs), np.array(list(series.values()))
    x = Axis.around(at, LEFT, RIGHT, whole=at.dtype.kind in "iu")
    y = Axis.around([0, *values.ravel()], BOTTOM, TOP, whole=values.dtype.kind in "iu")
    paths = {
        name: " ".join(f"{a},{b}" for a, b in zip(x(at), y(row), strict=True) if np.isfinite(b))
        for name, row in zip(series, values, strict=True)
    }
    return _chart(title, x, y, x_label, y_label, lines=paths)


def _chart(title: str, x: Axis, y: Axis, x_label: str, y_label: str, **marks: Any) -> Markup:
    marks = {"bars": [], "dots": [], "lines": {}, "cut": None} | marks
    return render("chart.html", title=title, x=x, y=y, x_label=x_label, y_label=y_label, **marks)

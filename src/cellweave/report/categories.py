"""Charts whose x axis is a list of names: steps, recipes or groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from cellweave.report.charts import BOTTOM, LEFT, RIGHT, TOP, Axis
from cellweave.report.page import readable, render

_MOST_DOTS = 150  # per name
_MOST_LETTERS = 14
_POWERS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def profiles(names: Sequence[str], series: Mapping[str, ArrayLike], title: str, y_label: str) -> Markup:
    """Draw a line per series on a logarithmic axis. Counts below 1 are drawn at 1."""
    logs = {name: np.log10(np.maximum(values, 1)) for name, values in series.items()}
    x, y = _places(names), Axis.around(np.concatenate([*logs.values()]), BOTTOM, TOP, whole=True)
    lines = {name: " ".join(f"{a},{b}" for a, b in zip(x, y(row), strict=True)) for name, row in logs.items()}
    ticks = ["10" + f"{tick:.0f}".translate(_POWERS) for tick in y.ticks]
    return _chart(title, names, y, y_label, ticks=ticks, lines=lines, legend=list(series))


def strips(groups: Mapping[str, ArrayLike], title: str, y_label: str, span: Sequence[float] = (0,)) -> Markup:
    """Draw each name's values as dots, with a bar at their mean. The axis includes `span`."""
    samples = [np.sort(np.asarray(values, float)[np.isfinite(values)]) for values in groups.values()]
    y = Axis.around(np.concatenate([span, *samples]), BOTTOM, TOP)
    half = min(0.35 * (RIGHT - LEFT) / max(len(groups), 1), 24)
    dots: list[tuple[float, float]] = []
    means = []
    for x, values in zip(_places([*groups]), samples, strict=True):
        shown = values[np.linspace(0, len(values) - 1, min(len(values), _MOST_DOTS)).round().astype(int)]
        jitter = (np.arange(len(shown)) * 0.618 + 0.5) % 1 - 0.5
        dots += zip((x + 1.5 * half * jitter).round(1), y(shown), strict=True)
        means += [(round(x - half, 1), round(x + half, 1), y(values.mean()))] if values.size else []
    return _chart(title, [*groups], y, y_label, dots=dots, means=means)


def intervals(
    names: Sequence[str],
    series: Mapping[str, ArrayLike],
    title: str,
    y_label: str,
    span: Sequence[float] = (0, 1),
) -> Markup:
    """Draw a row (low, estimate, high) per name for each series. The axis includes `span`."""
    y = Axis.around(np.concatenate([span, *map(np.ravel, series.values())]), BOTTOM, TOP)
    whiskers = [
        (number, x + 7 * (number - (len(series) - 1) / 2), *y(row))
        for number, rows in enumerate(series.values())
        for x, row in zip(_places(names), np.asarray(rows, float), strict=True)
        if np.isfinite(row).all()
    ]
    return _chart(title, names, y, y_label, whiskers=whiskers, legend=list(series))


def _shortened(names: Sequence[str]) -> list[str]:
    """Cut long names down to a stretch that still tells them apart: their start, their end, or between."""
    last = max(map(len, names), default=0) - _MOST_LETTERS
    for start in (0, last, *range(1, last)):
        cut = [_stretch(name, min(start, max(len(name) - _MOST_LETTERS, 0))) for name in names]
        if len(set(cut)) == len(set(names)):
            return cut
    return [
        f"{name[: _MOST_LETTERS // 2]}…{name[-_MOST_LETTERS // 2 :]}" if name[_MOST_LETTERS:] else name
        for name in names
    ]


def _stretch(name: str, start: int) -> str:
    stop = start + _MOST_LETTERS
    return "…" * (start > 0) + name[start:stop] + "…" * (stop < len(name))


def _places(names: Sequence[str]) -> np.ndarray:
    return (LEFT + (np.arange(len(names)) + 0.5) * (RIGHT - LEFT) / max(len(names), 1)).round(1)


def _chart(title: str, names: Sequence[str], y: Axis, y_label: str, **marks: Any) -> Markup:
    nothing: dict[str, Any] = {"lines": {}, "dots": [], "means": [], "whiskers": [], "legend": []}
    return render(
        "categories.html",
        title=title,
        names=list(zip(names, _shortened(names), _places(names), strict=True)),
        slanted=max(map(len, names), default=0) * len(names) > 40,
        left=LEFT,
        right=RIGHT,
        y=y,
        y_label=y_label,
        **nothing | {"ticks": list(map(readable, y.ticks))} | marks,
    )

"""A batch's groups side by side: a figure, a table and a sentence for each measurement."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy.ndimage import gaussian_filter1d

from cellweave.io.samples.design import Design
from cellweave.measurement.groups import LAYERS
from cellweave.report import categories
from cellweave.report.charts import Axis
from cellweave.report.page import Section, readable, render
from cellweave.surfaces.colours import type_colours
from cellweave.words import counted

_LEFT, _TOP, _BOTTOM = 64, 12, 262  # pixels
_CELLS_DRAWN = 300  # per group
_MOST_MARKS = 400_000  # in all figures, which keeps the page under about 8 MB
_MOST_SERIES = 6  # groups that colours can tell apart
_LETTERS = 14  # in a line of a group's name
_SHARES = re.compile(r"positive_.*|type_\d+|touches_.*|no_nucleus|several_nuclei|stray_nucleus")
_FIRST = re.compile(r"positive_(?!.*_in_layer_).*|type_\d+|spots_.*")


@dataclass(frozen=True, eq=False)
class Comparison:
    design: Design
    table: pd.DataFrame
    """From `compare_groups`."""
    means: pd.DataFrame
    """A row per (group, unit), and a column per measurement."""
    cells: pd.DataFrame
    """The measurements of a random sample of objects, by group."""
    pools_time: bool


def group_sections(comparison: Comparison, noun: str) -> Iterator[Section]:
    """Yield the comparison of every measurement, with markers first, and where the positive objects lie."""
    design, means = comparison.design, comparison.means
    tables = dict(list(comparison.table.groupby("measurement", sort=False)))
    names = sorted(
        tables, key=lambda name: (not _FIRST.fullmatch(name), name not in ("volume_um3", "area_um2"))
    )
    marks = 5 * len(means) + (_CELLS_DRAWN + 100) * len(means.index.unique(0))
    shown = names[: max(_MOST_MARKS // marks, 4)]
    cells = dict(list(comparison.cells.groupby(level=0, sort=False).head(_CELLS_DRAWN).groupby(level=0)))
    panels = {_title(name): _panel(name, tables[name], means[name], cells, design, noun) for name in shown}
    text = (
        f"Small dots are a sample of the {noun}. Each large dot is the mean of one {design.unit}. "
        f"Only those count, as {noun} of the same {design.unit} are not independent. Bars are the mean "
        "and its 95% interval. The p values are not corrected for the number of measurements and groups."
    )
    if comparison.pools_time:
        text += (
            " All time points of an image are pooled, and objects are counted per time point. "
            "To compare the groups at one, run `cellweave measure` on this batch with `--time N`."
        )
    if len(shown) < len(names):
        text += f" groups.csv has {len(names) - len(shown):,} further measurements."
    yield Section("Groups", text, body=render("groups.html", panels=panels))
    figures = [
        _by_layer(name, [tables.get(f"{name}_in_layer_{layer}") for layer in LAYERS])
        for name in names
        if f"{name}_in_layer_2" in tables
    ]
    if figures and len(means.index.unique(0)) <= _MOST_SERIES:
        text = "Layer 1 is the surface of the tissue. The list above has the test for each layer."
        yield Section("Where the positive objects lie", text, figures=figures)


def _title(name: str) -> str:
    if name == "objects":
        return "objects per image"
    for pattern, words in (
        (r"^positive_(.*?)(_in_layer_.*)?$", r"\1 positive\2"),
        (r"_um3$", " (µm³)"),
        (r"_um2$", " (µm²)"),
        (r"_um$", " (µm)"),
    ):
        name = re.sub(pattern, words, name)
    return name.replace("_", " ")


def _panel(
    name: str,
    rows: pd.DataFrame,
    means: pd.Series,
    cells: Mapping[Any, pd.DataFrame],
    design: Design,
    noun: str,
) -> dict[str, Any]:
    is_share = bool(_SHARES.fullmatch(name))
    scale, label = (100, f"{_title(name)} (% of {noun})") if is_share else (1, _title(name))
    figures = ["mean", "low", "high", "difference", "difference_low", "difference_high"]
    rows = rows.assign(**{column: rows[column] * scale for column in figures})
    if is_share:
        rows[["low", "high"]] = rows[["low", "high"]].clip(0, 100)
    drawn = (
        {}
        if is_share
        else {group: own[name].dropna().to_numpy() for group, own in cells.items() if name in own}
    )
    records = rows.to_dict("records")
    return {
        "figure": _figure(label, records, means.dropna() * scale, drawn, design.unit),
        "unit": design.unit,
        "control": design.control,
        "suffixes": ("%", " points") if is_share else ("", ""),
        "rows": records,
        "sentences": [
            _sentence(row, design, " points" * is_share) for row in records if row["group"] != design.control
        ],
    }


def _sentence(row: Mapping[Any, Any], design: Design, suffix: str) -> str:
    group, control = row["group"], design.control
    if pd.isna(row["difference"]):
        return f"{group} cannot be compared with {control}: one of them has no value."
    if pd.isna(row["p"]):
        cause = f"that needs values that differ, from at least {counted(2, design.unit + 's')} in each group"
        return f"{group} has no interval against {control}: {cause}."
    if row["difference_low"] <= 0 <= row["difference_high"]:
        return f"{group} does not differ clearly from {control}. That does not show that they are alike."
    way = "higher" if row["difference"] > 0 else "lower"
    return f"{group} is {readable(abs(row['difference']))}{suffix} {way} than {control}."


def _figure(
    label: str, rows: list[dict[Any, Any]], means: pd.Series, cells: Mapping[Any, np.ndarray], unit: str
) -> Markup:
    """Draw objects, units and intervals as an SVG that also stands alone, without the page's styles."""
    every = np.concatenate([[], *cells.values()])
    span = np.quantile(every, [0.005, 0.995]) if len(every) else [0]
    bounds = [row[end] for row in rows if row["units"] > 2 for end in ("low", "high")]
    y, step = Axis.around([*span, *means, *bounds], _BOTTOM, _TOP), max(330 // len(rows), 104)
    units = means.index.unique(1)
    are_shared = len(units) < len(means) and len(units) < 8
    colours = [tuple(rgb) for rgb in np.rint(255 * type_colours(7)[1:]).astype(int).tolist()]
    of_group: dict[str, dict[str, float]] = {}
    for (group, name), mean in zip(means.index, means, strict=True):
        of_group.setdefault(group, {})[name] = mean
    columns = []
    for number, row in enumerate(rows):
        x, own = _LEFT + (number + 0.5) * step, of_group.get(row["group"], {})
        values = cells.get(row["group"], np.empty(0))
        heights = y(values[(values >= y.ticks[0]) & (values <= y.ticks[-1])])
        places = np.rint([x + 38 * _spread(heights), heights]).astype(int).T.tolist()
        dots = zip(
            x + np.linspace(-1, 1, len(own)) * min(9 * (len(own) - 1), 30),
            y(list(own.values())),
            own.items(),
            strict=True,
        )
        columns.append(
            row
            | {
                "x": x,
                "lines": _wrapped(row["group"]),
                "cells": "".join(f"M{across} {down}h0" for across, down in places),
                "dots": [
                    (
                        round(across, 1),
                        down,
                        colours[units.get_loc(name) * are_shared],
                        f"{name}: {readable(mean)}",
                    )
                    for across, down, (name, mean) in dots
                ],
                "count": counted(row["units"], unit + "s"),
            }
        )
    return render(
        "superplot.html",
        label=label,
        y=y,
        left=_LEFT,
        right=_LEFT + step * len(rows),
        columns=columns,
        lines=max(len(_wrapped(row["group"])) for row in rows),
    )


def _spread(heights: np.ndarray) -> np.ndarray:
    """Scatter dots from -1 to 1, the more widely the more of them lie at that height."""
    rows = heights.astype(int)
    crowding = gaussian_filter1d(np.bincount(rows, minlength=_BOTTOM).astype(float), 7)[rows]
    return (np.arange(len(heights)) * 0.618 % 1 * 2 - 1) * crowding / crowding.max(initial=1e-9)


def _wrapped(name: str) -> list[str]:
    """Break a name into lines, and leave nothing out: groups often differ only in a few letters."""
    marked = re.sub(r"([_/])", "\\1\t", name)
    return [
        line.replace("\t", "")
        for line in textwrap.wrap(marked, _LETTERS, expand_tabs=False, replace_whitespace=False)
    ]


def _by_layer(name: str, tables: list[pd.DataFrame | None]) -> Markup:
    layers = {
        layer: table.set_index("group")
        for layer, table in zip(LAYERS, tables, strict=True)
        if table is not None
    }
    # The deepest layers may hold only a few objects.
    layers = {layer: table for layer, table in layers.items() if table["low"].notna().any()} or layers
    joint = pd.concat(layers)
    # A group of one unit still shows its mean.
    bounds = (
        joint[["low", "mean", "high"]].apply(lambda column: column.fillna(joint["mean"])).clip(0, 1) * 100
    )
    series = {str(group): rows.to_numpy() for group, rows in bounds.groupby(level=1, sort=False)}
    return categories.intervals(
        [f"layer {layer}" for layer in layers], series, _title(name), "% positive", (0,)
    )

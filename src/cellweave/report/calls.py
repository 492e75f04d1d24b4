"""The sections on `--positive` and `--cell-types`, for one result or a whole batch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cellweave.lazy import Lazy, Volume
from cellweave.measurement.calls import Rule, compared_column
from cellweave.measurement.intensities import unique_names
from cellweave.report import charts
from cellweave.report.orthoslices import Picture, close_up, drawn_spacing
from cellweave.report.page import Section, readable, render
from cellweave.report.pictures import brightness, outlines, photograph
from cellweave.stack import Stack
from cellweave.surfaces.colours import type_colours
from cellweave.words import counted

type SourceOf = Callable[[Mapping[Any, Any]], tuple[Volume, Stack]]
"""Returns the labels and the image that a row of a table was measured in."""

_RANKS = np.array([0.1, 0.5, 0.8, 0.95, 1])  # of the examples on one side, towards the threshold
_WEAK_SILHOUETTE = 0.25


def call_sections(
    table: pd.DataFrame, rule: Rule, noun: str, pictured: pd.DataFrame, source_of: SourceOf
) -> list[Section]:
    """Return a section for each marker, and one on the types. Examples are taken from the rows `pictured`."""
    scope = "all images of the batch" if rule.get("of_batch") else "this image"
    sections = [
        _marker_section(name, marker, table, noun, scope, _examples(name, marker, pictured, source_of))
        for name, marker in rule.get("positive", {}).items()
    ]
    if rule.get("types", {}).get("centres") and len(table):
        sections.append(_types_section(rule["types"], table["cell_type"].to_numpy(int), noun, scope))
    return sections


def _marker_section(
    name: str, marker: Mapping[str, Any], table: pd.DataFrame, noun: str, scope: str, examples: dict[str, Any]
) -> Section:
    column, threshold = compared_column(name, marker), marker["threshold"]
    values = table.reindex(columns=[column])[column].dropna().to_numpy(float)
    if not len(values):
        return Section(f"{name}: no calls", f"None of the {noun} has a `{column}`.")
    option = f"`--positive {marker['column'].removeprefix('cell_mean_')}=VALUE`"
    if threshold is None:
        title = f"{name}: not two populations"
        text = (
            f"In {scope}, the {noun} do not fall into a dim and a bright population. "
            f"None is called positive. They may be all negative, all positive, or graded. Compare "
            f"`{column}` itself, or take a threshold from a negative control and give it with {option}."
        )
    else:
        positive = int((values > threshold).sum())
        title = f"{name}: {positive / len(values):.1%} positive"
        origin = "You gave that threshold." if marker["given"] else f"That threshold was found from {scope}."
        text = (
            f"{positive:,} of {counted(len(values), noun)} have a `{column}` above {threshold:.6g}. {origin} "
            f"If the examples beside it look wrongly called, set another with {option}."
        )
        if "spill" in marker:
            text += (
                f" That applies to `{marker['column']}` as it is, whereas `{column}` is that mean without "
                "the light that blur carries in from touching objects."
            )
    chart = charts.cut_histogram(values, threshold, f"{name} in each object", column.replace("_", " "), noun)
    return Section(title, text, body=render("marker.html", chart=chart, examples=examples))


def _examples(
    name: str, marker: Mapping[str, Any], table: pd.DataFrame, source_of: SourceOf
) -> dict[str, list[tuple[Picture, str]]]:
    """Draw objects from either side of the threshold with one contrast, from dim to bright."""
    column, threshold = compared_column(name, marker), marker["threshold"]
    if column not in table:
        return {}
    table = table.dropna(subset=column).sort_values(column)
    sides = {"From dim to bright": (table, np.linspace(0, 1, len(_RANKS)))}
    if threshold is not None:
        sides = {
            "Negative, up to the threshold": (table[table[column] <= threshold], _RANKS),
            "Positive, from the threshold": (table[table[column] > threshold], 1 - _RANKS),
        }
    drawn, planes = [], []
    for side, (rows, ranks) in sides.items():
        chosen = np.unique(np.rint(ranks * (len(rows) - 1)).astype(int))[: len(rows)]
        for row in rows.iloc[chosen].to_dict("records"):
            labels, stack = source_of(row)
            cut = close_up(labels, row, drawn_spacing(stack.voxel_size))[0]
            planes.append(cut.take(Lazy.of(stack, unique_names(stack.channels).index(name))))
            drawn.append((side, cut, outlines(cut, labels, None, 0, row["label"]), readable(row[column])))
    examples: dict[str, list[tuple[Picture, str]]] = {}
    for (side, cut, outline, value), levels in zip(drawn, brightness(planes), strict=True):
        picture = Picture(cut, photograph(cut, levels[..., None] * (255, 255, 255)), outline)
        examples.setdefault(side, []).append((picture, value))
    return examples


def _types_section(types: Mapping[str, Any], of_objects: np.ndarray, noun: str, scope: str) -> Section:
    centres = np.array(types["centres"])
    counts = np.bincount(of_objects, minlength=len(centres) + 1)
    strength = (np.abs(centres) / 2).clip(max=1)[..., None]
    shades = np.rint(
        255 + strength * (np.where(centres[..., None] > 0, (230, 110, 40), (70, 140, 210)) - 255)
    )
    rows = [
        {
            "colour": tuple(np.rint(255 * colour).astype(int).tolist()),
            "count": count,
            "share": f"{count / counts.sum():.0%}",
            "levels": zip(levels, map(tuple, shade.astype(int).tolist()), strict=True),
        }
        for colour, count, levels, shade in zip(
            type_colours(len(centres))[1:], counts[1:], centres, shades, strict=True
        )
    ]
    text = (
        f"The {noun} of {scope}, clustered by their markers; the column `cell_type` has the number. "
        "Orange is brighter than the average object and blue dimmer, in standard deviations. "
        f"The silhouette is {types['silhouette']:.2f}, where 1 means wholly distinct types"
    )
    is_weak = types["silhouette"] < _WEAK_SILHOUETTE
    text += ": these are rather slices of one population." if is_weak else "."
    return Section(
        "Cell types", text, body=render("types.html", markers=types["markers"], rows=rows, noun=noun)
    )

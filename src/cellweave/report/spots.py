"""The sections on `--spots`: projections with a ring around each spot, and the counts per object."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cellweave.measurement.intensities import unique_names
from cellweave.report import charts
from cellweave.report.orthoslices import Picture, busy_point, close_up, drawn_spacing
from cellweave.report.page import Section, readable, render
from cellweave.report.pictures import Cut, brightness, outlines, photograph
from cellweave.result import Result
from cellweave.stack import Stack
from cellweave.words import counted

_RANKS = np.linspace(0, 1, 5)  # of the objects that are shown, by their counts
_WINDOW = np.array([32, 256, 256])  # voxels in the overview
_OVERVIEW = 560  # pixels
_MOST_RINGS = 600  # the overview has fewer planes where there are more spots


def spot_sections(series: Result, time: int, stack: Stack) -> list[Section]:
    """Return a section for each channel with spots. The pictures show one time point, that of `stack`."""
    sections, shown, noun = [], series.at(time), series.kind
    for channel, name in enumerate(unique_names(stack.channels)):
        if (column := f"spots_{name}") not in series.table or "spots" not in series.tables:
            continue
        counts, spots = series.table[column].dropna().astype(int), shown.tables["spots"]
        spots, total = spots[spots["channel"] == name], int((series.tables["spots"]["channel"] == name).sum())
        text = (
            f"{counts.sum():,} of them lie in {noun}: {readable(counts.mean())} in each on average. "
            "The pictures show the brightest voxel along z. Amber rings are spots in an object, and blue "
            "ones lie outside it. If rings hold no spots, raise the least contrast with "
            f"`--spots {name}=VALUE`. If large spots have none or several, give `--spot-size`."
        )
        body = render(
            "spots.html",
            chart=charts.histogram(
                counts, f"{name} spots in each object", "spots", noun, (0, max([4, *counts]) + 1)
            ),
            overview=_overview(shown, stack, channel, spots),
            examples=_examples(shown, stack, channel, spots, column),
        )
        sections.append(Section(f"{name}: {counted(total, 'spots')}", text, body=body))
    return sections


def _overview(result: Result, stack: Stack, channel: int, spots: pd.DataFrame) -> dict[str, Any]:
    shape = np.array(stack.shape)
    centre, sides = busy_point(spots, shape), np.minimum(shape, _WINDOW)
    while True:
        corner = np.clip(centre - sides // 2, 0, shape - sides)
        box = list(map(slice, corner, corner + sides))
        if sides[0] == 1 or len(_within(spots, box)) <= _MOST_RINGS:
            break
        sides[0] //= 2
    spacing = drawn_spacing(result.voxel_size)
    cut = Cut.through(0, centre[0], box, spacing * _OVERVIEW / (sides * spacing)[1:].max())
    caption = ", ".join(f"{axis} {span.start} to {span.stop}" for axis, span in zip("zyx", box, strict=True))
    (levels,) = brightness([_projection(stack, channel, cut)], brightest=99.95)
    return _ringed(result, cut, levels, spots, 0) | {"caption": caption}


def _examples(
    result: Result, stack: Stack, channel: int, spots: pd.DataFrame, column: str
) -> list[dict[str, Any]]:
    table = result.table.dropna(subset=column).sort_values(column)
    rows = table.iloc[np.unique(np.rint(_RANKS * (len(table) - 1)).astype(int))[: len(table)]].to_dict(
        "records"
    )
    cuts = []
    for row in rows:
        cut = close_up(result.objects, row, drawn_spacing(result.voxel_size))[0]
        cuts.append(replace(cut, box=(slice(row["z_start"], row["z_stop"]), *cut.box[1:])))
    planes = [_projection(stack, channel, cut) for cut in cuts]
    return [
        _ringed(result, cut, levels, spots, row["label"]) | {"caption": int(row[column])}
        for row, cut, levels in zip(rows, cuts, brightness(planes, brightest=99.95), strict=True)
    ]


def _projection(stack: Stack, channel: int, cut: Cut) -> np.ndarray:
    return stack.read(channel, cut.box).max(axis=0)


def _within(spots: pd.DataFrame, box: Any) -> pd.DataFrame:
    points = np.rint(spots[["z", "y", "x"]].to_numpy(float))
    return spots[
        ((points >= [span.start for span in box]) & (points < [span.stop for span in box])).all(axis=1)
    ]


def _ringed(result: Result, cut: Cut, levels: np.ndarray, spots: pd.DataFrame, label: int) -> dict[str, Any]:
    """Draw a projection. With a `label`, only that object's spots count as inside."""
    spots = _within(spots, cut.box)
    across, down = (
        ((spots[axis].astype(float) + 0.5 - span.start) / (span.stop - span.start) * pixels).round(1)
        for axis, span, pixels in zip("xy", cut.box[:0:-1], cut.size, strict=True)
    )
    inside = spots["label"] == label if label else spots["label"] > 0
    picture = Picture(
        cut,
        photograph(cut, levels[..., None] * (255, 255, 255)),
        outlines(cut, result.objects, None, 0, label),
    )
    return {"picture": picture, "rings": list(zip(across, down, inside, strict=True))}

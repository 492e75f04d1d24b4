"""The report of one result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from cellweave.report import charts
from cellweave.report.details import detail_sections
from cellweave.report.orthoslices import Stains, draw
from cellweave.report.page import Section, readable, write_page
from cellweave.result import Result
from cellweave.stack import Stack
from cellweave.words import noun_for

_GALLERY = 12
_SIZES = {"volume_um3": ("volume", "µm³"), "area_um2": ("area", "µm²"), "voxels": ("size", "voxels")}
_BORDER_DETAILS = ["touches_z_border", "touches_xy_border"]


def write_report(
    path: Path,
    result: Result,
    stack: Stack | None = None,
    stains: Stains | None = None,
    sections: Sequence[Section] = (),
) -> None:
    """Write ``report.html``. Of a time series, the pictures show the first time point with an object."""
    table, run = result.table, result.run
    time = int(table["t"].min()) if "t" in table and len(table) else 0
    shown = result.at(time)
    unreviewed = shown.table.query("review != 'accepted'") if "review" in table else shown.table
    doubtful = unreviewed.dropna(subset="confidence").nsmallest(_GALLERY, "confidence")
    pictures = draw(shown, stack and stack.at(stack.time + time), stains, doubtful)
    size = next((name for name in _SIZES if name in table and table[name].notna().all()), "voxels")
    flags = table.select_dtypes(bool).columns.drop(_BORDER_DETAILS)
    gallery = [
        {
            "label": row["label"],
            "confidence": row["confidence"],
            "size": f"{readable(row[size])} {_SIZES[size][1]}",
            "flags": [_words(flag) for flag in flags if row[flag]],
            "pictures": close_up,
        }
        for row, close_up in zip(doubtful.to_dict("records"), pictures.pop("close_ups"), strict=True)
    ]
    noun = result.kind
    source = (run["input"] or {}).get("path")
    write_page(
        path,
        "result.html",
        title=Path(source).name if source else (result.folder or path).name,
        subtitle=f"cellweave {run['version']} · {run['command']} · {run['finished'][:10]}",
        tiles=_tiles(table, noun, size),
        noun=noun,
        empty=table.empty,
        time=time if result.n_times > 1 else None,
        proportions_known=all(result.voxel_size[shown.objects.shape[0] == 1 :]),
        has_nuclei=len(result.volumes) == 2,
        charts=_charts(result, noun, size),
        gallery=gallery,
        sections=[*sections, *detail_sections(run, is_reviewed="review" in table)],
        records=_records(result, stack, flags),
        **pictures,
    )


def _words(name: str) -> str:
    return name.replace("_um", " (µm)").replace("_", " ")


def _tiles(table: pd.DataFrame, noun: str, size: str) -> dict[str, Any]:
    tiles: dict[str, Any] = {noun_for(len(table), noun): len(table)}
    if len(table):
        tiles["median {}, {}".format(*_SIZES[size])] = table[size].median()
        if table["confidence"].notna().any():
            tiles["median confidence"] = f"{table['confidence'].median():.2f}"
        tiles["cut by the border"] = f"{table['touches_border'].mean():.0%}"
    return tiles


def _charts(result: Result, noun: str, size: str) -> list[Markup]:
    table = result.table
    if table.empty:
        return []
    size_label = "{} ({})".format(*_SIZES[size])
    figures = [charts.histogram(table[size], "Size", size_label, noun)]
    if table["confidence"].notna().any():
        figures += [
            charts.histogram(table["confidence"], "Confidence", "confidence", noun, (0, 1)),
            charts.scatter(
                table[size], table["confidence"], "Confidence by size", size_label, "confidence", (0, 1)
            ),
        ]
    elif table["sphericity"].notna().any():
        figures += [
            charts.histogram(table["sphericity"], "Roundness", "sphericity", noun),
            charts.histogram(table["neighbours"], "Neighbours", "neighbours", noun),
        ]
    if result.n_times > 1:
        counts = np.bincount(table["t"], minlength=result.n_times)
        figures.append(charts.lines(range(result.n_times), {noun: counts}, "Count over time", "t", noun))
    return figures


def _records(result: Result, stack: Stack | None, flags: pd.Index) -> list[Section]:
    run = result.run
    removed = {_words(reason): count for reason, count in run["removed"].items() if count}
    flagged = {_words(flag): int(result.table[flag].sum()) for flag in flags}
    shape = " × ".join(map(str, result.objects.shape))
    image: dict[str, Any] = {"labels": f"{'TZYX'[-result.objects.ndim :]}, {shape}"}
    image["voxel size (µm; z, y, x)"] = result.voxel_size if any(result.voxel_size) else "unknown"
    if stack:
        image |= {"file": run["input"]["path"], "axes in the file": stack.axes, "channels": stack.channels}
    details = {name: [volume.get(name) for volume in run["details"]] for name in run["details"][0]}
    details.pop("widths_tried", None)  # a chart shows these
    settings = {_words(name): value for name, value in (run["settings"] | details).items()}
    sections = [
        Section("Kept and flagged", "Each flag is a column of cells.csv.", flagged),
        Section("Removed", "" if removed else "Nothing was removed.", removed),
        Section("Input", " ".join(stack.notes) if stack else "", image),
        Section("Settings", facts=settings),
        Section("Time", facts={name: f"{taken:.1f} s" for name, taken in run["seconds"].items()}),
    ]
    return [section for section in sections if section.text or section.facts]

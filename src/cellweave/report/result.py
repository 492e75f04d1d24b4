"""The report of one result."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from cellweave.lazy import Volume
from cellweave.measurement.calls import without_calls
from cellweave.report import charts
from cellweave.report.calls import call_sections
from cellweave.report.details import detail_sections
from cellweave.report.orthoslices import Stains, draw
from cellweave.report.page import Section, readable, write_page
from cellweave.report.spots import spot_sections
from cellweave.result import Result
from cellweave.stack import Stack
from cellweave.verdicts import VERDICTS, worst_of
from cellweave.words import counted, noun_for

_GALLERY = 12
_SIZES = {"volume_um3": ("volume", "µm³"), "area_um2": ("area", "µm²"), "voxels": ("size", "voxels")}
_SHOWN_ABOVE = ("verdict", "advice", "quality_lost_to", "widths_tried")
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
    doubtful = (
        unreviewed.astype({"confidence": float}).dropna(subset="confidence").nsmallest(_GALLERY, "confidence")
    )
    pictures = draw(shown, stack and stack.at(stack.time + time), stains, doubtful)
    size = next((name for name in _SIZES if name in table and table[name].notna().all()), "voxels")
    flags = without_calls(table).select_dtypes(bool).columns.drop(_BORDER_DETAILS, errors="ignore")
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
        verdict=_verdict(result),
        tiles=_tiles(result, size),
        findings=_findings(result, stack, time),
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


def _verdict(result: Result) -> dict[str, Any] | None:
    details = result.run["details"]
    if not (worst := worst_of(details)):
        return None
    notes = [f"This is the worst time point, t = {details.index(worst)}."] * (len(details) > 1)
    notes += ["The verdict is from before the review."] * ("review" in result.table)
    return {**worst, "meaning": VERDICTS[worst["verdict"]], "note": " ".join(notes)}


def _findings(result: Result, stack: Stack | None, shown: int) -> list[Section]:
    if not stack:
        return _place(result)

    def source(row: Mapping[Any, Any]) -> tuple[Volume, Stack]:
        time = row.get("t", 0)
        return result.at(time).objects, stack.at(stack.time + time)

    return [
        *call_sections(result.table, result.run.get("calls", {}), result.kind, result.table, source),
        *spot_sections(result, shown, stack.at(stack.time + shown)),
        *_place(result),
    ]


def _place(result: Result) -> list[Section]:
    """Show the layers of a tissue that has several, and the share of positive objects in each."""
    table, noun = result.table, result.kind
    if "layer" not in table or not (table["layer"] > 1).any():
        return []
    figures = [charts.histogram(table["depth_um"], "Depth", "from the centre to the surface (µm)", noun)]
    for name, marker in result.run.get("calls", {}).get("positive", {}).items():
        shares = 100 * table[f"positive_{name}"].astype(float).groupby(table["layer"]).mean()
        if marker["threshold"] is not None:
            layers = shares.index.astype(int)
            figures.append(charts.lines(layers, {name: shares}, f"{name} by layer", "layer", "% positive"))
    text = (
        f"The {noun} form {counted(len(result.tables.get('organoids', ())), 'clumps')}: see organoids.csv. "
        "Layer 1 is at the surface. The image's border is no surface."
    )
    return [Section("Place in the tissue", text, figures=figures)]


def _tiles(result: Result, size: str) -> dict[str, Any]:
    table = result.table
    tiles: dict[str, Any] = {noun_for(len(table), result.kind): len(table)}
    if len(table):
        for name, marker in list(result.run.get("calls", {}).get("positive", {}).items())[:2]:
            if marker["threshold"] is not None and (calls := table[f"positive_{name}"].dropna()).size:
                tiles[f"positive for {name}"] = f"{calls.mean():.0%}"
        tiles["median {}, {}".format(*_SIZES[size])] = table[size].median()
        if table["confidence"].notna().any():
            tiles["doubtful: confidence under 0.5"] = f"{(table['confidence'] < 0.5).mean():.0%}"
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
    details = {name: values for name, values in details.items() if name not in _SHOWN_ABOVE}
    settings = {_words(name): value for name, value in (run["settings"] | details).items()}
    sections = [
        Section("Kept and flagged", "Each flag is a column of cells.csv.", flagged),
        Section("Removed", "" if removed else "Nothing was removed.", removed),
        Section("Input", " ".join(stack.notes) if stack else "", image),
        Section("Settings", facts=settings),
        Section("Time", facts={name: f"{taken:.1f} s" for name, taken in run["seconds"].items()}),
    ]
    return [section for section in sections if section.text or section.facts]

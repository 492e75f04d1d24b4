"""The summary of a batch, with the images that need a look first."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
from markupsafe import Markup

from cellweave.io.samples.design import Design
from cellweave.io.store.batches import BatchFolder
from cellweave.report import categories
from cellweave.report.page import Section, readable, with_code, write_page
from cellweave.verdicts import VERDICTS
from cellweave.words import counted, noun_for

UNUSUAL = 3.5
"""How many robust standard deviations from the median make an outlier."""

# For each column: its name for readers, whether it is compared by ratio (and then in both directions; the
# others are odd only when low), and the least spread, so that near-identical images have no outliers.
MEASURES = {
    "objects": ("objects", True, 0.1),
    "median_volume_um3": ("median volume (µm³)", True, 0.1),
    "median_confidence": ("median confidence", False, 0.03),
    "quality": ("quality", False, 0.03),
}
_LEFT_OUT = "left out of thresholds and comparisons. `--include-poor` counts them."
_SPREAD = (
    "Each point is one image, poor ones too. Quality runs from 0 to 1. If it differs between "
    "groups, a difference in cells may come from the segmentation: audit some of each in `cellweave review`."
)
_TABLES = {
    "images.csv": "image, with its verdict or its error",
    "cells.csv": "object of all images, poor ones too",
    "spots.csv": "spot",
    "organoids.csv": "clump of objects",
    "means.csv": "image, well or replicate that is compared, with its means",
    "groups.csv": "measurement and group, with its interval and its test",
}
_MOST_GROUPS, _MOST_SKIPPED = 12, 100


def outliers_first(images: pd.DataFrame) -> pd.DataFrame:
    """Add how unusual each image is and why, and sort by that. Failed images come before all others."""
    oddness, reasons = np.zeros(len(images)), [list[str]() for _ in range(len(images))]
    for column, (name, by_ratio, least) in MEASURES.items():
        values = images[column].astype(float)
        if column == "quality":
            values = values.where(images["scored_before_review"].ne(True))
        if values.isna().all():
            continue
        scaled = np.log(values.where(values > 0, values * 0 + 0.5)) if by_ratio else values
        offset = scaled - scaled.median()
        distance = (offset.abs() if by_ratio else -offset) / max(1.4826 * offset.abs().median(), least)
        oddness = np.fmax(oddness, distance.to_numpy())
        for row in np.flatnonzero(distance > UNUSUAL):
            reasons[row].append(
                f"{name}: {readable(values.iloc[row])}, typically {readable(values.median())}"
            )
    for row in np.flatnonzero(images["objects"].astype(float) == 0):
        oddness[row], reasons[row] = max(oddness[row], UNUSUAL), ["nothing was found"]
    failed = images["error"] != ""
    ranked = images.assign(
        outlier_score=np.where(failed, np.nan, oddness + 0.0), unusual=list(map("; ".join, reasons))
    )
    return ranked.sort_values(
        "outlier_score", ascending=False, na_position="first", kind="stable", ignore_index=True
    )


def write_summary(
    path: Path,
    folder: BatchFolder,
    images: pd.DataFrame,
    design: Design,
    findings: Sequence[Section],
    skipped: pd.DataFrame,
) -> None:
    """Write the page for `outliers_first` rows, with links to each image's own report."""
    images = images.assign(group=design.groups[images["image"]].to_numpy())
    failed, done = images[images["error"] != ""], images[images["error"] == ""]
    unusual, poor = done[done["unusual"] != ""], done[done["verdict"] == "poor"]
    measures = {column: name for column, (name, _, _) in MEASURES.items() if done[column].notna().any()}
    sections = []
    if len(failed):
        text = "Mend these, and run the same command again: finished images are skipped."
        sections.append(Section("Failed", text, table=failed[["image", "error"]]))
    if len(poor):
        title = "Poor, but included" if design.include_poor else "Set apart"
        shares = [
            f"{n:,} of {(done['group'] == g).sum():,} in {g}" for g, n in poor["group"].value_counts().items()
        ]
        text = f"The labels do not fit these images: {'; '.join(shares)}."
        if len(poor) == len(done) and not design.include_poor:
            text += " No image is left to compare, and any threshold below comes from these."
        elif poor["group"].nunique() < done["group"].nunique():
            text += " If a treatment causes that, the comparison misses its strongest effect."
        sections.append(Section(title, text, table=_linked(poor, {"group": "group", "advice": "why"})))
    sections += findings
    if len(unusual):
        text = "These differ most from the rest, by biology or by a fault. Open them first."
        sections.append(Section("Outliers", text, table=_linked(unusual, {"unusual": "why"})))
    if len(done):
        few = done["group"].nunique() <= _MOST_GROUPS
        groups = done.groupby("group" if few else lambda _: "all")
        figures = [
            categories.strips(
                {str(group): rows[column].dropna().astype(float) for group, rows in groups},
                name.capitalize(),
                name,
            )
            for column, name in measures.items()
            if column != "median_confidence"
        ]
        columns = ({"group": "group"} if groups.ngroups > 1 or not few else {}) | measures
        if done["verdict"].notna().any():
            columns = {"verdict": "verdict"} | columns
        sections += [
            Section("Spread", _SPREAD, figures=figures),
            Section("All images", "The most unusual come first.", table=_linked(done, columns)),
        ]
    if len(skipped):
        text = f"{counted(len(skipped), 'files')} in the source gave no image. skipped.csv lists them."
        sections.append(Section("Skipped", text, table=skipped.head(_MOST_SKIPPED)))
    settings = folder.settings() or {}
    sections.append(
        Section("Settings", facts={name.replace("_", " "): value for name, value in settings.items()})
    )
    tiles = {f"{noun_for(len(done), 'images')} done": len(done), "failed": len(failed)}
    for name, count in (("outliers", len(unusual)), ("objects", int(done["objects"].sum()))):
        tiles[noun_for(count, name)] = count
    write_page(
        path,
        "batch.html",
        title=folder.path.name,
        verdicts={name: count for name in VERDICTS if (count := int((done["verdict"] == name).sum()))},
        notes=_notes(done, design),
        tables={name: rows for name, rows in _TABLES.items() if (folder.path / name).exists()},
        subtitle=f"cellweave {version('cellweave')} · batch",
        tiles=tiles,
        sections=sections,
    )


def _notes(done: pd.DataFrame, design: Design) -> list[str]:
    """Say what the verdicts mean for the figures on this page."""
    notes = {
        "good": "Good: most objects are likely to be right.",
        "check": "Check: many objects may be wrong or missing. These are counted, so open their reports.",
        "poor": "Poor: the labels do not fit the image. These images are "
        + ("counted all the same, as you asked." if design.include_poor else _LEFT_OUT),
    }
    lines = [note for verdict, note in notes.items() if (done["verdict"] == verdict).any()]
    if without := int(done["verdict"].isna().sum()):
        lines.append(f"Counted without a verdict, as none was recorded: {counted(without, 'images')}.")
    return lines


def _linked(images: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    link = Markup('<a href="{}/report.html">{}</a>')
    links = [
        link.format(quote(folder), name)
        for folder, name in zip(images["result"], images["image"], strict=True)
    ]
    stale = [" (before review)" * (before is True) for before in images["scored_before_review"].tolist()]
    verdicts = [
        Markup('<span class="{0}">{0}</span>{1}').format(verdict, note) if verdict in VERDICTS else None
        for verdict, note in zip(images["verdict"], stale, strict=True)
    ]
    qualities = [readable(value) + note for value, note in zip(images["quality"], stale, strict=True)]
    shown = {"verdict": verdicts, "quality": qualities, "advice": list(map(with_code, images["advice"]))}
    images = images.assign(**{name: pd.Series(cells, images.index, object) for name, cells in shown.items()})
    table = images[list(columns)].rename(columns=dict(columns))
    table.insert(0, "image", pd.Series(links, table.index, object))
    return table

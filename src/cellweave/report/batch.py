"""The summary of a batch, with the images that need a look first."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from markupsafe import Markup

from cellweave.report import categories
from cellweave.report.page import Section, readable, write_page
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
_MOST_GROUPS, _MOST_SKIPPED = 12, 100


def outliers_first(images: pd.DataFrame) -> pd.DataFrame:
    """Add how unusual each image is and why, and sort by that. Failed images come before all others."""
    oddness, reasons = np.zeros(len(images)), [list[str]() for _ in range(len(images))]
    for column, (name, by_ratio, least) in MEASURES.items():
        values = images[column].astype(float)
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
    path: Path, title: str, images: pd.DataFrame, skipped: pd.DataFrame, settings: Mapping[str, Any]
) -> None:
    """Write the page for `outliers_first` rows, with links to each image's own report."""
    failed, done = images[images["error"] != ""], images[images["error"] == ""]
    unusual = done[done["unusual"] != ""]
    measures = {column: name for column, (name, _, _) in MEASURES.items() if done[column].notna().any()}
    sections = []
    if len(failed):
        text = "Mend these, and run the same command again: finished images are skipped."
        sections.append(Section("Failed", text, table=failed[["image", "error"]]))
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
        ]
        columns = ({"group": "group"} if groups.ngroups > 1 or not few else {}) | measures
        sections += [
            Section("Spread", "Each point is one image.", figures=figures),
            Section("All images", "The most unusual come first.", table=_linked(done, columns)),
        ]
    if len(skipped):
        text = f"{counted(len(skipped), 'files')} in the source gave no image. skipped.csv lists them."
        sections.append(Section("Skipped", text, table=skipped.head(_MOST_SKIPPED)))
    sections.append(
        Section("Settings", facts={name.replace("_", " "): value for name, value in settings.items()})
    )
    tiles = {f"{noun_for(len(done), 'images')} done": len(done), "failed": len(failed)}
    for name, count in (("outliers", len(unusual)), ("objects", int(done["objects"].sum()))):
        tiles[noun_for(count, name)] = count
    write_page(
        path,
        title=title,
        subtitle=f"cellweave {version('cellweave')} · batch",
        tiles=tiles,
        sections=sections,
    )


def _linked(images: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    link = Markup('<a href="{}/report.html">{}</a>')
    links = [
        link.format(quote(folder), name)
        for folder, name in zip(images["result"], images["image"], strict=True)
    ]
    table = images[list(columns)].rename(columns=dict(columns))
    table.insert(0, "image", pd.Series(links, table.index, object))
    return table

"""The sections of a study's report that measure its cells and compare its groups."""

from collections.abc import Iterator, Mapping

import pandas as pd

from cellweave.report.categories import intervals, strips
from cellweave.report.page import Section
from cellweave.words import counted

Labels = Mapping[str, tuple[str, str]]
"""Each measurement's title and unit."""

_MOST_COLUMNS = 6
_SHAPES = {
    "volume_um3": ("Volume", "µm³"),
    "surface_um2": ("Surface", "µm²"),
    "sphericity": ("Sphericity", "1 for a ball"),
    "elongation": ("Elongation", "large for rods"),
    "flatness": ("Flatness", "large for sheets"),
    "gyration_radius_um": ("Radius of gyration", "µm"),
}
_NUCLEUS = {
    f"nucleus_{name}": (f"Nuclear {title.lower()}", unit)
    for name, (title, unit) in _SHAPES.items()
    if name != "gyration_radius_um"
} | {"nucleus_share": ("Nuclear share", "of the cell's volume")}


def shape_sections(tables: Mapping[str, pd.DataFrame], recipe: str) -> Iterator[Section]:
    """Yield the sections on one recipe's cells."""
    cells, summary, effects = (
        table[table["recipe"] == recipe] for table in (tables["cells"], tables["shape"], tables["effects"])
    )
    if cells.empty:
        yield Section("Shape", f"{recipe} left no usable cell to measure.")
        return
    text = f"The {counted(len(cells), 'cells')} of {recipe} judged usable."
    if unjudged := int((cells["basis"] != "usable").sum()):
        text = (
            f"Provisional: {counted(len(cells) - unjudged, 'cells')} of {recipe} judged usable, "
            f"and {unjudged:,} that have no verdict yet and no flag."
        )
    means = [name for name in cells if name.startswith("cell_mean_")]
    intensities = {
        name: (name.removeprefix("cell_mean_"), "mean in the cell") for name in means[:_MOST_COLUMNS]
    }
    more = " cells.csv has every channel, and the totals." * bool(means)
    for title, lead, wanted in [
        ("Shape", text, _SHAPES),
        ("Nucleus", "Of the same cells, where one was found.", _NUCLEUS),
        ("Intensity", f"Of the same cells, with the background.{more}", intensities),
    ]:
        if labels := {name: label for name, label in wanted.items() if name in set(summary["measurement"])}:
            yield _per_group(title, lead, cells, summary, labels)
            yield from _differences(title, effects, labels)


def _per_group(title: str, text: str, cells: pd.DataFrame, summary: pd.DataFrame, labels: Labels) -> Section:
    groups = cells.groupby("group", sort=False)
    figures = [strips({str(group): rows[name] for group, rows in groups}, *labels[name]) for name in labels]
    table = groups[next(iter(labels))].count().to_frame("cells")
    for name, (header, unit) in labels.items():
        rows = summary[summary["measurement"] == name]
        spreads = {row.group: _spread(row.mean, row.sd) for row in rows.itertuples()}
        table.insert(
            table.shape[1], f"{header}, {unit}" if "µm" in unit else header, table.index.map(spreads), True
        )
    text += " The table has mean ± standard deviation."
    return Section(title, text, figures=figures, table=table.reset_index(allow_duplicates=True))


def _differences(title: str, effects: pd.DataFrame, labels: Labels) -> Iterator[Section]:
    effects = effects[effects["measurement"].isin(labels)].dropna(subset="hedges_g")
    if effects.empty:
        return
    control = effects["reference"].iloc[0]
    effects = effects[effects["reference"] == control]
    figures, table = [], pd.DataFrame(index=pd.Index(effects["group"].unique(), name="group"))
    for name, (header, unit) in labels.items():
        if len(rows := effects[effects["measurement"] == name]):
            bounds = rows[["difference_low", "difference", "difference_high"]]
            figures.append(
                intervals(
                    rows["group"].tolist(),
                    {name: bounds},
                    header,
                    f"difference, {unit}" if "µm" in unit else "difference",
                    (0,),
                )
            )
            sizes = {
                row.group: f"{row.hedges_g:.2f}\n({row.hedges_g_low:.2f} to {row.hedges_g_high:.2f})"
                for row in rows.itertuples()
            }
            table.insert(table.shape[1], header, table.index.map(sizes), True)
    text = (
        "The charts have the difference of the means, and the table Hedges' g, which is that in standard "
        "deviations; each with its 95% interval. Every cell counts as an independent sample, and nothing is "
        "corrected for the number of comparisons. effects.csv has every pair of groups."
    )
    yield Section(
        f"{title}: differences from {control}",
        text,
        figures=figures,
        table=table.reset_index(allow_duplicates=True),
    )


def _spread(mean: float, sd: float) -> str:
    digits = 0 if mean >= 100 else 1 if mean >= 10 else 2
    return f"{mean:,.{digits}f}" + (f"\u00a0±\u00a0{sd:,.{digits}f}" if pd.notna(sd) else "")

"""The report of a study, from its tables."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from cellweave.report.categories import intervals, profiles, strips
from cellweave.report.page import Section, write_page
from cellweave.report.study_shapes import shape_sections
from cellweave.words import counted, noun_for

Tables = Mapping[str, pd.DataFrame]

_MOST_ROWS, _MOST_NAMED = 40, 200


def write_study_report(
    path: Path,
    title: str,
    notices: Sequence[str],
    tables: Tables,
    recipes: Sequence[str],
    mosaics: Mapping[str, str],
    settings: Mapping[str, Any],
) -> None:
    """Write the page. `recipes` are shown in detail, the chosen one first; `mosaics` are data URLs."""
    results = tables["results"]
    shown = _of(results, recipes[0])
    counts = {"stacks": len(shown), "groups": shown["group"].nunique()}
    tiles: dict[str, Any] = {noun_for(count, name): count for name, count in counts.items()}
    for row in _of(tables["accuracy"], recipes[0]).itertuples():
        tiles[f"Dice of {row.recipe}"] = f"{row.dice:.2f}"
    success = tables["success"]
    for row in success[(success["recipe"] == recipes[0]) & success["group"].isna()].itertuples():
        if row.unreviewed:
            name = f"usable with {row.recipe}; {row.unreviewed:,} not reviewed"
            tiles[name] = f"{row.least:.0%} to {row.most:.0%}"
        else:
            tiles[f"usable with {row.recipe} ({row.low:.0%} to {row.high:.0%})"] = f"{row.success:.0%}"
    tiles[f"flagged by {recipes[0]}"] = int((shown["doubts"] != "").sum())
    write_page(
        path,
        "study.html",
        title=title,
        subtitle=f"cellweave {version('cellweave')} · study",
        tiles=tiles,
        notices=notices,
        sections=[
            *_accuracy(tables),
            *_verdicts(success),
            *shape_sections(tables, recipes[0]),
            *_left_out(tables, recipes[0]),
            _doubts(tables, recipes),
            _steps(tables["steps"], recipes),
            _efficiency(tables),
            Section("Stacks to outline", "See sample.csv.", table=_headed(tables["sample"])),
            Section("Settings", facts=settings),
        ],
        mosaics=mosaics,
        tables=tables,
    )


def _headed(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " "))


def _of(table: pd.DataFrame, recipe: str) -> pd.DataFrame:
    return table[table["recipe"] == recipe]


def _by(table: pd.DataFrame, key: str, column: str) -> dict[str, pd.Series]:
    return {str(name): rows[column] for name, rows in table.groupby(key, sort=False)}


def _accuracy(tables: Tables) -> Iterator[Section]:
    dice, by_group, pairs = tables["dice"], tables["accuracy_by_group"], tables["rater_pairs"]
    if dice.empty:
        text = "No outlines yet. Draw them in cellweave review, or on the projections in to-outline/."
        yield Section("Accuracy", text)
        return
    best = tables["accuracy"]["recipe"].tolist()
    figures = [strips(_by(dice, "recipe", "dice"), "All recipes", "Dice", (0, 1))]
    for recipe in best[:2]:
        figures.append(strips(_by(_of(dice, recipe), "group", "dice"), recipe, "Dice", (0, 1)))
    table = pd.concat(
        [
            by_group.pivot(index="group", columns="recipe", values="dice").loc[
                by_group["group"].unique(), best
            ],
            tables["accuracy"]
            .assign(group="all groups")
            .pivot(index="group", columns="recipe", values="dice"),
        ]
    )
    yield Section(
        "Accuracy",
        f"Overlap of each mask's silhouettes with {counted(len(dice) // len(best), 'outlined views')} of "
        f"{counted(dice['stack'].nunique(), 'stacks')}. Above 0.7 is good. "
        f"The best two are {best[0]} and {best[1]}. "
        "A dot is a view, and a bar the mean. Errors that hide in all three silhouettes are not seen.",
        figures=figures,
        table=table.map("{:.3f}".format).reset_index(),
    )
    if pairs.empty:
        yield Section("Precision", "The agreement between raters needs two who outline the same views.")
        return
    facts = {"pairs of outlines": len(pairs), "mean Dice": pairs["dice"].mean()}
    yield Section(
        "Precision",
        "The agreement between raters. No recipe can be shown to be much more accurate than this.",
        facts | {"standard deviation": pairs["dice"].std()},
        [strips(_by(pairs, key, "dice"), f"By {key}", "Dice", (0, 1)) for key in ("view", "group")],
    )


def _verdicts(success: pd.DataFrame) -> Iterator[Section]:
    if success.empty:
        text = (
            "No verdicts yet. Give them in cellweave review, or page through mosaics/ and fill in the sheet."
        )
        yield Section("Verdicts", text)
        return
    success = success.fillna({"group": "all groups"})
    success.loc[success["unreviewed"] > 0, ["low", "success", "high"]] = float("nan")
    series = {
        str(name): rows[["low", "success", "high"]] for name, rows in success.groupby("recipe", sort=False)
    }
    groups = success["group"].tolist()[: len(success) // len(series)]
    table = success.drop(columns=["success", "low", "high", "failure", "least", "most", "reviewed"])
    table["P(success), 95% interval"] = [
        f"between {row.least:.3f} and {row.most:.3f}"
        if row.unreviewed
        else f"{row.success:.3f} ({row.low:.3f} to {row.high:.3f})"
        for row in success.itertuples()
    ]
    text = "P(success) is the usable stacks over all of them, rejected stacks included."
    if success["unreviewed"].any():
        text += " Where some are not reviewed yet, only its bounds are known."
    figure = intervals(groups, series, "P(success), with its 95% Wilson interval", "share usable")
    yield Section("Verdicts", text, figures=[] if success["unreviewed"].all() else [figure], table=table)


def _left_out(tables: Tables, recipe: str) -> Iterator[Section]:
    """Name all that the figures leave out, and give the notes."""
    notes, excluded = tables["notes"], _of(tables["excluded"], recipe)
    rejected = notes[notes["rejected"]].drop(columns="rejected")
    for title, file, text, table in [
        (
            "Rejected stacks",
            "notes",
            "These count as failures of every recipe, and are not measured.",
            rejected,
        ),
        (
            "Cells that are not measured",
            "excluded",
            f"These masks of {recipe} are left out of the shapes and intensities, as are the rejected.",
            excluded.loc[excluded["why"] != "rejected", ["stack", "group", "why"]],
        ),
        ("Failed files", "failed", "These could not be segmented, and are in no figure.", tables["failed"]),
        (
            "Outlines and verdicts that do not count",
            "left_out",
            "They are kept, and count again if their image and mask come back.",
            tables["left_out"],
        ),
        (
            "Notes",
            "notes",
            "On the stacks that are not rejected.",
            notes[~notes["rejected"]].drop(columns="rejected"),
        ),
    ]:
        if len(table):
            more = f" {file}.csv has all {len(table):,}." if len(table) > _MOST_NAMED else ""
            yield Section(title, text + more, table=table.head(_MOST_NAMED))


def _doubts(tables: Tables, recipes: Sequence[str]) -> Section:
    results = tables["results"]
    flagged = results[(results["recipe"] == recipes[0]) & (results["doubts"] != "")]
    listed = f" The first {_MOST_ROWS} are listed." if len(flagged) > _MOST_ROWS else ""
    return Section(
        "Doubtful stacks",
        f"{recipes[0]} flags {len(flagged):,}.{listed} results.csv has every recipe's flags.",
        table=flagged.sort_values("confidence", kind="stable")[["stack", "group", "doubts"]].head(_MOST_ROWS)
        if len(flagged)
        else None,
    )


def _steps(steps: pd.DataFrame, recipes: Sequence[str]) -> Section:
    figures: list[Markup] = []
    for recipe in dict.fromkeys([*recipes, "A12", "A22"]):
        rows = _of(steps, recipe)
        names = rows.drop_duplicates("position")["step"].tolist()
        figures.append(profiles(names, _by(rows, "group", "mean_voxels"), recipe, "mean voxels"))
    text = (
        "Foreground after each step, a line per group. Where lines cross, a step is sensitive to the group."
    )
    return Section("Counts per step", text, figures=figures)


def _efficiency(tables: Tables) -> Section:
    results, stacks, efficiency = tables["results"], tables["stacks"], tables["efficiency"]
    results = results.assign(seconds=results["search_seconds"] + results["steps_seconds"])
    return Section(
        "Time and memory",
        "Wall time on one thread. A step that recipes share ran once, and is counted in each of them. "
        "Memory is the most that was allocated at once for a stack, its pixels included.",
        figures=[
            strips(_by(results, "recipe", "seconds"), "Time per stack", "seconds"),
            strips(_by(stacks, "group", "peak_mb"), "Peak memory per stack", "MB"),
        ],
        table=_headed(efficiency[efficiency["group"].isna()].drop(columns="group")),
    )

"""The arithmetic of a study: tables in, tables out. A row whose group is missing is about all groups."""

import itertools
import json
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cellweave.intervals import hedges_g, welch, wilson
from cellweave.study.judgements import VERDICTS


def sampling_scores(counts: ArrayLike) -> np.ndarray:
    """Return how far each stack is from its group's mean; `counts` is by stack and recipe."""
    counts = np.asarray(counts, float)
    spread = counts.std(axis=0, ddof=1) if len(counts) > 1 else np.zeros(counts.shape[1])
    return (np.abs(counts - counts.mean(axis=0)) / np.where(spread > 0, spread, np.inf)).sum(axis=1)


def choose_sample(results: pd.DataFrame, per_group: int, outlined: Collection[str] = ()) -> pd.DataFrame:
    """Return the stacks to outline: in each group, evenly spaced ranks from typical to atypical.

    Stacks that are `outlined` stay in the sample when new ones take their place.
    """
    rows = []
    for group, members in results[results["recipe"] != "auto"].groupby("group", sort=False):
        counts = members.pivot(index="stack", columns="recipe", values="voxels")
        ranked = sorted(zip(sampling_scores(counts).round(9), counts.index, strict=True))
        chosen = np.linspace(0, len(ranked) - 1, min(per_group, len(ranked))).round()
        for rank, (score, stack) in enumerate(ranked):
            role = "typical" if rank == 0 else "atypical" if rank == len(ranked) - 1 else "between"
            if rank in chosen or stack in outlined:
                rows.append((stack, group, role if rank in chosen else "outlined", score))
    return pd.DataFrame(rows, columns=["stack", "group", "role", "score"])


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Return the overlap of two masks; 1 if both are empty."""
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return 2 * np.count_nonzero(a & b) / total if total else 1.0


def success(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Count the verdicts per recipe and group, and give P(success) of the reviewed with its interval.

    People review the doubtful first, so until they are done only `least` and `most` hold for all the stacks.
    """
    flags = {verdict: verdicts["verdict"] == verdict for verdict in VERDICTS}
    counted = verdicts[["recipe", "group"]].assign(
        imaged=1, reviewed=verdicts["verdict"] != "", **flags, unreviewed=verdicts["verdict"] == ""
    )
    table = _sums(counted)
    share = table["usable"] / table["reviewed"].where(table["reviewed"] > 0)
    low, high = wilson(table["usable"], table["reviewed"])
    least, most = table["usable"] / table["imaged"], (table["usable"] + table["unreviewed"]) / table["imaged"]
    return table.assign(success=share, low=low, high=high, failure=1 - share, least=least, most=most)


def step_counts(results: pd.DataFrame, stacks: pd.DataFrame) -> pd.DataFrame:
    """Return the voxels after each step of each stack and recipe. Step "all", at position 0, is the stack."""
    totals = dict(zip(stacks["stack"], stacks[["depth", "height", "width"]].prod(axis=1), strict=True))
    rows = (
        (row.stack, row.group, row.recipe, position, step, voxels)
        for row in results.itertuples()
        for position, (step, voxels) in enumerate([("all", totals[row.stack]), *json.loads(row.counts)])
    )
    return pd.DataFrame(rows, columns=["stack", "group", "recipe", "position", "step", "voxels"])


def efficiency(results: pd.DataFrame, stacks: pd.DataFrame) -> pd.DataFrame:
    """Sum the times per recipe and group. Memory is the peak of any one stack, with all recipes."""
    times = results[["recipe", "group"]].assign(stacks=1, **results[["search_seconds", "steps_seconds"]])
    table, peaks = _sums(times), stacks.groupby("group")["peak_mb"].max()
    total = table["search_seconds"] + table["steps_seconds"]
    peak = table["group"].map(peaks).fillna(peaks.max())
    return table.assign(
        total_seconds=total, seconds_per_stack=total / table["stacks"], threads=1, peak_mb=peak
    )


def sort_cells(
    results: pd.DataFrame, verdicts: pd.DataFrame, recipes: Sequence[str], measurements: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the measurements of the cells that count, and the reason why each other cell does not.

    A cell counts if it is usable or, until it has a verdict, if it has no flag.
    """
    table = results[results["recipe"].isin(recipes)].merge(verdicts[["stack", "recipe", "verdict", "note"]])
    unflagged = (table["verdict"] == "") & (table["doubts"] == "")
    counts, keys = unflagged | (table["verdict"] == "usable"), ["stack", "group", "recipe"]
    table["basis"] = np.where(unflagged, "unflagged", "usable")
    table["why"] = table["verdict"].where(
        table["verdict"] != "", "not judged, and flagged: " + table["doubts"]
    )
    return table.loc[counts, [*keys, "basis", *measurements]], table.loc[~counts, [*keys, "why", "note"]]


def judged_recipes(verdicts: pd.DataFrame) -> list[str]:
    """Return the recipes on which someone has given a verdict."""
    return verdicts.loc[verdicts["given"], "recipe"].unique().tolist()


def shape_summary(cells: pd.DataFrame, measurements: Sequence[str]) -> pd.DataFrame:
    """Summarise each measurement per recipe and group. The basis is "usable" if all cells are so judged."""
    keys = ["recipe", "group", "basis"]
    judged = (cells["basis"] == "usable").groupby([cells["recipe"], cells["group"]]).transform("all")
    table = cells.assign(basis=np.where(judged, "usable", "unflagged")).melt(
        keys, measurements, "measurement"
    )
    values = table.dropna().groupby([*keys, "measurement"], sort=False)["value"]
    table = values.agg(cells="size", mean="mean", sd="std", median="median")
    return table.assign(q25=values.quantile(0.25), q75=values.quantile(0.75)).reset_index()


def effect_sizes(summary: pd.DataFrame, groups: Sequence[str]) -> pd.DataFrame:
    """Compare each of `groups` with each earlier one, its reference, in every row of a `shape_summary`."""
    pairs = pd.DataFrame(itertools.combinations(groups, 2), columns=["reference", "group"], dtype=str)
    pairs["pair"] = pairs.index
    own = summary[["recipe", "measurement", "group", "cells", "mean", "sd"]]
    other = own.rename(columns={"group": "reference"})
    table = own.merge(pairs).merge(
        other, on=["recipe", "measurement", "reference"], suffixes=("", "_reference")
    )
    samples = [
        table[[f"{name}{end}" for name in ("cells", "mean", "sd")]].to_numpy(float).T
        for end in ("", "_reference")
    ]
    for name, estimate in (("difference", welch), ("hedges_g", hedges_g)):
        table[name], table[f"{name}_low"], table[f"{name}_high"] = estimate(*samples)
    table.insert(3, "reference", table.pop("reference"))
    return table.sort_values("pair", kind="stable", ignore_index=True).drop(
        columns=["pair", "sd", "sd_reference"]
    )


def _sums(table: pd.DataFrame) -> pd.DataFrame:
    """Add up the rows per recipe and group, and then per recipe."""
    both = pd.concat([table, table.assign(group=None)], ignore_index=True)
    sums = both.groupby(["recipe", "group"], sort=False, dropna=False).sum().reset_index()
    order = {recipe: at for at, recipe in enumerate(table["recipe"].unique())}
    return sums.sort_values("recipe", key=lambda names: names.map(order), kind="stable", ignore_index=True)

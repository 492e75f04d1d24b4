"""The arithmetic of a study: tables in, tables out. A row whose group is missing is about all groups."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cellweave.intervals import wilson
from cellweave.study.database import SHAPE
from cellweave.study.store import VERDICTS


def sampling_scores(counts: ArrayLike) -> np.ndarray:
    """Return how far each stack is from its group's mean; `counts` is by stack and recipe."""
    counts = np.asarray(counts, float)
    spread = counts.std(axis=0, ddof=1) if len(counts) > 1 else np.zeros(counts.shape[1])
    return (np.abs(counts - counts.mean(axis=0)) / np.where(spread > 0, spread, np.inf)).sum(axis=1)


def choose_sample(results: pd.DataFrame, per_group: int) -> pd.DataFrame:
    """Return the stacks to outline: in each group, evenly spaced ranks from typical to atypical."""
    rows = []
    for group, members in results[results["recipe"] != "auto"].groupby("group", sort=False):
        counts = members.pivot(index="stack", columns="recipe", values="voxels")
        ranked = sorted(zip(sampling_scores(counts).round(9), counts.index, strict=True))
        for rank in np.unique(np.linspace(0, len(ranked) - 1, min(per_group, len(ranked))).round()).astype(
            int
        ):
            role = "typical" if rank == 0 else "atypical" if rank == len(ranked) - 1 else "between"
            rows.append((ranked[rank][1], group, role, ranked[rank][0]))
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
        imaged=verdicts["verdict"] != "", **flags, unreviewed=verdicts["verdict"] == ""
    )
    table = _sums(counted)
    share = table["usable"] / table["imaged"].where(table["imaged"] > 0)
    low, high = wilson(table["usable"], table["imaged"])
    everything = table["imaged"] + table["unreviewed"]
    least, most = table["usable"] / everything, (table["usable"] + table["unreviewed"]) / everything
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


def usable_cells(results: pd.DataFrame, verdicts: pd.DataFrame, recipes: Sequence[str]) -> pd.DataFrame:
    """Return the shapes of the usable cells; for a recipe that has no verdicts, of its unflagged ones."""
    table = results.merge(verdicts[["stack", "recipe", "verdict"]])
    judged = table["recipe"].isin(judged_recipes(verdicts))
    counts = np.where(
        judged, table["verdict"] == "usable", (table["verdict"] == "") & (table["doubts"] == "")
    )
    table = table.assign(basis=np.where(judged, "usable", "unflagged"))
    return table.loc[counts & table["recipe"].isin(recipes), ["stack", "group", "recipe", "basis", *SHAPE]]


def judged_recipes(verdicts: pd.DataFrame) -> list[str]:
    """Return the recipes on which someone has given a verdict."""
    return verdicts.loc[verdicts["given"], "recipe"].unique().tolist()


def shape_summary(cells: pd.DataFrame) -> pd.DataFrame:
    """Summarise each measurement per recipe and group."""
    keys = ["recipe", "group", "basis"]
    values = cells.melt(keys, list(SHAPE), "measurement").groupby([*keys, "measurement"], sort=False)["value"]
    table = values.agg(cells="size", mean="mean", sd="std", median="median")
    return table.assign(q25=values.quantile(0.25), q75=values.quantile(0.75)).reset_index()


def _sums(table: pd.DataFrame) -> pd.DataFrame:
    """Add up the rows per recipe and group, and then per recipe."""
    both = pd.concat([table, table.assign(group=None)], ignore_index=True)
    sums = both.groupby(["recipe", "group"], sort=False, dropna=False).sum().reset_index()
    order = {recipe: at for at, recipe in enumerate(table["recipe"].unique())}
    return sums.sort_values("recipe", key=lambda names: names.map(order), kind="stable", ignore_index=True)

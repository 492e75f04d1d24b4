"""Comparing groups of images.

The cells of one image share its staining, its focus and its specimen, so they are not independent. Each unit
(an image, a well or a replicate) therefore gives one mean, and intervals and tests count those means.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

LAYERS = ("1", "2", "3", "4+")

_NOT_MEASUREMENTS = re.compile(r"t|label|organoid|cell_type|[zyx](_um|_start|_stop)?")


def measurements(table: pd.DataFrame, rule: Mapping[str, Any]) -> pd.DataFrame:
    """Return each column whose mean says something. A call or a type is 0 or 1, so its mean is a share."""
    columns = {}
    for marker, entry in rule.get("positive", {}).items():
        # Without a threshold, a share of 0 is no finding.
        columns[f"positive_{marker}"] = table[f"positive_{marker}"].astype(float) * (
            np.nan if entry["threshold"] is None else 1
        )
    for number in range(1, len(rule.get("types", {}).get("centres", ())) + 1):
        columns[f"type_{number}"] = (table["cell_type"] == number).where(table["cell_type"] > 0).astype(float)
    if "layer" in table:
        layers = table["layer"].astype(float).clip(upper=len(LAYERS))
        for name in [name for name in columns if name.startswith("positive_")]:
            for number, layer in enumerate(LAYERS, 1):
                columns[f"{name}_in_layer_{layer}"] = columns[name].where(layers == number)
    numbers = table.select_dtypes(["number", "bool"])
    rest = [name for name in numbers if name not in columns and not _NOT_MEASUREMENTS.fullmatch(name)]
    return pd.concat([pd.DataFrame(columns, table.index), numbers[rest].astype(float)], axis=1)


def compare_groups(means: pd.DataFrame, control: str) -> pd.DataFrame:
    """Return a row per measurement and group: its mean and difference from `control`, with 95% intervals.

    `means` has a row per (group, unit), and a column per measurement. What cannot be estimated is NaN.
    """
    groups = {group: rows.droplevel(0) for group, rows in means.groupby(level=0, sort=False)}
    tables = []
    for group, own in groups.items():
        units, mean = own.count(), own.mean()
        reach = _reach(own.std() / np.sqrt(units), units - 1, mean)
        table = pd.DataFrame(
            {"group": group, "units": units, "mean": mean, "low": mean - reach, "high": mean + reach}
        )
        if group != control and control in groups:
            table = table.assign(control=control).join(_difference(own, groups[control]))
        tables.append(table)
    columns = ["group", "units", "mean", "low", "high", "control"]
    columns += ["difference", "difference_low", "difference_high", "p", "test"]
    joint = pd.concat(tables).reindex(columns=columns) if tables else pd.DataFrame(columns=columns)
    order = np.argsort(means.columns.get_indexer(joint.index), kind="stable")
    return joint.iloc[order].reset_index(names="measurement")


def _difference(own: pd.DataFrame, control: pd.DataFrame) -> pd.DataFrame:
    """A t test for each column. Units of the same name in both groups, such as replicates, are pairs."""
    n, n0, pairs = own.count(), control.count(), own - control
    variance, variance0 = own.var() / n, control.var() / n0
    is_paired = (pairs.count() >= 2) & (2 * pairs.count() > np.maximum(n, n0))
    # For equal sizes, Student's test tolerates unequal spreads, and Welch's intervals are too wide.
    welch = (variance + variance0) ** 2 / (variance**2 / (n - 1) + variance0**2 / (n0 - 1))
    freedom = (pairs.count() - 1).where(is_paired, (n + n0 - 2).where(n == n0, welch))
    difference = pairs.mean().where(is_paired, own.mean() - control.mean())
    error = (pairs.var() / pairs.count()).where(is_paired, variance + variance0) ** 0.5
    reach = _reach(error, freedom, own.mean())
    test = pd.Series(np.select([is_paired, n == n0], ["paired t", "Student's t"], "Welch's t"), own.columns)
    return pd.DataFrame(
        {
            "difference": difference,
            "difference_low": difference - reach,
            "difference_high": difference + reach,
            "p": 2 * stdtr(freedom, -difference.abs() / error.where(reach.notna())),
            "test": test.where(reach.notna()),
        }
    )


def _reach(error: pd.Series, freedom: pd.Series, mean: pd.Series) -> pd.Series:
    """Half a 95% interval. Units that do not differ at all say nothing of how much they might."""
    return (stdtrit(freedom, 0.975) * error).where(error > 1e-12 * mean.abs())

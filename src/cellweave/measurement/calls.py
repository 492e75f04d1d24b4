"""Calling cells positive, and giving them types.

A rule is found once, from one result or from a whole batch, and run.json keeps it as `calls`. It then applies
to any table, also to cells that are corrected later.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cellweave.measurement.call_options import column_of, marker_of
from cellweave.measurement.cell_types import find_types, types_of
from cellweave.measurement.populations import find_threshold
from cellweave.measurement.spill import Surroundings
from cellweave.progress import say

Rule = Mapping[str, Any]

_FRAGMENT = 0.25  # of the median size


def called_columns(options: Mapping[str, Any], kind: str) -> list[str]:
    """Return the columns that `find_rule` reads from a table of "cells" or "nuclei"."""
    keys = [*(options.get("positive") or ()), *(options.get("type_markers") or ())]
    return list(dict.fromkeys(column_of(key, kind) for key in keys))


def find_rule(
    table: pd.DataFrame, contacts: pd.DataFrame, options: Mapping[str, Any], kind: str
) -> dict[str, Any]:
    """Find the thresholds and types that `parse_calls`' options ask for. A batch's tables have an `image`."""
    rule: dict[str, Any] = {}
    for key, given in (options.get("positive") or {}).items():
        name, column = marker_of(key), column_of(key, kind)
        entry, values = {"threshold": given}, _values(table, [column])[:, 0]
        if not np.isfinite(values).any():
            say(f"{name}: no object has a {column}, so none is called.")
        elif given is None:
            entry = _found(values, table, contacts if column == column_of(name, kind) else None)
            if entry["threshold"] is None:
                say(
                    f"{name}: the {kind} do not form two populations, so none is called positive. "
                    f"See the report's histogram, and set a threshold with --positive {key}=VALUE."
                )
        rule.setdefault("positive", {})[name] = {"column": column, **entry, "given": given is not None}
    if count := options.get("cell_types"):
        columns = [column_of(name, kind) for name in options["type_markers"]]
        rows = _values(table, columns)
        rows = rows[np.isfinite(rows).all(axis=1)]
        found_types = find_types(rows, None if count == "auto" else count) if len(rows) else {"centres": []}
        rule["types"] = {"markers": list(options["type_markers"]), "columns": columns, **found_types}
    return rule


def _found(values: np.ndarray, table: pd.DataFrame, contacts: pd.DataFrame | None) -> dict[str, Any]:
    """Return the `threshold` and any `spill`, which needs the `contacts` of means over whole objects."""
    # Fragments take on their neighbours' light and fill the valley, so they are left out at first.
    is_whole = (table["voxels"] > _FRAGMENT * table["voxels"].median()).to_numpy()
    images = table["image"].to_numpy() if "image" in table else np.zeros(len(table))
    for rows in (is_whole, slice(None)):
        if (threshold := find_threshold(values[rows], images[rows])) is not None:
            break
    else:
        return {"threshold": None}
    if contacts is not None and len(contacts):
        surroundings = Surroundings.of(values, table, contacts)
        if spill := surroundings.find_spill(threshold, is_whole):
            unmixed = surroundings.unmixed(spill)
            if (better := find_threshold(unmixed[rows], images[rows])) is not None:
                return {"threshold": _rounded(better, unmixed), "spill": spill}
    return {"threshold": _rounded(threshold, values)}


def _rounded(threshold: float, values: np.ndarray) -> float:
    """Few digits keep a batch's threshold the same while images are added, unless they move a cell across."""
    shorter = (float(f"{threshold:.{digits}g}") for digits in range(3, 18))
    return next(one for one in shorter if np.mean((values > one) != (values > threshold)) < 1e-3)


def compared_column(name: str, marker: Mapping[str, Any]) -> str:
    """Return the column that a marker's threshold applies to."""
    return f"unmixed_{name}" if "spill" in marker else marker["column"]


def with_calls(table: pd.DataFrame, contacts: pd.DataFrame, rule: Rule | None) -> pd.DataFrame:
    """Return the table with the rule's columns. A call is blank without a value."""
    if not rule:
        return table
    calls, unmixed = {}, {}
    for name, marker in rule.get("positive", {}).items():
        values = _values(table, [marker["column"]])[:, 0]
        if "spill" in marker:
            values = Surroundings.of(values, table, contacts).unmixed(marker["spill"])
            unmixed[compared_column(name, marker)] = values
        positive = values > (np.inf if marker["threshold"] is None else marker["threshold"])
        unknown = np.isnan(values)
        calls[f"positive_{name}"] = (
            np.where(unknown, np.nan, positive.astype(object)) if unknown.any() else positive
        )
    if types := rule.get("types"):
        rows = _values(table, types["columns"])
        calls["cell_type"] = types_of(rows, types) if types["centres"] else np.zeros(len(table), int)
    table = without_calls(table)
    at = list(table).index("confidence") + 1
    new = pd.DataFrame(calls | unmixed, table.index)
    return pd.concat([table.iloc[:, :at], new, table.iloc[:, at:]], axis=1)


def without_calls(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(
        columns=[name for name in table if name.startswith(("cell_type", "positive_", "unmixed_"))]
    )


def _values(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    return table.reindex(columns=columns).to_numpy(float)

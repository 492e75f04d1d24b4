"""Calling cells positive, and giving them types.

A rule is found once, from one result or from a whole batch, and run.json keeps it as `calls`. It then applies
to any table, also to cells that are corrected later.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.measurement.cell_types import find_types, types_of
from cellweave.measurement.intensities import STATS, unique_names
from cellweave.measurement.populations import find_threshold
from cellweave.progress import say
from cellweave.stack import Channel, Stack

Positive = Channel | Iterable[Channel] | Mapping[Any, float | None] | None
Rule = Mapping[str, Any]

CALL_OPTIONS = ("positive", "cell_types", "type_markers")
MOST_TYPES = 40
_FRAGMENT = 0.25  # of the median size

_PARTS = (
    "membrane_mean_",
    *(f"{part}_{stat}_" for part in ("cell", "nucleus", "cytoplasm") for stat in STATS),
)


def parse_calls(
    stack: Stack | None,
    positive: Positive = None,
    cell_types: int | str | None = None,
    type_markers: Channel | Iterable[Channel] | None = None,
) -> dict[str, Any]:
    """Check the options against an image, and return those that are given, with the channels' names."""
    if type_markers is not None and cell_types is None:
        raise InputError("--type-markers are the channels for cell types. Add --cell-types N, or auto for N.")
    if positive is None and cell_types is None:
        return {}
    if stack is None:
        raise InputError("--positive and --cell-types need the cells' intensities. Give their --image too.")
    options: dict[str, Any] = (
        {} if positive is None else {"positive": parse_thresholds(stack, positive, "--positive", _PARTS)}
    )
    if cell_types is not None:
        count, names = str(cell_types).strip().lower(), unique_names(stack.channels)
        if count != "auto" and not (count.isdecimal() and 2 <= int(count) <= MOST_TYPES):
            raise InputError(f"--cell-types is {cell_types}. Give a number from 2 to {MOST_TYPES}, or auto.")
        options["cell_types"] = count if count == "auto" else int(count)
        options["type_markers"] = [names[number] for number in stack.indices(type_markers)] or names
    return options


def parse_thresholds(
    stack: Stack, given: Positive, option: str, parts: Sequence[str] = ()
) -> dict[str, float | None]:
    """Return the given threshold, or None, by channel which may follow one of `parts`."""
    if isinstance(given, Mapping):
        given = [name if value is None else f"{name}={value}" for name, value in given.items()]
    whole_names = [name.casefold() for name in stack.channels]
    if isinstance(given, str) and given.partition("=")[0].casefold() not in {
        n for n in whole_names if "," in n
    }:
        given = given.split(",")
    names, thresholds = unique_names(stack.channels), dict[str, float | None]()
    for item in map(str, [given] if isinstance(given, str) or not isinstance(given, Iterable) else given):
        channel, value = (
            item.rsplit("=", 1) if "=" in item and item.casefold() not in whole_names else (item, None)
        )
        part = next((part for part in parts if channel.strip().lower().startswith(part)), "")
        channel = channel.strip()[len(part) :]
        name = channel if "#" in channel and channel in names else names[stack.index(channel)]
        if name in map(_marker, thresholds):
            raise InputError(f"{option} names {name} twice. Keep one, and write decimals with a point.")
        thresholds[part + name] = None if value is None else _threshold(value, name, option)
    return thresholds


def _threshold(text: str, name: str, option: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{option} gives {name} the threshold {text!r}. Give a number, as in {name}=250.")
    return value


def _marker(key: str) -> str:
    return next((key.removeprefix(part) for part in _PARTS if key.startswith(part)), key)


def _column(key: str, kind: str) -> str:
    return key if key.startswith(_PARTS) else f"{'nucleus' if kind == 'nuclei' else 'cell'}_mean_{key}"


def called_columns(options: Mapping[str, Any], kind: str) -> list[str]:
    """Return the columns that `find_rule` reads from a table of "cells" or "nuclei"."""
    keys = [*(options.get("positive") or ()), *(options.get("type_markers") or ())]
    return list(dict.fromkeys(_column(key, kind) for key in keys))


def find_rule(
    table: pd.DataFrame, options: Mapping[str, Any], kind: str, images: Any = None
) -> dict[str, Any]:
    """Find the thresholds and types that `parse_calls`' options ask for. `images` tells each row's image."""
    rule: dict[str, Any] = {}
    for key, given in (options.get("positive") or {}).items():
        name, column = _marker(key), _column(key, kind)
        values = _values(table, [column])[:, 0]
        found = _find(values, table["voxels"].to_numpy(float), images) if given is None else None
        if not np.isfinite(values).any():
            say(f"{name}: no object has a {column}, so none is called.")
        elif given is None and found is None:
            say(
                f"{name}: the {kind} do not form two populations, so none is called positive. "
                f"See the report's histogram, and set a threshold with --positive {key}=VALUE."
            )
        # Few digits keep a batch's threshold the same while images are added, unless they move a cell across.
        rounded = (float(f"{found:.{digits}g}") for digits in range(3, 18)) if found is not None else ()
        threshold = next((r for r in rounded if np.mean((values > r) != (values > found)) < 1e-3), given)
        entry = {"column": column, "threshold": threshold, "given": given is not None}
        rule.setdefault("positive", {})[name] = entry
    if count := options.get("cell_types"):
        columns = [_column(name, kind) for name in options["type_markers"]]
        rows = _values(table, columns)
        rows = rows[np.isfinite(rows).all(axis=1)]
        found_types = find_types(rows, None if count == "auto" else count) if len(rows) else {"centres": []}
        rule["types"] = {"markers": list(options["type_markers"]), "columns": columns, **found_types}
    return rule


def _find(values: np.ndarray, voxels: np.ndarray, images: np.ndarray | None) -> float | None:
    """Fragments take on their neighbours' light and fill the valley, so they are left out at first."""
    for rows in (voxels > _FRAGMENT * pd.Series(voxels).median(), slice(None)):
        if (found := find_threshold(values[rows], None if images is None else images[rows])) is not None:
            return found
    return None


def with_calls(table: pd.DataFrame, rule: Rule | None) -> pd.DataFrame:
    """Return the table with the rule's `positive_NAME` and `cell_type`. A call is blank without a value."""
    if not rule:
        return table
    calls = {}
    for name, marker in rule.get("positive", {}).items():
        values = _values(table, [marker["column"]])[:, 0]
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
    return pd.concat([table.iloc[:, :at], pd.DataFrame(calls, table.index), table.iloc[:, at:]], axis=1)


def without_calls(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=[name for name in table if name == "cell_type" or name.startswith("positive_")])


def _values(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    return table.reindex(columns=columns).to_numpy(float)

"""Reading `--positive`, `--cell-types` and other options that name channels with thresholds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cellweave.errors import InputError
from cellweave.measurement.intensities import STATS, unique_names
from cellweave.stack import Channel, Stack

Positive = Channel | Iterable[Channel] | Mapping[Any, float | None] | None

CALL_OPTIONS = ("positive", "cell_types", "type_markers")
MOST_TYPES = 40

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
        if name in map(marker_of, thresholds):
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


def marker_of(key: str) -> str:
    return next((key.removeprefix(part) for part in _PARTS if key.startswith(part)), key)


def column_of(key: str, kind: str) -> str:
    return key if key.startswith(_PARTS) else f"{'nucleus' if kind == 'nuclei' else 'cell'}_mean_{key}"

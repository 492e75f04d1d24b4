"""The last steps of every command that makes labels: measure them, record the run, save the result."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.io.store.provenance import describe_input
from cellweave.io.store.results import FORMAT, Folder, Writers, result_volumes, write_result
from cellweave.labels.dtypes import label_dtype
from cellweave.lazy import Lazy, in_turn
from cellweave.measurement.table import measure_labels
from cellweave.parallel.budget import Resources
from cellweave.progress import say, step
from cellweave.report.page import Section
from cellweave.report.result import Stains, write_report
from cellweave.result import Labels, Result
from cellweave.stack import UNKNOWN_SIZE, Region, Stack, VoxelSize


@dataclass(frozen=True)
class Found:
    """What a method found in one volume: `cells`, `nuclei` or both, as ZYX labels."""

    cells: Labels = None
    nuclei: Labels = None
    columns: Mapping[str, np.ndarray | pd.Series] = field(default_factory=dict)
    """More columns of the table: arrays with label i's value at i - 1, or Series indexed by label.

    The report counts boolean ones as flags.
    """
    removed: Mapping[str, int] = field(default_factory=dict)
    """How many objects were removed, by a reason that users can read."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What was decided from this volume, such as its cell size or threshold."""
    sections: Sequence[Section] = ()
    """More sections of the report."""
    box: Region | None = None
    """Where all the objects lie, if that is known. It saves time in measuring."""


def time_points(stack: Stack) -> Iterator[Stack]:
    """Yield the stack at each time point: `finish(map(find, time_points(stack)), ...)`."""
    for time in range(stack.n_times):
        if stack.n_times > 1:
            say(f"Time point {time} ({time + 1} of {stack.n_times})")
        yield stack.at(time)


def finish(
    found: Found | Iterable[Found],
    *,
    command: str,
    stack: Stack | None = None,
    voxel_size: VoxelSize | None = None,
    settings: Mapping[str, Any] | None = None,
    seconds: dict[str, float] | None = None,
    stains: Stains | None = None,
    keep_ids: bool = False,
    out: Folder | None = None,
    overwrite: bool = False,
    files: Writers | None = None,
    resources: Resources | None = None,
) -> Result:
    """Measure labels and, if `out` is given, save them as a result folder with its report.

    Parameters
    ----------
    found : Found, or one per time point
    voxel_size : (z, y, x), optional
        The stack's by default.
    settings : mapping
        Every resolved option.
    seconds : dict
        The times of the steps so far, as `progress.step` collects them.
    stains : mapping, optional
        The channels that the report shows, as lists under "nucleus", "membrane" and "cytoplasm".
    keep_ids : bool
        By default the ids of a time series go on from one time point to the next, so none looks like a track.
    files : mapping, optional
        More files for the folder.
    resources : Resources, optional
        Its workers measure and save labels that are `Lazy`.
    """
    run_tasks = resources.pool.map if resources else in_turn
    voxel_size = voxel_size or (stack.voxel_size if stack else UNKNOWN_SIZE)
    seconds = {} if seconds is None else seconds
    volumes, tables = [], []
    for time, volume in enumerate([found] if isinstance(found, Found) else found):
        with step("Measuring", seconds) as advance:
            pixels = stack and stack.at(stack.time + time)
            table, contacts = measure_labels(
                volume.cells,
                volume.nuclei,
                voxel_size=voxel_size,
                stack=pixels,
                box=volume.box,
                progress=advance,
                run=run_tasks,
            )
        volumes.append(volume)
        tables.append((_with_columns(table, volume.columns), contacts))
    tops = [int(table["label"].to_numpy().max(initial=0)) for table, _ in tables]
    offsets = [0] * len(tops) if keep_ids else np.cumsum([0, *tops[:-1]]).tolist()
    cells = _join_labels([volume.cells for volume in volumes], offsets, tops)
    nuclei = _join_labels([volume.nuclei for volume in volumes], offsets, tops)
    table, contacts = (_join_tables(parts, offsets) for parts in zip(*tables, strict=True))
    removed: Counter[str] = Counter()
    for volume in volumes:
        removed.update(volume.removed)
    run = {
        "format": FORMAT,
        "version": version("cellweave"),
        "command": command,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "input": stack and describe_input(stack),
        "voxel_size_um": voxel_size,
        "settings": settings or {},
        "details": [volume.details for volume in volumes],
        "objects": len(table),
        "removed": removed,
        "seconds": {name: round(taken, 3) for name, taken in seconds.items()},
    }
    result = Result(cells, nuclei, table, contacts, _plain(run), None if out is None else Path(out))
    if out is not None:
        sections = [
            replace(section, title=f"{section.title}, t = {time}") if len(volumes) > 1 else section
            for time, volume in enumerate(volumes)
            for section in volume.sections
        ]
        report = {"report.html": lambda path: write_report(path, result, stack, stains, sections)}
        if resources:
            resources.check_inputs()
        with step("Saving") as advance:
            write_result(
                result,
                out,
                overwrite=overwrite,
                files={**report, **(files or {})},
                run=run_tasks,
                scratch=resources.scratch if resources else None,
                progress=advance,
            )
        if isinstance(result.objects, Lazy):  # what they read from so far is about to go
            result = replace(result, **result_volumes(Path(out)))
    return result


def _with_columns(table: pd.DataFrame, columns: Mapping[str, np.ndarray | pd.Series]) -> pd.DataFrame:
    labels = table["label"].to_numpy()
    given = {"confidence": np.nan} | {
        name: values.reindex(labels).to_numpy()
        if isinstance(values, pd.Series)
        else np.asarray(values)[labels - 1]
        for name, values in columns.items()
    }
    first = ["label", "volume_um3", "confidence"]
    table = table.assign(**given)
    return table[first + [name for name in table if name not in first]]


def _join_labels(volumes: list[Any], offsets: list[int], tops: list[int]) -> Labels:
    if volumes[0] is None:
        return None
    if any(isinstance(volume, Lazy) for volume in volumes):
        stored = np.dtype(label_dtype(max(np.add(offsets, tops))))
        moved = [
            Lazy(volume.shape, stored, partial(_read_moved, volume, offset, stored))
            for volume, offset in zip(volumes, offsets, strict=True)
        ]
        return Lazy.series(moved) if len(moved) > 1 else moved[0]
    dtype = label_dtype(
        max(int(volume.max()) + offset for volume, offset in zip(volumes, offsets, strict=True))
    )
    if len(volumes) == 1:
        return volumes[0].astype(dtype, copy=False)
    series = np.stack(volumes, dtype=dtype, casting="unsafe")
    for volume, offset in zip(series, offsets, strict=True):
        np.add(volume, offset, out=volume, where=volume > 0)
    return series


def _read_moved(volume: Labels, offset: int, dtype: np.dtype, region: Region) -> np.ndarray:
    labels = volume[region].astype(dtype, copy=False)
    return np.where(labels > 0, labels + offset, labels) if offset else labels


def _join_tables(tables: Sequence[pd.DataFrame], offsets: list[int]) -> pd.DataFrame:
    if len(tables) == 1:
        return tables[0]
    for time, (table, offset) in enumerate(zip(tables, offsets, strict=True)):
        table[table.columns.intersection(["label", "label_a", "label_b"])] += offset
        table.insert(0, "t", time)
    return pd.concat(tables, ignore_index=True)


def _plain(record: dict[str, Any]) -> dict[str, Any]:
    """Return a record as it will be read back from JSON, with None for NaN."""

    def convert(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else os.fspath(value)

    return json.loads(json.dumps(record, default=convert), parse_constant=lambda name: None)

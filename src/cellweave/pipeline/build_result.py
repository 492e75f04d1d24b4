"""The last steps of every command that makes labels: measure them, record the run, save the result."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.io.store.provenance import describe_input, open_input, with_relative_path
from cellweave.io.store.results import FORMAT, Folder, Writers, result_volumes, write_result
from cellweave.labels.dtypes import label_dtype
from cellweave.lazy import Lazy, Volume, in_turn
from cellweave.measurement.calls import find_rule, with_calls
from cellweave.parallel.budget import Budget
from cellweave.pipeline.channels import recorded_roles
from cellweave.pipeline.measure_options import MeasureOptions
from cellweave.pipeline.measuring import Measured, measure_volume
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import step
from cellweave.report.page import Section
from cellweave.report.result import write_report
from cellweave.result import Attachments, Result, joined_in_time
from cellweave.stack import UNKNOWN_SIZE, Region, Stack, VoxelSize


def build_result(
    volumes: Sequence[Segmentation],
    *,
    command: str,
    stack: Stack | None = None,
    voxel_size: VoxelSize | None = None,
    settings: Mapping[str, Any] | None = None,
    options: MeasureOptions | None = None,
    seconds: dict[str, float] | None = None,
    sections: Callable[[], Sequence[Section]] = list,
    keep_ids: bool = False,
    out: Folder | None = None,
    overwrite: bool = False,
    files: Writers | None = None,
    budget: Budget | None = None,
) -> Result:
    """Measure labels and, if `out` is given, save them as a result folder with its report.

    Parameters
    ----------
    volumes : one Segmentation for each time point
    voxel_size : (z, y, x), optional
        The stack's by default.
    settings : mapping
        Every resolved option, apart from `options`.
    options : MeasureOptions, optional
    seconds : dict
        The times of the steps so far, as `progress.step` collects them. By default the budget's.
    sections : callable
        Makes more sections of the report, beyond those from the record. It is called only to save.
    keep_ids : bool
        By default the ids of a time series go on from one time point to the next, so none looks like a track.
    files : mapping, optional
        More files for the folder.
    budget : Budget, optional
        Its workers measure and save labels that are `Lazy`.
    """
    voxel_size = voxel_size or (stack.voxel_size if stack else UNKNOWN_SIZE)
    options = options or MeasureOptions()
    seconds = seconds or (budget.seconds if budget else {})
    measured, offsets, tops = list[Measured](), list[int](), [0]
    for time, volume in enumerate(volumes):
        pixels = stack and stack.at(stack.time + time)
        offsets.append(0 if keep_ids else max(tops))
        tasks = budget.pool.map if budget else in_turn
        measured.append(measure_volume(volume, pixels, voxel_size, options, offsets[-1], tasks, seconds))
        tops.append(int(measured[-1].tables["cells"]["label"].to_numpy().max(initial=0)))
    labels = {
        kind: _join_labels([volume.volumes[kind] for volume in volumes], offsets, max(tops))
        for kind in volumes[0].volumes
    }
    tables = {name: joined_in_time([one.tables[name] for one in measured]) for name in measured[0].tables}
    table, contacts = tables.pop("cells"), tables.pop("contacts")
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
        "settings": {**(settings or {}), **options.settings},
        "details": [volume.details for volume in volumes],
        "measured": [one.record for one in measured],
        "objects": len(table),
        "removed": removed,
        "seconds": {name: round(taken, 3) for name, taken in seconds.items()},
    }
    if rule := find_rule(table, contacts, options.settings, next(iter(labels))):
        table, run["calls"] = with_calls(table, contacts, rule), rule
    attached, tissue = (
        Attachments(stack, files or {}, sections),
        [one.tissue for one in measured if one.tissue],
    )
    result = Result(labels, table, contacts, _plain(run), None, attached, tables, tissue)
    return result if out is None else save_result(result, out, overwrite, budget)


def save_result(result: Result, out: Folder, overwrite: bool, budget: Budget | None = None) -> Result:
    """Write a result folder with its report, and return the result as it is stored there."""
    stack, result = (
        image_of(result),
        replace(result, folder=Path(out), run=with_relative_path(result.run, Path(out))),
    )
    stains = recorded_roles(result.run, stack)
    report = partial(
        write_report, result=result, stack=stack, stains=stains, sections=result.attached.sections()
    )
    if budget:
        budget.check_inputs()
    with step("Saving") as advance:
        write_result(
            result,
            out,
            overwrite=overwrite,
            files={"report.html": report, **result.attached.files},
            run=budget.pool.map if budget else in_turn,
            scratch=budget.scratch if budget else None,
            progress=advance,
        )
    # Labels on disk were read from unfinished work, which is about to be removed.
    return replace(result, volumes=result_volumes(Path(out))) if isinstance(result.objects, Lazy) else result


def image_of(result: Result) -> Stack | None:
    """Return the image that a result was made from, if it is at hand or can still be found."""
    with suppress(InputError):
        return result.attached.image or open_input(result.run, folder=result.folder)
    return None


def _join_labels(volumes: list[Any], offsets: list[int], top: int) -> Volume:
    if any(isinstance(volume, Lazy) for volume in volumes):
        stored = np.dtype(label_dtype(top))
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


def _read_moved(volume: Volume, offset: int, dtype: np.dtype, region: Region) -> np.ndarray:
    labels = volume[region].astype(dtype, copy=False)
    return np.where(labels > 0, labels + offset, labels) if offset else labels


def _plain(record: dict[str, Any]) -> dict[str, Any]:
    """Return a record as it will be read back from JSON, with None for NaN."""

    def convert(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else os.fspath(value)

    return json.loads(json.dumps(record, default=convert), parse_constant=lambda name: None)

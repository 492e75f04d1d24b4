"""The result folder."""

import os
import shutil
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from cellweave.correction.applying import corrected_stack, corrected_tables
from cellweave.correction.history import History, Stage
from cellweave.errors import InputError, reading_stored
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.images import lazy_labels, open_labels, read_labels
from cellweave.io.readers.formats import refuse_batch
from cellweave.io.samples.design import renamed_apart
from cellweave.io.store.checksums import checksum
from cellweave.io.store.chunk_checks import changed_file, open_checked, write_chunk_checks
from cellweave.io.store.corrected_context import corrected_context
from cellweave.io.store.edits import EditLog
from cellweave.io.store.output import check_folder, own_file, whole_folder, write_record
from cellweave.io.store.ownership import is_unchanged
from cellweave.io.store.provenance import open_input
from cellweave.io.store.records import read_record
from cellweave.io.store.tables import parse_table, read_table, write_table, write_table_in_parts
from cellweave.io.store.tissue_samples import FILE as SAMPLES
from cellweave.io.store.tissue_samples import read_samples, write_samples
from cellweave.lazy import Lazy, MapTasks, Volume, in_turn
from cellweave.measurement.calls import with_calls, without_calls
from cellweave.measurement.context import FURTHER_TABLES
from cellweave.measurement.table import measure_labels
from cellweave.measurement.tissue import TissueSample
from cellweave.progress import say
from cellweave.result import Result, joined_in_time
from cellweave.stack import Stack

FORMAT = 1

_TABLES = ("cells.csv", "contacts.csv")
_DESCRIBED = ("cells.csv", "organoids.csv", "spots.csv")  # in a batch, these get the sheet's columns
_COPIES = "tables.zip"  # a copy of the tables, as users open those in spreadsheets and save them again
_CHUNK_CHECKS = "-checksums.npz"

Folder = str | os.PathLike[str]
Writers = Mapping[str, Callable[[Path], object]]
"""File names, each with the function that writes that file at the path it is given."""


def check_output(out: Folder | None, *, overwrite: bool = False, inputs: Iterable[object] = ()) -> None:
    """Raise an InputError unless a result can be saved at `out`. Call it before the long work.

    `inputs` are the run's images, as paths or Stacks; arrays and None among them are ignored.
    """
    if out is not None:
        paths = [item.source.path if isinstance(item, Stack) else item for item in inputs]
        check_folder(Path(out), "run.json", overwrite, paths)


def write_result(
    result: Result,
    out: Folder,
    *,
    overwrite: bool = False,
    files: Writers,
    run: MapTasks = in_turn,
    scratch: Path | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> None:
    """Save a result, with further `files` such as its report, whole or not at all.

    Lazy labels are saved as OME-Zarr. They and their tables are written by tasks that `run` runs.
    """
    with whole_folder(Path(out), "run.json", overwrite, scratch) as folder:
        for number, (name, labels) in enumerate(result.volumes.items()):
            if isinstance(labels, Lazy):
                from cellweave.io.export.ome_zarr import write_labels  # Zarr is slow to import

                def advance(done: float, number: int = number) -> None:
                    progress((number + done) / len(result.volumes))

                stack = open_labels(labels, voxel_size=result.voxel_size)
                write_labels(folder / f"{name}.ome.zarr", name, stack, advance, inside=False, run=run)
                write_chunk_checks(folder / f"{name}.ome.zarr", folder / f"{name}{_CHUNK_CHECKS}")
            else:
                write_ome_tiff(folder / f"{name}.ome.tif", labels, "TZYX"[-labels.ndim :], result.voxel_size)
        with zipfile.ZipFile(folder / _COPIES, "w") as copies:
            tables = {"cells": result.table, "contacts": result.contacts, **result.tables}
            for name, table in ((f"{name}.csv", table) for name, table in tables.items()):
                if isinstance(result.objects, Lazy):
                    write_table_in_parts(folder / name, table, run)
                else:
                    write_table(folder / name, table)
                entry = zipfile.ZipInfo(name)  # without a date, so that equal tables give equal files
                entry.compress_type, entry.compress_level = zipfile.ZIP_DEFLATED, 1
                entry.file_size = (folder / name).stat().st_size  # which decides on ZIP64
                with (folder / name).open("rb") as rows, copies.open(entry, "w") as copy:
                    shutil.copyfileobj(rows, copy)
        if result.tissue:
            write_samples(folder / SAMPLES, result.tissue)
        for name, write in files.items():
            write(folder / name)
        names = sorted(["run.json", *(entry.name for entry in folder.iterdir())])
        write_record(folder / "run.json", result.run | {"files": names})


def update_for_batch(
    folder: Path,
    rule: Mapping[str, Any],
    sample: Mapping[str, Any],
    write_report: Callable[[Path, Result], None],
) -> None:
    """Give a result the rule for calls that its whole batch found, and what the sheet says of its image."""
    run, known = read_run(folder), {"calls": rule, "sample": sample}
    tables = {name: _original_table(folder, name) for name in _DESCRIBED if name in run["files"]}
    contacts = _original_table(folder, "contacts.csv")
    tables["cells.csv"] = with_calls(without_calls(tables["cells.csv"]), contacts, rule)
    about = sample if _COPIES in run["files"] else {}  # release 0.1.0 kept no copy to read instead
    writers: dict[str, Callable[[Path], object]] = {
        name: partial(write_table, table=table.join(renamed_apart(pd.DataFrame(about, table.index), table)))
        for name, table in tables.items()
        if name == "cells.csv" or sample != run.get("sample", {})
    }
    if rule != run.get("calls", {}):
        result = read_result(folder)
        table = with_calls(without_calls(result.table), result.contacts, rule)
        result = replace(result, table=table, run=result.run | known)
        writers["report.html"] = lambda path: write_report(path, result)
    for name, write in writers.items():
        with own_file(folder / name) as path:
            write(path)
            if (folder / name).exists() and is_unchanged(folder / name, run["checksums"]):
                (folder / name).unlink()
        run["checksums"][name] = checksum(folder / name)
    write_record(folder / "run.json", run | known)


def read_result(folder: Folder) -> Result:
    """Load a result folder, with the corrections that were made in review.

    Labels in OME-Zarr are Dask arrays, and are not read until they are computed.

    Examples
    --------
    >>> cellweave.read_result("result")
    <Result: ... cells, ... voxels, quality ..., in result>
    """
    folder = Path(folder)
    tables, tissue = _stage_tables(folder, _last_stage(folder), FURTHER_TABLES, with_tissue=True)
    table, contacts = tables.pop("cells"), tables.pop("contacts")
    return Result(
        result_volumes(folder), table, contacts, current_run(folder), folder, tables=tables, tissue=tissue
    )


def current_run(folder: Path) -> dict[str, Any]:
    """Return a result's record, with the verdict and scores of the labels that its review last learned."""
    latest = read_run(stage_folder(folder, _last_stage(folder)))
    return read_run(folder) | {
        name: latest[name] for name in ("details", "measured", "removed") if name in latest
    }


def result_volumes(folder: Path) -> dict[str, Volume]:
    """Return the labels of `read_result`, by name."""
    return {name: _read_volumes(stack) for name, stack in result_labels(folder).items()}


def is_result(source: object) -> TypeGuard[Folder]:
    """Tell whether something is the path of a result folder."""
    return isinstance(source, str | os.PathLike) and Path(source, "run.json").is_file()


def result_labels(folder: Path, *, original: bool = False) -> dict[str, Stack]:
    """Open those of a result's "cells" and "nuclei" that it has, as corrected in review unless `original`."""
    return stage_labels(folder, Stage() if original else _last_stage(folder))


def stage_labels(reviewed: Path, stage: Stage) -> dict[str, Stack]:
    """Open a result's labels as they are at the end of one stage of its review."""
    folder = stage_folder(reviewed, stage)
    files, stacks = read_run(folder)["files"], {}
    for kind in ("cells", "nuclei"):
        if (checks := f"{kind}{_CHUNK_CHECKS}") in files:
            stacks[kind] = open_checked(folder / f"{kind}.ome.zarr", stored_file(folder, checks))
        elif names := [name for name in (f"{kind}.ome.tif", f"{kind}.ome.zarr") if name in files]:
            stacks[kind] = open_labels(stored_file(folder, names[0]))
    return {
        kind: corrected_stack(replace(stack, is_recorded=True), stage.edits, inner=number > 0)
        for number, (kind, stack) in enumerate(stacks.items())
    }


def result_tables(folder: Path, *, original: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a result's objects and their contacts, as corrected in review unless `original`."""
    tables = _stage_tables(folder, Stage() if original else _last_stage(folder), ())[0]
    return tables["cells"], tables["contacts"]


def further_table(folder: Path, name: str) -> pd.DataFrame:
    """Return one of a result's `Result.tables` without reading its labels; no columns if it has none."""
    if f"{name}.csv" not in read_run(folder)["files"]:
        return pd.DataFrame()
    stage = _last_stage(folder)
    if not stage.edits:
        return _original_table(stage_folder(folder, stage), f"{name}.csv")
    return _stage_tables(folder, stage, [name])[0][name]


def result_tissue(folder: Path) -> list[TissueSample]:
    """Return the samples of a result's labels as they were before any edit; none for release 0.1.0."""
    start = stage_folder(folder, _last_stage(folder))
    return read_samples(stored_file(start, SAMPLES)) if SAMPLES in read_run(start)["files"] else []


def _stage_tables(
    reviewed: Path, stage: Stage, further: Sequence[str], with_tissue: bool = False
) -> tuple[dict[str, pd.DataFrame], list[TissueSample]]:
    """Return at least "cells", "contacts" and those of the `further` tables that a result has."""
    folder = stage_folder(reviewed, stage)
    run, is_changed = read_run(folder), any(edit.op != "accept" for edit in stage.edits)
    names = [name for name in (FURTHER_TABLES if is_changed else further) if f"{name}.csv" in run["files"]]
    tables = {name: _original_table(folder, f"{name}.csv") for name in ("cells", "contacts", *names)}
    tissue = result_tissue(folder) if with_tissue or is_changed else []
    if stage.edits:
        tables["cells"], tables["contacts"] = corrected_tables(
            tables["cells"], tables["contacts"], stage.edits
        )
    if is_changed and tissue:
        tables, tissue = corrected_context(tables, tissue, run, stage.edits)
    called = with_calls(tables["cells"], tables["contacts"], read_run(reviewed).get("calls"))
    return tables | {"cells": called}, tissue


def read_history(folder: Path) -> History:
    """Return what was done to a result in review."""
    return EditLog(folder, read_run(folder)).history


def stage_folder(folder: Path, stage: Stage) -> Path:
    """Return the result whose labels a stage of a review starts from: `folder`, or a learned one in it."""
    if stage.learning and not is_result(folder / stage.folder):
        raise InputError(f"{folder / stage.folder} is missing, and holds this result's labels. Put it back.")
    return folder / stage.folder


def _last_stage(folder: Path) -> Stage:
    return read_history(folder).stages[-1]


def stored_file(folder: Path, name: str) -> Path:
    """Return the path of a file of a result, having checked that it is as the run wrote it."""
    path, written = folder / name, read_run(folder)["checksums"][name]
    with reading_stored(path):
        if not path.exists() or checksum(path) != written:
            raise changed_file(path)
    return path


def read_run(folder: Path) -> dict[str, Any]:
    """Return what a result's ``run.json`` holds."""
    path = folder / "run.json"
    if not path.is_file():
        refuse_batch(folder)
        raise InputError(f"{folder} is not a result: it has no run.json. Give the folder that --out named.")
    return read_record(path, FORMAT)


def _original_table(folder: Path, name: str) -> pd.DataFrame:
    """Return a table as the run wrote it, whatever has become of its file since."""
    run = read_run(folder)
    if not (run.get("sample") and _COPIES in run["files"]):  # only the copy is without the sheet's columns
        with suppress(InputError):
            return read_table(stored_file(folder, name))
    if _COPIES in run["files"]:
        with zipfile.ZipFile(stored_file(folder, _COPIES)) as copies, copies.open(name) as file:
            return parse_table(file)
    say(f"{folder / name} was changed, and release 0.1.0 kept no copy. Measuring again, without confidences.")
    labels, image, tables = result_labels(folder, original=True), None, []
    with suppress(InputError):
        image = open_input(run, folder=folder)
    for time in range(next(iter(labels.values())).n_times):
        volumes = (
            lazy_labels(labels[kind].at(time)) if kind in labels else None for kind in ("cells", "nuclei")
        )
        both = measure_labels(
            *volumes,
            voxel_size=tuple(run["voxel_size_um"]),
            stack=image and image.at(time),
            stats=("mean", "total"),
        )
        both[0].insert(2, "confidence", np.nan)
        tables.append(both[_TABLES.index(name)])
    return joined_in_time(tables)


def _read_volumes(stack: Stack) -> Volume:
    if stack.source.format == "OME-Zarr":
        volumes = [Lazy.of(stack.at(time)) for time in range(stack.n_times)]
        return Lazy.series(volumes) if len(volumes) > 1 else volumes[0]
    if stack.n_times == 1:
        return read_labels(stack)
    return np.stack([read_labels(stack.at(time)) for time in range(stack.n_times)])

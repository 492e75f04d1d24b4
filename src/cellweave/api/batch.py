"""`cellweave.batch`: one set of options for many images."""

import difflib
import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from cellweave.api.isolate import choose_channels, isolate
from cellweave.api.segment import segment
from cellweave.errors import InputError
from cellweave.io.naming.file_sets import readable
from cellweave.io.samples.listing import find_samples
from cellweave.io.samples.sample import Listing, Sample
from cellweave.io.samples.skipped_and_failed import skipped_table, write_accounts
from cellweave.io.store.batches import BatchFolder, read_options
from cellweave.io.store.output import check_folder, own_file
from cellweave.io.store.ownership import reason_to_keep
from cellweave.io.store.results import Folder, read_run, result_tables
from cellweave.io.store.scratch import locked
from cellweave.io.store.tables import write_table, write_tables
from cellweave.models.builtin.layout import ROLES
from cellweave.parallel.memory import BASE, labels_need, most_need, parse_memory
from cellweave.parallel.pool import Failure, Pool
from cellweave.parallel.resume import changed_setting, run_samples, spelled, still_to_do, with_note
from cellweave.pipeline.channels import resolve_roles
from cellweave.progress import hide_progress, say, step
from cellweave.report.batch import MEASURES, outliers_first, write_summary
from cellweave.threads import limit_threads, thread_count
from cellweave.words import counted

_COMMANDS: dict[str, Callable[..., object]] = {"segment": segment, "isolate": isolate}
_STAINS = {"segment": ROLES, "isolate": ("channel", "nucleus")}
_COLUMNS = ["image", "group", *MEASURES, "seconds", "error", "file", "result"]
_RESOURCES = ("workers", "memory", "scheduler")
_TYPES = {
    bool: "true or false",
    int: "a whole number",
    int | None: "a whole number",
    float | None: "a number",
}


@dataclass(frozen=True, eq=False)
class Batch:
    """A finished batch. `images` is ``images.csv``: a row per image, with failures and outliers first."""

    folder: Path
    images: pd.DataFrame = field(repr=False)
    skipped: pd.DataFrame = field(repr=False)
    """The `file` and the `reason` of everything in the source that is not an image."""

    @property
    def failed(self) -> dict[str, str]:
        """The message of each image that failed, by its name."""
        rows = self.images[self.images["error"] != ""]
        return dict(zip(rows["image"], rows["error"], strict=True))


def batch(
    source: Folder | Iterable[Folder],
    *,
    out: Folder,
    config: Folder | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Batch:
    """Segment many images with one set of options. Called again, it does only what is new or changed.

    Parameters
    ----------
    source : path, pattern or several of them
        A folder (its subfolders are groups), a pattern such as ``"plate/*.czi"`` or ``"*/img_z{z}.tif"``,
        or a sample sheet.
    out : path
        The batch's folder, new or to go on with.
    config : path, optional
        A TOML file of options. Those given here override it, and a sheet's cells override both.
    overwrite : bool
        Allow other settings than before, and replace the results that they change.
    **options
        `command` ("segment" or "isolate"), that command's options, and `workers`, `memory` and `scheduler`
        for the batch as a whole.

    Examples
    --------
    >>> done = cellweave.batch("stacks", out="isolated", command="isolate", channel="actin")
    >>> len(done.images), done.failed
    (2, {})
    """
    options = (read_options(Path(config)) if config else {}) | {
        k: v for k, v in options.items() if v is not None
    }
    command = str(options.pop("command", "segment")).lower()
    _check_options(command, options)
    for name in ("model", "score_model"):  # workers may be in another folder
        if isinstance(path := options.get(name), str | os.PathLike) and Path(path).is_file():
            options[name] = Path(path).resolve()
    workers, memory, scheduler = (options.pop(name, None) for name in _RESOURCES)
    budget = parse_memory(memory)
    with limit_threads(workers):
        cores = thread_count()
    sources = [Path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    listing = find_samples(sources, _STAINS[command], options)
    samples = listing.samples
    folder = BatchFolder(Path(out).resolve())
    settings = json.loads(json.dumps({"command": command, **options}, default=spelled))
    say(f"{counted(len(samples), 'images')}. The first:")
    need = BASE + _largest_need(command, samples)
    if folder.settings() is None:
        check_folder(Path(out), None, True, [*sources, *(sample.path for sample in samples)])
    # What one image may use decides its labels, so it must not depend on the number of workers.
    share = int(min(need, budget))
    processes = max(min(cores, (budget - BASE) // share), 1)
    if options.keys() & {"adapt", "device", "model"}:
        processes = 1  # their memory is not ours to estimate, and there may be one GPU
    with locked(folder.path, Path(out)), Pool(processes, cores // processes, scheduler) as pool:
        _check_settings(folder, settings, overwrite)
        folder.begin(settings)
        if pool.remote and memory is None:
            share = pool.task_memory() or share
        waiting = still_to_do(
            samples, {sample.name: folder.stamp(sample.name) for sample in samples}, command
        )
        title, errors = f"Running {command} on {counted(len(waiting), 'images')}", {}
        work = partial(_run, folder, command, share)
        for sample, stamp, outcome in run_samples(title, work, waiting, command, pool, Path(out), listing):
            if isinstance(outcome, Failure):
                errors[sample.name] = outcome.message
            else:
                folder.mark(sample.name, stamp)
        with step("Joining the tables"):
            write_accounts(folder.path, listing, errors, _STAINS[command])
            return Batch(Path(out), _summarise(folder, listing, errors, settings), skipped_table(listing))


def _check_options(command: str, options: Mapping[str, Any]) -> None:
    if command not in _COMMANDS:
        raise InputError(f"A batch cannot run {command!r}. Use --command segment or --command isolate.")
    known = {**inspect.signature(_COMMANDS[command]).parameters}
    known |= {name: inspect.signature(segment).parameters[name] for name in _RESOURCES}
    for name in ("image", "out", "overwrite", "nuclei", "channel_names"):  # these differ from image to image
        known.pop(name, None)
    for name, value in options.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            cure = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(known)}."
            raise InputError(f"A batch of {command} has no option {name!r}. {cure}")
        kind = known[name].annotation
        if kind in (str, str | None) and not isinstance(value, str):
            raise InputError(f"The option {name!r} is {value!r}. Give text, in quotes.")
        if kind in _TYPES and not isinstance(value, kind if kind is bool else kind | int):
            raise InputError(f"The option {name!r} is {value!r}. Give {_TYPES[kind]}, without quotes.")


def _check_settings(folder: BatchFolder, settings: Mapping[str, Any], overwrite: bool) -> None:
    before = folder.settings()
    if overwrite or before is None or not any(folder.path.glob("results/*/run.json")):
        return
    if change := changed_setting(before, settings):
        raise InputError(
            f"The batch in {folder.path} {change}. Give the same options as before, choose another --out, "
            "or add --overwrite to replace its results."
        )


def _largest_need(command: str, samples: list[Sample]) -> float:
    """Read the headers, and return the bytes that an image may need. If none is usable, raise its error."""
    needs, errors = [], []
    for sample in samples:
        given = sample.options.get
        try:
            stack = sample.open()
            if command == "segment":
                roles = resolve_roles(stack, *map(given, ROLES))
                needs.append(most_need(stack, roles))
            else:
                choose_channels(stack, given("channel"), given("nucleus"))
                needs.append(labels_need(stack))
        except InputError as error:
            errors.append(with_note(error.message, sample))
            continue
        if len(needs) == 1:
            say(stack.describe())
    if not needs:
        raise InputError(f"None of the images can be used. {errors[0]}")
    return max(needs)


def _run(folder: BatchFolder, command: str, memory: int, sample: Sample) -> None:
    if folder.settings() is None:
        raise InputError(f"A worker cannot see {folder.path}. Put --out on a file system that all share.")
    limits = {"memory": memory} if command == "segment" else {}
    result = folder.result(sample.name)
    if result.is_dir() and (kept := reason_to_keep(result, "run.json")):
        raise InputError(f"It needs doing again, but {result} holds {kept}. Rename or delete that folder.")
    folder.mark(sample.name, "")
    with hide_progress():
        _COMMANDS[command](sample.image(), out=result, overwrite=True, **sample.options, **limits)


def _summarise(
    folder: BatchFolder, listing: Listing, errors: dict[str, str], settings: Mapping[str, Any]
) -> pd.DataFrame:
    """Write the joint table, a row per image, and the page. Only one image's table is held at a time."""

    def table_of(sample: Sample) -> pd.DataFrame:
        return result_tables(folder.result(sample.name))[0].assign(image=sample.name, group=sample.group)

    samples = listing.samples
    rows, columns = [], dict.fromkeys(["image", "group"])
    for sample in samples:
        row: dict[str, Any] = {
            "image": sample.name,
            "group": sample.group,
            "file": readable(str(sample.path)),
        }
        try:
            if sample.name not in errors:
                table, run = table_of(sample), read_run(folder.result(sample.name))
                columns |= dict.fromkeys(table)
                row |= {
                    "result": folder.result(sample.name).relative_to(folder.path).as_posix(),
                    "objects": len(table),
                    "median_volume_um3": table["volume_um3"].astype(float).dropna().median(),
                    "median_confidence": table["confidence"].astype(float).dropna().median(),
                    "quality": pd.Series(
                        [part.get("quality") for part in run["details"]], dtype=float
                    ).mean(),
                    "seconds": sum(run["seconds"].values()),
                }
        except InputError as error:
            errors[sample.name] = readable(error.message)
        rows.append(row | {"error": errors.get(sample.name, "")})
    images = outliers_first(pd.DataFrame(rows, columns=_COLUMNS).astype({"objects": "Int64"}))
    with own_file(folder.path / "cells.csv") as path:
        write_tables(
            path, list(columns), (table_of(sample) for sample in samples if sample.name not in errors)
        )
    with own_file(folder.path / "images.csv") as path:
        write_table(path, images)
    with own_file(folder.path / "report.html") as path:
        write_summary(path, folder.path.name, images, skipped_table(listing), settings)
    return images

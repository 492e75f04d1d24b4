"""`study run`: segment every stack that is not done yet, then write the projections to outline."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from cellweave.errors import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.images import VoxelSizeLike
from cellweave.io.naming.file_sets import readable
from cellweave.io.readers.headers import Scene
from cellweave.io.samples.listing import find_samples
from cellweave.io.samples.sample import Sample, file_name
from cellweave.io.samples.skipped_and_failed import write_accounts
from cellweave.io.store.checksums import fingerprint
from cellweave.io.store.output import check_folder
from cellweave.io.store.results import Folder
from cellweave.io.store.scratch import locked
from cellweave.io.units import parse_voxel_size
from cellweave.isolation.recipes import Search
from cellweave.parallel.pool import Failure, Pool, Scheduler
from cellweave.parallel.resume import changed_setting, run_samples, still_to_do
from cellweave.progress import say
from cellweave.stack import UNKNOWN_SIZE, Channel
from cellweave.study.database import FILE, create, transaction
from cellweave.study.entries import follow_renames
from cellweave.study.judgements import VIEWS
from cellweave.study.rows import put, update
from cellweave.study.schema import FORMAT
from cellweave.study.segmenting import Segmented, open_sample, segment
from cellweave.study.statistics import choose_sample
from cellweave.study.store import Study, left_out_notices
from cellweave.threads import limit_threads, thread_count
from cellweave.words import counted

TO_OUTLINE = "to-outline"

_STAINS = ("channel", "nucleus")
_BYTES_PER_VOXEL, _BYTES_PER_WORKER = 24, 300e6


def run(
    source: Folder,
    *,
    out: Folder,
    channel: Channel | None = None,
    nucleus: Channel | None = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    thresholds: str | range = "1:254",
    min_size: int = 500,
    per_group: int | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
    overwrite: bool = False,
) -> Study:
    """Run all seven recipes on every stack of a study. Called again, it does only what is new or changed.

    Parameters
    ----------
    source : path
        A folder with a subfolder per group, or a sample sheet (CSV or xlsx).
    out : path
        The study's folder.
    channel, nucleus, voxel_size, axes, scene, thresholds, min_size
        As for `isolate`. A cell of the sheet overrides them for its row.
    per_group : int, optional
        How many stacks of each group to choose for outlining. By default as many as before, or 2.
    workers : int, optional
        By default one per core, as far as memory allows.
    scheduler : str or dask.distributed.Client, optional
        Run on this cluster, which shares the file system.
    overwrite : bool
        Allow other settings than before, or dropping stacks. Outlines and verdicts are never deleted.

    Returns
    -------
    Study
        Its `failed()` lists the files that could not be segmented.

    Examples
    --------
    >>> study = cellweave.study.run("stacks", out="study", channel="actin", nucleus="DAPI")
    >>> len(study.stacks())
    2
    """
    search, out = Search.parse(thresholds, min_size), Path(out)
    if per_group is not None and per_group < 1:
        raise InputError(f"--per-group is {per_group}. Give 1 or more.")
    size = None if voxel_size is None else list(parse_voxel_size(voxel_size, UNKNOWN_SIZE))
    given = {"channel": channel, "nucleus": nucleus, "axes": axes, "scene": scene}
    options = {key: None if value is None else str(value) for key, value in given.items()} | {
        "voxel_size": size
    }
    listing = find_samples([Path(source)], _STAINS, options)
    samples = listing.samples
    with limit_threads(workers):
        most = thread_count()
    say(
        f"{counted(len(samples), 'stacks')} in {counted(len({sample.group for sample in samples}), 'groups')}"
    )
    need = _memory_need(samples)
    if not (out / FILE).exists():
        check_folder(out, None, True, [source, *(sample.path for sample in samples)])
    with locked(out, out):
        settings = options | {"thresholds": str(search), "min_size": min_size}
        job = str(search), min_size, FORMAT
        study, waiting = _begin(out, samples, job, settings, overwrite)
        study.set("per_group", per_group or study.get("per_group", 2))
        fitting = int(0.8 * psutil.virtual_memory().available / need)
        workers = max(min(workers or min(most, fitting), len(waiting)), 1)
        with Pool(workers, 1, scheduler) as pool:
            title, work = f"Segmenting {counted(len(waiting), 'stacks')}", partial(segment, search=search)
            for sample, stamp, outcome in run_samples(title, work, waiting, job, pool, out, listing):
                _save(study, sample.name, stamp, outcome)
        with transaction(out, write=True) as database:
            follow_renames(database)
        write_accounts(out, listing, study.failed()["stack"].tolist(), _STAINS)
        _write_projections(study)
    for notice in left_out_notices(study):
        say(notice)
    return study


def _memory_need(samples: list[Sample]) -> float:
    """Read the headers, and return the bytes that a worker may need. If none is usable, raise its error."""
    voxels, errors = 0, []
    for sample in samples:
        try:
            stack, *_ = open_sample(sample)
        except InputError as error:
            errors.append(error.message)
            continue
        if not voxels:
            say(f"The first is {stack.describe()}")
        voxels = max(voxels, math.prod(stack.shape))
    if not voxels:
        raise InputError(f"None of the stacks can be used. {errors[0]}")
    return voxels * _BYTES_PER_VOXEL + _BYTES_PER_WORKER


def _begin(
    out: Path, samples: list[Sample], job: object, settings: dict[str, Any], overwrite: bool
) -> tuple[Study, list[Sample]]:
    """Record the list of stacks, drop results that are out of date, and return the stacks still to do."""
    create(out)
    study = Study(out)
    before = study.get("settings")
    with transaction(out) as database:
        done, names = dict(database.execute("SELECT stack, stamp FROM stacks")), {s.name for s in samples}
    if done and not overwrite:
        gone = (f"has {name}, which is no longer listed" for name in done if name not in names)
        if change := changed_setting(before, settings) or next(gone, None):
            raise InputError(
                f"The study in {out} {change}. Give the same input as before, choose another --out, "
                "or add --overwrite to update it (outlines and verdicts are kept)."
            )
    waiting = still_to_do(samples, done, job)
    current = names - {sample.name for sample in waiting}
    with transaction(out, write=True) as database:
        for table in ("stacks", "results", "stains", "arrays"):
            stale = [[name] for name in done if name not in current]
            database.executemany(f"DELETE FROM {table} WHERE stack = ?", stale)
        database.execute("DELETE FROM listed")
        for position, sample in enumerate(samples):
            row = {
                "stack": sample.name,
                "group": sample.group,
                "path": readable(str(sample.path)),
                "position": position,
            }
            put(database, "listed", row)
        put(database, "meta", {"key": "settings", "value": json.dumps(settings)})
    return study, waiting


def _save(study: Study, name: str, stamp: str, outcome: Segmented | Failure) -> None:
    with transaction(study.folder, write=True) as database:
        if isinstance(outcome, Failure):
            update(database, "listed", {"error": outcome.message}, stack=name)
            return
        put(database, "stacks", {"stack": name, "stamp": stamp} | outcome.stack)
        for row in outcome.results:
            put(database, "results", {"stack": name} | row)
        for recipe, measured in outcome.stains.items():
            put(database, "stains", {"stack": name, "recipe": recipe, "measured": json.dumps(measured)})
        for key, data in outcome.arrays.items():
            put(database, "arrays", {"stack": name, "name": key, "data": data})


def _write_projections(study: Study) -> None:
    """Replace the projections of an earlier run, except any that someone has saved over."""
    folder = study.folder / TO_OUTLINE
    folder.mkdir(exist_ok=True)
    for path in untouched_projections(study):
        path.unlink()
    written, stacks = {}, study.stacks().set_index("stack")
    for name in sample_of(study)["stack"]:
        z, y, x = stacks.loc[name, ["voxel_z_um", "voxel_y_um", "voxel_x_um"]]
        for view, pixels, size in zip(VIEWS, study.projections(name), [(y, x), (z, x), (z, y)], strict=True):
            path, partial_file = folder / f"{file_name(name)}_{view}.tif", folder / ".partial"
            if not path.exists():
                write_ome_tiff(partial_file, pixels, "YX", (None, *size))
                written[path.name] = fingerprint(partial_file)
                study.set("projections", written)
                partial_file.replace(path)


def sample_of(study: Study) -> pd.DataFrame:
    """Return the stacks to outline, and those that were outlined."""
    return choose_sample(study.results(), study.get("per_group", 2), set(study.outlined()["stack"]))


def untouched_projections(study: Study) -> list[Path]:
    """Return the files in to-outline/ that are still as the run wrote them."""
    written = {study.folder / TO_OUTLINE / name: mark for name, mark in study.get("projections", {}).items()}
    return [path for path, mark in written.items() if path.is_file() and fingerprint(path) == mark]

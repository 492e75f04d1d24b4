"""`cellweave.batch`: one set of options for many images."""

import difflib
import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cellweave.api.batch_summary import summarise
from cellweave.api.isolate import choose_channels, isolate
from cellweave.api.segment import segment
from cellweave.errors import InputError
from cellweave.io.images import one_time_point
from cellweave.io.samples.design import DESIGN_OPTIONS, Design
from cellweave.io.samples.listing import find_samples
from cellweave.io.samples.sample import Listing, Sample
from cellweave.io.samples.skipped_and_failed import skipped_table, write_accounts
from cellweave.io.store.batches import PATH_OPTIONS, Batch, BatchFolder, read_options
from cellweave.io.store.output import check_folder
from cellweave.io.store.ownership import reason_to_keep
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import Folder, read_run, result_labels
from cellweave.io.store.scratch import locked
from cellweave.measurement.call_options import CALL_OPTIONS, parse_calls
from cellweave.models.builtin.layout import ROLES, kinds_shown
from cellweave.parallel.memory import BASE, labels_need, most_need, parse_memory
from cellweave.parallel.pool import Failure, Pool
from cellweave.parallel.resume import changed_setting, run_samples, spelled, still_to_do, with_note
from cellweave.pipeline.channels import resolve_roles
from cellweave.pipeline.crop import Crop
from cellweave.pipeline.measure_options import MeasureOptions
from cellweave.pipeline.selection import Selection
from cellweave.progress import hide_progress, say, step
from cellweave.stack import Stack
from cellweave.threads import limit_threads, thread_count
from cellweave.words import counted

_COMMANDS: dict[str, Callable[..., object]] = {"segment": segment, "isolate": isolate}
_STAINS = {"segment": ROLES, "isolate": ("channel", "nucleus")}
_SHEET_OPTIONS = _STAINS | {"segment": (*ROLES, "mask")}
_JOINT_OPTIONS = (*CALL_OPTIONS, *DESIGN_OPTIONS)
_RESOURCES = ("workers", "memory", "scheduler")
_TYPES = {
    bool: "true or false",
    int: "a whole number",
    int | None: "a whole number",
    float | None: "a number",
}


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
        for the batch as a whole. Thresholds for `positive`, and `cell_types`, are found once for all images.
        Groups are compared as these say: `group_by` (columns of the sheet), `control` (a group), `unit`
        (the column that names independent samples) and `include_poor`.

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
    sources = [Path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    plan = _Plan.of(command, options)
    listing = find_samples(sources, _SHEET_OPTIONS[command], plan.each_image)
    return _run_batch(plan, _COMMANDS[command], listing, sources, Path(out), overwrite, {})


def measure_batch(
    source: Path,
    measure: Callable[..., object],
    out: Folder | None,
    overwrite: bool,
    options: Mapping[str, Any],
) -> Batch:
    """Make a new batch by calling `measure` on each result of another, whose calls and groups it keeps."""
    options = {name: value for name, value in options.items() if value is not None}
    if out is None:
        raise InputError("Measuring a batch makes a new one. Name its folder with --out.")
    for name in options.keys() & {"image", "nuclei", "axes", "scene", "channel_names"}:
        raise InputError(
            f"--{name.replace('_', '-')} is for one image, and {source} is a batch. Leave it out."
        )
    earlier = BatchFolder(source.resolve())
    if Path(out).resolve() == earlier.path:
        raise InputError(f"Writing {out} would change the batch that is measured. Choose another --out.")
    kept = {name: value for name, value in (earlier.settings() or {}).items() if name in _JOINT_OPTIONS}
    plan = _Plan.of("measure", kept | options)
    samples, failed = [replace(one, options=plan.each_image) for one in earlier.finished()], earlier.failed()
    errors = {
        sample.name: f"It failed in {source}, so mend that batch first. {error}" for sample, error in failed
    }
    listing = Listing([*samples, *(sample for sample, _ in failed)])
    return _run_batch(plan, measure, listing, [source], Path(out), overwrite, errors)


@dataclass(frozen=True)
class _Plan:
    """A batch's options, by what they act on. Only a change in `each_image` makes images be done again."""

    command: str
    each_image: dict[str, Any]
    calls: dict[str, Any]
    design: dict[str, Any]
    resources: dict[str, Any]

    @classmethod
    def of(cls, command: str, options: Mapping[str, Any]) -> _Plan:
        rest = dict(options)
        if not isinstance(rest.get("mask", ""), str | os.PathLike):
            raise InputError("A batch takes --mask as a file. Save it, and give its path.")
        for name in PATH_OPTIONS:  # workers may be in another folder
            if isinstance(path := rest.get(name), str | os.PathLike) and Path(path).exists():
                rest[name] = Path(path).resolve() if name == "mask" or Path(path).is_file() else path
        parts = [
            {name: rest.pop(name) for name in names if name in rest}
            for names in (CALL_OPTIONS, DESIGN_OPTIONS, _RESOURCES)
        ]
        return cls(command, rest, *parts)

    @property
    def settings(self) -> dict[str, Any]:
        settings = {"command": self.command, **self.each_image, **self.calls, **self.design}
        return json.loads(json.dumps(settings, default=spelled))


def _run_batch(
    plan: _Plan,
    run: Callable[..., object],
    listing: Listing,
    sources: list[Path],
    out: Path,
    overwrite: bool,
    errors: dict[str, str],
) -> Batch:
    """`errors` has the images that are known to have failed, and gets those that fail now."""
    command, folder = plan.command, BatchFolder(out.resolve())
    samples = [sample for sample in listing.samples if sample.name not in errors]
    workers, memory, scheduler = map(plan.resources.get, _RESOURCES)
    budget, design = parse_memory(memory), Design.of(listing.samples, **plan.design)
    with limit_threads(workers):
        cores = thread_count()
    say(f"{counted(len(samples), 'images')}. The first:")
    need, calls = _check_images(plan, samples)
    if folder.settings() is None:
        check_folder(out, None, True, [*sources, *(sample.path for sample in samples)])
    # What one image may use decides its labels, so it must not depend on the number of workers.
    share = int(min(BASE + need, budget))
    processes = max(min(cores, (budget - BASE) // share), 1)
    if plan.each_image.keys() & {"adapt", "device", "model"}:
        processes = 1  # their memory is not ours to estimate, and there may be one GPU
    if command == "measure":
        processes = 1  # starting workers takes longer than measuring, which uses threads
    with locked(folder.path, out), Pool(processes, cores // processes, scheduler) as pool:
        _check_settings(folder, plan.settings, overwrite)
        folder.begin(plan.settings)
        if pool.remote and memory is None:
            share = pool.task_memory() or share
        waiting = still_to_do(
            samples, {sample.name: folder.stamp(sample.name) for sample in samples}, command
        )
        title = f"Running {command} on {counted(len(waiting), 'images')}"
        work = partial(_run, folder, run, {} if command == "isolate" else {"memory": share})
        for sample, stamp, outcome in run_samples(title, work, waiting, command, pool, out, listing):
            if isinstance(outcome, Failure):
                errors[sample.name] = outcome.message
            else:
                folder.mark(sample.name, stamp)
        with step("Joining the tables"):
            if command in _STAINS:
                write_accounts(folder.path, listing, errors, _STAINS[command])
            images, groups = summarise(folder, listing, errors, design, calls, pool)
            return Batch(out, images, skipped_table(listing), groups)


def _check_options(command: str, options: Mapping[str, Any]) -> None:
    if command not in _COMMANDS:
        raise InputError(f"A batch cannot run {command!r}. Use --command segment or --command isolate.")
    known = {**inspect.signature(_COMMANDS[command]).parameters}
    known |= {name: inspect.signature(segment).parameters[name] for name in _RESOURCES}
    known |= {name: inspect.signature(Design.of).parameters[name] for name in DESIGN_OPTIONS}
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
    free = dict.fromkeys(_JOINT_OPTIONS)  # these replace no labels
    if change := changed_setting(before | free, {**settings, **free}):
        raise InputError(
            f"The batch in {folder.path} {change}. Give the same options as before, choose another --out, "
            "or add --overwrite to replace its results."
        )


def _check_images(plan: _Plan, samples: list[Sample]) -> tuple[float, dict[str, Any]]:
    """Read the headers. Return the bytes that an image may need, and the calls with their channels' names.

    If the options suit no image, raise the first one's error.
    """
    needs, errors, calls = list[float](), [], None
    for sample in samples:
        try:
            stack, need = _check_image(plan.command, sample, with_mask=not needs)
            needs.append(need)
            if calls is None:
                calls = parse_calls(stack, **plan.calls)
                say(stack.describe() if stack else sample.name)
        except InputError as error:
            errors.append(with_note(error.message, sample))
    if calls is None:
        raise InputError(f"None of the images can be used. {errors[0]}")
    return max(needs), calls


def _check_image(command: str, sample: Sample, with_mask: bool) -> tuple[Stack | None, float]:
    """Masks take long to open, so that is done only until one image has passed."""
    given = (sample.options | ({} if with_mask else {"mask": None})).get
    if command == "measure":
        labels = next(iter(result_labels(sample.path).values()))
        image = open_input(read_run(sample.path), folder=sample.path)
        _check_measures(image, image or labels, given)
        return image, labels_need(labels)
    stack = sample.open()
    if command == "isolate":
        choose_channels(stack, given("channel"), given("nucleus"))
        return stack, labels_need(stack)
    roles = resolve_roles(stack, *map(given, ROLES))
    stack = one_time_point(stack, given("time"))
    Crop.parse(stack, given("crop"), given("downsample"))
    _check_measures(stack, stack, given).kinds(kinds_shown(roles))
    return stack, most_need(stack, roles)


def _check_measures(image: Stack | None, grid: Stack, given: Callable[[str], Any]) -> Selection:
    MeasureOptions.parse(
        image, **{name: given(name) for name in ("stats", "spots", "spot_size", "neighbour_distance")}
    )
    return Selection.parse(grid, *map(given, ("min_size", "expand", "min_confidence", "mask")))


def _run(folder: BatchFolder, run: Callable[..., object], limits: dict[str, int], sample: Sample) -> None:
    if folder.settings() is None:
        raise InputError(f"A worker cannot see {folder.path}. Put --out on a file system that all share.")
    result = folder.result(sample.name)
    if result.is_dir() and (kept := reason_to_keep(result, "run.json")):
        raise InputError(f"It needs doing again, but {result} holds {kept}. Rename or delete that folder.")
    folder.mark(sample.name, "")
    with hide_progress():
        run(sample.image(), out=result, overwrite=True, **sample.options, **limits)

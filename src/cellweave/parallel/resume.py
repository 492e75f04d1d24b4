"""Running a job on many images, of which only the new and the changed need doing.

Each outcome is stored with a stamp of what it was made from: the content of the image's files, its options,
and the release. An image is done if its stamp is still the same.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError, reading
from cellweave.io.samples.sample import Listing, Sample
from cellweave.io.samples.skipped_and_failed import cure_alone
from cellweave.io.store.checksums import joint_fingerprint
from cellweave.io.store.scratch import stamp
from cellweave.models.builtin.model import Model
from cellweave.parallel.pool import Failure, Pool, run_each
from cellweave.progress import say, step


def still_to_do(samples: Sequence[Sample], stamps: Mapping[str, str | None], job: object) -> list[Sample]:
    """Return the samples that lack a current stamp. `job` holds the settings that they all share."""

    def is_done(sample: Sample) -> bool:
        with suppress(InputError):  # its worker will say what is wrong with the file
            return bool(stamps.get(sample.name)) and stamps[sample.name] == _stamp(sample, job)
        return False

    with step("Checking what is done"):
        waiting = [sample for sample in samples if not is_done(sample)]
    if len(waiting) < len(samples):
        say(f"{len(samples) - len(waiting):,} of {len(samples):,} done already.")
    return waiting


def run_samples[Outcome](
    title: str,
    work: Callable[[Sample], Outcome],
    waiting: Sequence[Sample],
    job: object,
    pool: Pool,
    out: Path,
    listing: Listing,
) -> Iterator[tuple[Sample, str, Outcome | Failure]]:
    """Yield each sample as it ends, with its stamp and outcome. A failure's cure is for that image only."""
    with step(title) as advance:
        for done, (sample, outcome) in enumerate(run_each(partial(_stamped, work, job), waiting, pool), 1):
            if isinstance(outcome, Failure):
                failure = Failure(cure_alone(with_note(outcome.message, sample), out, listing))
                say(f"{sample.name} failed: {failure.message}")
                yield sample, "", failure
            else:
                yield sample, *outcome
            advance(done / len(waiting))


def changed_setting(before: Mapping[str, Any], settings: Mapping[str, Any]) -> str | None:
    """Say how an earlier run differed, as in "had no --axes", or return None if it did not."""
    for name in {**before, **settings}:
        if before.get(name) != settings.get(name):
            option = f"--{name.replace('_', '-')}"
            return f"had no {option}" if before.get(name) is None else f"was run with {option} {before[name]}"
    return None


def with_note(message: str, sample: Sample) -> str:
    """Add to an error the note on how the sample's files were joined.

    Separate 2D images with numbered names are read as one stack, which then lacks a z size. The error alone
    would ask for that size, which is the wrong cure.
    """
    return f"{message} {sample.parts.note}".strip() if sample.parts else message


def spelled(value: Any) -> object:
    """Convert an option's value, such as an array, a model or a path, to something that JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return stamp(value.data) if isinstance(value, Model) else str(value)


def _stamped[Outcome](work: Callable[[Sample], Outcome], job: object, sample: Sample) -> tuple[str, Outcome]:
    return _stamp(sample, job), work(sample)  # in this order, so that a file that changes meanwhile is redone


def _stamp(sample: Sample, job: object) -> str:
    models = [(value,) for value in sample.options.values() if isinstance(value, Path)]
    with reading(sample.path):
        marks = [joint_fingerprint(files) for files in (sample.files(), *models) if files[0].exists()]
    return stamp(job, json.dumps(sample.options, sort_keys=True, default=spelled), marks, sample.layout())

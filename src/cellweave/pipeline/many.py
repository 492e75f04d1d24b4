"""Doing one job for each of many images, on all cores or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from cellweave.errors import InputError
from cellweave.io.accounts import cure_alone
from cellweave.io.samples import Listing
from cellweave.pipeline.pool import Failure, Item, Outcome, Pool


def run_each(
    work: Callable[[Item], Outcome], items: Sequence[Item], pool: Pool
) -> Iterator[tuple[Item, Outcome | Failure]]:
    """Yield each item with `work(item)` as it ends. One that raises, or kills its process, fails alone."""
    for at, outcome in pool.each(partial(_attempt, work), items):
        yield items[at], outcome


def with_cure(outcome: Outcome | Failure, out: Path, listing: Listing) -> Outcome | Failure:
    """Add to a failure how to mend that image without touching the others."""
    return Failure(cure_alone(outcome.message, out, listing)) if isinstance(outcome, Failure) else outcome


def _attempt(work: Callable[[Item], Outcome], item: Item) -> Outcome | Failure:
    try:
        return work(item)
    except InputError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")

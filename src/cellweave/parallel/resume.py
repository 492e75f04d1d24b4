"""Doing one job for each of many images, on all cores or on a cluster."""

from pathlib import Path

from cellweave.io.samples.sample import Listing
from cellweave.io.samples.skipped_and_failed import cure_alone
from cellweave.parallel.pool import Failure, Outcome


def with_cure(outcome: Outcome | Failure, out: Path, listing: Listing) -> Outcome | Failure:
    """Add to a failure how to mend that image without touching the others."""
    return Failure(cure_alone(outcome.message, out, listing)) if isinstance(outcome, Failure) else outcome

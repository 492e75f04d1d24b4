"""What commands say when they have made a result."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import typer

from cellweave.verdicts import VERDICTS, worst_of
from cellweave.words import counted

if TYPE_CHECKING:
    from cellweave.io.store.batches import Batch
    from cellweave.result import Result


def announce(result: Result) -> None:
    """Print how many objects there are, which file to open, and last of all the verdict."""
    dropped = {
        reason.partition(": flagged ")[2]: count
        for reason, count in result.run["removed"].items()
        if ": flagged " in reason and count
    }
    if dropped:
        reasons = ", ".join(f"{count:,} flagged {flag}" for flag, count in dropped.items())
        typer.echo(f"Found {result.summary()}, after --drop removed {reasons}.")
        if result.table.empty and "touches_border" in dropped:
            typer.echo("In a thin stack, all touch the first or last plane: try --drop touches_xy_border.")
    else:
        cause = ": nothing in the input looks like one" if result.table.empty else ""
        typer.echo(f"Found {result.summary()}{cause}.")
    if result.folder:
        typer.echo(f"Open {result.folder / 'report.html'}")
    if worst := worst_of(result.run["details"]):
        when = f" at time point {result.run['details'].index(worst)}, the worst" * (result.n_times > 1)
        typer.echo(verdict_text(worst, when))


def announce_batch(done: Batch) -> None:
    """Print how many images are done, which file to open, and the verdicts. Exit with 1 if any failed."""
    out = done.folder
    count, unusual = len(done.images), int((done.images["unusual"] != "").sum())
    typer.echo(f"{count - len(done.failed):,} of {counted(count, 'images')} done, {unusual:,} unusual.")
    if len(done.skipped):
        typer.echo(f"{counted(len(done.skipped), 'files')} gave no image: see {out / 'skipped.csv'}")
    typer.echo(f"Open {out / 'report.html'}")
    if verdicts := [f"{n:,} {name}" for name in VERDICTS if (n := (done.images["verdict"] == name).sum())]:
        typer.echo(f"Verdicts: {', '.join(verdicts)}.")
    if done.failed:
        typer.echo(f"{len(done.failed):,} failed: {', '.join(done.failed)}", err=True)
        raise typer.Exit(1)


def verdict_text(entry: Mapping[str, Any], when: str = "") -> str:
    """Spell the `verdict` and `advice` of an entry of `details`, or of some scores."""
    headline = f"Verdict{when}: {entry['verdict']}. {VERDICTS[entry['verdict']]}"
    return "\n".join([headline, *(f"  - {advice}" for advice in entry["advice"])])

"""What commands say when they have made a result."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from cellweave.result import Result


def announce(result: "Result") -> None:
    """Print how many objects there are, and which file to open."""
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

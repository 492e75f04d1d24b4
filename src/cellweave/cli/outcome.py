"""What commands say when they have made a result."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from cellweave.result import Result


def announce(result: "Result") -> None:
    """Print how many objects there are, and which file to open."""
    typer.echo(
        f"Found {result.summary()}{': nothing in the input looks like one' if result.table.empty else ''}."
    )
    if result.folder:
        typer.echo(f"Open {result.folder / 'report.html'}")

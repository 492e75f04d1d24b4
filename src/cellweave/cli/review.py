"""`cellweave review`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options


def review(
    folder: Annotated[
        Path,
        typer.Argument(metavar="RESULT_OR_STUDY", help="The folder that --out named, or any tool's labels."),
    ],
    image: Annotated[
        Path | None, typer.Option(help="The labels' image, or the result's if it has moved.")
    ] = None,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    voxel_size: options.VoxelSize = None,
    out: Annotated[
        Path | None, typer.Option(help="The result to make of labels. By default, NAME-review beside them.")
    ] = None,
    port: Annotated[
        int, typer.Option(help="On 127.0.0.1. By default, any free one.", show_default=False)
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the app in the default browser.")] = True,
) -> None:
    """Look at a result or a study in the browser, correct it and judge it."""
    cellweave.review(**locals(), announce=_announce)


def _announce(address: str) -> None:
    typer.echo(f"Review at {address}\nEvery edit is saved as you make it. Press Ctrl-C here to stop.")

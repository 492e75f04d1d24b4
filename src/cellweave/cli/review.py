"""`cellweave review`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave


def review(
    folder: Annotated[Path, typer.Argument(metavar="RESULT_OR_STUDY", help="The folder that --out named.")],
    image: Annotated[Path | None, typer.Option(help="The result's image, if it has moved.")] = None,
    port: Annotated[
        int, typer.Option(help="On 127.0.0.1. By default, any free one.", show_default=False)
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the app in the default browser.")] = True,
) -> None:
    """Look at a result or a study in the browser, correct it and judge it."""

    def announce(address: str) -> None:
        typer.echo(f"Review at {address}\nEvery edit is saved as you make it. Press Ctrl-C here to stop.")

    cellweave.review(folder, image=image, port=port, browser=browser, announce=announce)

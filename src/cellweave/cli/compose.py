"""`cellweave compose`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options
from cellweave.cli.outcome import announce


def compose(
    xy: Annotated[Path, typer.Option(metavar="MASKS", help="Masks of the z slices, as a ZYX stack.")],
    out: options.Out,
    xz: Annotated[
        Path | None, typer.Option(metavar="MASKS", help="Masks of the XZ planes, in ZYX order.")
    ] = None,
    yz: Annotated[
        Path | None, typer.Option(metavar="MASKS", help="Masks of the YZ planes, in ZYX order.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="How to compose: consensus.")] = "consensus",
    voxel_size: options.VoxelSize = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compose 3D cells from 2D masks made elsewhere."""
    announce(cellweave.compose(**locals()))

"""`cellweave isolate`."""

from typing import Annotated

import typer

import cellweave
from cellweave.cli import options

Channel = Annotated[str | None, typer.Option(metavar="CH", help="The stain of the whole cell.")]
Nucleus = Annotated[
    str | None,
    typer.Option(
        metavar="CH", help="A nuclear stain: auto picks the object that holds a nucleus, and outlines both."
    ),
]
Thresholds = Annotated[
    str, typer.Option(metavar="FIRST:LAST[:STEP]", help="Candidates of T1 and T2, in 0:255.")
]
MinSize = Annotated[int, typer.Option(metavar="VOXELS", help="T2 counts the objects larger than this.")]


def isolate(
    image: options.Image,
    out: options.Out,
    channel: Channel = None,
    nucleus: Nucleus = None,
    recipe: Annotated[
        str, typer.Option(metavar="NAME", help="auto, A1, A2, A11, A12, A21, A22, or steps such as T1,F,L.")
    ] = "auto",
    thresholds: Thresholds = "1:254",
    min_size: MinSize = 500,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Segment the one cell of a stack."""
    result = cellweave.isolate(**locals())
    for details in result.run["details"]:
        counts = ", ".join(f"{step} {voxels:,}" for step, voxels in details["counts"])
        typer.echo(
            f"Threshold {details['threshold']:g} ({details['rule']}). Voxels after each step: {counts}."
        )
    typer.echo(f"{result.summary() if len(result.table) else 'No cell found'}. Open {out / 'report.html'}")

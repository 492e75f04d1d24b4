"""`cellweave train`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options


def train(
    image: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE...|RESULT", help="Images to learn from, or a reviewed result."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="The model to create; a result keeps its own.")
    ] = None,
    cells: Annotated[
        list[Path] | None, typer.Option(metavar="LABELS", help="Labels of cells; once for each image.")
    ] = None,
    nuclei: Annotated[
        list[Path] | None, typer.Option(metavar="LABELS", help="Labels of nuclei; once for each image.")
    ] = None,
    complete: Annotated[
        bool, typer.Option("--complete", help="Every object in the labelled slices or stacks has a label.")
    ] = False,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.onnx", help="The model to start from; by default the built-in one, or the result's."
        ),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="How long to train; by default 150 to 600.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file at --out.")] = False,
) -> None:
    """Fine-tune the model on your own labels, or on what you reviewed."""
    if out is None and (cells or nuclei):
        raise cellweave.InputError("Name the model to create, with --out FILE.onnx.")
    trained = cellweave.train(**locals())
    typer.echo(trained.outcome.sentence)
    if trained.outcome.improved:
        typer.echo(f"Saved. Use it with: cellweave segment IMAGE --model {trained.name}")
    elif out:
        typer.echo(f"{out} is a copy of the starting model.")

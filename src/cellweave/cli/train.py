"""`cellweave train`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options


def train(
    image: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Images to learn from.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The model to create.")],
    cells: Annotated[
        list[Path] | None, typer.Option(metavar="LABELS", help="Labels of cells; once for each image.")
    ] = None,
    nuclei: Annotated[
        list[Path] | None, typer.Option(metavar="LABELS", help="Labels of nuclei; once for each image.")
    ] = None,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    model: options.Model = "builtin",
    steps: Annotated[int, typer.Option(metavar="N", help="How long to train.")] = 1000,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file at --out.")] = False,
) -> None:
    """Fine-tune the model on your own labels."""
    cellweave.train(**locals())
    typer.echo(f"Saved. Use it with: cellweave segment IMAGE --model {out}")

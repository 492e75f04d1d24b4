"""`cellweave compose`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options, paper_options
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
    method: paper_options.Method = "consensus",
    voxel_size: options.VoxelSize = None,
    boundaries: paper_options.Boundaries = False,
    nuclei: Annotated[
        Path | None, typer.Option(metavar="MASKS", help="For paper: XY masks of the nuclei.")
    ] = None,
    jaccard: paper_options.Jaccard = None,
    min_slices: paper_options.MinSlices = None,
    choose_by: paper_options.ChooseBy = None,
    score_model: paper_options.ScoreModel = None,
    image: Annotated[
        Path | None, typer.Option(help="For paper: the image that scores each threshold.")
    ] = None,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compose 3D cells from 2D masks made elsewhere."""
    announce(cellweave.compose(**locals()))

"""`cellweave compose`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cellweave
from cellweave.cli import options, paper_options
from cellweave.cli.outcome import announce


def _masks(text: str) -> Any:
    return typer.Option(metavar="MASKS", help=text)


def compose(
    out: options.Out,
    xy: Annotated[Path | None, _masks("Masks of the z slices: a ZYX stack, or a folder of planes.")] = None,
    xz: Annotated[Path | None, _masks("Masks of the XZ planes, likewise.")] = None,
    yz: Annotated[Path | None, _masks("Masks of the YZ planes, likewise.")] = None,
    nuclei: Annotated[Path | None, _masks("XY masks of the nuclei.")] = None,
    nuclei_xz: Annotated[Path | None, _masks("XZ masks of the nuclei.")] = None,
    nuclei_yz: Annotated[Path | None, _masks("YZ masks of the nuclei.")] = None,
    masks: Annotated[
        Path | None, typer.Option(metavar="RESULT", help="Take all of these from a run with --keep-masks.")
    ] = None,
    method: paper_options.Method = "consensus",
    voxel_size: options.VoxelSize = None,
    boundaries: paper_options.Boundaries = False,
    jaccard: paper_options.Jaccard = None,
    min_slices: paper_options.MinSlices = None,
    choose_by: paper_options.ChooseBy = None,
    score_model: paper_options.ScoreModel = None,
    image: Annotated[
        Path | None, typer.Option(help="The image, for intensities, scores and pictures.")
    ] = None,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    drop: options.Drop = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    block: options.Block = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compose 3D cells from 2D masks made elsewhere."""
    announce(cellweave.compose(**locals()))

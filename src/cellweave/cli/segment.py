"""`cellweave segment`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options, other_models, paper_options
from cellweave.cli.outcome import announce


def segment(
    image: options.Image,
    out: options.Out,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    nuclei: Annotated[
        Path | None,
        typer.Option(
            metavar="LABELS", help="Your own nuclei, or a result with them, as seeds for the cells."
        ),
    ] = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    diameter: Annotated[
        float | None, typer.Option(metavar="UM", help="Typical width of the objects. Found by default.")
    ] = None,
    nucleus_diameter: Annotated[
        float | None, typer.Option(metavar="UM", help="The same for nuclei, when there are cells too.")
    ] = None,
    model: other_models.Model = "builtin",
    model_options: other_models.ModelOptions = None,
    model_python: other_models.ModelPython = None,
    keep_masks: other_models.KeepMasks = False,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="First train the model on this image; needs no labels.")
    ] = False,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="cpu, cuda, or another of the model's.")
    ] = "cpu",
    drop: options.Drop = None,
    min_size: options.MinSize = None,
    min_confidence: options.MinConfidence = None,
    mask: options.Mask = None,
    time: options.Time = None,
    expand: options.Expand = None,
    crop: paper_options.Crop = None,
    downsample: paper_options.Downsample = None,
    boundaries: paper_options.Boundaries = False,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="maps (the built-in model's default), consensus of 2D masks, or paper for 3DCellComposer's.",
        ),
    ] = None,
    jaccard: paper_options.Jaccard = None,
    min_slices: paper_options.MinSlices = None,
    choose_by: paper_options.ChooseBy = None,
    score_model: paper_options.ScoreModel = None,
    every: paper_options.Every = None,
    stats: options.Stats = None,
    spots: options.Spots = None,
    spot_size: options.SpotSize = None,
    neighbour_distance: options.NeighbourDistance = None,
    positive: options.Positive = None,
    cell_types: options.CellTypes = None,
    type_markers: options.TypeMarkers = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    block: options.Block = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find every cell and nucleus in an image."""
    announce(cellweave.segment(**locals()))

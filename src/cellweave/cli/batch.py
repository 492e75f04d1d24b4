"""`cellweave batch`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options, other_models, paper_options
from cellweave.cli.isolate import Channel
from cellweave.cli.outcome import announce_batch

_Width = Annotated[float | None, typer.Option(metavar="UM", help="As in segment.")]
_Name = Annotated[str | None, typer.Option(metavar="NAME", help="As in segment.")]


def batch(
    source: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE...", help="A folder, a pattern, images, or a sample sheet."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The batch's folder, new or to go on with.")],
    config: Annotated[
        Path | None, typer.Option(metavar="TOML", help="A file with any of the command's options.")
    ] = None,
    command: Annotated[str | None, typer.Option(metavar="NAME", help="segment (default) or isolate.")] = None,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    diameter: _Width = None,
    nucleus_diameter: _Width = None,
    model: _Name = None,
    model_options: other_models.ModelOptions = None,
    model_python: other_models.ModelPython = None,
    adapt: Annotated[
        bool | None, typer.Option("--adapt", help="Train the model on each image first.")
    ] = None,
    device: _Name = None,
    method: _Name = None,
    drop: Annotated[str | None, typer.Option(metavar="FLAG,..", help="As in segment.")] = None,
    crop: paper_options.Crop = None,
    positive: options.Positive = None,
    cell_types: options.CellTypes = None,
    type_markers: options.TypeMarkers = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="COLUMN,..", help="Compare by these columns of the sheet.")
    ] = None,
    control: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Compare the others with this one.")
    ] = None,
    unit: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="What is independent: replicate, well or image by default."),
    ] = None,
    include_poor: Annotated[
        bool | None, typer.Option("--include-poor", help="Count images with the verdict poor too.")
    ] = None,
    min_size: options.MinSize = None,
    min_confidence: options.MinConfidence = None,
    mask: options.Mask = None,
    time: options.Time = None,
    expand: options.Expand = None,
    stats: options.Stats = None,
    spots: options.Spots = None,
    spot_size: options.SpotSize = None,
    neighbour_distance: options.NeighbourDistance = None,
    channel: Channel = None,
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="As in isolate.")] = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Allow other settings than before.")] = False,
) -> None:
    """Segment many images with one set of options. Repeat it to resume."""
    if min_size is not None and min_size.is_integer():
        min_size = int(min_size)  # isolate's counts voxels
    announce_batch(cellweave.batch(**locals()))

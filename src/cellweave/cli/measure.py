"""`cellweave measure`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options
from cellweave.cli.outcome import announce_batch


def measure(
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="A label volume, a result, or a batch.")],
    out: options.Out,
    image: Annotated[Path | None, typer.Option(help="The image whose intensities to measure.")] = None,
    nuclei: Annotated[Path | None, typer.Option(help="Labels or a mask of the nuclei.")] = None,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    min_size: options.MinSize = None,
    min_confidence: options.MinConfidence = None,
    mask: options.Mask = None,
    time: options.Time = None,
    expand: options.Expand = None,
    stats: options.Stats = None,
    spots: options.Spots = None,
    spot_size: options.SpotSize = None,
    neighbour_distance: options.NeighbourDistance = None,
    positive: options.Positive = None,
    cell_types: options.CellTypes = None,
    type_markers: options.TypeMarkers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure size, shape, neighbours and intensities of any labels."""
    result = cellweave.measure(**locals())
    if isinstance(result, cellweave.Batch):
        announce_batch(result)
    else:
        typer.echo(f"Measured {result.summary()}: {out / 'cells.csv'}")

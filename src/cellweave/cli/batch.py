"""`cellweave batch`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options, other_models
from cellweave.cli.isolate import Channel
from cellweave.words import counted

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
    channel: Channel = None,
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="As in isolate.")] = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Allow other settings than before.")] = False,
) -> None:
    """Segment many images with one set of options. Repeat it to resume."""
    done = cellweave.batch(**locals())
    count, unusual = len(done.images), int((done.images["unusual"] != "").sum())
    typer.echo(f"{count - len(done.failed):,} of {counted(count, 'images')} done, {unusual:,} unusual.")
    if len(done.skipped):
        typer.echo(f"{counted(len(done.skipped), 'files')} gave no image: see {out / 'skipped.csv'}")
    typer.echo(f"Open {out / 'report.html'}")
    if done.failed:
        typer.echo(f"{len(done.failed):,} failed: {', '.join(done.failed)}", err=True)
        raise typer.Exit(1)

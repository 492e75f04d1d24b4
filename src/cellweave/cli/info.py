"""`cellweave info`."""

import json

import typer

import cellweave
from cellweave.cli import options


def info(
    image: options.Image,
    axes: options.Axes = None,
    voxel_size: options.VoxelSize = None,
    scene: options.Scene = None,
    as_json: options.Json = False,
) -> None:
    """Show an image's axes, channels, voxel size and scenes."""
    stack = cellweave.open_image(image, axes=axes, voxel_size=voxel_size, scene=scene or 0)
    if as_json:
        typer.echo(json.dumps(cellweave.info(stack)))
        return
    typer.echo(stack.describe())
    if stack.source.scenes:
        typer.echo("Scenes, for --scene:")
    for number, name in enumerate(stack.source.scenes):
        typer.echo(f"  {number:>3}  {name}")

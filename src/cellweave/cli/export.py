"""`cellweave export`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options


def export(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A result, a batch, or any label volume.")],
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="obj, glb, ply, stl, ome-zarr, anndata, imagej or geojson.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to create. By default RESULT-FORMAT.")
    ] = None,
    smooth: Annotated[int, typer.Option(metavar="ROUNDS", help="Smooth meshes; try 10.")] = 0,
    reduce: Annotated[
        float, typer.Option(metavar="SHARE", help="Remove this share of the triangles; try 0.8.")
    ] = 0.0,
    image: Annotated[Path | None, typer.Option(help="For ome-zarr: the image, if it has moved.")] = None,
    voxel_size: options.VoxelSize = None,
    memory: options.Memory = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a result for Blender, napari, scanpy, Fiji or QuPath."""
    paths = cellweave.export(**locals())
    typer.echo("\n".join(map(str, paths)))

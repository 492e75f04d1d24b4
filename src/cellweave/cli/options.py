"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Image = Annotated[Path, typer.Argument(metavar="IMAGE", help="An image file or folder.", show_default=False)]
Axes = Annotated[str | None, typer.Option(metavar="ZCYX", help="What each dimension is. Overrides the file.")]
VoxelSize = Annotated[str | None, typer.Option(metavar="Z,Y,X", help="Voxel size in µm. Overrides the file.")]
Scene = Annotated[str | None, typer.Option(metavar="NAME|N", help="Which image, if the file holds several.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to create.", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result in --out.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON on stdout.")]
Nucleus = Annotated[str | None, typer.Option(metavar="CH,..", help="Channels that show nuclei.")]
Membrane = Annotated[str | None, typer.Option(metavar="CH,..", help="Channels that show cell membranes.")]
Cytoplasm = Annotated[str | None, typer.Option(metavar="CH,..", help="Channels that fill the cells.")]
Positive = Annotated[
    str | None,
    typer.Option(metavar="CH[=VALUE],..", help="Call objects positive. The threshold is found unless given."),
]
CellTypes = Annotated[
    str | None, typer.Option(metavar="N|auto", help="Cluster the objects by their markers.")
]
TypeMarkers = Annotated[str | None, typer.Option(metavar="CH,..", help="Markers for that. All by default.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Cores to use. All by default.")]
Model = Annotated[str, typer.Option(metavar="NAME", help="'builtin', or the path of a saved model.")]
Memory = Annotated[
    str | None, typer.Option(metavar="4GB", help="The most memory to use. 60% of the machine's by default.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
Block = Annotated[
    str | None, typer.Option(metavar="Z,Y,X", help="Work in blocks of this many voxels. Chosen by default.")
]
MinSize = Annotated[
    float | None,
    typer.Option(metavar="UM3", help="Remove smaller objects. In a single plane, an area in µm²."),
]
MinConfidence = Annotated[float | None, typer.Option(metavar="P", help="Remove less certain objects.")]
Mask = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Keep the objects within this mask image or these ImageJ ROIs."),
]
Time = Annotated[int | None, typer.Option(metavar="N", help="Use only this time point, from 0.")]
Expand = Annotated[float | None, typer.Option(metavar="UM", help="Grow nuclei by this distance into cells.")]
Stats = Annotated[
    str | None,
    typer.Option(metavar="NAME,..", help="Of median, sd, max, or all. By default all, up to 8 channels."),
]
Spots = Annotated[
    str | None,
    typer.Option(metavar="CH[=VALUE],..", help="Count spots. A VALUE leaves out those of less contrast."),
]
SpotSize = Annotated[
    float | None, typer.Option(metavar="UM", help="Their width at half height. 0.3 by default.")
]
NeighbourDistance = Annotated[
    float | None, typer.Option(metavar="UM", help="Between the centres of near objects. Chosen by default.")
]
Drop = Annotated[
    str | None,
    typer.Option(
        metavar="FLAG,..",
        help="Remove no_nucleus, several_nuclei, stray_nucleus, touches_border, "
        "touches_xy_border, touches_z_border.",
    ),
]

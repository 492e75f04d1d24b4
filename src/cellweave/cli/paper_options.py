"""The options that `segment` and `compose` share for 3DCellComposer's method and outputs."""

from typing import Annotated

import typer

Method = Annotated[str, typer.Option(metavar="NAME", help="consensus, or paper for 3DCellComposer's method.")]
Boundaries = Annotated[
    bool, typer.Option("--boundaries", help="Also save the objects' rims as label images.")
]
Jaccard = Annotated[
    str | None,
    typer.Option(metavar="T,..", help="For paper: the threshold for linking, or those to choose from."),
]
MinSlices = Annotated[
    int | None, typer.Option(metavar="N", help="For paper: the fewest slices of a cell (4).")
]
ChooseBy = Annotated[
    str | None, typer.Option(metavar="SCORE", help="For paper: quality (the default) or published.")
]
ScoreModel = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of the published score: tissue, cell_culture or a calibrated file."),
]
Every = Annotated[
    str | None,
    typer.Option(metavar="XY,XZ,YZ", help="For paper: segment every n-th plane; 0 leaves a side view out."),
]
Crop = Annotated[
    str | None, typer.Option(metavar="Z0:Z1,Y0:Y1,X0:X1", help="Segment only this box of voxels.")
]
Downsample = Annotated[
    str | None, typer.Option(metavar="Z,Y,X", help="Segment a copy this many times coarser.")
]

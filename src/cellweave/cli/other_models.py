"""`cellweave models` and `cellweave planes`, and the options for other models."""

import json
import shlex
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options

Model = Annotated[
    str, typer.Option(metavar="NAME", help="One of `cellweave models`, a model's path, or module:function.")
]
ModelOptions = Annotated[
    list[str] | None,
    typer.Option("--model-option", metavar="NAME=VALUE", help="A setting of that model. Can be repeated."),
]
ModelPython = Annotated[
    str | None, typer.Option(metavar="ENV", help="Run that model in this environment, or with this Python.")
]
KeepMasks = Annotated[bool, typer.Option("--keep-masks", help="Also save the 2D masks, for compose --masks.")]


def models(as_json: options.Json = False) -> None:
    """List the 2D models for --model, with their licences."""
    rows = cellweave.list_models()
    if as_json:
        typer.echo(json.dumps(rows, indent=2))
        return
    for row in rows:
        typer.echo(
            f"{row['name']:<12}{row['version'] + ' is installed' if row['version'] else 'not installed'}"
        )
        facts = {"finds": row["finds"], "code": row["code_licence"], "weights": row["weights_licence"]}
        for title, text in (facts if row["version"] else facts | {"install": row["install"]}).items():
            if text:
                typer.echo(f"  {title:<10}{text}")
    typer.echo("\n--model also takes NAME:WEIGHTS, a saved .onnx model, and package.module:function.")


def planes(
    image: options.Image,
    out: options.Out,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write the planes of three views, for a 2D model that runs elsewhere."""
    given = dict(locals())
    record = cellweave.planes(**given)
    counts = ", ".join(f"{shape[0]:,} {view}" for view, shape in record["views"].items())
    typer.echo(
        f"Wrote {counts} planes to {out}, with pixels of {record['pixel_size_um']:.4g} µm and the channels "
        f"{', '.join(record['channels'])}.\nSave a mask for each, numbered as it is, and run:"
    )
    words = {view: out / view for view in record["views"]} | given | {"out": "result", "overwrite": None}
    typed = (f"--{key.replace('_', '-')} {shlex.quote(str(value))}" for key, value in words.items() if value)
    typer.echo(f"  cellweave compose {' '.join(typed)}")

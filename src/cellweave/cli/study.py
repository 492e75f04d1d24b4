"""`cellweave study run`, `evaluate`, `report` and `masks`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options
from cellweave.cli.isolate import Channel, MinSize, Nucleus, Thresholds
from cellweave.words import counted

StudyFolder = Annotated[Path, typer.Argument(metavar="STUDY", help="The folder that `study run` made.")]


def run(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A folder with a subfolder per group, or a sample sheet.")
    ],
    out: Annotated[Path, typer.Option(metavar="STUDY", help="The study's folder, new or to go on with.")],
    channel: Channel = None,
    nucleus: Nucleus = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    thresholds: Thresholds = "1:254",
    min_size: MinSize = 500,
    per_group: Annotated[
        int | None,
        typer.Option(metavar="N", help="Stacks to outline in each group. Default: as before, or 2."),
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Allow other settings or fewer stacks.")
    ] = False,
) -> None:
    """Run all recipes on every stack, and pick the stacks to outline. Repeat it to resume."""
    study = cellweave.study.run(**locals())
    done = counted(len(study.stacks()), "stacks")
    typer.echo(f"{done} segmented. Next, outline and judge them: cellweave review {out}")
    if failed := study.failed()["stack"].tolist():
        typer.echo(f"{len(failed):,} failed: {', '.join(failed)}", err=True)
        raise typer.Exit(1)


def evaluate(
    study: StudyFolder,
    outlines: Annotated[
        Path | None, typer.Option(metavar="PATH", help="ImageJ ROIs or masks, with a subfolder per rater.")
    ] = None,
    rater: Annotated[str | None, typer.Option(metavar="NAME", help="Who drew all of --outlines.")] = None,
    verdicts: Annotated[Path | None, typer.Option(metavar="SHEET", help="Verdicts, as CSV or xlsx.")] = None,
    forget_rater: Annotated[
        str | None, typer.Option(metavar="NAME", help="Delete a rater's outlines.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Take outlines and verdicts, and print accuracy, precision and success."""
    found = cellweave.study.evaluate(
        study, outlines=outlines, rater=rater, verdicts=verdicts, forget_rater=forget_rater
    )
    if as_json:
        tables = {name: json.loads(table.to_json(orient="records")) for name, table in found.tables().items()}
        typer.echo(json.dumps({"best": found.best, "notices": found.notices} | tables))
    else:
        typer.echo(found.summary())


def report(
    study: StudyFolder,
    recipes: Annotated[
        str | None, typer.Option(metavar="auto,A12", help="The recipes to show. Default: the judged or best.")
    ] = None,
    control: Annotated[
        str | None,
        typer.Option(metavar="GROUP", help="Compare the other groups with this. Default: the first."),
    ] = None,
) -> None:
    """Write the report, its tables and the mosaics to STUDY/report."""
    typer.echo(f"Open {cellweave.study.report(study, recipes=recipes, control=control)}")


def masks(
    study: StudyFolder,
    out: options.Out,
    recipe: Annotated[str, typer.Option(metavar="NAME", help="Whose masks.")] = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Save one recipe's masks as OME-TIFF files."""
    cellweave.study.masks(study, out=out, recipe=recipe, overwrite=overwrite)
    typer.echo(f"The masks are in {out}")

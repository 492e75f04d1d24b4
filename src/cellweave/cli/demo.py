"""`cellweave demo`."""

from pathlib import Path
from typing import Annotated

import typer

import cellweave
from cellweave.cli import options
from cellweave.cli.outcome import announce


def demo(
    out: options.Out = Path("cellweave-demo"),
    study: Annotated[bool, typer.Option("--study", help="Simulate a study of single cells instead.")] = False,
    experiment: Annotated[
        bool,
        typer.Option("--experiment", help="Only write the images and the sheet of a simulated experiment."),
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Segment a simulated tissue, and compare the result with its known cells."""
    if experiment:
        from cellweave.api.demo_experiment import write_experiment

        typer.echo(f"Wrote the images, and {write_experiment(out, overwrite)}")
        return
    if study:
        page = cellweave.study.demo(out, overwrite=overwrite)
        typer.echo(f"{cellweave.study.evaluate(out / 'study').summary()}\nOpen {page}")
        return
    result, scores = cellweave.demo(out, overwrite=overwrite)
    for kind, score in scores.items():
        typer.echo(
            f"{kind.capitalize()}: AP50 {score.ap50:.3f}, mAP {score.mean_ap:.3f} "
            f"({score.tp} of {score.true_objects} found, {score.fp} false)"
        )
    announce(result)

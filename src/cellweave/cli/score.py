"""`cellweave score`, `compare` and `calibrate`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import cellweave
from cellweave.cli import options
from cellweave.cli.outcome import verdict_text
from cellweave.cli.paper_options import ScoreModel
from cellweave.words import counted

Reference = Annotated[Path | None, typer.Option(metavar="LABELS", help="True labels to measure against.")]
Time = Annotated[int | None, typer.Option(metavar="N", help="Which time point of a series.")]
Models = Annotated[
    list[str] | None, typer.Option("--model", metavar="NAME", help="A model to run. Repeat it.")
]
Noise = Annotated[
    str | None, typer.Option(metavar="SD,..", help="Levels of added noise, as shares of a channel's maximum.")
]


def score(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="An image, or a result folder by itself.")],
    cells: Annotated[Path | None, typer.Option(metavar="LABELS", help="Labels, or a result folder.")] = None,
    nuclei: Annotated[Path | None, typer.Option(metavar="LABELS", help="Labels of the nuclei.")] = None,
    reference: Reference = None,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    time: Time = None,
    score_model: ScoreModel = "tissue",
    foreground_areas: Annotated[
        str | None,
        typer.Option(metavar="GAP,PIECE", help="Of the published score: its least areas, in pixels."),
    ] = None,
    workers: options.Workers = None,
    memory: options.Memory = None,
    as_json: options.Json = False,
) -> None:
    """Say how good labels from any tool are, with or without a truth."""
    given = dict(locals())
    del given["as_json"]
    scores = cellweave.score(**given)
    typer.echo(json.dumps(scores, indent=2, allow_nan=False) if as_json else "\n".join(_lines(scores)))


def compare(
    image: options.Image,
    out: options.Out,
    labels: Annotated[
        list[Path] | None, typer.Argument(metavar="[LABELS]...", help="Finished labels or result folders.")
    ] = None,
    models: Models = None,
    methods: Annotated[
        list[str] | None, typer.Option("--method", metavar="NAME", help="A method to run. Repeat it.")
    ] = None,
    variants: Annotated[
        list[str] | None,
        typer.Option(
            "--variant", metavar="'NAME=VALUE ..'", help="Options of segment to run with. Repeat it."
        ),
    ] = None,
    noise: Noise = None,
    reference: Reference = None,
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    time: Time = None,
    score_model: ScoreModel = "tissue",
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Rank models, channels, methods or finished labels on one image."""
    comparison = cellweave.compare(**locals())
    typer.echo(f"rank  {'true AP50  ' * bool(reference)}quality  verdict  {comparison.kind:>7}  candidate")
    for row in comparison.ranking.itertuples():
        true = f"{row.ap50:9.3f}  " if reference else ""
        typer.echo(
            f"{row.rank:4}  {true}{row.quality:7.3f}  {row.verdict:7}  {row.objects:7,}  {row.candidate}"
        )
    typer.echo(f"Open {out / 'report.html'}")
    typer.echo("\n".join([comparison.headline, *comparison.notes]))


def calibrate(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Images of one kind.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The JSON file to create.", show_default=False)],
    nucleus: options.Nucleus = None,
    membrane: options.Membrane = None,
    cytoplasm: options.Cytoplasm = None,
    voxel_size: options.VoxelSize = None,
    axes: options.Axes = None,
    scene: options.Scene = None,
    models: Models = None,
    noise: Noise = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a model of the published score to your own images."""
    first, second = cellweave.calibrate(**locals()).explained_variance_ratio
    typer.echo(f"The two components explain {first:.0%} and {second:.0%}. Use them with --score-model {out}")


def _lines(scores: dict[str, Any]) -> Iterator[str]:
    yield f"Quality {scores['quality']:.3f} of 1, as {scores['kind']}"
    for fault, amount in sorted(scores["lost"].items(), key=lambda item: -item[1]):
        yield f"  lost to {fault:24}{amount:.3f}"
    yield f"  {'objects':32}{scores['objects']:,}"
    yield f"  {'median volume, µm³':32}{_number(scores['median_volume_um3'])}"
    for role, names in scores["channels"].items():
        yield f"  {role:32}{', '.join(names)}"
    notes = scores["notes"]
    if published := scores["published"]:
        yield ""
        yield (
            f"Published score: none. {published['reason']}"
            if published["reason"]
            else f"Published score {published['score']:.4f}"
        )
        components = {name: published[name] for name in ("cells", "pc1", "pc2", "exponent")}
        yield from (
            f"  {name:32}{_number(value)}" for name, value in (components | published["metrics"]).items()
        )
        notes = [*notes, *published["notes"], "The published score only ranks similar masks of one image."]
    if truth := scores["reference"]:
        yield f"\nAgainst the reference, which has {counted(truth['true_objects'], 'objects')}"
        names = {
            "ap50": "AP50",
            "mean_ap": "mAP",
            "mean_dice": "mean Dice",
            "splits": "splits",
            "merges": "merges",
        }
        yield from (f"  {name:32}{_number(truth[key], '.3f')}" for key, name in names.items())
        yield "  IoU " + "".join(f"{name:>9}" for name in ("TP", "FP", "FN", "AP", "F1"))
        for row in truth["thresholds"]:
            yield f"  {row['iou']:.2f}" + "".join(f"{_number(row[key], '.3f'):>9}" for key in list(row)[1:])
    if notes:
        yield "\n" + "\n".join(f"Note: {note}" for note in notes)
    yield "\n" + verdict_text(scores)


def _number(value: float | None, form: str = ".5g") -> str:
    return "undefined" if value is None else format(value, "," if isinstance(value, int) else form)

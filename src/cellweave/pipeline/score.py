"""`cellweave.score`: how good some labels are."""

from dataclasses import asdict
from typing import Any

from cellweave.errors import InputError
from cellweave.io.headers import Scene
from cellweave.io.images import ImageLike, VoxelSizeLike, read_labels
from cellweave.io.score_models import ScoreModelLike, read_score_model
from cellweave.pipeline.judging import (
    GUESSED,
    channel_names,
    count_objects,
    evaluator_for,
    given_roles,
    open_candidate,
    open_judged,
)
from cellweave.pipeline.numbers import Numbers, parse_whole
from cellweave.pipeline.roles import Channels, read_scene
from cellweave.progress import step
from cellweave.quality.reference import accuracy
from cellweave.quality.roles import guess_roles
from cellweave.quality.score import quality
from cellweave.threads import limit_threads


def score(
    image: ImageLike,
    cells: ImageLike = None,
    nuclei: ImageLike = None,
    *,
    reference: ImageLike = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    time: int | None = None,
    score_model: ScoreModelLike = "tissue",
    foreground_areas: Numbers = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Score labels from any tool by their image and, if there is one, against a reference.

    Parameters
    ----------
    image : path or array
    cells, nuclei : path or array
        Labels on the image's grid; one is enough. `cells` may be a result folder, which brings its nuclei.
    reference : path or array, optional
        True labels of the cells or, without cells, of the nuclei.
    nucleus, membrane, cytoplasm : channel or channels, optional
        As in `segment`. By default, the channels that explain the labels best.
    voxel_size, axes, scene : optional
        As in `open_image`. A voxel size that the image lacks is taken from the labels.
    time : int, optional
        Which time point of a series.
    score_model : "tissue", "cell_culture" or path
        The model of the published score.
    foreground_areas : (int, int), optional
        For the published score: the smallest gap and the smallest piece of foreground, in pixels.

    Returns
    -------
    dict
        What ``cellweave score --json`` prints. What is not defined is None, with the reason beside it.
    """
    volumes = open_candidate(cells, nuclei)
    truth = {} if reference is None else {"reference": next(iter(open_candidate(reference).values()))}
    stack = open_judged(image, [*volumes.values(), *truth.values()], voxel_size, axes, scene, time)
    roles = given_roles(stack, nucleus, membrane, cytoplasm)
    model = read_score_model(score_model)
    areas = parse_whole(foreground_areas, "--foreground-areas", 0, 10**9, "5000,1000")
    labels = {name: read_labels(volume.at(stack.time)) for name, volume in (volumes | truth).items()}
    record: dict[str, Any] = {"published": None, "reference": None, "notes": []}
    with limit_threads(workers), step("Scoring"):
        kind = next(iter(volumes))
        if roles and "nucleus" not in roles and kind == "nuclei":
            raise InputError("Nuclei are judged by their own stain. Name it with --nucleus.")
        used = roles or guess_roles(map(stack.read, range(len(stack.channels))), labels[kind], stack.spacing)
        if not roles:
            record["notes"].append(GUESSED)
        elif kind == "nuclei" or list(roles) == ["nucleus"]:
            used, kind = {"nucleus": roles["nucleus"]}, list(volumes)[-1]
            if len(volumes) == 2:
                record["notes"].append("Without --membrane or --cytoplasm, quality is that of the nuclei.")
        judged = quality(read_scene(stack, used).channels, labels[kind], stack.spacing)
        if len(volumes) == 2:
            evaluator = evaluator_for(stack, roles, (areas[0], areas[1]) if areas else None)
            record["published"] = asdict(model.score(evaluator.metrics(labels["cells"], labels["nuclei"])))
        else:
            record["notes"].append("The published score needs both --cells and --nuclei.")
        if truth:
            record["reference"] = asdict(accuracy(labels["reference"], labels[next(iter(volumes))]))
    return {
        "quality": judged.score,
        "lost": judged.lost,
        "channels": channel_names(stack, used),
        **count_objects(labels[kind], stack.spacing),
        **record,
    }

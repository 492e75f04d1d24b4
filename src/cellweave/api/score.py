"""`cellweave.score`: how good some labels are."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellweave.blocks.scoring import BlockScorer, score_need
from cellweave.errors import InputError
from cellweave.io.images import ImageLike, VoxelSizeLike, lazy_labels, open_image, read_labels
from cellweave.io.readers.headers import Scene
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import is_result, read_run
from cellweave.io.store.score_models import ScoreModelLike, read_score_model
from cellweave.models.builtin.layout import ROLES
from cellweave.options import Numbers, parse_whole
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Memory
from cellweave.pipeline.assess import Assessor
from cellweave.pipeline.channels import Channels, given_roles, recorded_roles, role_names
from cellweave.pipeline.guessing_roles import guess_roles
from cellweave.pipeline.inputs import choose_time_point, open_label_volumes
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.pipeline.scoring import GUESSED, count_objects, describe_sizes, evaluator_for, scored_labels
from cellweave.progress import step
from cellweave.quality.reference import accuracy, accuracy_of


class Scores(dict[str, Any]):
    """What `score` found. Each entry is both a key and an attribute."""

    quality: float
    lost: dict[str, float]
    verdict: str
    advice: list[str]
    kind: str
    channels: dict[str, list[str]]
    objects: int
    median_volume_um3: float | None
    published: dict[str, Any] | None
    reference: dict[str, Any] | None
    notes: list[str]

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def score(
    image: ImageLike,
    cells: ImageLike | None = None,
    nuclei: ImageLike | None = None,
    *,
    reference: ImageLike | None = None,
    nucleus: Channels = None,
    membrane: Channels = None,
    cytoplasm: Channels = None,
    voxel_size: VoxelSizeLike = None,
    axes: str | None = None,
    scene: Scene = None,
    channel_names: Sequence[str] | None = None,
    time: int | None = None,
    score_model: ScoreModelLike = "tissue",
    foreground_areas: Numbers = None,
    workers: int | None = None,
    memory: Memory = None,
) -> Scores:
    """Score labels from any tool by their image and, if there is one, against a reference.

    Parameters
    ----------
    image : path or array
        Or a result folder by itself, which brings its image and its labels.
    cells, nuclei : path or array
        Labels on the image's grid; one is enough. `cells` may be a result folder, which brings its nuclei.
    reference : path or array, optional
        True labels of the cells or, without cells, of the nuclei.
    nucleus, membrane, cytoplasm : channel or channels, optional
        As in `segment`. By default a result folder's own, or else those that explain the labels best.
    voxel_size, axes, scene, channel_names : optional
        As in `open_image`. A voxel size that the image lacks is taken from the labels.
    time : int, optional
        Which time point of a series.
    score_model : "tissue", "cell_culture" or path
        The model of the published score.
    foreground_areas : (int, int), optional
        For the published score: the smallest gap and the smallest piece of foreground, in pixels.
    memory : str or int, optional
        As in `segment`. What does not fit is scored in blocks, without the published score.

    Returns
    -------
    Scores
        What ``cellweave score --json`` prints. What is not defined is None, with the reason beside it.

    Examples
    --------
    >>> scores = cellweave.score("embryo.ome.tif", "labels.tif", membrane="Ecad", reference="truth.tif")
    >>> 0 < scores.quality < 1, scores["reference"]["ap50"]
    (True, 1.0)
    """
    if is_result(image) and cells is None:
        if not (recorded := open_input(read_run(Path(image)), folder=Path(image))):
            raise InputError(f"{image} records no image. Give the image, and --cells {image}.")
        cells, image = image, recorded
    stack = open_image(image, axes=axes, voxel_size=voxel_size, scene=scene, channel_names=channel_names)
    volumes = open_label_volumes(stack, cells, nuclei)
    truth = (
        {} if reference is None else {"reference": next(iter(open_label_volumes(stack, reference).values()))}
    )
    stack = choose_time_point(stack, [*volumes.values(), *truth.values()], time)
    roles = given_roles(stack, nucleus, membrane, cytoplasm)
    if not roles and is_result(cells):
        roles = recorded_roles(read_run(Path(cells)), stack)
    model = read_score_model(score_model)
    areas = parse_whole(foreground_areas, "--foreground-areas", 0, 10**9, "5000,1000")
    first = next(iter(volumes))
    if roles and "nucleus" not in roles and first == "nuclei":
        raise InputError("Nuclei are scored by their own stain. Name it with --nucleus.")
    used, notes = roles, [] if roles else [GUESSED]
    # Labels that come alone as cells may be nuclei, but not those that come with their nuclei.
    allowed = ROLES[:1] if first == "nuclei" else ROLES[1:] if len(volumes) == 2 else ROLES
    opened = {name: volume.at(stack.time) for name, volume in (volumes | truth).items()}
    published = compared = None
    budget = Budget([stack, *opened.values()], memory=memory, workers=workers)
    with budget, step("Scoring"):
        if budget.fits(score_need(stack, stack.shape)):
            labels = {name: read_labels(volume) for name, volume in opened.items()}
            used = used or guess_roles(stack, labels[first], allowed=allowed)[0]
            kind, scored = scored_labels({name: labels[name] for name in volumes}, used)
            assessed = Assessor(NormalisedImage(stack, used), kind, budget.pool).assess(scored)
            objects = count_objects(scored, stack.spacing)
            compared = accuracy(labels["reference"], labels[first]) if truth else None
            if len(volumes) == 2:
                evaluator = evaluator_for(stack, roles, (areas[0], areas[1]) if areas else None)
                published = asdict(model.score(evaluator.metrics(labels["cells"], labels["nuclei"])))
            else:
                notes.append("The published score needs both --cells and --nuclei.")
        else:
            blocks = BlockScorer.plan(stack, budget)
            if not used:
                counts = blocks.counts(opened[first])
                fullest = blocks.regions[counts.index(max(counts))]
                used = guess_roles(stack, read_labels(opened[first], fullest), fullest, allowed)[0]
            kind, stored = scored_labels({name: opened[name] for name in volumes}, used)
            pixels = NormalisedImage(stack, used)
            pixels.sample_contrast(budget.pool)
            assessed = Assessor(pixels, kind, budget.pool).assess(lazy_labels(stored))
            ids, _, voxels = blocks.overlaps(stored, stored)
            objects = describe_sizes(voxels[ids > 0], stack.shape[0], stack.spacing)
            compared = accuracy_of(blocks.overlaps(opened["reference"], opened[first])) if truth else None
            notes.append(
                "The image was scored in blocks. The published score needs it whole: raise --memory."
            )
    if len(volumes) == 2 and kind == "nuclei":
        notes.append("Without --membrane or --cytoplasm, quality is that of the nuclei.")
    return Scores(
        quality=assessed.quality.score,
        lost=assessed.quality.lost,
        verdict=assessed.verdict,
        advice=assessed.advice,
        kind=kind,
        channels=role_names(stack, used),
        **objects,
        published=published,
        reference=compared and asdict(compared),
        notes=notes,
    )

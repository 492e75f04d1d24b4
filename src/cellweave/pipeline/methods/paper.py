"""`--method paper`: its options, its 2D masks, and the choice of its Jaccard threshold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellweave.composition.paper import MIN_SLICES, Composed, Composer
from cellweave.composition.support import support
from cellweave.errors import InputError
from cellweave.io.store.score_models import ScoreModelLike, read_score_model
from cellweave.labels.counts import sizes
from cellweave.models.finding import view_masks
from cellweave.models.model import Model
from cellweave.models.scene import Scene
from cellweave.objects import Objects
from cellweave.options import Numbers, parse_numbers, parse_whole
from cellweave.pipeline.build_result import Found
from cellweave.pipeline.scoring import evaluator_for
from cellweave.progress import Advance, say
from cellweave.quality.estimate.score import quality
from cellweave.quality.published.score import ScoreModel
from cellweave.report.quality import threshold_section
from cellweave.stack import Stack
from cellweave.threads import in_threads, limit_threads, thread_count

METHODS = ("consensus", "paper")
THRESHOLDS = [number / 10 for number in range(8)]
FALLBACK = 0.1

Masks = Sequence[Any]
"""The 2D masks of the XY, XZ and YZ views, then those of the XY view's nuclei. Some may be None."""
Chosen = tuple[dict[str, Objects], Found]
"""The objects by kind, and the details and report section on the choice of threshold."""
Scorer = Callable[[Composed], dict[str, float | None]]


@dataclass(frozen=True)
class PaperOptions:
    """The checked options of the method."""

    thresholds: list[float]  # empty unless the user named some
    min_slices: int
    every: list[int]
    choose_by: str
    score_model: ScoreModel

    @property
    def settings(self) -> dict[str, Any]:
        """What run.json records."""
        return {"min_slices": self.min_slices, "every": self.every, "choose_by": self.choose_by}


def parse_method(
    method: str,
    depth: int,
    jaccard: Numbers,
    min_slices: int | None,
    choose_by: str | None,
    score_model: ScoreModelLike | None,
    every: Numbers = None,
    **others: object,
) -> PaperOptions | None:
    """Return the options of "paper" for a stack of `depth` slices, or None for "consensus".

    `others` are further options that only this method takes.
    """
    if method.lower() not in METHODS:
        raise InputError(f"There is no method {method!r}. Use {' or '.join(METHODS)}.")
    given = {"jaccard": jaccard, "min-slices": min_slices, "every": every, "choose-by": choose_by}
    if method.lower() == "consensus":
        for name, value in (given | {"score-model": score_model} | others).items():
            if value is not None:
                raise InputError(f"--{name} belongs to --method paper. Add that, or leave --{name} out.")
        return None
    least = MIN_SLICES if min_slices is None else min_slices
    if least < 3:
        raise InputError(
            f"--min-slices is {least}. Give 3 or more: a nucleus needs a slice above and below it."
        )
    if depth < least:
        raise InputError(
            f"--method paper needs {least} z slices, and there are {depth}. Use --method consensus."
        )
    steps = parse_whole(every, "--every", 0, 1000, "1,4,4") or [1, 1, 1]
    if not steps[0]:
        raise InputError("--every starts with 0, but the XY view cannot be left out. Give 1 or more for it.")
    rule = (choose_by or ("quality" if score_model is None else "published")).lower()
    if rule not in ("quality", "published"):
        raise InputError(f"--choose-by is {choose_by!r}. Use quality or published.")
    thresholds = sorted(set(parse_numbers(jaccard, "--jaccard", 0, 0.99, "0.1 or 0,0.1,0.2")))
    return PaperOptions(thresholds, least, steps, rule, read_score_model(score_model or "tissue"))


def find_by_paper(
    model: Model,
    stack: Stack,
    roles: Mapping[str, list[int]],
    scene: Scene,
    widths: Mapping[str, float],
    options: PaperOptions,
    advance: Advance,
) -> Chosen:
    """Segment one volume in 2D, once, and compose its masks at the best threshold."""
    scorer = image_scorer(stack, roles, scene, options, nuclei=len(widths) == 2)
    masks = segment_views(model, scene, widths, options.every, lambda done: advance(0.6 * done))
    return compose_best(masks, next(iter(widths)), options, scorer, lambda done: advance(0.6 + 0.4 * done))


def segment_views(
    model: Model, scene: Scene, widths: Mapping[str, float], every: Sequence[int], advance: Advance
) -> Masks:
    """Segment every n-th plane of each view in 2D; 0 leaves a view out."""
    main = next(iter(widths))  # cells, if there are any
    jobs = [(main, 0), (main, 1), (main, 2), ("nuclei", 0)]
    masks: list[np.ndarray | None] = [None] * len(jobs)
    for number, (kind, axis) in enumerate(jobs[: 2 + len(widths)]):
        if (step := every[axis]) == 1:
            masks[number] = view_masks(model, scene, kind, widths[kind], [axis])[0]
        elif step:
            side = scene.shape[axis]
            middles = np.minimum(np.arange(0, side, step) + step // 2, side - 1)
            windows = [
                tuple(slice(at, at + 1) if a == axis else slice(None) for a in range(3)) for at in middles
            ]
            planes = [
                view_masks(model, scene.part(window), kind, widths[kind], [axis])[0] for window in windows
            ]
            masks[number] = np.concatenate(planes, axis).take(np.arange(side) // step, axis)
        advance((number + 1) / (2 + len(widths)))
    return masks


def image_scorer(
    stack: Stack, roles: Mapping[str, list[int]], scene: Scene, options: PaperOptions, nuclei: bool
) -> Scorer:
    """Return what scores a result by the image: `quality` and, if it has `nuclei`, the published score."""
    if options.choose_by == "published" and not nuclei:
        raise InputError(
            "The published score needs both cells and nuclei. Give both, or use --choose-by quality."
        )
    evaluator = evaluator_for(stack, roles) if nuclei else None

    def scores(composed: Composed) -> dict[str, float | None]:
        row: dict[str, float | None] = {
            "quality": quality(scene.channels, composed.cells, scene.spacing).score
        }
        if evaluator and composed.nuclei is not None:
            published = options.score_model.score(evaluator.metrics(composed.cells, composed.nuclei))
            row |= {"published": published.score, "published_exponent": published.exponent}
        return row

    return scores


def compose_best(
    masks: Masks, kind: str, options: PaperOptions, scorer: Scorer | None, advance: Advance
) -> Chosen:
    """Compose at each threshold and keep the best result; of equals, that of the lowest threshold.

    Without a `scorer`, the best is the one that the side views' masks support most.
    """
    composer, thresholds = Composer(*masks), options.thresholds or THRESHOLDS
    rule = options.choose_by if scorer else "support"
    rows: list[dict[str, Any]] = []

    def attempt(threshold: float) -> None:
        composed = composer.compose(threshold, options.min_slices)
        scores = scorer(composed) if scorer else {"support": _overall_support(composed, composer)}
        rows.append({"jaccard": threshold, "objects": composed.count, **scores})
        advance(len(rows) / len(thresholds))

    with limit_threads(min(thread_count(), 2)):  # each attempt holds label volumes of its own
        in_threads(attempt, thresholds)
    rows.sort(key=lambda row: row["jaccard"])
    key, name = ("published_exponent", "published score") if rule == "published" else (rule, rule)
    if len(thresholds) == 1:
        threshold, reason = thresholds[0], "as given"
    elif scored := [row for row in rows if row["objects"] and row[key] is not None]:
        threshold, reason = max(scored, key=lambda row: row[key])["jaccard"], f"which has the highest {name}"
    else:
        threshold, reason = FALLBACK, f"the default, as none has a {name} to choose by"
    say(f"Jaccard threshold {threshold:g}, {reason}.")
    best = composer.compose(threshold, options.min_slices)
    confidence = support(best.cells, composer.views)
    objects = {kind: Objects(best.cells, confidence, best.removed)}
    if best.nuclei is not None:
        objects["nuclei"] = Objects(best.nuclei, confidence)
    scores = {
        f"{name}_by_jaccard": {f"{row['jaccard']:g}": row[name] for row in rows} for name in list(rows[0])[1:]
    }
    return objects, Found(
        details={"jaccard": threshold, **scores}, sections=[threshold_section(rows, threshold, reason)]
    )


def _overall_support(composed: Composed, composer: Composer) -> float | None:
    """Return the side views' support, averaged over the XY masks' voxels. Those in no cell count as 0."""
    xy, *sides = composer.views
    if not sides or not composed.count:
        return None
    return float(support(composed.cells, sides) @ sizes(composed.cells) / xy.area.sum())

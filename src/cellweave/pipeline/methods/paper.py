"""`--method paper`: 3DCellComposer's composition, at the Jaccard threshold that scores best."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cellweave.composition.paper import Composed, Composer
from cellweave.composition.support import support
from cellweave.errors import InputError
from cellweave.labels.counts import sizes
from cellweave.models.adapters.running import ViewMasks
from cellweave.models.surveying import survey_image
from cellweave.objects import Objects
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import Need
from cellweave.pipeline.methods.protocol import Detection, MaskSource, Method, WidthsUm
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.pipeline.scoring import evaluator_for, scored_labels
from cellweave.progress import Advance, portion, say, step
from cellweave.quality.estimate.score import quality
from cellweave.quality.published.score import ScoreModel
from cellweave.stack import Region
from cellweave.threads import in_threads, limit_threads, thread_count

THRESHOLDS = [number / 10 for number in range(8)]
FALLBACK = 0.1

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


@dataclass(frozen=True)
class PaperMethod(Method):
    source: MaskSource
    options: PaperOptions
    keep_masks: bool = False
    chosen: float | None = None
    """For blocks: the threshold that all of them use."""

    def need(self, image: NormalisedImage, widths: WidthsUm, budget: Budget) -> Need:
        return self.source.need(image, widths, budget)

    def halo(self, image: NormalisedImage, widths: WidthsUm) -> list[int]:
        depth, *plane = self.source.halo(image, widths)
        return [max(depth, self.options.min_slices), *plane]

    def for_blocks(
        self, image: NormalisedImage, widths: WidthsUm, sample: Region, budget: Budget
    ) -> tuple[Method, Mapping[str, Any]]:
        """Choose the threshold on the sample."""
        method = replace(self, source=self.source.for_blocks(image, budget))
        with step("Choosing the threshold") as advance:
            details = method.find(image.part(sample), widths, advance).details
        return replace(method, chosen=details["jaccard"]), details

    def find(self, image: NormalisedImage, widths: WidthsUm, advance: Advance) -> Detection:
        kinds, every = self.source.kinds(widths), self.options.every
        if self.options.choose_by == "published" and len(kinds) < 2:
            raise InputError(
                "The published score needs both cells and nuclei. Give both, or use --choose-by quality."
            )
        strides = dict.fromkeys(kinds, every)
        if len(kinds) == 2 and not self.keep_masks:
            strides["nuclei"] = [every[0], 0, 0]
        masks = self.source.masks(image, widths, strides, portion(advance, 0, 2))
        composer, details = composer_of(masks), {"jaccard": self.chosen}
        if self.chosen is None:
            scorer = self._scorer(image, kinds) if image.roles else None
            details = _choose_threshold(composer, self.options, scorer, portion(advance, 1, 2))
        best = composer.compose(details["jaccard"] or 0.0, self.options.min_slices)
        confidence = support(best.cells, composer.views)
        objects = {kinds[0]: Objects(best.cells, confidence, best.removed)}
        if best.nuclei is not None:
            objects["nuclei"] = Objects(best.nuclei, confidence)
        return Detection(objects, details, masks if self.keep_masks else None)

    def _scorer(self, image: NormalisedImage, kinds: Sequence[str]) -> Scorer:
        """Return what scores labels by the image: `quality` and, with nuclei, the published score."""
        evaluator = evaluator_for(image.stack, image.roles, region=image.region) if len(kinds) == 2 else None
        survey = survey_image(image.stained, scored_labels(dict.fromkeys(kinds), image.roles)[0])

        def scores(composed: Composed) -> dict[str, float | None]:
            labels = composed.nuclei if survey.kind in kinds[1:] else composed.cells
            assert labels is not None
            row: dict[str, Any] = {"quality": quality(labels, survey).score}
            if evaluator and composed.nuclei is not None:
                published = self.options.score_model.score(evaluator.metrics(composed.cells, composed.nuclei))
                row |= {"published": published.score, "published_exponent": published.exponent}
            return row

        return scores


def composer_of(masks: ViewMasks) -> Composer:
    """Take all the views of the first kind of object and, of any nuclei beside it, only the XY view."""
    main, *nuclei = masks.values()
    stacks: list[Any] = [*main, nuclei[0][0] if nuclei else None]
    return Composer(*stacks)


def _choose_threshold(
    composer: Composer, options: PaperOptions, scorer: Scorer | None, advance: Advance
) -> dict[str, Any]:
    """Compose at each threshold, and return the best with all the scores. Of equals, the lowest wins.

    Without a `scorer`, the best is the one that the side views' masks support most.
    """
    thresholds, rule = options.thresholds or THRESHOLDS, options.choose_by if scorer else "support"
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
    scores = {
        f"{name}_by_jaccard": {f"{row['jaccard']:g}": row[name] for row in rows} for name in list(rows[0])[1:]
    }
    return {"jaccard": threshold, "jaccard_reason": reason, **scores}


def _overall_support(composed: Composed, composer: Composer) -> float | None:
    """Return the side views' support, averaged over the XY masks' voxels. Those in no cell count as 0."""
    xy, *sides = composer.views
    if not sides or not composed.count:
        return None
    return float(support(composed.cells, sides) @ sizes(composed.cells) / xy.area.sum())

"""Assessing a segmentation by its image: its `quality`, its verdict, and the advice that goes with it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cellweave.lazy import Volume
from cellweave.models.builtin.model import load_model
from cellweave.models.builtin.scale import find_scales
from cellweave.models.surveying import take_survey
from cellweave.parallel.budget import Budget
from cellweave.parallel.pool import Pool
from cellweave.pipeline import advice
from cellweave.pipeline.channels import role_names
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.pipeline.scoring import scored_labels
from cellweave.pipeline.segmentation import Segmentation
from cellweave.pipeline.widths import Widths
from cellweave.progress import step
from cellweave.quality.estimate.confidence import revise_confidence
from cellweave.quality.estimate.features import Sections, sections_of
from cellweave.quality.estimate.score import Quality, quality_of, shipped_weights
from cellweave.quality.estimate.verdict import verdict_of
from cellweave.verdicts import worst


@dataclass(frozen=True)
class Assessment:
    quality: Quality
    verdict: str
    advice: list[str]
    sections: Sections


class Assessor:
    """Assesses any labels of one image by the same evidence.

    That comes from the built-in network at the width that it finds itself, so no option of a run can sway it.
    `widths` are a run's, and spare work that it has done already.
    """

    def __init__(self, image: NormalisedImage, kind: str, pool: Pool, widths: Widths | None = None) -> None:
        widths = widths or Widths()
        self.stained, self.names = image.overview(pool), role_names(image.stack, image.roles)
        own = widths.network if widths.network and widths.network.is_builtin else None
        self.network, scale = own or load_model(), own and widths.scales.get(kind)
        self.scale = scale if scale and scale.looks else find_scales(self.network, self.stained, [kind])[kind]
        self.survey = take_survey(self.network, self.stained, kind, self.scale.width)
        self.used_width = widths.um.get(kind)

    @cached_property
    def _image_fault(self) -> advice.Cause | None:
        return advice.image_fault(self.network, self.stained, self.scale, self.survey, self.names)

    def assess(self, labels: Volume) -> Assessment:
        sections = sections_of(labels, self.survey)
        scored = quality_of(sections, self.survey)
        verdict = verdict_of(scored.ap50, self.survey.certainty)
        causes = list(filter(None, [self._image_fault or advice.filled_field(sections, self.survey)]))
        if verdict != "good" and not self._image_fault:
            causes += advice.label_faults(scored, self.survey, self.used_width)
        verdict = worst([verdict, *(cause.verdict for cause in causes)])
        return Assessment(scored, verdict, [cause.text for cause in causes], sections)


def assess(
    found: Segmentation, image: NormalisedImage, widths: Widths, budget: Budget, is_maps: bool = False
) -> Segmentation:
    """Add to the details how well the labels fit the image, with the verdict and its advice.

    The confidence is revised too, if it comes from the built-in network's maps.
    """
    if not image.roles:
        return found.with_details({"verdict": "check", "advice": [advice.NO_IMAGE]})
    with step("Scoring", budget.seconds):
        kind, labels = scored_labels(found.volumes, image.roles)
        assessor = Assessor(image, kind, budget.pool, widths)
        assessed = assessor.assess(labels)
    if is_maps and assessor.network is widths.network:
        revised = revise_confidence(
            np.asarray(found.columns["confidence"]), assessed.sections, shipped_weights()
        )
        found = replace(found, columns={**found.columns, "confidence": revised})
    details = {"quality": assessed.quality.score, "quality_lost_to": assessed.quality.lost}
    return found.with_details(details | {"verdict": assessed.verdict, "advice": assessed.advice})

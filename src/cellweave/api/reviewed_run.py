"""A reviewed result's run, read so that a model can learn from the review and then repeat the run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from cellweave.blocks.run import plan_blocks, run
from cellweave.errors import InputError
from cellweave.io.store.results import result_labels
from cellweave.io.store.reviews import Review
from cellweave.lazy import Lazy
from cellweave.models.builtin.layout import kinds_shown
from cellweave.models.builtin.model import BUILTIN, Model, load_model
from cellweave.parallel.budget import Budget
from cellweave.pipeline.annotating import Sources, review_annotations
from cellweave.pipeline.assess import assess
from cellweave.pipeline.channels import recorded_roles
from cellweave.pipeline.crop import Crop
from cellweave.pipeline.flags import drop_flagged
from cellweave.pipeline.methods.maps import MapsMethod
from cellweave.pipeline.normalise import normalise
from cellweave.pipeline.segmentation import Segmentation
from cellweave.pipeline.widths import find_widths, given_widths
from cellweave.progress import say
from cellweave.stack import Stack


@dataclass(frozen=True)
class ReviewedRun:
    """A review, with the image and the settings of the run that it corrects."""

    review: Review
    stack: Stack
    roles: Mapping[str, list[int]]
    part: Crop
    widths: Mapping[str, float | None]
    """What the user set, for each kind of object to find."""

    @classmethod
    def of(cls, review: Review) -> Self:
        """Raise an InputError if a model cannot learn from this review."""
        result, stack, settings = review.result, review.result.attached.image, review.result.run["settings"]
        if stack is None:
            raise InputError(
                f"The image of {review.folder} was not found. Put it back, or learn in "
                "`cellweave review RESULT --image IMAGE`."
            )
        if isinstance(result.objects, Lazy):
            raise InputError(
                f"{review.folder} was made in blocks, and is too large to learn from. Segment and review "
                "a smaller image, and give the learned model to `segment` with --model."
            )
        roles = recorded_roles(result.run, stack)
        kinds = [kind for kind in kinds_shown(roles) if kind in result.volumes]
        if list(result.volumes) == ["cells"] and list(roles) == ["nucleus"]:
            kinds = ["nuclei"]  # `measure` calls any lone labels cells
        elif not kinds or (kinds[0] != result.kind and not settings.get("expand_um")):
            raise InputError(
                f"{review.folder} does not say which channels show its {result.kind}. Name them, as in "
                "`cellweave measure RESULT --membrane CH --out NEW`."
            )
        widths = given_widths(stack, kinds, settings.get("diameter_um"), settings.get("nucleus_diameter_um"))
        part = Crop.parse(stack, settings.get("crop"), settings.get("downsample"))
        return cls(review, stack, roles, part, widths)

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.review.result.run["settings"]

    def first_model(self) -> Model:
        """Return the run's own model. One learned since may have seen the labels that are held back."""
        if "adapt" in self.settings:
            return load_model(self.review.folder / "model.onnx")
        name = BUILTIN if "model_details" in self.settings else self.settings.get("model", BUILTIN)
        if name != BUILTIN and not Path(name).is_file():
            say(f"The result's model, {name}, was not found. Starting from the built-in one.")
            name = BUILTIN
        return load_model(name)

    def annotations(self, model: Model) -> Sources:
        return review_annotations(model, self.review, self.stack, self.roles, self.part, self.widths)

    def segment(self, model: Model) -> list[Segmentation]:
        """Return each time point's objects, at the widths that the model was taught."""
        taught, method, volumes = model.record["widths"], MapsMethod(model), []
        given = {kind: taught[kind]["taught"] if kind in taught else um for kind, um in self.widths.items()}
        own = result_labels(self.review.folder, original=True) if self.settings.get("nuclei") else {}
        seeds = own.get("nuclei") if "cells" in given else None
        with Budget([self.stack]) as budget:
            for time in range(self.review.result.n_times):
                volume = self.part.of(self.stack.at(self.stack.time + time))
                nuclei = seeds and self.part.of(replace(seeds.at(time), voxel_size=self.stack.voxel_size))
                with normalise(volume, self.roles, budget, nuclei) as pixels:
                    widths = find_widths(model, pixels, given, budget)
                    found = run(method, pixels, widths, plan_blocks(method, pixels, widths, budget), budget)
                    found = assess(found, pixels, widths, budget)
                if "nuclei" not in self.review.result.volumes:
                    found = replace(found, cells=found.objects, nuclei=None)
                volumes.append(self.part.restore(drop_flagged(found, self.settings.get("drop", []))))
        return volumes

"""Reading what a model is to learn: label images, or a result's review."""

from collections.abc import Iterator, Mapping

import numpy as np

from cellweave.errors import InputError
from cellweave.io.images import read_labels
from cellweave.io.store.reviews import Review
from cellweave.labels.counts import renumber
from cellweave.learning.annotations import Annotation, from_labels, from_review
from cellweave.models.builtin.layout import kinds_shown
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.scale import choose_scales
from cellweave.models.stained import StainedVolume
from cellweave.pipeline.channels import read_stained
from cellweave.pipeline.crop import Crop
from cellweave.pipeline.inputs import check_grid, time_points
from cellweave.progress import step
from cellweave.resample import nearest
from cellweave.stack import Stack

Sources = list[Iterator[Annotation]]


def read_annotations(
    model: Model, stack: Stack, roles: Mapping[str, list[int]], truths: Mapping[str, Stack], complete: bool
) -> Sources:
    """Return the annotations in an image's labels of each kind. Time points with no label are left out."""
    for kind, truth in truths.items():
        if kind not in kinds_shown(roles):
            option = "--nucleus" if kind == "nuclei" else "--membrane or --cytoplasm"
            raise InputError(f"Learning {kind} needs a channel that shows them. Name it with {option}.")
        check_grid(stack, truth)
    sources, unused = [], dict(truths)
    for volume in time_points(stack):
        drawn = {kind: renumber(read_labels(truth.at(volume.time)))[0] for kind, truth in truths.items()}
        if drawn := {kind: labels for kind, labels in drawn.items() if np.ptp(labels)}:
            stained = read_stained(volume, roles)
            widths = _widths(model, stained, dict.fromkeys(kinds_shown(roles)))
            for kind, labels in drawn.items():
                sources += from_labels(stained, widths, kind, labels, complete or None)
                unused.pop(kind, None)
    for truth in unused.values():
        raise InputError(
            f"{truth.source.name} outlines no object. Give labels from 1, with 0 for background."
        )
    return sources


def review_annotations(
    model: Model,
    review: Review,
    stack: Stack,
    roles: Mapping[str, list[int]],
    part: Crop,
    given: Mapping[str, float | None],
) -> Sources:
    """Return the annotations in a review, of the first kind of object among the `given` widths."""
    kind, marks, sources = next(iter(given)), review.marks, []
    for time in sorted(
        {edit.time for stage in review.history.stages for edit in stage.edits} | {*marks["t"]}
    ):
        labels = review.result.at(time).loaded()
        confirmed = np.isin(labels[review.result.kind], marks["label"][marks["t"] == time])
        stained = read_stained(part.of(stack.at(stack.time + time)), roles)
        kept, deleted = (
            nearest(volume[part.box], stained.shape)
            for volume in (labels.get(kind, labels[review.result.kind]) * confirmed, review.deleted(time))
        )
        sources.append(from_review(stained, _widths(model, stained, given), kind, kept, deleted))
    return sources


def _widths(model: Model, stained: StainedVolume, given: Mapping[str, float | None]) -> dict[str, float]:
    with step("Finding the scale"):
        return {kind: scale.width for kind, scale in choose_scales(model, stained, given).items()}

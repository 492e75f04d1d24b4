"""Teaching a model with a user's labels, and handing it over only if it is no worse on those held back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cellweave.learning.annotations import Annotation
from cellweave.learning.findings import (
    ANCHOR,
    Found,
    anchor_of,
    find_all,
    kept_labels,
    lost_share,
    with_background,
)
from cellweave.learning.holding import Check, average_precision, hold_back
from cellweave.learning.outcome import Outcome, TrainedModel
from cellweave.learning.saving import with_record
from cellweave.learning.targets import make_example
from cellweave.learning.tuning import tune
from cellweave.models.builtin.joining import LEAST_CONFIDENCE
from cellweave.models.builtin.layout import KINDS
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.segmenting import find
from cellweave.progress import Advance, portion, say, step

_OTHER_WIDTH = 0.3  # octaves between the labels' width and the model's, from which both are tried
_FEW = 30  # labelled objects, beyond which the starting model's maps count for less and less


def teach(model: Model, annotations: Sequence[Annotation], steps: int) -> TrainedModel:
    """Train on three quarters of the labels, and let the rest choose between the new model and the old."""
    with step("Studying the labels") as advance:
        first = find_all(model, annotations, advance)
        known = list(map(with_background, annotations, first))
        rest, checks = zip(*hold_back(known), strict=True)
        before, held = _score(rest, checks, first), sum(check.objects for check in checks)
        if not held:
            return TrainedModel(model, Outcome(before, before, held, 0))
        taught, found = _at_better_width(model, rest, first)
        anchor = anchor_of(taught, found)
    if any(one.complete is None and not one.empty.any() for one in known):
        say(
            "Some objects seem to have no label, so unlabelled ground is not background. "
            "If all have one, add --complete."
        )
    with step("Training") as advance:
        pupils = train_on(model, taught, found, anchor, steps, advance)
    outcomes = {}
    with step("Checking the model") as advance:
        for number, pupil in enumerate(pupils):
            again = find_all(pupil, taught, portion(advance, number, len(pupils)))
            lost = lost_share(taught, found, again) if anchor else 0
            outcomes[pupil] = Outcome(before, _score(taught, checks, again), held, lost)
    best = max(pupils, key=lambda pupil: (outcomes[pupil].improved, outcomes[pupil].after))
    chosen = with_widths(best, _widths(taught), _widths(annotations)) if outcomes[best].improved else model
    return TrainedModel(chosen, outcomes[best])


def train_on(
    model: Model,
    annotations: Sequence[Annotation],
    found: Sequence[Found],
    anchor: float,
    steps: int,
    advance: Advance,
) -> list[Model]:
    """Return the models of `tune`, given what `find_all` finds in each annotation."""
    examples = [
        make_example(model, one, own[one.kind].labels) for one, own in zip(annotations, found, strict=True)
    ]
    shares = np.array([one.labels.max(initial=0) + 0.5 for one in annotations])
    # A kind with no labels at all is anchored throughout, so that the model does not forget it.
    others = dict.fromkeys(annotations[0].widths.keys() - {one.kind for one in annotations}, ANCHOR)
    anchor *= min(_FEW / shares.sum(), 1)
    anchors = [[anchor if kind == one.kind else others.get(kind, 0) for kind in KINDS] for one in annotations]
    return tune(model, examples, shares, np.array(anchors, np.float32), steps, advance)


def with_widths(model: Model, taught: Mapping[str, float], found: Mapping[str, float]) -> Model:
    """Return a model that works at the `taught` widths wherever it would have chosen those `found`."""
    widths = model.record.get("widths", {}) | {
        kind: {"taught": taught[kind], "found": found[kind]} for kind in taught
    }
    return Model(with_record(model.data, model.record | {"widths": widths}), model.device, "trained")


def _widths(annotations: Sequence[Annotation]) -> dict[str, float]:
    return {
        kind: float(np.median([one.widths[kind] for one in annotations if one.kind == kind]))
        for kind in sorted({one.kind for one in annotations})
    }


def _score(annotations: Sequence[Annotation], checks: Sequence[Check], found: Sequence[Found]) -> float:
    # A review begins with objects that the old model only just kept, so any other would drop many.
    least = LEAST_CONFIDENCE / 2 if annotations[0].complete is False else LEAST_CONFIDENCE
    return average_precision(
        check.counts(kept_labels(own[one.kind], least)[one.scope])
        for one, check, own in zip(annotations, checks, found, strict=True)
    )


def _at_better_width(
    model: Model, annotations: Sequence[Annotation], found: Sequence[Found]
) -> tuple[Sequence[Annotation], Sequence[Found]]:
    """Take the labels' width if it is far from the model's own, and the model finds them better at it."""
    resized = list(annotations)
    for scale in {(one.kind, one.widths[one.kind]) for one in annotations}:
        kind, width = scale
        alike = [n for n, one in enumerate(annotations) if (one.kind, one.widths[one.kind]) == scale]
        drawn = [w for n in alike if (w := annotations[n].label_width) > 0]
        if drawn and abs(np.log2(np.median(drawn) / width)) > _OTHER_WIDTH:
            for n in alike:
                resized[n] = replace(
                    annotations[n], widths={**annotations[n].widths, kind: float(np.median(drawn))}
                )
    again = [
        own if new is old else find(model, new.stained, new.widths, least=0)
        for old, new, own in zip(annotations, resized, found, strict=True)
    ]
    checks = [
        Check(one.labels[one.scope].clip(0), ((one.labels > 0) | one.empty)[one.scope]) for one in annotations
    ]
    is_better = _score(resized, checks, again) >= _score(annotations, checks, found)
    # The labelled objects may be the odd ones, and the rest right as they are.
    is_better &= lost_share(annotations, found, again) < 0.05 or not anchor_of(annotations, found)
    return (resized, again) if is_better else (annotations, found)

"""Teaching a model with a user's labels, and handing it over only if it is no worse on those held back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cellweave.labels.counts import sizes
from cellweave.labels.pairs import overlaps
from cellweave.learning.annotations import Annotation
from cellweave.learning.holding import Check, average_precision, hold_back
from cellweave.learning.outcome import Outcome, TrainedModel
from cellweave.learning.saving import with_record
from cellweave.learning.targets import SURE, Trust, make_example
from cellweave.learning.tuning import tune
from cellweave.models.builtin.joining import LEAST_CONFIDENCE
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.segmenting import find
from cellweave.objects import Objects
from cellweave.progress import Advance, portion, step
from cellweave.quality.reference import best_ious

_OTHER_WIDTH = 0.35  # octaves between the labels' width and the model's, from which both are tried
_COMPLETE, _ENOUGH = 0.7, 5  # the share of the found objects that have a label, and the fewest that tell it

Found = Mapping[str, Objects]


def teach(model: Model, annotations: Sequence[Annotation], steps: int) -> TrainedModel:
    """Train on three quarters of the labels, and let the rest choose between the new model and the old."""
    with step("Studying the labels") as advance:
        first = find_all(model, annotations, advance)
        rest, checks = zip(*hold_back(list(map(_with_background, annotations, first))), strict=True)
        before, held = _score(rest, checks, first), sum(check.objects for check in checks)
        if not held:
            return TrainedModel(model, Outcome(before, before, held, 0))
        taught, found = _at_better_width(model, rest, first)
        trust = _trust(taught, found)
    with step("Training") as advance:
        pupils = train_on(model, taught, found, trust, steps, advance)
    with step("Checking the model") as advance:
        for number, pupil in enumerate(pupils):
            again = find_all(pupil, taught, portion(advance, number, 2))
            lost = trust.objects * _lost(taught, found, again)
            outcome = Outcome(before, _score(taught, checks, again), held, lost)
            if outcome.improved:
                return TrainedModel(pupil, outcome)
    return TrainedModel(model, outcome)


def train_on(
    model: Model,
    annotations: Sequence[Annotation],
    found: Sequence[Found],
    trust: Trust,
    steps: int,
    advance: Advance,
) -> list[Model]:
    """Return the models of `tune`, given what `find_all` finds in each annotation."""
    kinds = {annotation.kind for annotation in annotations}
    # The model's own objects of another kind keep it from forgetting those, unless they have labels too.
    examples = [
        make_example(
            model, one, {kind: own[kind] for kind in own if kind == one.kind or kind not in kinds}, trust
        )
        for one, own in zip(annotations, found, strict=True)
    ]
    shares = np.array([np.count_nonzero(sizes(one.labels.clip(0))[1:]) + 0.5 for one in annotations])
    return [_remembering(pupil, annotations) for pupil in tune(model, examples, shares, steps, advance)]


def find_all(model: Model, annotations: Sequence[Annotation], advance: Advance) -> list[Found]:
    """Return even the least likely objects, so that their places are not taken for background."""
    return [
        find(model, one.stained, one.widths, portion(advance, number, len(annotations)), least=0)
        for number, one in enumerate(annotations)
    ]


def _kept(objects: Objects, least: float = LEAST_CONFIDENCE) -> np.ndarray:
    return objects.labels * (objects.confidence >= least)[objects.labels]


def _score(annotations: Sequence[Annotation], checks: Sequence[Check], found: Sequence[Found]) -> float:
    return average_precision(
        check.counts(_kept(own[one.kind])[one.scope])
        for one, check, own in zip(annotations, checks, found, strict=True)
    )


def _with_background(annotation: Annotation, found: Found) -> Annotation:
    """Mark unlabelled ground as empty if the labels are complete: if nearly all found objects have one."""
    if annotation.complete is False:
        return annotation
    labels, kept = annotation.labels[annotation.scope], _kept(found[annotation.kind])[annotation.scope]
    own, label, shared = overlaps(kept, labels.clip(0))
    size, label_size = sizes(kept), sizes(labels.clip(0))
    has_label = np.bincount(kept[labels != 0], minlength=len(size)) > 0.3 * size
    has_label[own[(label > 0) & (2 * shared > label_size[label])]] = True
    # A slice grazes many objects, and people often skip those that the border cuts.
    counts = np.append(False, size[1:] > 0.3 * np.median(label_size[1:]))
    inner = kept[tuple(slice(1, -1) if length > 2 else slice(None) for length in kept.shape)]
    on_border = size - np.bincount(inner.ravel(), minlength=len(size))
    confidence = found[annotation.kind].confidence[: len(size)] * counts
    votes = confidence * np.where(on_border > 0, 0.2, 1)
    is_complete = counts.sum() >= _ENOUGH and votes @ has_label >= _COMPLETE * votes.sum()
    if not annotation.complete and not is_complete:
        return annotation
    overlooked = (confidence >= SURE) & ~has_label
    overlooked &= not annotation.complete and _trust([annotation], [found]).objects
    empty = annotation.empty.copy()
    empty[annotation.scope] = (labels == 0) & ~overlooked[kept]
    return replace(annotation, empty=empty)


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
    return (resized, again) if is_better else (annotations, found)


def _trust(annotations: Sequence[Annotation], found: Sequence[Found]) -> Trust:
    """Distrust the model's sure objects if labels contradict them, and its background if labels lie on it."""
    agreed, missed = [], []
    for one, own in zip(annotations, found, strict=True):
        labels, objects = one.labels[one.scope].clip(0), own[one.kind]
        sure, size = _kept(objects, SURE)[one.scope], sizes(labels)
        met = np.bincount(sure[(labels > 0) | one.empty[one.scope]], minlength=sure.max() + 1)
        agreed += list(best_ious(labels, sure * (met > 0.15 * sizes(sure))[sure]) > 0.3)
        seen = np.bincount(labels[objects.labels[one.scope] > 0], minlength=len(size))
        missed += list((seen < 0.2 * size)[1:][size[1:] > 0])
    return Trust(len(agreed) < 3 or bool(np.mean(agreed) > 0.3), not missed or bool(np.mean(missed) < 0.25))


def _lost(annotations: Sequence[Annotation], before: Sequence[Found], after: Sequence[Found]) -> float:
    """Return the share of the sure objects, of those that the user left alone, that are no longer found."""
    gone = []
    for one, old, new in zip(annotations, before, after, strict=True):
        sure = _kept(old[one.kind], SURE)
        met = np.bincount(sure[(one.labels != 0) | one.empty], minlength=sure.max() + 1)
        gone += list(best_ious(_kept(new[one.kind]), sure * (met <= 0.15 * sizes(sure))[sure]) < 0.3)
    return float(sum(gone) / (len(gone) + 10))  # one or two of very few prove nothing


def _remembering(model: Model, annotations: Sequence[Annotation]) -> Model:
    """Return the model with the width at which it was taught each kind."""
    widths = {
        kind: float(np.median([one.widths[kind] for one in annotations if one.kind == kind]))
        for kind in sorted({one.kind for one in annotations})
    }
    record = model.record | {"widths": model.record.get("widths", {}) | widths}
    return Model(with_record(model.data, record), model.device, model.name)

"""What a model finds in annotated windows, and what that tells of the labels and of the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cellweave.labels.counts import sizes
from cellweave.labels.pairs import overlaps
from cellweave.learning.annotations import Annotation
from cellweave.models.builtin.joining import LEAST_CONFIDENCE
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.segmenting import find
from cellweave.objects import Objects
from cellweave.progress import Advance, portion
from cellweave.quality.reference import best_ious

ANCHOR, WEAK_ANCHOR = 0.2, 0.05
"""In training, the weight of the starting model's maps where there is no label. A label's is 1."""

_SURE = 0.75
_COMPLETE, _ENOUGH = 0.7, 5  # the share of the found objects that have a label, and the fewest that tell it

Found = Mapping[str, Objects]


def find_all(model: Model, annotations: Sequence[Annotation], advance: Advance) -> list[Found]:
    """Return even the least likely objects, so that their places are not taken for background."""
    return [
        find(model, one.stained, one.widths, portion(advance, number, len(annotations)), least=0)
        for number, one in enumerate(annotations)
    ]


def kept_labels(objects: Objects, least: float = LEAST_CONFIDENCE) -> np.ndarray:
    return objects.labels * (objects.confidence >= least)[objects.labels]


def with_background(annotation: Annotation, found: Found) -> Annotation:
    """Mark unlabelled ground as empty if the labels are complete: if nearly all found objects have one."""
    if annotation.complete is False:
        return annotation
    labels, kept = annotation.labels[annotation.scope], kept_labels(found[annotation.kind])[annotation.scope]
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
    overlooked = (confidence >= _SURE) & ~has_label
    overlooked &= not annotation.complete and anchor_of([annotation], [found]) > 0
    empty = annotation.empty.copy()
    empty[annotation.scope] = (labels == 0) & ~overlooked[kept]
    return replace(annotation, empty=empty)


def anchor_of(annotations: Sequence[Annotation], found: Sequence[Found]) -> float:
    """Return the weight of the model's word: none if the labels contradict it, little if it misses many."""
    agreed, missed = [], []
    for one, own in zip(annotations, found, strict=True):
        labels, objects = one.labels[one.scope].clip(0), own[one.kind]
        sure, size = kept_labels(objects, _SURE)[one.scope], sizes(labels)
        agreed += list(best_ious(labels, sure * _meets(sure, (labels > 0) | one.empty[one.scope])) > 0.3)
        seen = np.bincount(labels[objects.labels[one.scope] > 0], minlength=len(size))
        missed += list((seen < 0.2 * size)[1:][size[1:] > 0])
    if len(agreed) >= 3 and np.mean(agreed) <= 0.3:
        return 0
    return WEAK_ANCHOR if missed and np.mean(missed) > 0.25 else ANCHOR


def lost_share(annotations: Sequence[Annotation], before: Sequence[Found], after: Sequence[Found]) -> float:
    """Return the share of the sure objects, of those that the user left alone, that are no longer found."""
    gone = []
    for one, old, new in zip(annotations, before, after, strict=True):
        sure = kept_labels(old[one.kind], _SURE)
        unlabelled = sure * ~_meets(sure, (one.labels != 0) | one.empty)
        gone += list(best_ious(kept_labels(new[one.kind]), unlabelled) < 0.3)
    return float(sum(gone) / (len(gone) + 10))  # one or two of very few prove nothing


def _meets(labels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return where there are objects that have more than their rim within a mask."""
    size = sizes(labels)
    return (np.bincount(labels[mask], minlength=len(size)) > 0.15 * size)[labels]

"""Holding a quarter of the labels back from training, and scoring a model on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from cellweave.labels.counts import boxes, sizes
from cellweave.learning.annotations import ELSEWHERE, Annotation
from cellweave.quality.reference import best_ious

_SHARE = 0.25
_IOUS = np.linspace(0.3, 0.7, 9)  # around 0.5; at one threshold alone, a few objects give too coarse a score


@dataclass(frozen=True)
class Check:
    """True objects, and the ground on which any other object is wrong."""

    truth: np.ndarray
    ground: np.ndarray
    objects: int = 0
    """How many were held back, deleted ones included."""

    def counts(self, labels: np.ndarray) -> np.ndarray:
        """Return the matches at each IoU threshold, and then the number of true and found objects."""
        size = sizes(labels)
        ious = np.zeros(len(size))
        ious[1:][size[1:] > 0] = best_ious(self.truth, labels)
        counted = (ious > _IOUS[0]) | (2 * np.bincount(labels[self.ground], minlength=len(size)) > size)
        matches = (best_ious(labels, self.truth)[:, None] > _IOUS).sum(axis=0)
        objects = counted[1:].sum() + np.count_nonzero(sizes(self.truth)[1:])
        return np.append(np.minimum(matches, counted[1:].sum()), objects)


def average_precision(counts: Iterable[np.ndarray]) -> float:
    """Return TP / (TP + FP + FN) of several checks together, as its mean over the thresholds."""
    total = np.sum(list(counts), axis=0)
    return float(np.mean(total[:-1] / (total[-1] - total[:-1]))) if total[-1] else 1.0


def hold_back(annotations: Sequence[Annotation]) -> list[tuple[Annotation, Check]]:
    """Return each annotation without its held-back part, and the check on that part.

    Each gives up the objects in a stripe along x, so that neighbours, which look alike, stay together.
    """
    parts, due = [], 0.5
    for annotation in annotations:
        items = annotation.labels.clip(0)
        if annotation.complete is False:  # each patch of empty ground is a deleted object
            items = np.where(annotation.empty, ndimage.label(annotation.empty)[0] + items.max(), items)
        due += _SHARE * int(items.max())
        parts.append(_split(annotation, items, int(due)))
        due -= int(due)
    return parts


def _split(annotation: Annotation, items: np.ndarray, count: int) -> tuple[Annotation, Check]:
    labels, scope = annotation.labels, annotation.scope
    axis = 1 if annotation.section and annotation.section.axis == 2 else 2
    bounds = boxes(items)[1:]
    centres = (bounds[:, axis] + bounds[:, axis + 3]) / 2
    first = (len(centres) - count) // 4  # off the border, where objects are cut, and off the middle
    chosen = np.argsort(centres, kind="stable")[first : first + count]
    held = np.isin(items, chosen + 1)
    if count and annotation.complete is not False:
        stripe = slice(int(centres[chosen[0]]), int(centres[chosen[-1]]) + 1)
        np.moveaxis(held, axis, 0)[stripe] |= np.moveaxis(annotation.empty, axis, 0)[stripe]
    rest = replace(annotation, labels=np.where(held, ELSEWHERE, labels), empty=annotation.empty & ~held)
    return rest, Check((labels * held)[scope], held[scope], count)

"""Accuracy against reference labels."""

from dataclasses import dataclass

import numpy as np

from cellweave.labels.pairs import overlaps

THRESHOLDS = np.arange(10, 20) / 20
"""A true and a found object match if their intersection over union is above a threshold."""


@dataclass(frozen=True)
class Matches:
    """The counts at one IoU threshold. The two ratios are None if neither volume holds an object."""

    iou: float
    tp: int
    fp: int
    fn: int
    ap: float | None  # TP / (TP + FP + FN)
    f1: float | None


@dataclass(frozen=True)
class Accuracy:
    """How labels compare with a reference. The counts are at IoU 0.5."""

    true_objects: int
    found_objects: int
    tp: int
    fp: int
    fn: int
    ap50: float
    mean_ap: float
    mean_dice: float | None
    """Over the true objects, each paired with at most one found object; None without any."""
    splits: int
    """True objects that hold most of two or more found objects."""
    merges: int
    """Found objects that hold most of two or more true objects."""
    thresholds: tuple[Matches, ...]


def accuracy(truth: np.ndarray, labels: np.ndarray) -> Accuracy:
    """Compare labels with the truth. Both may have any ids. With no object in either, AP is 0."""
    return accuracy_of(overlaps(truth, labels))


def accuracy_of(counts: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Accuracy:
    """Return the `accuracy` that follows from the `overlaps` of the truth and some labels."""
    true, found, shared, true_size, found_size = _shared_voxels(*counts)
    n_true, n_found = len(true_size), len(found_size)
    iou = shared / (true_size[true] + found_size[found] - shared)
    rows = []
    for threshold in THRESHOLDS.tolist():
        tp, total = int(np.count_nonzero(iou > threshold)), n_true + n_found
        ap, f1 = (tp / (total - tp), 2 * tp / total) if total else (None, None)
        rows.append(Matches(threshold, tp, n_found - tp, n_true - tp, ap, f1))
    dice = 2 * shared / (true_size[true] + found_size[found])
    return Accuracy(
        true_objects=n_true,
        found_objects=n_found,
        tp=rows[0].tp,
        fp=rows[0].fp,
        fn=rows[0].fn,
        ap50=rows[0].ap or 0.0,
        mean_ap=float(np.mean([row.ap or 0.0 for row in rows])),
        mean_dice=float(dice[_largest_first(true, found, shared)].sum() / n_true) if n_true else None,
        splits=int(np.count_nonzero(np.bincount(true[2 * shared > found_size[found]]) > 1)),
        merges=int(np.count_nonzero(np.bincount(found[2 * shared > true_size[true]]) > 1)),
        thresholds=tuple(rows),
    )


def best_ious(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the best IoU with a true object for each id that `labels` uses, in ascending order."""
    true, found, shared, true_size, found_size = _shared_voxels(*overlaps(truth, labels))
    best = np.zeros(len(found_size))
    np.maximum.at(best, found, shared / (true_size[true] + found_size[found] - shared))
    return best


def _shared_voxels(in_truth: np.ndarray, in_labels: np.ndarray, voxels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the overlapping pairs of objects, their shared voxels, and the sizes of each side's objects."""
    both = (in_truth > 0) & (in_labels > 0)
    numbers, sizes = [], []
    for ids in (in_truth, in_labels):
        number = np.unique(np.append(0, ids), return_inverse=True)[1][1:]
        numbers.append(number[both] - 1)
        sizes.append(np.bincount(number, voxels)[1:])
    return *numbers, voxels[both], *sizes


def _largest_first(true: np.ndarray, found: np.ndarray, shared: np.ndarray) -> list[int]:
    """Choose pairs by descending overlap, using each object once."""
    chosen, true_taken, found_taken = [], set(), set()
    order = np.argsort(-shared, kind="stable")
    for pair, a, b in zip(order.tolist(), true[order].tolist(), found[order].tolist(), strict=True):
        if a not in true_taken and b not in found_taken:
            chosen.append(pair)
            true_taken.add(a)
            found_taken.add(b)
    return chosen

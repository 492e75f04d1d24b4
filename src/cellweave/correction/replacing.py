"""Putting a new segmentation in the place of the objects that nobody has reviewed."""

from dataclasses import dataclass

import numpy as np

from cellweave.labels.counts import renumber, sizes
from cellweave.labels.pairs import overlaps
from cellweave.labels.pieces import keep_largest_pieces

SAME = 0.5
"""The IoU above which a new object is an earlier one, and keeps its label."""


@dataclass(frozen=True)
class Replacement:
    """The joined `labels`. The other arrays have a value for each new object in them."""

    labels: np.ndarray
    given: np.ndarray  # its label in the new segmentation
    label: np.ndarray
    overlap: np.ndarray  # its IoU with the earlier object of that label; 0 if the label is new


def replace_unreviewed(
    earlier: np.ndarray, reviewed: np.ndarray, deleted: np.ndarray, new: np.ndarray, first_free: int
) -> Replacement:
    """Keep the `earlier` objects within the mask `reviewed`, and fill the rest of the volume from `new`.

    A new object that lies mostly on reviewed or `deleted` voxels is left out: the user has decided there.
    """
    new, ids = renumber(new)
    rest, source = keep_largest_pieces(np.where(reviewed, 0, new).astype(np.uint32))
    earlier_numbers, earlier_ids = renumber(earlier)
    piece, before, shared = overlaps(rest, earlier_numbers)
    size = sizes(rest)
    iou = shared / (size[piece] + sizes(earlier_numbers)[before] - shared)
    same = (piece > 0) & (before > 0) & (iou > SAME)
    label, overlap = np.zeros(len(size), np.uint32), np.zeros(len(size))
    label[piece[same]], overlap[piece[same]] = earlier_ids[before[same] - 1], iou[same]
    undecided = size - np.bincount(rest[deleted], minlength=len(size))
    fresh = np.append(False, (label[1:] == 0) & (2 * undecided[1:] > sizes(new)[source]))
    label[fresh] = first_free + np.arange(fresh.sum())
    kept = np.flatnonzero(label)
    labels = np.where(reviewed, earlier, label[rest]).astype(np.uint32)
    return Replacement(labels, ids[source[kept - 1] - 1], label[kept], overlap[kept])

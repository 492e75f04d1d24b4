"""Joining two scales in one result, where a few objects are far larger than the rest."""

from dataclasses import replace

import numpy as np

from cellweave.labels.counts import sizes
from cellweave.labels.pairs import overlaps
from cellweave.labels.pieces import keep_largest_pieces
from cellweave.objects import Objects

SURE = 0.6


def with_giants(objects: Objects, giants: Objects, too_large: np.ndarray) -> Objects:
    """Let each object of a coarser scale replace those that it covers, if it is surer than they are together.

    It must lie mostly where the finer scale saw something `too_large`, a mask with its bits packed along x.
    So a large nucleus replaces its doubtful pieces, but a whole embryo never replaces its nuclei.
    """
    giant, small, shared = overlaps(giants.labels, objects.labels)
    covered = (giant > 0) & (small > 0) & (2 * shared > sizes(objects.labels)[small])
    against = np.maximum(objects.confidence[small[covered]] - 0.5, 0)
    wins = giants.confidence - 0.5 > np.bincount(giant[covered], against, len(giants.confidence)) + 0.05
    doubted = sum(
        np.bincount(plane[np.unpackbits(bits, -1, plane.shape[1]) > 0], minlength=len(wins))
        for plane, bits in zip(giants.labels, too_large, strict=True)
    )
    wins &= 2 * doubted > sizes(giants.labels)
    wins[0] = False
    # The finer scale may have the same object already, with a better outline.
    wins[giant[(small > 0) & (shared > 0.7 * sizes(giants.labels)[giant])]] = False
    if not wins.any():
        return objects
    stays = np.arange(len(objects.confidence), dtype=np.uint32)
    stays[small[covered & wins[giant]]] = 0
    enters = (np.arange(len(wins), dtype=np.uint32) + len(stays)) * wins
    labels = stays[objects.labels]
    for plane, large in zip(labels, giants.labels, strict=True):
        np.copyto(plane, enters[large], where=plane == 0)
    labels, old = keep_largest_pieces(labels)
    confidence = np.append(objects.confidence, giants.confidence)[np.append(0, old)]
    return replace(objects, labels=labels, confidence=confidence)

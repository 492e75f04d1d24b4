"""Making cells agree with nuclei that are known to be right: one cell for each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from cellweave.labels.counts import box_slices, boxes, sizes
from cellweave.labels.pairing import Pairing
from cellweave.labels.pairs import overlaps
from cellweave.labels.pieces import keep_largest_pieces
from cellweave.objects import Objects

_FRAGMENT = 0.1  # the share of a nucleus that makes a cell without one a part of that nucleus's cell
_CUT_CONFIDENCE = 0.5  # the most for a cell whose border the image did not show


def one_cell_per_nucleus(
    cells: Objects, nuclei: np.ndarray, spacing: Sequence[float], least: float
) -> Objects:
    """Join the cells that share a nucleus, and cut those with several halfway between them.

    A cell without a nucleus stays if it has at least the confidence `least`.
    """
    nucleus, cell, shared = overlaps(nuclei, cells.labels)
    pairing = Pairing.of(nucleus, cell, shared)
    owners = pairing.owners * (pairing.owners < pairing.first_stray)
    owner = np.zeros(int(nuclei.max(initial=0)) + 1, np.uint32)
    owner[pairing.nuclei] = owners
    held = np.bincount(owners, minlength=len(cells.confidence))
    target = (np.arange(len(held)) * ((held > 0) | (cells.confidence >= least))).astype(np.uint32)
    joins = (
        (cell > 0) & (held[cell] == 0) & (owner[nucleus] > 0) & (shared > _FRAGMENT * sizes(nuclei)[nucleus])
    )
    target[cell[joins]] = owner[nucleus[joins]]
    labels = np.where(owner[nuclei] > 0, owner[nuclei], target[cells.labels])
    confidence, bounds = cells.confidence.tolist(), boxes(labels)
    for crowded in np.flatnonzero(held[1:] > 1) + 1:
        box = box_slices(bounds[crowded])
        seeds, inside = nuclei[box] * (owner[nuclei[box]] == crowded), labels[box] == crowded
        nearest = ndimage.distance_transform_edt(seeds == 0, spacing, False, True)
        names, parts = np.unique(seeds[*nearest][inside], return_inverse=True)
        labels[box][inside] = len(confidence) + parts
        confidence += [min(confidence[crowded], _CUT_CONFIDENCE)] * len(names)
    labels, old = keep_largest_pieces(labels)
    doubted = int(((held == 0) & (cells.confidence < least))[1:].sum())
    removed = {f"confidence under {least}": doubted}
    return replace(cells, labels=labels, confidence=np.array(confidence)[np.append(0, old)], removed=removed)

"""Giving each nucleus to its cell."""

from dataclasses import dataclass

import numpy as np

from cellweave.labels.counts import relabel, sizes
from cellweave.labels.pairs import overlaps


@dataclass(frozen=True)
class Paired:
    """Cells, and nuclei that lie inside them under the same labels. The other arrays are indexed by label."""

    cells: np.ndarray
    nuclei: np.ndarray
    nucleus_count: np.ndarray
    strays: np.ndarray
    """The old labels of the nuclei that lay in no cell. Each became a cell of its own, after the others."""
    trimmed: int
    """How many nuclei lost a part that lay outside their cell."""


def choose_cells(
    nucleus: np.ndarray, cell: np.ndarray, shared: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep of `overlaps(nuclei, cells)` each nucleus's pair with its own cell, or with 0, by rising label."""
    # A cell need only hold a third as much as the background does: nuclei often bulge out of tight outlines.
    order = np.lexsort([np.where(cell > 0, shared, shared / 3), nucleus])
    best = order[np.diff(nucleus[order].astype(np.int64), append=-1) != 0]
    best = best[nucleus[best] > 0]
    return nucleus[best], cell[best], shared[best]


def pair_nuclei(cells: np.ndarray, nuclei: np.ndarray) -> Paired:
    """Give each nucleus to the cell that holds most of it. Both volumes have labels 1..N."""
    nucleus, cell, shared = choose_cells(*overlaps(nuclei, cells))
    size, count = sizes(nuclei), int(cells.max(initial=0))
    owner, held = np.zeros(len(size), np.int64), np.zeros(len(size), np.int64)
    owner[nucleus], held[nucleus] = cell, shared
    strays = np.flatnonzero(owner[1:] == 0) + 1
    owner[strays] = count + 1 + np.arange(len(strays))
    named = relabel(nuclei, owner)
    if len(strays):
        cells = np.where((cells == 0) & (named > count), named, cells)
    named *= named == cells
    per_cell = np.bincount(owner[1:], minlength=count + len(strays) + 1)
    return Paired(cells, named, per_cell, strays, int((held < size)[1:].sum()))

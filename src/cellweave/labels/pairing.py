"""The one rule that gives each nucleus to a cell."""

from dataclasses import dataclass

import numpy as np

from cellweave.labels.counts import DENSE_UP_TO, relabel


@dataclass(frozen=True)
class Pairing:
    """Each nucleus belongs to the cell that holds most of it, and is trimmed to that cell.

    A stray nucleus, which lies in no cell, becomes a cell of its own with a label after the others.
    """

    nuclei: np.ndarray
    """The labels of the nuclei, rising. The next two arrays have a value for each."""
    owners: np.ndarray
    is_trimmed: np.ndarray
    first_stray: int

    @classmethod
    def of(cls, nucleus: np.ndarray, cell: np.ndarray, shared: np.ndarray) -> Pairing:
        """Pair them, given `overlaps(nuclei, cells)`."""
        # Overlap with the background counts a third, since nuclei often bulge out of tight outlines.
        order = np.lexsort([np.where(cell > 0, shared, shared / 3), nucleus])
        order = order[nucleus[order] > 0]
        lasts = np.flatnonzero(np.diff(nucleus[order].astype(np.int64), append=-1))
        owners, first_stray = cell[order[lasts]].astype(np.int64), int(cell.max(initial=0)) + 1
        owners[owners == 0] = first_stray + np.arange(np.count_nonzero(owners == 0))
        return cls(nucleus[order[lasts]], owners, np.diff(lasts, prepend=-1) > 1, first_stray)

    @property
    def strays(self) -> np.ndarray:
        """The labels of the cells that stray nuclei became."""
        return self.owners[self.owners >= self.first_stray]

    def flags(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        """Return the table's flags for some labels of cells."""
        owners = np.sort(self.owners)
        counts = np.searchsorted(owners, cells, "right") - np.searchsorted(owners, cells)
        return {
            "no_nucleus": counts == 0,
            "several_nuclei": counts > 1,
            "stray_nucleus": cells >= self.first_stray,
        }

    def apply(self, cells: np.ndarray, nuclei: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells, with strays added, and the trimmed nuclei, each with its cell's label.

        The two arrays may be the whole volume or any part of it.
        """
        if (top := int(self.nuclei.max(initial=0))) <= DENSE_UP_TO:
            table = np.zeros(top + 1, np.int64)
            table[self.nuclei] = self.owners
            named = relabel(nuclei, table)
        else:
            named = relabel(np.searchsorted(self.nuclei, nuclei, "right"), np.append(0, self.owners))
        if len(self.strays):
            cells = np.where((cells == 0) & (named >= self.first_stray), named, cells)
        named *= named == cells
        return cells, named

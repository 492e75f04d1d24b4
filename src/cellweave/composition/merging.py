"""Joining watershed basins into cells, by how often the views put their voxels in one region."""

import numba
import numpy as np

from cellweave.composition.faces import DISPUTED
from cellweave.composition.regions import View
from cellweave.labels.counts import sizes
from cellweave.labels.grouping import group_labels
from cellweave.labels.pairs import contacts
from cellweave.threads import in_threads

_LEVELS = (1.0, 0.92, 0.85, 0.77)
_CONTACT_WEIGHT = 0.08


def disputed_basins(basins: np.ndarray, links: np.ndarray, count: int) -> np.ndarray:
    """Return, by label, whether the views disagree anywhere in a basin."""
    disputed = np.zeros(count + 1, bool)
    for labels, link in zip(basins, links, strict=True):
        disputed[labels[link >= DISPUTED]] = True
    return disputed


def merge_basins(
    basins: np.ndarray, views: list[View], disputed: np.ndarray, proportions: np.ndarray
) -> np.ndarray:
    """Return the group of each basin."""
    size = sizes(basins)
    pairs, faces = contacts(basins)

    def count_pairs(view: View) -> np.ndarray:
        table = view.crossings(basins, len(size) - 1)
        return _pair_counts(table.indptr, table.indices, table.data, view.plane, pairs)

    together, possible = np.sum(in_threads(count_pairs, views), axis=0).T
    # If the views never disagree, one shared region is enough to merge, even across a thin neck.
    proven = (together > 0) & ~disputed[pairs].any(axis=1)
    evidence = np.column_stack([together, possible, faces @ (proportions.prod() / proportions), proven])

    # The threshold is relative to the usual agreement within a cell, so noisy masks do not split cells.
    alike = together > 0.5 * possible
    usual = together[alike].sum() / possible[alike].sum() if alike.any() else 1

    def score(pairs: np.ndarray, evidence: np.ndarray, group: np.ndarray) -> np.ndarray:
        together, possible, area, proven = evidence.T
        volume = np.bincount(group, size) * proportions.prod()
        # Parts of one cell meet over a wide face, and two cells over a narrow one.
        breadth = np.log(area / np.minimum(volume[pairs[:, 0]], volume[pairs[:, 1]]) ** (2 / 3)).clip(-2, 1)
        return together / np.maximum(possible, 1) / usual + _CONTACT_WEIGHT * breadth + 2 * (proven > 0)

    return group_labels(size, pairs, evidence, score, _LEVELS)[0]


@numba.njit(cache=True, nogil=True)
def _pair_counts(
    starts: np.ndarray, regions: np.ndarray, voxels: np.ndarray, plane: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """For each pair of labels, count the pairs of their voxels that lie in one region, and in one plane."""
    counts = np.zeros((len(pairs), 2))
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        first, stop = starts[b], starts[b + 1]
        for i in range(starts[a], starts[a + 1]):
            while first < stop and plane[regions[first]] < plane[regions[i]]:
                first += 1
            j = first
            while j < stop and plane[regions[j]] == plane[regions[i]]:
                product = float(voxels[i]) * voxels[j]
                counts[pair, 0] += product * (regions[i] == regions[j])
                counts[pair, 1] += product
                j += 1
    return counts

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
    _mark(basins.ravel(), links.ravel(), disputed)
    return disputed


@numba.njit(cache=True, nogil=True)
def _mark(basins: np.ndarray, links: np.ndarray, disputed: np.ndarray) -> None:
    for i in range(len(basins)):
        disputed[basins[i] * np.uint32(links[i] >= DISPUTED)] = True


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
    proven = (together > 0) & ~disputed[pairs[:, 0]] & ~disputed[pairs[:, 1]]
    evidence = np.column_stack([together, possible, faces @ (proportions.prod() / proportions), proven])

    # The threshold is relative to the usual agreement within a cell, so noisy masks do not split cells.
    alike = together > 0.5 * possible
    usual = together[alike].sum() / possible[alike].sum() if alike.any() else 1

    def score(pairs: np.ndarray, evidence: np.ndarray, group: np.ndarray) -> np.ndarray:
        together, possible, area, proven = evidence.T
        section = (np.bincount(group, size) * proportions.prod()) ** (2 / 3)
        # Parts of one cell meet over a wide face, and two cells over a narrow one.
        breadth = np.log(area / np.minimum(section[pairs[:, 0]], section[pairs[:, 1]])).clip(-2, 1)
        return together / np.maximum(possible, 1) / usual + _CONTACT_WEIGHT * breadth + 2 * (proven > 0)

    return group_labels(size, pairs, evidence, score, _LEVELS)[0]


@numba.njit(cache=True, nogil=True)
def _pair_counts(
    starts: np.ndarray, regions: np.ndarray, voxels: np.ndarray, plane: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """For each pair of labels, count the pairs of their voxels that lie in one region, and in one plane."""
    counts, held = np.zeros((len(pairs), 2)), 0
    # The voxels of the pair's first label, which the sorted pairs seldom change.
    in_region, in_plane = np.zeros(len(plane), np.int64), np.zeros(plane[-1] + 1, np.int64)
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        if a != held:
            for i in range(starts[held], starts[held + 1]):
                in_region[regions[i]] = in_plane[plane[regions[i]]] = 0
            for i in range(starts[a], starts[a + 1]):
                in_region[regions[i]] = voxels[i]
                in_plane[plane[regions[i]]] += voxels[i]
            held = a
        together = possible = 0
        for i in range(np.uint64(starts[b]), np.uint64(starts[b + 1])):
            region = np.uint32(regions[i])
            together += voxels[i] * in_region[region]
            possible += voxels[i] * in_plane[np.uint32(plane[region])]
        counts[pair, 0], counts[pair, 1] = together, possible
    return counts

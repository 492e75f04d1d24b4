"""How well 3D labels match the 2D regions."""

import numba
import numpy as np
from scipy import sparse

from cellweave.composition.regions import View
from cellweave.labels.counts import sizes
from cellweave.threads import in_threads


def support(labels: np.ndarray, views: list[View]) -> np.ndarray:
    """Return each label's support from 0 to 1, indexed by label.

    It is the IoU of the label's cross-section with the 2D region, averaged over its voxels and the views.
    A voxel that is background in a view scores 0 for that view, and is left out of the cross-section.
    """
    size = sizes(labels)
    return support_from(cross_all(labels, views, len(size) - 1), views, size)


def cross_all(labels: np.ndarray, views: list[View], count: int) -> list[sparse.csr_array]:
    return in_threads(lambda view: view.crossings(labels, count), views)


def support_from(crossings: list[sparse.csr_array], views: list[View], size: np.ndarray) -> np.ndarray:
    """Return `support` from the crossings and sizes of labels."""
    total = np.zeros(len(size))
    for view, table in zip(views, crossings, strict=True):
        _add_overlaps(table.indptr, table.indices, table.data, view.plane, view.area, total)
    return total / np.maximum(size * len(views), 1)


@numba.njit(cache=True, nogil=True)
def _add_overlaps(
    starts: np.ndarray,
    regions: np.ndarray,
    voxels: np.ndarray,
    plane: np.ndarray,
    area: np.ndarray,
    total: np.ndarray,
) -> None:
    for label in range(len(total)):
        stop = starts[label]
        while (start := stop) < starts[label + 1]:
            section = 0.0
            while stop < starts[label + 1] and plane[regions[stop]] == plane[regions[start]]:
                section, stop = section + voxels[stop], stop + 1
            for i in range(start, stop):
                total[label] += voxels[i] * (voxels[i] / (section + area[regions[i]] - voxels[i]))

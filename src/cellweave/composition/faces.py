"""Which neighbouring voxels lie in one 2D region, so that the watershed may pass between them."""

import numba
import numpy as np

from cellweave.composition.regions import View, paint_all
from cellweave.labels.basins import INSIDE
from cellweave.threads import in_threads, shares

DISPUTED = 128
"""A bit of the links: the views disagree on this voxel, or on one of its faces."""


def link_voxels(views: list[View]) -> np.ndarray:
    """Return the links for `find_basins`: a face is open if any view has it inside a region."""
    links = np.empty(views[0].shape, np.uint8)
    present = np.isin(np.arange(3), [view.axis for view in views])

    def link(share: tuple[int, int]) -> None:
        before = paint_all(views, max(share[0] - 1, 0))
        for z in range(*share):
            regions = paint_all(views, z)
            _link(before, regions, present, links[z])
            before = regions

    in_threads(link, shares(len(links)))
    return links


@numba.njit(cache=True, nogil=True)
def _link(before: np.ndarray, regions: np.ndarray, present: np.ndarray, links: np.ndarray) -> None:
    xy, xz, yz = regions[0], regions[1], regions[2]
    count, has_xy, has_xz, has_yz = present[0] + present[1] + present[2], present[0], present[1], present[2]
    for y in range(links.shape[0]):
        up = max(y - 1, 0)
        for x in range(links.shape[1]):
            left = max(x - 1, 0)
            a, b, c = xy[y, x], xz[y, x], yz[y, x]
            z1, z2 = (b > 0) & (b == before[1, y, x]), (c > 0) & (c == before[2, y, x])
            y1, y2 = (a > 0) & (a == xy[up, x]), (c > 0) & (c == yz[up, x])
            x1, x2 = (a > 0) & (a == xy[y, left]), (b > 0) & (b == xz[y, left])
            seen = (a > 0) + (b > 0) + (c > 0)
            disputed = (
                (0 < seen < count)
                | (z1 != z2) & has_xz & has_yz
                | (y1 != y2) & has_xy & has_yz
                | (x1 != x2) & has_xy & has_xz
            )
            links[y, x] = (
                (z1 | z2) | (y1 | y2) << 1 | (x1 | x2) << 2 | (seen > 0) * INSIDE | disputed * DISPUTED
            )

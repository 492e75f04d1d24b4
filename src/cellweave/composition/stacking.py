"""Cells from the XY view alone: chains of regions that match from slice to slice.

Links are made best IoU first, and a chain is cut at a waist. A link can skip one slice, which bridges a
missed region and mends a halved or merged one.
"""

import numba
import numpy as np

from cellweave.composition.regions import View
from cellweave.labels.pairs import overlaps
from cellweave.threads import in_threads

_GOOD_MATCH = 0.65  # of the stack's usual IoU between slices
_SKIP_DISCOUNT = 0.83  # on the IoU of a link that skips a slice
_WAIST = 0.62  # a chain is cut where its area falls below this share of the widest on both sides
_TIP = 0.7  # a tip's area is at most this share of the next slice's


def stack_regions(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Return uint32 labels, and for each label how well its slices match: their mean IoU, or NaN in 2D."""
    depth, *sides = view.shape
    labels = np.empty(view.shape, np.uint32)
    in_threads(lambda z: view.paint(z, labels[z]), range(depth))
    if depth == 1:
        return labels, np.full(len(view.area), np.nan)
    steps = [(z, z + gap) for gap in (1, 2) for z in range(depth - gap)]
    links = np.concatenate(in_threads(lambda step: _links(labels[step[0]], labels[step[1]]), steps))
    lower, upper, shared = links.T
    area = view.area.astype(np.int64)
    iou, skips = shared / (area[lower] + area[upper] - shared), view.plane[upper] - view.plane[lower] > 1
    best = np.zeros(len(area))
    np.maximum.at(best, lower[~skips], iou[~skips])
    # Slices far apart match less, so a good match is relative to this stack's usual one.
    usual = np.quantile(best, 0.5, weights=area * (best > 0), method="inverted_cdf") if best.any() else 1
    score = iou * np.where(skips, _SKIP_DISCOUNT, 1)
    order = np.argsort(-score, kind="stable")
    chain, above = _chain(links[order], score[order] > _GOOD_MATCH * usual, skips[order], area)
    linked = above[lower] == upper
    count = np.bincount(chain[lower[linked]], minlength=len(chain))
    match = np.bincount(chain[lower[linked]], iou[linked], len(chain)) / np.maximum(count, 1)
    bridges, lone = (above > 0) & (view.plane[above] - view.plane > 1), count[chain] == 0

    def name(z: int) -> None:
        if 0 < z < depth - 1:
            before, after = (view.paint(at, np.empty(sides, np.uint32)) for at in (z - 1, z + 1))
            labels[z] = _mend(labels[z], chain[before], chain[after], bridges[before], chain, lone)
        else:
            labels[z] = chain[labels[z]]

    in_threads(name, range(depth))
    return labels, match


def _links(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    table = np.column_stack(overlaps(lower, upper))
    return table[(table[:, 0] > 0) & (table[:, 1] > 0)]


@numba.njit(cache=True, nogil=True)
def _chain(
    links: np.ndarray, good: np.ndarray, skips: np.ndarray, area: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Join regions into chains along z, greedily, in the order of `links`.

    Returns for each region its chain's label, which is that of the lowest region, and the region above it.
    """
    above, below = np.zeros(len(area), np.uint32), np.zeros(len(area), np.uint32)
    # A chain's other end and largest area are kept up to date only for the regions at its two ends.
    other_end, widest = np.arange(len(area)), area.copy()
    for link in range(len(links)):
        a, b, shared = links[link, 0], links[link, 1], links[link, 2]
        if above[a] or below[b]:
            continue
        narrow, wide = (a, b) if area[a] < area[b] else (b, a)
        runs_on = good[link] and area[narrow] > _WAIST * min(widest[a], widest[b])
        # The tip of a cell shrinks too fast to match, but lies mostly within the next slice.
        tapers = _WAIST * widest[narrow] < area[narrow] and widest[narrow] < _TIP * area[wide]
        if runs_on or (tapers and not skips[link] and shared > 0.55 * area[narrow]):
            above[a], below[b] = b, a
            bottom, top = other_end[a], other_end[b]
            other_end[bottom], other_end[top] = top, bottom
            widest[bottom] = widest[top] = max(widest[a], widest[b])
    chain = np.zeros(len(area), np.uint32)
    for region in range(len(area)):
        chain[region] = chain[below[region]] if below[region] else region
    return chain, above


def _mend(
    regions: np.ndarray,
    under: np.ndarray,
    over: np.ndarray,
    bridged: np.ndarray,
    chain: np.ndarray,
    lone: np.ndarray,
) -> np.ndarray:
    """Return a slice's labels, mended with the help of the slices `under` and `over` it.

    Where a chain skips this slice (`bridged`), the gap is filled. A region that is in no chain (`lone`), but
    mostly has the same chains below and above it, is a 2D mistake: a part of one cell, or several merged.
    Its pixels go to those chains.
    """
    enclosing = under * (under == over)
    own, local = np.unique(regions, return_inverse=True)
    region, label, shared = overlaps(local.astype(np.uint32), enclosing)
    order = np.argsort(shared * (label > 0), kind="stable")
    host = np.zeros(len(own), np.uint32)
    host[region[order]] = label[order]
    host *= (
        (own > 0) & lone[own] & (2 * np.bincount(region, shared * (label > 0)) > np.bincount(region, shared))
    )
    labels = np.where(
        host[local] > 0, np.where((enclosing > 0) | bridged, under, host[local]), chain[regions]
    )
    return np.where((regions == 0) & bridged, enclosing, labels)

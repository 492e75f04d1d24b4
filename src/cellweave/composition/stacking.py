"""Cells from the XY view alone: chains of regions that match from slice to slice."""

import numba
import numpy as np

from cellweave.composition.regions import View
from cellweave.labels.pairs import overlaps
from cellweave.threads import in_threads

P = dict(fit=0.65, skip=0.85, waist=0.5, cap=0.75, held=0.55)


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
    # Slices far apart match less, so a good match is judged against this stack's usual one.
    usual = (
        np.quantile(best[best > 0], 0.5, weights=area[best > 0], method="inverted_cdf") if best.any() else 1
    )
    score = iou * np.where(skips, P["skip"], 1)
    order = np.argsort(-score, kind="stable")
    chain, above = _chain(
        links[order], score[order] > P["fit"] * usual, skips[order], area, P["waist"], P["cap"], P["held"]
    )
    linked = above[lower] == upper
    count = np.bincount(chain[lower[linked]], minlength=len(chain))
    match = np.bincount(chain[lower[linked]], iou[linked], len(chain)) / np.maximum(count, 1)
    bridges = (above > 0) & (view.plane[above] - view.plane > 1)
    lone = count[chain] == 0

    def mend(z: int) -> None:
        trio = [
            view.paint(min(max(at, 0), depth - 1), np.empty(sides, np.uint32)) for at in (z - 1, z, z + 1)
        ]
        labels[z] = _mend(*trio, chain, bridges, lone, area) if 0 < z < depth - 1 else chain[trio[1]]

    in_threads(mend, range(depth))
    return labels, match


def _links(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    table = np.column_stack(overlaps(lower, upper))
    return table[(table[:, 0] > 0) & (table[:, 1] > 0)]


@numba.njit(cache=True, nogil=True)
def _chain(links, good, skips, area, waist, cap, held):
    """Take the links, best first. Return each region's chain, named after its lowest region, and the next above."""
    above, below = np.zeros(len(area), np.int64), np.zeros(len(area), np.int64)
    # These two hold only for the regions at the ends of a chain.
    other_end, widest = np.arange(len(area)), area.copy()
    for link in range(len(links)):
        a, b, shared = links[link]
        if above[a] or below[b]:
            continue
        narrow, wide = (a, b) if area[a] < area[b] else (b, a)
        runs_on = good[link] and area[narrow] > waist * min(widest[a], widest[b])
        # The tip of a cell shrinks too fast to match, but lies within the next slice.
        is_tip = (
            not skips[link]
            and shared > held * area[narrow]
            and widest[narrow] < cap * area[wide]
            and area[narrow] > waist * widest[narrow]
        )
        if runs_on or is_tip:
            above[a], below[b] = b, a
            bottom, top = other_end[a], other_end[b]
            other_end[bottom], other_end[top] = top, bottom
            widest[bottom] = widest[top] = max(widest[a], widest[b])
    chain = np.arange(len(area))
    for region in range(len(area)):
        if below[region]:
            chain[region] = chain[below[region]]
    return chain, above


def _mend(
    lower: np.ndarray,
    own: np.ndarray,
    upper: np.ndarray,
    chain: np.ndarray,
    bridges: np.ndarray,
    lone: np.ndarray,
    area: np.ndarray,
) -> np.ndarray:
    """Return a slice's labels, with the gaps that chains bridge filled in and stray regions dissolved."""
    under, labels, over = chain[lower], chain[own], chain[upper]
    between = (under == over) & (under > 0)
    regions, chains, shared = overlaps(own, np.where(between, under, 0).astype(np.uint32))
    order = np.argsort(shared * (chains > 0), kind="stable")
    first = regions.min(initial=len(area), where=regions > 0) - 1
    # Indexed from this slice's first region: the chain that most encloses each, if chains enclose half of it.
    local = np.maximum(regions - first, 0)
    host = np.zeros(local.max() + 1, np.int64)
    host[local[order]] = chains[order]
    span = slice(first, first + len(host))
    host *= lone[span] & (2 * np.bincount(local, shared * (chains > 0)) > area[span])
    host[0] = 0
    dissolved = host[np.maximum(own.astype(np.int64) - first, 0)]
    bridged = bridges[lower]
    labels = np.where(dissolved > 0, np.where(between | bridged, under, dissolved), labels)
    return np.where((own == 0) & between & bridged, under, labels)

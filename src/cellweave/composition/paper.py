"""The method of Chen, Zhang, Ruffalo and Murphy, "3DCellComposer" (Methods 242, 2025): Algorithms 1 to 4.

Cells are made of whole XY regions, so all but one pass works on tables of regions. Whatever does not depend
on the Jaccard threshold is worked out once.
"""

from dataclasses import dataclass

import numba
import numpy as np

from cellweave.composition.regions import read_view
from cellweave.labels.counts import relabel
from cellweave.labels.interior import interior
from cellweave.labels.pairs import overlaps
from cellweave.threads import in_threads

MIN_SLICES = 4


@dataclass(frozen=True)
class Composed:
    """Cells 1..N, their nuclei if 2D nuclei were given, and how many objects were removed, by reason."""

    cells: np.ndarray
    nuclei: np.ndarray | None
    count: int
    removed: dict[str, int]


class Regions:
    """The 2D regions of one view, numbered by plane and then by label, and how well neighbours overlap."""

    def __init__(self, masks: np.ndarray, axis: int) -> None:
        self.view = view = read_view(masks, axis)
        shape = view.facing(masks).shape
        start = np.zeros(len(view.area), np.intp)
        start[view.regions] = np.cumsum(view.lengths, dtype=np.intp) - 1
        order = np.lexsort((view.facing(masks)[np.unravel_index(start, shape)], view.plane))
        self.plane, self.area = view.plane[order], view.area[order].astype(np.int64)
        flat = np.repeat(np.argsort(order).astype(np.uint32)[view.regions], view.lengths)
        self.volume = view.facing(flat.reshape(shape))
        shift = shape[2] * (1 if axis else shape[1])
        a, b, shared = overlaps(flat[:-shift], flat[shift:])
        adjacent = (a > 0) & (self.plane[b] == self.plane[a] + 1)
        a, b, shared = a[adjacent], b[adjacent], shared[adjacent]
        self._first_pair = np.searchsorted(a, np.arange(len(order) + 1))
        self._partner, self._jaccard = b, shared / (self.area[a] + self.area[b] - shared)

    def link(self, threshold: float) -> np.ndarray:
        """Algorithm 1: link regions from plane to plane, and return the candidate 3D cell of each."""
        first_region = np.searchsorted(self.plane, np.arange(self.plane[-1] + 2))
        return _link(first_region, self._first_pair, self._partner, self._jaccard, threshold)


class Composer:
    """Composes one set of ZYX stacks of 2D masks at any threshold. A missing side view cuts nothing."""

    def __init__(
        self, xy: np.ndarray, xz: np.ndarray | None, yz: np.ndarray | None, nuclei: np.ndarray | None = None
    ) -> None:
        blank = np.zeros(xy.shape, np.uint8)
        stacks = [xy, *(blank if masks is None else masks for masks in (xz, yz))]
        self.regions = in_threads(lambda axis: Regions(stacks[axis], axis), range(3))
        self.views = [
            regions.view for regions, masks in zip(self.regions, stacks, strict=True) if masks is not blank
        ]
        self.cores = None if nuclei is None else _cores(self.regions[0], Regions(nuclei, 0))

    def compose(self, threshold: float, min_slices: int = MIN_SLICES) -> Composed:
        """Run the four algorithms."""
        xy, xz, yz = self.regions
        candidates = [regions.link(threshold) for regions in self.regions]
        triples, voxels, visits = _fragments(xy.volume, xz.volume, yz.volume.swapaxes(1, 2), *candidates)
        slices = np.bincount(visits[:, 0], minlength=len(voxels))
        order = np.lexsort((*triples.T[::-1], -voxels))
        regions = visits[np.argsort(visits[:, 0], kind="stable"), 1]
        cell = _restore(
            order[slices[order] >= min_slices], np.append(0, slices.cumsum()), regions, candidates[0]
        )
        made = np.unique(cell[cell > 0])
        lost = len(np.setdiff1d(candidates[0][1:], candidates[0][cell > 0]))
        removed = {f"no piece that spans {min_slices} slices": lost}
        if self.cores is None:
            return Composed(relabel(xy.volume, _numbered(cell, made)), None, len(made), removed)
        core_volume, has_core = self.cores
        lowest, highest = np.full(cell.max() + 1, len(xy.volume)), np.zeros(cell.max() + 1, int)
        np.minimum.at(lowest, cell, xy.plane)
        np.maximum.at(highest, cell, xy.plane)
        has_core = has_core & (cell > 0) & (lowest[cell] < xy.plane) & (xy.plane < highest[cell])
        kept = np.unique(cell[has_core])
        removed["no nucleus"] = len(made) - len(kept)
        table = _numbered(cell, kept)
        return Composed(relabel(xy.volume, table), relabel(core_volume, table * has_core), len(kept), removed)


def _numbered(cell: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return np.searchsorted(kept, cell, "right") * np.isin(cell, kept)


def _cores(xy: Regions, nuclei: Regions) -> tuple[np.ndarray, np.ndarray]:
    """Algorithm 4: return each XY region's best nucleus, cut to its interior, and whether it has one."""
    inner = interior(xy.volume, (1, 2))
    pairs = np.stack(overlaps(inner, nuclei.volume))
    region, nucleus, shared = pairs[:, pairs[:2].all(axis=0)]
    order = np.lexsort((-nucleus, shared / nuclei.area[nucleus]))
    best = np.zeros(len(xy.area), np.int64)
    best[region[order]] = nucleus[order]  # of repeated indices the last wins, which is the best
    inner *= (relabel(inner, best) == nuclei.volume) & (nuclei.volume > 0)
    return inner, best > 0


@numba.njit(cache=True, nogil=True)
def _link(
    first_region: np.ndarray,
    first_pair: np.ndarray,
    partner: np.ndarray,
    jaccard: np.ndarray,
    threshold: float,
) -> np.ndarray:
    candidate, count = np.zeros(first_region[-1], np.int64), 0
    for plane in range(len(first_region) - 1):
        start, stop = first_region[plane], first_region[plane + 1]
        for region in range(start, stop):
            if not candidate[region]:
                count += 1
                candidate[region] = count
        for region in start + np.argsort(candidate[start:stop]):
            best, highest = 0, threshold
            for pair in range(first_pair[region], first_pair[region + 1]):
                if jaccard[pair] > highest and not candidate[partner[pair]]:
                    best, highest = partner[pair], jaccard[pair]
            if best:
                candidate[best] = candidate[region]
    return candidate


@numba.njit(cache=True, nogil=True)
def _fragments(
    xy: np.ndarray,
    xz: np.ndarray,
    yz: np.ndarray,
    along_z: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Algorithm 2: return each fragment's triple and voxels, and (fragment, XY region) for all its slices.

    A fragment is the voxels that have the same triple of candidates, one from each view. `yz` has its last
    two axes swapped.
    """
    numbers = {(0, 0, 0): 0}
    voxels, last_region, visits = [0], [np.int64(0)], [(0, np.int64(0))]
    latest = np.zeros((len(along_x), 3), np.int64)  # caches each YZ candidate's last lookup in `numbers`
    depth, rows, columns = xy.shape
    for z in range(depth):
        for y in range(rows):
            x = 0
            while x < columns:
                start, region = x, np.int64(xy[z, y, x])
                x += 1
                if not region:
                    continue
                side, other_side = xz[z, y, start], along_x[yz[z, start, y]]
                while (
                    x < columns
                    and xy[z, y, x] == region
                    and xz[z, y, x] == side
                    and along_x[yz[z, x, y]] == other_side
                ):
                    x += 1
                if latest[other_side, 0] != along_z[region] or latest[other_side, 1] != along_y[side]:
                    triple = along_z[region], along_y[side], other_side
                    latest[other_side, 0], latest[other_side, 1] = triple[:2]
                    latest[other_side, 2] = numbers.setdefault(triple, len(voxels))
                fragment = latest[other_side, 2]
                if fragment == len(voxels):
                    voxels.append(0)
                    last_region.append(np.int64(0))
                voxels[fragment] += x - start
                if last_region[fragment] != region:
                    last_region[fragment] = region
                    visits.append((fragment, region))
    return np.array(list(numbers.keys())), np.array(voxels), np.array(visits)[1:]


@numba.njit(cache=True, nogil=True)
def _restore(order: np.ndarray, first: np.ndarray, regions: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    """Algorithm 3: return each XY region's cell. Fragment f lies in `regions[first[f] : first[f + 1]]`."""
    cell, following, latest = np.zeros_like(candidate), np.zeros_like(candidate), np.zeros_like(candidate)
    for region in range(len(candidate) - 1, 0, -1):
        following[region], latest[candidate[region]] = latest[candidate[region]], region
    for number, fragment in enumerate(order):
        own = regions[first[fragment] : first[fragment + 1]]
        if not cell[own].any():
            region = own[0]
            while 0 < region <= own[-1]:
                cell[region], region = number + 1, following[region]
    return cell

"""Consensus composition: every 2D region votes that its pixels belong to one cell.

1. `depth`: each voxel's distances to its regions' outlines are added up, so cells are hills.
2. Each voxel climbs to a peak, never across a face that all views call a border (`faces`).
3. `merging`: touching basins join if their voxels in a common plane mostly lie in one region.
4. `voting`: each region votes for the cell that fills most of it, or abstains if it spans several. The 26
   neighbours then decide each disputed voxel, which removes combs and stripes. Background counts less
   there, because 2D models miss more than they invent.
5. Each connected piece gets its `support` as its confidence, and pieces with little are removed.

Perfect masks give back their cells exactly, and the labels do not depend on how regions are numbered.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellweave.composition.depth import summed_depth, voxel_proportions
from cellweave.composition.faces import link_voxels
from cellweave.composition.merging import disputed_basins, merge_basins
from cellweave.composition.regions import View, read_view
from cellweave.composition.stacking import stack_regions
from cellweave.composition.support import cross_all, support_from
from cellweave.composition.voting import holders, smooth, vote
from cellweave.labels.basins import find_basins
from cellweave.labels.counts import boxes, sizes
from cellweave.labels.pairs import contacts
from cellweave.labels.pieces import split_pieces
from cellweave.objects import Objects
from cellweave.progress import Advance
from cellweave.threads import in_threads

_CRUMB_SUPPORT = 0.15  # a candidate with less support from the views is dissolved before the vote
_LEAST_SUPPORT = 0.4
_SPECK = 3  # voxels; pieces this small break off where a cell's corner touches the rest by an edge only


def consensus(masks: Sequence[np.ndarray | None], advance: Advance = lambda done: None) -> Objects:
    """Return the cells on which the XY, XZ and YZ masks agree. All are ZYX; the side views may be None."""
    given = [
        (mask, axis) for axis, mask in enumerate(masks) if mask is not None and (axis == 0 or len(mask) > 1)
    ]
    views = in_threads(lambda pair: read_view(*pair), given)
    advance(0.1)
    if len(views) == 1:
        return _from_one_view(views[0])
    labels, candidates = _settle(views, advance)
    outvoted = candidates - np.count_nonzero(np.unique(split_pieces(labels)))
    size = sizes(labels)
    confidence = support_from(cross_all(labels, views, len(size) - 1), views, size)
    # The threshold falls with the typical support, so that poor masks still give their best cells.
    doubtful = confidence < min(_LEAST_SUPPORT, 0.65 * _typical(confidence, size))
    cells = _tidy(labels, size, confidence, doubtful, "too little support from the views")
    return replace(cells, removed={"outvoted by the other views": int(outvoted), **cells.removed})


def _settle(views: list[View], advance: Advance) -> tuple[np.ndarray, int]:
    """Return the labels, and how many candidate cells there were before the vote.

    A watershed of the depth gives basins, which are merged into candidates. The regions then vote on
    which candidate each voxel belongs to.
    """
    proportions = voxel_proportions(views)
    links = link_voxels(views)
    labels, peaks = find_basins(summed_depth(views, proportions), links)
    disputed = disputed_basins(labels, links, len(peaks))
    del links
    advance(0.4)
    _rename(labels, merge_basins(labels, views, disputed, proportions))
    advance(0.6)
    size = sizes(labels)
    crossings = cross_all(labels, views, len(size) - 1)
    solid = support_from(crossings, views, size) >= _CRUMB_SUPPORT
    holder = [holders(table, solid) for table in crossings]
    del crossings
    _rename(labels, np.arange(len(size)) * solid)
    smooth(labels, vote(labels, views, holder), proportions)
    advance(0.9)
    return labels, int(np.count_nonzero(size[1:]))


def _from_one_view(view: View) -> Objects:
    labels, match = stack_regions(view)
    confidence = match[split_pieces(labels)]
    size, bounds = sizes(labels), boxes(labels)
    thickness = bounds[:, 3] - bounds[:, 0]
    return _tidy(labels, size, confidence, thickness < 0.25 * _typical(thickness, size), "too few slices")


def _typical(values: np.ndarray, size: np.ndarray) -> float:
    """Return the median of a value per label, weighted by the labels' sizes."""
    return (
        float(np.quantile(values[1:], 0.5, weights=size[1:], method="inverted_cdf")) if len(size) > 1 else 0
    )


def _tidy(
    labels: np.ndarray, size: np.ndarray, confidence: np.ndarray, doubtful: np.ndarray, reason: str
) -> Objects:
    """Remove the `doubtful` pieces, and number the rest from 1.

    A crumb, which is a doubtful or tiny piece beside a cell over ten times its size, joins such a cell
    instead: the one that it touches most.
    """
    pairs, faces = contacts(labels)
    small, large = np.where(size[pairs[:, :1]] > size[pairs[:, 1:]], pairs[:, ::-1], pairs).T
    is_crumb = (
        (doubtful[small] | (size[small] <= _SPECK)) & ~doubtful[large] & (size[small] < 0.1 * size[large])
    )
    order = np.flatnonzero(is_crumb)[np.argsort(faces[is_crumb].sum(axis=1), kind="stable")]
    home = np.arange(len(size))
    home[small[order]] = large[order]
    joined = home != np.arange(len(size))
    kept = ~doubtful & ~joined
    kept[0] = False
    _rename(labels, (np.cumsum(kept) * kept)[home[home]])
    removed = {reason: int((~kept & ~joined)[1:].sum()), "crumb, given to a neighbour": int(joined.sum())}
    return Objects(labels, np.append(0, confidence[kept]), removed)


def _rename(labels: np.ndarray, table: np.ndarray) -> None:
    """Replace each label by `table[label]`, in place."""
    names = table.astype(labels.dtype)
    in_threads(lambda plane: names.take(plane, out=plane, mode="wrap"), labels)

"""Making one set of objects out of those that overlapping blocks found.

An object that several blocks found is taken whole from the block in which its *margin*, the distance to the
block's edge, is largest. One that is longer than the overlap, and so cut in every block, is put together from
their cores. The steps are `encode`, `match`, `choose`, `paint`, `cut_pieces` and `join_pieces`.

To keep cells and nuclei in one array, volumes here hold *codes*: twice the label, plus 1 in the nucleus.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cellweave.labels.counts import boxes, relabel, sizes
from cellweave.labels.pairs import overlaps
from cellweave.labels.pieces import split_pieces
from cellweave.parallel.block_grid import Blocks
from cellweave.regions import extent, within
from cellweave.stack import Region

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Choice:
    """The objects of the whole volume, numbered from 1 by rising margin. The higher number wins a voxel."""

    in_core: list[np.ndarray]
    in_halo: list[np.ndarray]
    """For each block, the object that each of its labels becomes in its core and in its halo, or 0."""
    source: np.ndarray
    """For each object, the label that it was taken from, as an index into all blocks' labels end to end."""
    least_size: np.ndarray
    """For each object, the voxels that it must keep after overlaps are settled, or else it is dropped."""


def encode(
    labels: np.ndarray, nuclei: np.ndarray | None, blocks: Blocks, block: int
) -> tuple[np.ndarray, Arrays]:
    """Return the codes of a block's objects that reach its core, and the block's *sighting* of them.

    That holds each label's size, its margin in halo widths, and whether it is centred in the core.
    """
    seen = blocks.region(block, blocks.halo)
    core = within(blocks.region(block), seen)
    size, bounds = sizes(labels), boxes(labels)
    inner = np.array([[span.start > 0 for span in seen], [span.stop for span in seen]])
    inner[1] = inner[1] < blocks.shape
    gaps = np.hstack([bounds[:, :3], labels.shape - bounds[:, 3:]]) / np.tile(blocks.halo, 2)
    middle = (bounds[:, :3] + bounds[:, 3:]) / 2
    centred = (middle >= [span.start for span in core]) & (middle < [span.stop for span in core])
    reaches = np.zeros(len(size), bool)
    counted = sizes(labels[core])
    reaches[1 : len(counted)] = counted[1:] > 0
    codes = relabel(labels, np.append(2 * np.arange(len(size)) * reaches, 2 * len(size)))
    if nuclei is not None:
        codes += (nuclei > 0) & (codes > 0)
    margin = gaps.min(axis=1, where=inner.ravel() > 0, initial=1e9)
    return codes, {"size": size, "margin": margin, "centred": centred.all(axis=1) & reaches}


def match(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the pairs of labels that are the same object in two blocks' codes of one region."""
    first, second, shared = overlaps(a >> 1, b >> 1)
    union = np.bincount(first, shared)[first] + np.bincount(second, shared)[second] - shared
    return np.column_stack([first, second])[(first > 0) & (second > 0) & (shared > union / 2)]


def choose(sightings: Sequence[Arrays], matches: Iterable[tuple[int, int, np.ndarray]]) -> Choice:
    """Decide which block's version of each object counts, given `match` for blocks that share a face."""
    size, margin, centred = (
        np.concatenate([seen[key] for seen in sightings]) for key in ("size", "margin", "centred")
    )
    starts = np.cumsum([0, *(len(seen["size"]) for seen in sightings)])
    group = _connect(starts, matches)
    best = _best_of_each(group, margin)
    # Drop an object that only one block found, in its halo: the neighbour had more context there.
    kept = best[(np.bincount(group) > 1) | centred[best]]
    kept = kept[np.argsort(margin[kept], kind="stable")]
    number = np.zeros(len(best), np.int64)
    number[group[kept]] = np.arange(1, len(kept) + 1)
    is_cut = margin[best][group] == 0
    in_halo = number[group] * (~is_cut & (best[group] == np.arange(len(group))))
    in_core = np.where(is_cut, number[group], in_halo)
    least = np.append(0, size[kept] / 2 * (margin[kept] > 0))
    return Choice(np.split(in_core, starts[1:-1]), np.split(in_halo, starts[1:-1]), np.append(0, kept), least)


def paint(canvas: np.ndarray, codes: np.ndarray, objects: np.ndarray) -> None:
    """Draw a block's codes on a canvas, each label as `objects[label]`. Higher numbers stay on top."""
    table = (2 * objects[:, None] + [0, 1]) * (objects[:, None] > 0)
    np.maximum(canvas, relabel(codes, table.ravel()), out=canvas)


def cut_pieces(canvas: np.ndarray, region: Region, shape: Sequence[int]) -> tuple[np.ndarray, Arrays]:
    """Return codes of the connected pieces in a core, and what `join_pieces` needs to know of them.

    `canvas` reaches one plane into the next core along each axis. Both blocks have the same 2D shapes in that
    plane, and list their pieces there in the same order ("high" and "low"), so the two lists pair up.
    """
    core = tuple(map(slice, extent(region)))
    pieces = canvas >> 1
    facts = {"object": split_pieces(pieces)}
    for axis, span in enumerate(region):
        for name, at, is_end in (("low", 0, span.start == 0), ("high", -1, span.stop == shape[axis])):
            if is_end:
                continue
            plane: Any = (*core[:axis], at, *core[axis + 1 :])
            shapes = (canvas[plane] >> 1)[None]
            split_pieces(shapes)
            names, firsts = np.unique(shapes, return_index=True)
            facts[f"{name}{axis}"] = pieces[plane].ravel()[firsts[names > 0]]
    pieces <<= 1
    canvas &= 1
    pieces |= canvas
    codes = np.ascontiguousarray(pieces[core], np.uint16 if len(facts["object"]) < 2**15 else np.uint32)
    voxels = np.zeros(2 * len(facts["object"]), np.int64)
    counted = sizes(codes)
    voxels[: len(counted)] = counted
    return codes, facts | {"voxels": voxels.reshape(-1, 2)}


@dataclass(frozen=True)
class Joined:
    """The objects that are left, each one connected piece, in the order of the blocks that gave them."""

    labels: np.ndarray
    """The final label, or 0, of every piece, with the blocks' pieces end to end."""
    starts: np.ndarray
    """Where each block's pieces start in `labels`."""
    source: np.ndarray
    has_nucleus: np.ndarray
    """`source`, as in `Choice`, and `has_nucleus` are indexed by label - 1."""


def join_pieces(blocks: Blocks, pieces: Sequence[Arrays], choice: Choice) -> Joined:
    """Join pieces across the faces of the cores, and keep the largest body of each object."""
    owner, voxels = (np.concatenate([facts[key] for facts in pieces]) for key in ("object", "voxels"))
    starts = np.cumsum([0, *(len(facts["object"]) for facts in pieces)])
    links = (
        (block, other, np.column_stack([facts[f"high{axis}"], pieces[other][f"low{axis}"]]))
        for block, facts in enumerate(pieces)
        for axis, other in blocks.following(block).items()
    )
    body = _connect(starts, links)
    size, of_body = np.bincount(body, voxels.sum(axis=1)), owner[_best_of_each(body, owner)]
    kept = _best_of_each(of_body, size)
    kept = kept[(of_body[kept] > 0) & (size[kept] > choice.least_size[of_body[kept]])]
    kept = kept[np.argsort(choice.source[of_body[kept]])]
    label = np.zeros(len(size), np.uint32)
    label[kept] = np.arange(1, len(kept) + 1)
    has_nucleus = np.bincount(body, voxels[:, 1])[kept] > 0
    return Joined(label[body], starts, choice.source[of_body[kept]], has_nucleus)


def _connect(starts: np.ndarray, links: Iterable[tuple[int, int, np.ndarray]]) -> np.ndarray:
    """Return the connected component of every row, with the blocks' rows end to end.

    A link is two blocks and the pairs of their rows that belong together.
    """
    pairs = np.concatenate([np.zeros((0, 2), np.int64), *(rows + starts[[a, b]] for a, b, rows in links)])
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(starts[-1], starts[-1]))
    return connected_components(graph, directed=False)[1]


def _best_of_each(group: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Return the row with the highest merit in each group that has rows, by rising group."""
    order = np.lexsort((merit, group))
    return order[np.append(np.diff(group[order]) > 0, True)]

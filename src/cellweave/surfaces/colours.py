"""Colours in which touching objects differ."""

import colorsys

import numpy as np
from scipy.sparse import coo_array

# Grey, then Okabe and Ito's colours, which colour-blind readers can tell apart.
_TYPE_COLOURS = "999999 0072b2 e69f00 009e73 cc79a7 56b4e9 d55e00 f0e442"


def colour_objects(labels: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each object the lowest colour that none of its neighbours has, those with most neighbours first.

    `labels` are the ids in rising order, and `pairs` the ids that touch. Returns each object's colour from 0,
    and a palette of at least four evenly spaced hues as RGB from 0 to 1.
    """
    rows = np.searchsorted(labels, np.concatenate([pairs, pairs[:, ::-1]])).T
    graph = coo_array((np.ones(rows.shape[1]), tuple(rows)), shape=(len(labels),) * 2).tocsr()
    # An object that touches nothing may have any colour: spread those over the palette.
    colours = np.arange(len(labels)) % 4
    degrees = np.diff(graph.indptr)
    colours[degrees > 0] = -1
    for row in np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)]:
        taken = set(colours[graph.indices[graph.indptr[row] : graph.indptr[row + 1]]].tolist())
        colours[row] = next(colour for colour in range(len(taken) + 1) if colour not in taken)
    count = max(4, int(colours.max(initial=0)) + 1)
    return colours, np.array([colorsys.hls_to_rgb(i / count, 0.5, 0.5) for i in range(count)])


def type_colours(count: int) -> np.ndarray:
    """Return the colours of cell types 0 to `count`, as RGB from 0 to 1. Type 0, which is none, is grey."""
    further = [colorsys.hls_to_rgb(i * 0.382 % 1, 0.35 + 0.2 * (i % 3), 0.6) for i in range(count)]
    first = [[channel / 255 for channel in bytes.fromhex(code)] for code in _TYPE_COLOURS.split()]
    return np.array([*first, *further][: count + 1])

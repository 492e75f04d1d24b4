"""The recipe `auto`: choose the object on a coarse grid, then outline it at half its own brightness."""

import time

import numpy as np

from cellweave.isolation.candidates import Overview, choose, find_objects, has_two_bodies
from cellweave.isolation.contour import outline
from cellweave.isolation.masks import Mask
from cellweave.isolation.outcome import Isolated
from cellweave.isolation.thresholds import Threshold


def find_cell(volume: np.ndarray, nucleus: np.ndarray | None = None) -> Isolated:
    """Find the cell in a ZYX volume; given a nuclear stain, the one that holds a nucleus."""
    start = time.perf_counter()
    volume = _without_hot_pixels(volume)
    overview = Overview.of(volume)
    objects = find_objects(overview)
    if not objects:
        threshold = Threshold(float(volume.max()), "nothing stands out from the noise")
        empty = Mask.above(volume, volume.max())
        return Isolated(empty, threshold, (("T", 0),), time.perf_counter() - start, 0, confidence=0)
    choice = choose(
        objects, None if nucleus is None else find_objects(Overview.of(_without_hot_pixels(nucleus)))
    )
    searched = time.perf_counter()
    found = outline(volume, overview, choice.cell)
    doubts = {
        "at_edge": found.mask.on_faces().count() > 0,
        "rival_object": not all(rival.lies_in(found.mask) for rival in choice.rivals),
        "two_bodies": has_two_bodies(found.mask.projections()[0][found.mask.box()[1:]]),
        "faint": found.contrast < 4,
        "vague_outline": found.steadiness < 0.7,
        "no_nucleus": choice.lacks_nucleus,
    }
    flags = tuple(flag for flag, raised in doubts.items() if raised)
    return Isolated(
        found.mask,
        Threshold(found.threshold, "half the cell's brightness"),
        found.counts,
        searched - start,
        time.perf_counter() - searched,
        flags,
        found.steadiness * 0.7 ** len(flags),
    )


def _without_hot_pixels(volume: np.ndarray) -> np.ndarray:
    """Cap the volume at three times the height of its brightest square of 2 × 2 pixels."""
    low, top = float(volume.min()), -np.inf
    for plane in volume:
        pairs = np.minimum(plane[1:], plane[:-1])
        top = max(top, float(np.minimum(pairs[:, 1:], pairs[:, :-1]).max(initial=volume.dtype.type(low))))
    ceiling = low + 3 * (top - low)
    return np.minimum(volume, volume.dtype.type(ceiling)) if low < ceiling < volume.max() else volume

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
    overview = Overview.of(volume)
    objects = find_objects(overview)
    if not objects:
        threshold = Threshold(float(volume.max()), "nothing stands out from the noise")
        empty = Mask.above(volume, volume.max())
        return Isolated(empty, threshold, (("T", 0),), time.perf_counter() - start, 0, confidence=0)
    choice = choose(objects, None if nucleus is None else find_objects(Overview.of(nucleus)))
    searched = time.perf_counter()
    found = outline(volume, overview, choice.cell)
    doubts = {
        "at_edge": found.mask.on_faces().count() > 0,
        "rival_object": choice.has_rival,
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

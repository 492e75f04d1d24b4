"""The recipe `auto`: choose the object on a coarse grid, then outline it at half its own brightness."""

import time

import numpy as np

from cellweave.isolation.bodies import find_bodies, without_debris
from cellweave.isolation.candidates import choose, survey
from cellweave.isolation.contour import outline
from cellweave.isolation.masks import Mask
from cellweave.isolation.outcome import Isolated
from cellweave.isolation.thresholds import Threshold
from cellweave.resample import nearest


def find_cell(volume: np.ndarray, nucleus: np.ndarray | None = None) -> Isolated:
    """Find the cell in a ZYX volume; given a nuclear stain, the one that holds a nucleus."""
    start = time.perf_counter()
    volume = _without_hot_pixels(volume)
    overview, objects = survey(volume)
    if not objects:
        threshold = Threshold(float(volume.max()), "nothing stands out from the noise")
        empty = Mask.above(volume, volume.max())
        return Isolated(
            empty,
            threshold,
            tuple((step, 0) for step in "TCFD"),
            time.perf_counter() - start,
            0,
            confidence=0,
        )
    nuclei = None if nucleus is None else survey(_without_hot_pixels(nucleus))[1]
    choice = choose(objects, nuclei)
    searched = time.perf_counter()
    found = outline(volume, overview, choice.cell)
    mask, bodies = found.mask, find_bodies(found.mask)
    if nuclei and bodies is not None:
        mask = without_debris(mask, bodies, nearest(nuclei[0].mask.max(0)[None], (1, *bodies.shape))[0])
    doubts = {
        "at_edge": mask.on_faces().count() > 0,
        "rival_object": not all(rival.lies_in(mask) for rival in choice.rivals),
        "two_bodies": bodies is not None,
        "faint": found.contrast < 5,
        "vague_outline": found.steadiness < 0.7,
        "no_nucleus": choice.lacks_nucleus,
    }
    flags = tuple(flag for flag, raised in doubts.items() if raised)
    return Isolated(
        mask,
        Threshold(found.threshold, "half the cell's brightness"),
        (*found.counts, ("D", mask.count())),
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

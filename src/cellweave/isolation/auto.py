"""The recipe `auto`: choose the object on a coarse grid, then outline it at half its own brightness.

Its steps, as reports name them:

T  Smooth just enough to lift the object clear of the noise, and cut it at half its brightness.
C  Keep what is joined to the object, if only by a corner or across a gap of one voxel.
F  Fill cavities, and holes that are not as dark as the background. Add the nucleus, if there is a stain.
D  With a nucleus, cut off a larger body that hangs on by a neck and holds no nucleus.
"""

import time

import numpy as np

from cellweave.isolation.bodies import find_bodies, without_debris
from cellweave.isolation.candidates import choose, survey
from cellweave.isolation.contour import outline
from cellweave.isolation.focus import stray_light
from cellweave.isolation.masks import Mask
from cellweave.isolation.nucleus import Nucleated, add_nucleus
from cellweave.isolation.outcome import Isolated
from cellweave.isolation.thresholds import Threshold


def find_cell(volume: np.ndarray, nucleus: np.ndarray | None = None, masked: Mask | None = None) -> Isolated:
    """Find the cell in a ZYX volume; given a nuclear stain, the one that holds a nucleus, and that too.

    `masked` is where the image had no data. A cell that reaches there is at the edge.
    """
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
    nuclei = None
    if nucleus is not None:
        nucleus = _without_hot_pixels(nucleus)
        nuclear_overview, nuclei = survey(nucleus)
    choice = choose(objects, nuclei)
    searched = time.perf_counter()
    found = outline(volume, overview, choice.cell)
    whole = Nucleated(found.mask)
    if nucleus is not None and nuclei:
        whole = add_nucleus(found.mask, nucleus, nuclear_overview, nuclei)
    mask, bodies = whole.cell, find_bodies(whole.cell)
    if whole.nucleus and bodies is not None:
        mask = without_debris(mask, bodies, whole.nucleus.projections()[0])
    doubts = {
        "at_edge": mask.on_faces().count() > 0 or bool(masked and (mask.dilated() & masked).count()),
        "rival_object": not all(rival.lies_in(mask) for rival in choice.rivals),
        "two_bodies": bodies is not None,
        "faint": found.contrast < 5,
        "vague_outline": found.steadiness < 0.7,
        "out_of_focus": stray_light(volume, mask) > 0.45,
        "no_nucleus": nucleus is not None and not whole.nuclei,
        "several_nuclei": whole.nuclei > 1,
    }
    flags = tuple(flag for flag, raised in doubts.items() if raised)
    return Isolated(
        mask,
        Threshold(found.threshold, "half the cell's brightness"),
        (*found.counts[:-1], ("F", whole.cell.count()), ("D", mask.count())),
        searched - start,
        time.perf_counter() - searched,
        flags,
        found.steadiness * 0.7 ** len(flags),
        whole.nucleus and whole.nucleus & mask,
    )


def _without_hot_pixels(volume: np.ndarray) -> np.ndarray:
    """Cap the volume at three times the height of its brightest square of 2 × 2 pixels."""
    low, top = float(volume.min()), -np.inf
    for plane in volume:
        pairs = np.minimum(plane[1:], plane[:-1])
        top = max(top, float(np.minimum(pairs[:, 1:], pairs[:, :-1]).max(initial=volume.dtype.type(low))))
    ceiling = low + 3 * (top - low)
    return np.minimum(volume, volume.dtype.type(ceiling)) if low < ceiling < volume.max() else volume

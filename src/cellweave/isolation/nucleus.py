"""A cell's own nucleus, which a stain of the cytoplasm often leaves dark."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from operator import or_

import numpy as np
from scipy import ndimage
from skimage.morphology import convex_hull_image

from cellweave.isolation.bodies import split_at_necks
from cellweave.isolation.candidates import Candidate, Overview
from cellweave.isolation.components import filled
from cellweave.isolation.contour import outline
from cellweave.isolation.masks import Mask
from cellweave.resample import nearest

_WITHIN = 0.9  # of a nucleus; what then lies outside the cell is blur


@dataclass(frozen=True)
class Nucleated:
    """A cell with the nuclei that it holds."""

    cell: Mask
    nucleus: Mask | None = None
    nuclei: int = 0
    """How many there were, those of neighbours that were cut off included."""


def add_nucleus(cell: Mask, stain: np.ndarray, overview: Overview, objects: list[Candidate]) -> Nucleated:
    """Outline the nuclei that a cell wraps, among the `objects` of a nuclear stain, and add them to it.

    The field was aimed at the cell. So beside a whole nucleus, one that the field cuts is a neighbour's, and
    what lies nearer to that is cut off.
    """
    nuclei = [replace(found, mask=part) for found in objects for part in _parts(found.mask)]
    held = _wrapped(nearest(cell.array(), overview.image.shape), nuclei) if nuclei else []
    if not held:
        return Nucleated(cell)
    own = [nucleus for nucleus in held if not nucleus.is_cut] or held
    nucleus = reduce(or_, (outline(stain, overview, found, processes=False).mask for found in own))
    ours = reduce(or_, (found.mask for found in own))
    others = reduce(or_, (found.mask for found in nuclei)) & ~ours
    if len(own) < len(held) or (Mask.above(ours).dilated() & Mask.above(others)).count():
        nearer = ndimage.distance_transform_edt(~others) < ndimage.distance_transform_edt(~ours)
        theirs = Mask.above(nearest(nearer, cell.shape))
        nucleus -= theirs
        cell = cell - theirs if len(own) < len(held) else cell
    if (cell & nucleus).count() < _WITHIN * nucleus.count():
        both = cell | nucleus
        seam = both.dilated().dilated().eroded().eroded() & nucleus.dilated().dilated()
        cell = filled(both | seam)
    return Nucleated(cell, nucleus, len(held))


def _parts(mask: np.ndarray) -> list[np.ndarray]:
    """Cut nuclei that touch apart."""
    box, labels = Mask.above(mask).box(1), mask.astype(np.uint16)
    if (parts := split_at_necks(mask[box])) is not None:
        labels[box] = parts
    return [labels == label for label in np.unique(labels[box]) if label]


def _wrapped(cell: np.ndarray, nuclei: list[Candidate]) -> list[Candidate]:
    """Return the nucleus with the most light within the cell's hull, and others there that are not specks."""
    hull = np.array([convex_hull_image(plane) if plane.any() else plane for plane in cell])
    inside = np.array([np.count_nonzero(hull & nucleus.mask) for nucleus in nuclei])
    shares = inside / [np.count_nonzero(nucleus.mask) for nucleus in nuclei]
    light = inside * (shares > 0.2) * [nucleus.brightness for nucleus in nuclei]
    held = (light == light.max()) | (shares > 0.8) & (light > 0.3 * light.max())
    return list(compress(nuclei, held & (light > 0)))

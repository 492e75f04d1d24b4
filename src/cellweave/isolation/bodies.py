"""Telling apart two bodies that touch, by the neck in their silhouette."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

from cellweave.isolation.masks import Mask


def find_bodies(mask: Mask) -> np.ndarray | None:
    """Return a (Y, X) label for each body, or None unless there are wide parts with a neck between them."""
    box = mask.box(1)[1:]
    if (parts := split_at_necks(mask.projections()[0][box])) is None:
        return None
    bodies = np.zeros(mask.shape[1:], np.int32)
    bodies[box] = parts
    return bodies


def split_at_necks(inside: np.ndarray) -> np.ndarray | None:
    """Return a label for each wide part of a 2D or 3D mask, or None if it has only one."""
    depth = ndimage.distance_transform_edt(inside)
    widest = depth.max(initial=0)
    for neck in widest * np.linspace(0.1, 0.7, 7):
        parts, _ = ndimage.label(depth > neck, np.ones((3,) * inside.ndim))
        wide = np.unique(parts[depth > max(1.3 * neck, neck + 1.5, 0.35 * widest)])
        if len(wide) > 1:
            return watershed(-depth, parts * np.isin(parts, wide), connectivity=inside.ndim, mask=inside)
    return None


def without_debris(mask: Mask, bodies: np.ndarray, nuclei: np.ndarray) -> Mask:
    """Cut off the bodies that are larger than the one over most of `nuclei`, a (Y, X) mask.

    Smaller ones stay: they may be a part of the cell.
    """
    box = mask.box()
    sizes = np.bincount(bodies[box[1:]].ravel(), mask.array(box).sum(axis=0).ravel())
    held = np.bincount(bodies[nuclei & (bodies > 0)], minlength=len(sizes))
    debris = (sizes > sizes[held.argmax()]) & (held < 0.15 * held.max())
    return Mask(mask.words & ~Mask.above(debris[bodies][None]).words, mask.width)

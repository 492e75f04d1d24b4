"""Noticing out-of-focus light, which stretches a cell's mask along z."""

import numpy as np
from scipy import ndimage

from cellweave.isolation.masks import Mask

_MOST_PIXELS = 160


def stray_light(volume: np.ndarray, mask: Mask) -> float:
    """Return the light in the slices where the mask ends, beyond what its area there explains.

    It is 0 if a slice holds only the light of its own part of the cell, as in a confocal stack, and 1 if
    each holds that of the whole cell, as in a widefield one.
    """
    areas = np.bitwise_count(mask.words).sum(axis=(1, 2)).astype(float)
    box = mask.box(max(part.stop - part.start for part in mask.box()[1:]))[1:]
    step = max(part.stop - part.start for part in box) // _MOST_PIXELS + 1
    box = tuple(slice(part.start, part.stop, step) for part in box)
    silhouette = mask.projections()[0][box]
    if silhouette.all() or not silhouette.any():
        return 0.0
    radius = max(ndimage.distance_transform_edt(silhouette).max(), 2)
    away = ndimage.distance_transform_edt(~silhouette)
    reach = min(radius, 0.8 * away.max())
    pixels = volume[:, *box]
    light = pixels[:, away <= reach].mean(axis=1) - pixels[
        :, (away > reach) & (away <= 1.5 * reach + 2)
    ].mean(axis=1)
    if (most := light[areas > 0].max()) <= 0:
        return 0.0
    widest, narrow = areas.argmax(), np.flatnonzero(areas < 0.25 * areas.max())
    ends = [narrow[narrow < widest].max(initial=0), narrow[narrow > widest].min(initial=len(areas) - 1)]
    share = areas[ends] / areas.max()
    return float(((light[ends] / most - share) / np.maximum(1 - share, 0.3)).max())

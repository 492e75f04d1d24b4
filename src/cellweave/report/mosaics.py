"""Mosaics: a stack's three projections, above the same three of each recipe's mask."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image
from skimage.measure import block_reduce

from cellweave.report.lettering import lettering

_WIDEST, _NARROWEST = 1600, 600  # pixels for the three views together
_GAP = 8
_MASK = np.array([255, 176, 46])


def mosaic(
    title: str, projections: Sequence[np.ndarray], masks: Mapping[str, Sequence[np.ndarray]]
) -> Image.Image:
    """Draw a row for the image and one for each captioned mask, as XY, XZ and YZ with cubic voxels."""
    span = sum(projection.shape[1] for projection in projections)
    shrink, enlarge = -(-span // _WIDEST), -(-_NARROWEST // span)
    low, high = np.percentile(projections[0], [1, 99.8]).astype(float)
    greys = [
        ((_reduce(projection, shrink) - low) / (high - low or projections[0].max() - low or 1)).clip(0, 1)
        ** 0.7
        for projection in projections
    ]
    rows = {"image: XY, XZ, YZ": [grey[..., None] * [255, 255, 255] for grey in greys]}
    for caption, silhouettes in masks.items():
        # The image shows dimly around the mask, so that what was left out can be seen.
        rows[caption] = [
            np.where(_reduce(inside, shrink)[..., None], _MASK, grey[..., None] * 130)
            for inside, grey in zip(silhouettes, greys, strict=True)
        ]
    height = max(len(grey) for grey in greys) * enlarge + _GAP
    width = sum(grey.shape[1] for grey in greys) * enlarge + 2 * _GAP
    heading, captions = lettering(title, width, "white"), [lettering(text, width, "#c5ccd9") for text in rows]
    top = _GAP + heading.height
    size = width + 2 * _GAP, top + sum(caption.height + height for caption in captions)
    picture = Image.new("RGB", size, "#232935")
    picture.paste(heading, (_GAP, _GAP), heading)
    for words, panels in zip(captions, rows.values(), strict=True):
        picture.paste(words, (_GAP, top), words)
        left = _GAP
        for panel in panels:
            pixels = panel.astype(np.uint8).repeat(enlarge, 0).repeat(enlarge, 1)
            picture.paste(Image.fromarray(pixels), (left, top + words.height))
            left += pixels.shape[1] + _GAP
        top += words.height + height
    return picture


def _reduce(image: np.ndarray, factor: int) -> np.ndarray:
    return (
        block_reduce(image, factor, np.max, cval=image.min()) if factor > 1 else image
    )  # keeps thin processes

"""Cutting one cell in two, from a point in each half."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

# How strongly the cut is drawn to a narrow neck, and to the halfway plane. A bright wall has the weight 1.
_NECK, _MIDDLE = 0.5, 0.6
_LEAST_SHARE = 0.25


def split_mask(
    mask: np.ndarray, points: Sequence[Sequence[int]], spacing: Sequence[float], walls: np.ndarray | None
) -> np.ndarray:
    """Split a ZYX mask by a watershed from two different points in it, and return the second point's part.

    The cut follows the ridge of `walls`, an image that is high between cells. Where that has none, it takes
    the mask's neck, or else the plane halfway between the points.
    """
    first, second = (_distance(mask.shape, point, spacing) for point in points)
    halfway = mask & (second < first)
    frame = [(1, 1) if side > 1 else (0, 0) for side in mask.shape]
    depth = ndimage.distance_transform_edt(np.pad(mask, frame), spacing)
    depth = depth[tuple(slice(pad, pad + side) for (pad, _), side in zip(frame, mask.shape, strict=True))]
    height = -_NECK * depth / depth.max() - _MIDDLE * np.abs(first - second) / first[tuple(points[1])]
    if walls is not None:
        smooth = ndimage.gaussian_filter(walls, 0.08 * depth.max() / np.array(spacing))
        low, high = np.percentile(smooth[mask], [20, 98])
        height += np.clip((smooth - low) / (high - low or 1), 0, 1.5)
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(np.transpose(points))] = 1, 2
    height[markers > 0] = height.min()
    halves = watershed(height, markers, mask=mask)
    part = np.where(halves > 0, halves == 2, halfway)  # pieces that touch neither half go to the nearer point
    # The watershed leaves a seed on a ridge with almost nothing, though the user meant two halves.
    taken, expected, total = part.sum(), halfway.sum(), mask.sum()
    swamped = taken < _LEAST_SHARE * expected or total - taken < _LEAST_SHARE * (total - expected)
    return halfway if swamped else part


def _distance(shape: Sequence[int], point: Sequence[int], spacing: Sequence[float]) -> np.ndarray:
    grid = np.indices(shape, sparse=True)
    return np.sqrt(sum(((at - to) * size) ** 2 for at, to, size in zip(grid, point, spacing, strict=True)))

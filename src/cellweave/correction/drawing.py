"""Masks from strokes of a brush, and from outlines in a few slices. Points are (z, y, x) voxels."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.optimize import least_squares
from skimage.draw import line_nd, polygon2mask
from skimage.measure import find_contours

from cellweave.resample import resample

Traced = dict[tuple[int, int], np.ndarray]
"""2D masks, by the axis across their plane and their position on it."""

_ROUNDNESS = 0.2  # how strongly a shape is drawn to a ball where the outlines leave it free
_MOST_POINTS, _GRID = 300, 32


def brushed(shape: Sequence[int], stroke: np.ndarray, radius: float, spacing: Sequence[float]) -> np.ndarray:
    """Return the voxels within `radius` µm of the line through the points of a stroke."""
    away = np.ones(shape, bool)
    for start, stop in pairwise([stroke[0], *stroke]):
        away[line_nd(start, stop, endpoint=True)] = False
    away[tuple(stroke.T)] = False
    return ndimage.distance_transform_edt(away, spacing) <= radius


def filled(shape: Sequence[int], outlines: Sequence[tuple[int, np.ndarray]]) -> Traced:
    """Return what lies within some outlines, each given as the axis across its plane and its points."""
    traced: Traced = {}
    for axis, points in outlines:
        mask = polygon2mask(np.delete(shape, axis), np.delete(points, axis, 1))
        plane = axis, round(points[0, axis])
        traced[plane] = mask | traced.get(plane, False)
    return {plane: mask for plane, mask in traced.items() if mask.any()}


def in_volume(shape: Sequence[int], traced: Traced) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxels of the traced planes, and those of them that lie within an outline."""
    seen, inside = np.zeros((2, *shape), bool)
    for (axis, at), mask in traced.items():
        np.moveaxis(seen, axis, 0)[at] = True
        np.moveaxis(inside, axis, 0)[at] |= mask
    return seen, inside


def completed(shape: Sequence[int], traced: Traced, spacing: Sequence[float]) -> np.ndarray:
    """Return a smooth, closed shape that has these sections.

    An ellipsoid is fitted to the outlines, and then bent through them by radial basis functions.
    """
    seen, inside = in_volume(shape, traced)
    if seen.all():
        return inside
    points = np.concatenate([_outline_points(*plane, mask) for plane, mask in traced.items()]) * spacing
    points = np.unique(points[:: len(points) // _MOST_POINTS + 1], axis=0)
    areas = [mask.sum() * np.prod(spacing) / spacing[axis] for (axis, _), mask in traced.items()]
    centre, stretch = _ellipsoid(points, np.sqrt(max(areas) / np.pi))

    def depth(places: np.ndarray) -> np.ndarray:
        return 1 - np.linalg.norm((places - centre) @ stretch, axis=1)

    bend = RBFInterpolator(points, -depth(points), kernel="linear")
    grid = tuple(min(side, _GRID) for side in shape)
    places = ((np.indices(grid).reshape(3, -1).T + 0.5) * shape / grid - 0.5) * spacing
    field = (depth(places) + bend(places)).reshape(grid).astype(np.float32)
    mask = np.where(seen, inside, resample(field, tuple(shape)) > 0)
    pieces, _ = ndimage.label(mask)
    return np.isin(pieces, np.unique(pieces[inside]))


def _outline_points(axis: int, at: int, mask: np.ndarray) -> np.ndarray:
    return np.insert(np.concatenate(find_contours(np.pad(mask, 1), 0.5)) - 1, axis, at, axis=1)


def _ellipsoid(points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre of an ellipsoid through the points, and the matrix that makes it a unit ball."""
    middle = points.mean(axis=0)

    def parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logarithms, axes = np.linalg.eigh(values[np.array([[3, 6, 7], [6, 4, 8], [7, 8, 5]])])
        return middle + radius * values[:3], axes * np.exp(logarithms) / radius

    def misfit(values: np.ndarray) -> np.ndarray:
        centre, stretch = parts(values)
        away, stretched = (
            np.linalg.norm(way, axis=1) for way in (points - centre, (points - centre) @ stretch)
        )
        return np.append((away - away / stretched) / radius / np.sqrt(len(points)), _ROUNDNESS * values)

    return parts(least_squares(misfit, np.zeros(9)).x)

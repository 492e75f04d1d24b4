"""What the network is taught of an annotated window. Unlabelled ground is not background."""

import numpy as np
from scipy import ndimage

from cellweave.labels.counts import sizes
from cellweave.learning.annotations import Annotation
from cellweave.learning.examples import Example, Truth
from cellweave.learning.sections import solids
from cellweave.models.builtin.maps import view_axes
from cellweave.models.builtin.model import Model
from cellweave.models.builtin.segmenting import working_pixels
from cellweave.resample import nearest, resample_labels

DISPUTED = -1
"""The weight of voxels where the labels show that the model is wrong, but not what is right."""

_RING = 5  # voxels around a labelled object that are background, unless the model sees another object there
_RIM = 2  # voxels around it in which the wall of such a neighbour is known
_PLACES, _OTHER_PLACES = 1600, 400


def make_example(model: Model, annotation: Annotation, found: np.ndarray) -> Example:
    """Return the window on the network's grid, given all the candidates that the model `found` in it."""
    stained, kind = annotation.stained, annotation.kind
    pixel = working_pixels(model, stained, annotation.widths)[kind]
    shape = stained.grid(pixel)
    found, axes = _on_grid(found, shape), sorted(set(view_axes(shape)))
    labels, empty, scope = _drawn(annotation, found)
    if annotation.section and annotation.section.axis in axes:
        axes += [annotation.section.axis] * 3
    merged, known, disputed = _merged(labels, empty, found, kind)
    weights = np.select([known & scope, disputed], [np.int8(1), np.int8(DISPUTED)], np.int8(0))
    places = _places(np.where(labels > 0, merged, found * empty) * scope, (weights == 0) & (found > 0))
    return Example(stained.at(pixel), {kind: Truth(merged, weights)}, [list(stained.channels)], axes, places)


def _on_grid(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return resample_labels(labels.clip(0).astype(np.uint32), (labels > 0) * np.uint8(255), shape)


def _near(mask: np.ndarray, reach: int) -> np.ndarray:
    return ndimage.maximum_filter(mask, 2 * reach + 1)


def _drawn(annotation: Annotation, found: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the labels and the known background on the grid of `found`, and where they were drawn."""
    shape, section, empty = found.shape, annotation.section, annotation.empty
    if not section:
        return _on_grid(annotation.labels, shape), nearest(empty, shape), np.ones(shape, bool)
    axis, flat = section.axis, tuple(1 if axis == section.axis else side for axis, side in enumerate(shape))
    # However the grids lie, the slice keeps at least one plane.
    zoom = shape[axis] / empty.shape[axis]
    middle, reach = (section.index + 0.5) * zoom, max(0.3 * zoom, 1)
    drawn = slice(max(round(middle - reach), 0), min(round(middle + reach), shape[axis]))
    plane = _on_grid(annotation.labels[section.region], flat).squeeze(axis)
    labels = np.moveaxis(solids(plane, drawn, np.moveaxis(found, axis, 0)), 0, axis)
    scope = np.zeros(shape, bool)
    np.moveaxis(scope, axis, 0)[drawn] = True
    return np.ascontiguousarray(labels), scope & nearest(empty[section.region], flat), scope


def _merged(labels: np.ndarray, empty: np.ndarray, found: np.ndarray, kind: str) -> tuple[np.ndarray, ...]:
    """Return the user's labels laid over the model's, where those are known, and what they put in doubt."""
    drawn, size = labels > 0, sizes(found)
    ring = _near(drawn, _RING)

    def share(mask: np.ndarray) -> np.ndarray:
        return np.bincount(found[mask], minlength=len(size)) / np.maximum(size, 1)

    # An outline that is too loose leaves a shell, which is background. A merge leaves another object.
    overruled = share(drawn | empty) > 0.2
    replaced = overruled & (share(ring | empty) > 0.85)
    overruled[0] = replaced[0] = False
    others = found * ~(replaced[found] | drawn | empty)
    outside = ring & (others == 0)
    if kind == "cells":  # in a tissue, that shell is part of a neighbour
        outside &= (found == 0) | ~_near(others > 0, _RING)
    # Or only one side of a wall would be taught.
    outside |= _near(drawn, _RIM) & (others > 0)
    merged = np.where(drawn, labels + np.uint32(len(size)), others)
    return merged, drawn | empty | outside, overruled[found] | ring & (others == 0)


def _places(taught: np.ndarray, unlabelled: np.ndarray) -> np.ndarray:
    """Return voxels near the taught objects, nearly as many for a small one, and some in the others."""
    rng, voxels, others = np.random.default_rng(0), np.flatnonzero(taught), np.flatnonzero(unlabelled)
    chosen = rng.choice(others if len(others) else taught.size, _OTHER_PLACES)
    if len(voxels):
        chances = sizes(taught)[taught.ravel()[voxels]] ** -0.7
        chosen = np.append(chosen, rng.choice(voxels, _PLACES, p=chances / chances.sum()))
    places = np.column_stack(np.unravel_index(chosen, taught.shape))
    # Planes that just miss an object teach where it ends.
    return (places + rng.integers(-_RIM, _RIM + 1, places.shape)).clip(0, np.subtract(taught.shape, 1))

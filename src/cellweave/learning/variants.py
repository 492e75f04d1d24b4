"""Many training examples from one labelled image: cut, turned, rescaled, and imaged a little worse."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from cellweave.labels.pieces import keep_largest_pieces
from cellweave.learning.examples import Example, Truth
from cellweave.learning.lessons import Lesson
from cellweave.models.builtin.maps import view_axes
from cellweave.models.contrast import to_bytes
from cellweave.resample import nearest, resample, resample_labels
from cellweave.simulate.fields import sometimes, texture
from cellweave.simulate.processing import mask_around

_STACK, _PLANE = np.array([88, 128, 128]), np.array([1, 240, 240])


def make_variant(lesson: Lesson, width: float, rng: Generator) -> Example:
    """Return a part of the lesson that holds an object, at a scale where objects are `width` voxels wide."""
    whole, flat = np.array(lesson.labels.shape), len(lesson.labels) == 1
    zoom = np.array(lesson.stained.spacing) * width / lesson.width * np.exp(rng.normal(0, 0.08, 3))
    extent = np.minimum(np.ceil((_PLANE if flat else _STACK) / zoom).astype(int), whole)
    focus = np.unravel_index(rng.choice(lesson.places), lesson.labels.shape)
    start = (focus - (extent * rng.uniform(0.25, 0.75, 3)).astype(int)).clip(0, whole - extent)
    window = tuple(map(slice, start, start + extent))
    shape = np.where(extent > 1, np.maximum(extent * zoom, 1).round(), 1).astype(int).tolist()
    coarser = np.array([rng.choice([1, 1, 1, 2]), *[rng.choice([1, 1, 1, 1, 1.5, 2])] * 2])
    sampled = np.ceil(np.minimum(extent, shape) / coarser).astype(int).tolist()
    widths = width * np.divide(sampled, shape)
    channels = {
        role: resample(_degrade(resample(image[window], sampled), widths, rng), shape)
        for role, image in lesson.stained.channels.items()
    }
    plain = np.abs(lesson.labels[window]).astype(np.uint32, order="C")
    labels = resample_labels(plain, (plain > 0) * np.uint8(255), shape)
    known = nearest(lesson.labels[window], shape) >= 0
    if rng.random() < 0.5 and min(shape[1:]) > 100:
        angle = rng.uniform(-np.pi, np.pi) / 4
        channels = {role: _turn(image, angle, 1) for role, image in channels.items()}
        labels, known = _turn(labels, angle, 0), _turn(known, angle, 0)
    if rng.random() < 0.2:  # or the network would take a mask for a sign of one data set's way of outlining
        kept = mask_around(labels, labels.shape, width * rng.uniform(1, 2), rng)
        channels = {role: image * kept for role, image in channels.items()}
    truth = Truth(keep_largest_pieces(labels)[0], None if known.all() else known)
    image = {role: to_bytes(light) for role, light in channels.items()}
    return Example(image, {lesson.kind: truth}, [list(image)], sorted(set(view_axes(labels.shape))))


def _degrade(light: np.ndarray, widths: np.ndarray, rng: Generator) -> np.ndarray:
    """Add shading, blur, haze and noise. Objects are `widths` voxels wide along each axis."""
    shape = light.shape
    if shading := sometimes(0.6, 0, 0.35, rng):
        light = light * texture(shape, widths[2] * rng.uniform(0.6, 3), shading, rng)
    if blur := sometimes(0.35, 0.02, 0.07, rng):
        light = resample(light, shape, widths * blur)
    if haze := sometimes(0.35, 0, 1, rng):
        coarse = resample(light, [side // 3 + 1 for side in shape])
        spread = resample(coarse, shape, widths * [2, 1, 1] * rng.uniform(0.07, 0.25))
        light = (light + np.float32(haze) * spread) / np.float32(1 + 0.6 * haze)
    if noise := sometimes(0.4, 0, 0.3, rng) ** 2:
        light = light + (rng.standard_normal(shape, np.float32) + 1.5) * np.float32(noise)
    return light


def _turn(volume: np.ndarray, angle: float, order: int) -> np.ndarray:
    """Return the largest upright square that stays within each plane when that is turned."""
    cos, sin = np.cos(angle), np.sin(angle)
    side = int(min(volume.shape[1:]) / (abs(cos) + abs(sin)))
    turn = np.array([[cos, -sin], [sin, cos]])
    offset = (np.subtract(volume.shape[1:], 1) - turn @ [side - 1, side - 1]) / 2
    return np.stack(
        [ndimage.affine_transform(p, turn, offset, (side, side), order=order, mode="nearest") for p in volume]
    )

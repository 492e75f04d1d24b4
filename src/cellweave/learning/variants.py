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
from cellweave.simulate.fields import smooth_noise, sometimes, texture
from cellweave.simulate.processing import mask_around

_STACK, _PLANE = np.array([88, 128, 128]), np.array([1, 240, 240])


def make_variant(lesson: Lesson, width: float, rng: Generator) -> Example:
    """Return a part of the lesson that holds an object, at a scale where objects are `width` voxels wide."""
    whole, flat = np.array(lesson.labels.shape), len(lesson.labels) == 1
    stretch = np.exp(rng.normal(0, 0.08, 3) * np.repeat([1, rng.choice([1, 1, 2.75])], [1, 2]))
    zoom = np.array(lesson.stained.spacing) * width / lesson.width * stretch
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
    if rng.random() < 0.6 and min(shape[1:]) > 100:
        places = _turned_and_bent(shape[1:], width, rng)
        channels = {role: _sample(image, places, 1) for role, image in channels.items()}
        labels, known = _sample(labels, places, 0), _sample(known, places, 0)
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


def _turned_and_bent(shape: list[int], width: float, rng: Generator) -> np.ndarray:
    """Return the rows and columns of the largest turned square within a plane, a little bent."""
    angle = rng.uniform(-np.pi, np.pi) / 4
    cos, sin = np.cos(angle), np.sin(angle)
    side = int(min(shape) / (abs(cos) + abs(sin)))
    places = np.tensordot([[cos, -sin], [sin, cos]], np.indices((side, side)) - (side - 1) / 2, 1)
    bend = width * sometimes(0.6, 0, 0.16, rng)
    for along, length in zip(places, shape, strict=True):
        along += (length - 1) / 2 + bend * smooth_noise((1, side, side), 0.7 * width, rng)[0]
    return places


def _sample(volume: np.ndarray, places: np.ndarray, order: int) -> np.ndarray:
    return np.stack([ndimage.map_coordinates(plane, places, order=order, mode="nearest") for plane in volume])

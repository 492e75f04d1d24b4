"""Random planes cut from examples, at random scales, for training."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from cellweave.learning.examples import Example
from cellweave.models.builtin.layout import CONTEXT, INPUTS, KINDS, MAPS, ROLES, VIEW_MARKS
from cellweave.models.contrast import from_bytes, to_bytes
from cellweave.resample import resample
from cellweave.simulate.fields import log_uniform, sometimes

SIDE = 96
_LEVELS = from_bytes(np.arange(256))
_ROWS, _COLUMNS = MAPS.index("rows"), MAPS.index("columns")
# From far away and from close up, the network learns to tell that the scale is wrong.
_ZOOMS = {(1.0, 1.0): 0.42, (0.75, 1.35): 0.43, (0.13, 0.65): 0.09, (1.5, 4.5): 0.06}
_GAINS = {(0.5, 1.5): 0.88, (0.1, 0.5): 0.08, (1.5, 4.0): 0.04}

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]


def cut_batch(examples: Sequence[Example], rng: Generator, side: int = SIDE) -> Batch:
    """Return one random plane of each example: the inputs, the target maps and the pixels' weights."""
    inputs = np.zeros((len(examples), INPUTS, side, side), np.uint8)
    targets = np.zeros((len(examples), len(KINDS), len(MAPS), side, side), np.float32)
    weights = np.zeros((len(examples), len(KINDS), side, side), np.float32)
    for number, example in enumerate(examples):
        axis = example.axes[int(rng.integers(len(example.axes)))]
        plane = _cut(example, axis, side, rng)
        # Side views keep z along their rows.
        if axis == 0 and rng.random() < 0.5:
            plane = [array.swapaxes(-1, -2) for array in plane]
            plane[1][:, [_ROWS, _COLUMNS]] = plane[1][:, [_COLUMNS, _ROWS]]
        for flipped in np.flatnonzero(rng.random(2) < 0.5).tolist():
            plane = [np.flip(array, flipped - 2) for array in plane]
            plane[1][:, (_ROWS, _COLUMNS)[flipped]] *= -1
        rows, columns = plane[0].shape[1:]
        filled = np.s_[number, ..., :rows, :columns]
        inputs[filled], targets[filled], weights[filled] = plane
    return inputs, targets, weights


def _cut(example: Example, axis: int, side: int, rng: Generator) -> list[np.ndarray]:
    labels = np.moveaxis(next(iter(example.truth.values())).labels, axis, 0)
    zoom = _draw(_ZOOMS, rng)
    # The plane mostly passes through an object, as many volumes are near empty.
    tries = rng.integers(labels.shape, size=(60 if rng.random() < 0.85 else 1, 3))
    plane, *focus = tries[np.argmax(labels[*tries.T] > 0)].tolist()
    shape = np.clip(np.multiply(labels.shape[1:], zoom).astype(int), 1, side)
    extent = np.minimum(np.ceil(shape / zoom).astype(int), labels.shape[1:])
    before = rng.integers(extent)
    if example.places is not None:
        focus = rng.choice(example.places).tolist()
        plane, before = focus.pop(axis), extent // 4 + before // 2
    start = (focus - before).clip(0, labels.shape[1:] - extent)
    # A plane seen from afar is the mean of several.
    thickness = np.arange(max(round(1 / zoom), 1))
    offsets = np.round(CONTEXT[:, None] * rng.choice([-1, 1]) / zoom + thickness - thickness.mean())
    context = (plane + offsets.astype(int)).clip(0, len(labels) - 1)
    if len(labels) == 1:
        context = context[:1, :1]
    inputs = np.zeros((INPUTS, *shape), np.uint8)
    inputs[-1] = VIEW_MARKS[axis]
    roles = example.choices[int(rng.integers(len(example.choices)))]
    for role in roles:
        levels = np.moveaxis(example.image[role], axis, 0)[context, *map(slice, start, start + extent)]
        light = _LEVELS.take(levels).mean(axis=1)
        light = resample(light, (len(light), *shape), placed=[(1, 0), (1 / zoom, 0), (1 / zoom, 0)])
        first = ROLES.index(role) * len(CONTEXT)
        inputs[first : first + len(CONTEXT)] = _random_contrast(light, zoom, rng)
    rows, columns = (
        np.minimum(at + (np.arange(count) + 0.5) / zoom, end - 0.5)
        for at, count, end in zip(start, shape, labels.shape[1:], strict=True)
    )
    targets = np.zeros((len(KINDS), len(MAPS), *shape), np.float32)
    weights = np.zeros((len(KINDS), *shape), np.float32)
    for number, kind in enumerate(KINDS):
        if example.tells(roles, kind):
            targets[number], weights[number] = example.truth[kind].maps(axis, plane, rows, columns, zoom)
    return [inputs, targets, weights]


def _draw(chances: Mapping[tuple[float, float], float], rng: Generator) -> float:
    return log_uniform(*list(chances)[rng.choice(len(chances), p=list(chances.values()))], rng)


def _random_contrast(light: np.ndarray, zoom: float, rng: Generator) -> np.ndarray:
    light = light ** np.float32(np.exp(rng.normal(0, 0.15))) + np.float32(rng.normal(0, 0.02))
    if zoom > 1.4:  # or smoothness alone would tell that objects are too large
        light += rng.standard_normal(light.shape, np.float32) * np.float32(sometimes(0.7, 0, 0.35, rng) ** 2)
    if rng.random() < 0.05:  # a saturated detector
        light = np.minimum(light * np.float32(rng.uniform(1, 1.6)), 1)
    return to_bytes(light * np.float32(_draw(_GAINS, rng)))

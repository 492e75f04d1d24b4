"""Random planes cut from examples, for training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from cellweave.learning.examples import Example
from cellweave.models.contrast import from_bytes, to_bytes
from cellweave.models.layout import CONTEXT, INPUTS, KINDS, MAPS, ROLES, VIEW_MARKS

SIDE = 96
_LEVELS = from_bytes(np.arange(256))
_ROWS, _COLUMNS = MAPS.index("rows"), MAPS.index("columns")
_ALONE = 0.08  # how often a slice is shown without its neighbours, as in a 2D image


def cut_batch(examples: Sequence[Example], rng: Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one random plane of each example: the inputs, the target maps and the pixels' weights."""
    inputs = np.zeros((len(examples), INPUTS, SIDE, SIDE), np.uint8)
    targets = np.zeros((len(examples), len(KINDS), len(MAPS), SIDE, SIDE), np.float32)
    weights = np.zeros((len(examples), len(KINDS), SIDE, SIDE), np.float32)
    for number, example in enumerate(examples):
        sample = [inputs[number], targets[number], weights[number]]
        axis = example.axes[int(rng.integers(len(example.axes)))]
        _cut(example, axis, sample, rng)
        # Side views keep z along their rows.
        if axis == 0 and rng.random() < 0.5:
            for array in sample:
                array[...] = array.swapaxes(-1, -2).copy()
            sample[1][:, [_ROWS, _COLUMNS]] = sample[1][:, [_COLUMNS, _ROWS]]
        for flipped in np.flatnonzero(rng.random(2) < 0.5).tolist():
            for array in sample:
                array[...] = np.flip(array, flipped - 2).copy()
            sample[1][:, (_ROWS, _COLUMNS)[flipped]] *= -1
    return inputs, targets, weights


def _cut(example: Example, axis: int, sample: list[np.ndarray], rng: Generator) -> None:
    planes, target, weight = sample
    labels = next(iter(example.truth.values())).labels
    # The plane mostly passes through an object, as many volumes are near empty.
    tries = rng.integers(labels.shape, size=(40 if rng.random() < 0.8 else 1, 3))
    focus = tries[np.argmax(labels[*tries.T] > 0)]
    starts = (focus - rng.integers(SIDE, size=3)).clip(0, np.maximum(np.subtract(labels.shape, SIDE), 0))
    window: list[Any] = list(map(slice, starts, np.minimum(starts + SIDE, labels.shape)))
    window[axis] = int(focus[axis])
    filled = (..., *map(slice, labels[*window].shape))
    direction = 0 if axis == 0 and rng.random() < _ALONE else rng.choice([-1, 1])
    context = (window[axis] + CONTEXT * direction).clip(0, labels.shape[axis] - 1)
    roles = example.choices[int(rng.integers(len(example.choices)))]
    for role in roles:
        table = _random_contrast(rng)
        for channel, at in enumerate(context, ROLES.index(role) * len(CONTEXT)):
            planes[channel][filled] = table.take(example.image[role][*window[:axis], at, *window[axis + 1 :]])
    planes[-1][filled] = VIEW_MARKS[axis]
    for number, kind in enumerate(KINDS):
        if example.tells(roles, kind):
            target[number][filled], weight[number][filled] = example.truth[kind].maps(tuple(window), axis)


def _random_contrast(rng: Generator) -> np.ndarray:
    gain, gamma = np.exp(rng.normal((-0.1, 0), (0.35, 0.15)))
    levels = _LEVELS**gamma + rng.normal(0, 0.02)
    if rng.random() < 0.1:  # a saturated detector
        levels = np.minimum(levels * rng.uniform(1, 1.6), 1)
    return to_bytes((gain * levels).astype(np.float32))

"""Labelled volumes, and the random planes that are cut from them for training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from cellweave.labels.depth import border_distance, typical_width
from cellweave.models.contrast import from_bytes, to_bytes
from cellweave.models.layout import CONTEXT, INPUTS, KINDS, MAPS, ROLES, VIEW_MARKS, WIDTH, kinds_shown

_LEVELS = from_bytes(np.arange(256))


class Truth:
    """The objects of one kind in a volume, ready to be cut into target maps."""

    def __init__(self, labels: np.ndarray, known: np.ndarray | None = None) -> None:
        """Where `known` is false, the network is not told what is right."""
        self.known = known
        self.labels = labels.astype(np.min_scalar_type(labels.max()))
        distance = border_distance(labels)
        deepest = np.ones(labels.max() + 1, np.float32)
        np.maximum.at(deepest, labels.ravel(), distance.ravel())
        self.depth = (distance / deepest[labels] * 127).astype(np.uint8) | (
            (distance == 1).astype(np.uint8) << 7
        )
        self.width = typical_width(labels)
        weight = distance.ravel()
        total = np.bincount(labels.ravel(), weight) + 1e-9
        self.centres = np.stack(
            [
                np.bincount(labels.ravel(), a.ravel() * weight) / total
                for a in np.indices(labels.shape, np.float32)
            ],
            1,
        ).astype(np.float32)
        # Small objects count as much as large ones in the result, so their pixels count more.
        self.weights = (
            np.clip(self.width / 2.4 / deepest, 0.7, 2) if self.width > 0 else np.ones_like(deepest)
        )
        self.weights[0] = 1

    def maps(self, window, axis) -> tuple[np.ndarray, np.ndarray]:
        """Return the target maps of a plane, and each pixel's weight."""
        labels, packed = self.labels[window].astype(np.intp), self.depth[window]
        inside = labels > 0
        centres = self.centres[labels]
        a, b = [k for k in range(3) if k != axis]
        rows = centres[..., a] - np.arange(window[a].start, window[a].stop, dtype=np.float32)[:, None]
        columns = centres[..., b] - np.arange(window[b].start, window[b].stop, dtype=np.float32)
        scale = inside / np.sqrt(rows**2 + columns**2 + (centres[..., axis] - window[axis]) ** 2 + 2)
        octaves = np.log2(self.width / WIDTH) if self.width > 0 else 0
        weight = self.weights[labels]
        if self.known is not None:
            weight *= self.known[window]
        maps = [
            inside,
            packed >> 7,
            (packed & 127) / np.float32(127),
            rows * scale,
            columns * scale,
            np.full(labels.shape, octaves),
        ]
        return np.array(maps, np.float32), weight


@dataclass
class Example:
    """A volume on the network's grid, with what is known about it."""

    image: dict[str, np.ndarray]  # by role, as bytes
    truth: dict[str, Truth]  # by kind
    choices: Sequence[Sequence[str]]  # the sets of roles from which the truth can be told
    axes: Sequence[int] = (0, 1, 2)
    flatten: float = 0.08  # how often a plane is shown without its neighbours, as in a 2D image

    def tells(self, roles: Sequence[str], kind: str) -> bool:
        """Say whether objects of a kind can be learned from these channels."""
        return kind in self.truth and kind in kinds_shown(roles)


def cut_batch(examples: Sequence[Example], side: int, rng: Generator) -> tuple[np.ndarray, ...]:
    """Return one random plane of each example: the inputs, the target maps and the pixels' weights."""
    inputs = np.zeros((len(examples), INPUTS, side, side), np.uint8)
    targets = np.zeros((len(examples), len(KINDS), len(MAPS), side, side), np.float32)
    weights = np.zeros((len(examples), len(KINDS), side, side), np.float32)
    for example, planes, target, weight in zip(examples, inputs, targets, weights, strict=True):
        shape = next(iter(example.image.values())).shape
        axis = example.axes[rng.integers(len(example.axes))]
        focus = _focus(example, shape, rng)
        starts = (focus - rng.integers(side, size=3)).clip(0, np.maximum(np.subtract(shape, side), 0))
        window: list = [
            slice(start, min(start + side, length)) for start, length in zip(starts, shape, strict=True)
        ]
        window[axis] = at = int(focus[axis])
        rows, columns = (w.stop - w.start for w in window if isinstance(w, slice))
        direction = 0 if axis == 0 and rng.random() < example.flatten else rng.choice([-1, 1])
        context = list(window)
        roles = example.choices[rng.integers(len(example.choices))]
        for role in roles:
            table = _random_contrast(rng)
            for k, offset in enumerate(CONTEXT * direction):
                context[axis] = min(max(at + offset, 0), shape[axis] - 1)
                planes[ROLES.index(role) * len(CONTEXT) + k, :rows, :columns] = table.take(
                    example.image[role][tuple(context)]
                )
        planes[-1, :rows, :columns] = VIEW_MARKS[axis]
        for kind, truth in example.truth.items():
            if example.tells(roles, kind):
                k = KINDS.index(kind)
                target[k, :, :rows, :columns], weight[k, :rows, :columns] = truth.maps(tuple(window), axis)
        for array in (planes, target, weight) if axis == 0 and rng.random() < 0.5 else ():
            array[...] = array.swapaxes(-1, -2).copy()
            if array is target:
                target[:, [3, 4]] = target[:, [4, 3]]
        for flipped in np.flatnonzero(rng.random(2) < 0.5) - 2:
            for array in (planes, target, weight):
                array[...] = np.flip(array, flipped).copy()
            target[:, 5 + flipped] *= -1
    return inputs, targets, weights


def _focus(example: Example, shape: tuple[int, ...], rng: Generator) -> np.ndarray:
    """Return a voxel for the plane to pass through: mostly one in an object, as many volumes are near empty."""
    tries = rng.integers(shape, size=(40 if rng.random() < 0.8 else 1, 3))
    return tries[np.argmax(next(iter(example.truth.values())).labels[tuple(tries.T)] > 0)]


def _random_contrast(rng: Generator) -> np.ndarray:
    gain, gamma = np.exp(rng.normal((-0.1, 0), (0.35, 0.15)))
    levels = _LEVELS**gamma + rng.normal(0, 0.02)
    if rng.random() < 0.1:  # a saturated detector
        levels = np.minimum(levels * rng.uniform(1, 1.6), 1)
    return to_bytes((gain * levels).astype(np.float32))

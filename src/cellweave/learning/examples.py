"""Labelled volumes on the network's grid, and the maps that it should give for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellweave.labels.depth import border_distance, typical_width
from cellweave.models.layout import WIDTH, kinds_shown


class Truth:
    """The objects of one kind in a volume, ready to be cut into target maps."""

    def __init__(self, labels: np.ndarray, known: np.ndarray | None = None) -> None:
        """Where `known` is false, the network is not told what is right."""
        self.known = known
        self.labels = labels.astype(np.min_scalar_type(labels.max()))
        self.width = typical_width(labels)
        flat, distance = labels.ravel(), border_distance(labels)
        deepest = np.ones(labels.max() + 1, np.float32)
        np.maximum.at(deepest, flat, distance.ravel())
        # One byte holds the depth, and in its top bit the edge, since a thousand volumes are kept at once.
        edge = (distance == 1).astype(np.uint8)
        self.depth = (distance / deepest[labels] * 127).astype(np.uint8) | edge << 7
        moments = [
            np.bincount(flat, (axis * distance).ravel()) for axis in np.indices(labels.shape, np.float32)
        ]
        self.centres = (moments / (np.bincount(flat, distance.ravel()) + 1e-9)).T.astype(np.float32)
        # Small objects count as much as large ones in the result, so their pixels count more.
        self.weights = np.clip(self.width / 2.4 / deepest, 0.7, 2) if self.width > 0 else deepest
        self.weights[0] = 1

    def maps(self, window: tuple[Any, ...], axis: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the `layout.MAPS` of a plane, and each pixel's weight. `window[axis]` is the plane."""
        labels, packed = self.labels[window].astype(np.intp), self.depth[window]
        inside, centres = labels > 0, self.centres[labels]
        a, b = (other for other in range(3) if other != axis)
        rows = centres[..., a] - np.arange(window[a].start, window[a].stop, dtype=np.float32)[:, None]
        columns = centres[..., b] - np.arange(window[b].start, window[b].stop, dtype=np.float32)
        scale = inside / np.sqrt(rows**2 + columns**2 + (centres[..., axis] - window[axis]) ** 2 + 2)
        octaves = np.full(labels.shape, np.log2(self.width / WIDTH) if self.width > 0 else 0)
        maps = [inside, packed >> 7, (packed & 127) / np.float32(127), rows * scale, columns * scale, octaves]
        known = True if self.known is None else self.known[window]
        return np.array(maps, np.float32), self.weights[labels] * known


@dataclass
class Example:
    """A volume with what is known about it."""

    image: dict[str, np.ndarray]  # by role, as bytes
    truth: dict[str, Truth]  # by kind
    choices: Sequence[Sequence[str]]  # the sets of roles from which the truth can be told
    axes: Sequence[int] = (0, 1, 2)

    def tells(self, roles: Sequence[str], kind: str) -> bool:
        """Say whether objects of a kind can be learned from these channels."""
        return kind in self.truth and kind in kinds_shown(roles)

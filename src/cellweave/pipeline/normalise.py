"""An image too large to read, as the model takes it: one contrast for all of it, and parts on demand."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cellweave.lazy import TILE_VOXELS, Lazy, tiles
from cellweave.models.contrast import Range, sample_places
from cellweave.models.scene import Scene, combine, marker_ranges
from cellweave.parallel.pool import Pool
from cellweave.progress import Advance
from cellweave.regions import extent
from cellweave.stack import Region, Stack

Markers = dict[str, list[np.ndarray]]
"""The values of each role's channels at some voxels."""


def sample_markers(
    stack: Stack, roles: Mapping[str, list[int]], pool: Pool, advance: Advance = lambda done: None
) -> Markers:
    """Read the voxels that decide the contrast, in one pass through the image. That finds damage early."""
    places = np.unravel_index(sample_places(math.prod(stack.shape)), stack.shape)
    return _read_points(stack, roles, pool, places, advance)


@dataclass(frozen=True)
class LargeScene:
    """Gives parts of a stack with the same values that `read_scene` gives for all of it."""

    stack: Stack
    roles: Mapping[str, list[int]]
    ranges: Mapping[str, list[Range]]

    @classmethod
    def of(cls, stack: Stack, roles: Mapping[str, list[int]], samples: Markers) -> "LargeScene":
        """Set the contrast from `sample_markers`."""
        return cls(stack, roles, {role: marker_ranges(markers) for role, markers in samples.items()})

    def block(self, region: Region) -> Scene:
        channels = {role: self.read(role, region) for role in self.roles}
        return Scene(channels, self.stack.spacing, tuple(span.start for span in region), self.stack.shape)

    def read(self, role: str, region: Region) -> np.ndarray:
        return combine((self.stack.read(number, region) for number in self.roles[role]), self.ranges[role])

    def lazy(self, pool: Pool) -> Scene:
        """Return a scene for finding the scale, which takes a few windows and scattered voxels."""
        channels: dict[str, Any] = {role: _Channel(self, role, pool) for role in self.roles}
        return _LazyScene(channels, self.stack.spacing)


class _LazyScene(Scene):
    def shows(self, kind: str) -> bool:
        return any(self.part(tile).shows(kind) for tile in tiles(self.shape))


class _Channel:
    def __init__(self, scene: LargeScene, role: str, pool: Pool) -> None:
        self.scene, self.role, self.pool, self.shape = scene, role, pool, scene.stack.shape

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        scene, role = self.scene, self.role
        if isinstance(key[0], slice):
            markers = [Lazy.of(scene.stack, number)[key] for number in scene.roles[role]]
        else:
            markers = _read_points(scene.stack, {role: scene.roles[role]}, self.pool, key)[role]
        return combine(markers, scene.ranges[role])


def _read_points(
    stack: Stack,
    roles: Mapping[str, list[int]],
    pool: Pool,
    places: Sequence[np.ndarray],
    advance: Advance = lambda done: None,
) -> Markers:
    regions = tiles(stack.shape, 4 * TILE_VOXELS)
    sides = np.array(extent(regions[0]))
    tile, inner = np.divmod(places, sides[:, None])
    tile = np.ravel_multi_index(tuple(tile), -(-np.array(stack.shape) // sides))
    order = np.argsort(tile, kind="stable")
    offsets = np.ravel_multi_index(tuple(inner), sides).astype(np.int32)  # small, as they go to workers
    groups = np.split(offsets[order], np.bincount(tile).cumsum()[:-1])
    numbers = sorted({number for numbers in roles.values() for number in numbers})
    parts = pool.map(partial(_pick, stack, numbers, sides), list(zip(regions, groups, strict=False)), advance)
    values = np.empty((len(numbers), len(tile)), stack.dtype)
    values[:, order] = np.hstack(parts)
    return {role: [values[numbers.index(number)] for number in roles[role]] for role in roles}


def _pick(stack: Stack, numbers: list[int], sides: np.ndarray, item: tuple[Region, np.ndarray]) -> np.ndarray:
    region, points = item[0], np.unravel_index(item[1], sides)
    return np.array([stack.read(number, region)[*points] for number in numbers])

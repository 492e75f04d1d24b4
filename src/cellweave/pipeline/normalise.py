"""An image as the methods take it: one contrast for all of it, in memory or read in parts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from cellweave.io.images import read_labels
from cellweave.labels.counts import renumber
from cellweave.lazy import TILE_VOXELS, Lazy, tiles
from cellweave.models.contrast import Range, sample_places
from cellweave.models.stained import StainedVolume, combine, marker_ranges
from cellweave.parallel.budget import Budget
from cellweave.parallel.memory import labels_need
from cellweave.parallel.pool import Pool
from cellweave.pipeline.channels import read_stained
from cellweave.progress import Advance, step
from cellweave.regions import extent
from cellweave.stack import Region, Stack

_LARGE = 2**26  # voxels

Markers = dict[str, list[np.ndarray]]
"""The values of each role's channels at some voxels."""


@dataclass
class NormalisedImage:
    """One time point of an image, or a `region` of it. Its pixels are read when `stained` is first used."""

    stack: Stack
    roles: Mapping[str, list[int]]
    nuclei: Stack | None = None
    """The user's own nuclei, on the same grid."""
    region: Region = ()
    samples: Markers = field(default_factory=dict)
    ranges: Mapping[str, list[Range]] = field(default_factory=dict)
    """The contrast of the whole image, which `sample_contrast` sets for one that is read in parts."""

    @cached_property
    def stained(self) -> StainedVolume:
        """The pixels. A region has the same values as it has within the whole image."""
        nuclei = self._read_nuclei()
        if not self.region:
            return replace(read_stained(self.stack, self.roles), nuclei=nuclei)
        channels = {
            role: combine((self.stack.read(number, self.region) for number in numbers), self.ranges[role])
            for role, numbers in self.roles.items()
        }
        corner = tuple(span.start for span in self.region)
        return StainedVolume(channels, self.stack.spacing, corner, self.stack.shape, nuclei)

    def part(self, region: Region) -> NormalisedImage:
        """Return a region, which is small enough to send to a worker. It needs `sample_contrast`."""
        return replace(self, region=region, samples={})

    def sample_contrast(self, pool: Pool, advance: Advance = lambda done: None) -> None:
        """Read the voxels that decide the contrast, in one pass. That also finds a damaged file early."""
        places = np.unravel_index(sample_places(math.prod(self.stack.shape)), self.stack.shape)
        self.samples = _read_points(self.stack, self.roles, pool, places, advance)
        self.ranges = {role: marker_ranges(markers) for role, markers in self.samples.items()}

    def read_in_parts(self, budget: Budget) -> None:
        """Free the pixels, and prepare to read them a part at a time."""
        self.release()
        budget.open_scratch()
        if self.roles and not self.ranges:
            with step("Reading", budget.seconds) as advance:
                self.sample_contrast(budget.pool, advance)

    def overview(self, pool: Pool) -> StainedVolume:
        """Return a volume for steps that take only windows, slabs and scattered voxels."""
        if not self.ranges:
            return self.stained
        channels: dict[str, Any] = {role: _Channel(self, role, pool) for role in self.roles}
        return _LazyVolume(channels, self.stack.spacing)

    def lean(self) -> StainedVolume:
        """Return the pixels for a step that needs the memory. A large image is then read in parts."""
        if self.region or math.prod(self.stack.shape) < _LARGE:
            return self.stained
        self.release()
        if not self.ranges:
            self.sample_contrast(Pool())
        return replace(self.overview(Pool()), nuclei=self._read_nuclei())

    def release(self) -> None:
        vars(self).pop("stained", None)

    def _read_nuclei(self) -> np.ndarray | None:
        return renumber(read_labels(self.nuclei, self.region))[0] if self.nuclei else None


@contextmanager
def normalise(
    stack: Stack, roles: Mapping[str, list[int]], budget: Budget, nuclei: Stack | None = None
) -> Iterator[NormalisedImage]:
    """Yield one time point with its contrast set. Its pixels stay in memory meanwhile, if they fit."""
    image = NormalisedImage(stack, roles, nuclei)
    if not budget.fits(labels_need(budget.inputs[0])):
        image.read_in_parts(budget)
    elif roles:
        with step("Reading", budget.seconds):
            image.stained  # noqa: B018 (a name for it would keep the pixels from being freed)
    yield image
    image.release()


class _LazyVolume(StainedVolume):
    def shows(self, kind: str) -> bool:
        return any(self.part(tile).shows(kind) for tile in tiles(self.shape))

    def inside_margins(self) -> None:
        """Finding them would read the whole image again, for the few objects that they cut."""


class _Channel:
    """One role of an image on disk, which is indexed by slices or by arrays of coordinates."""

    def __init__(self, image: NormalisedImage, role: str, pool: Pool) -> None:
        self.image, self.role, self.pool, self.shape = image, role, pool, image.stack.shape

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        image, role = self.image, self.role
        if isinstance(key[0], slice):
            markers = [Lazy.of(image.stack, number)[key] for number in image.roles[role]]
        else:
            markers = _read_points(image.stack, {role: image.roles[role]}, self.pool, key)[role]
        return combine(markers, image.ranges[role])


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

"""An image as the model takes it: one volume per role, which can be brought to any scale."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product, repeat

import numpy as np

from cellweave.models.builtin.layout import STRIDE, kinds_shown
from cellweave.models.contrast import Range, contrast_range, normalise, to_bytes
from cellweave.models.noise import has_structure, is_smoothed_noise
from cellweave.padding import within_margins
from cellweave.regions import extent
from cellweave.resample import Placement, nearest, resample
from cellweave.threads import in_threads

_UNIT = STRIDE // 2  # of a grid's sides
_SLAB_VOXELS = 2**23  # that one thread resamples at a time


@dataclass(frozen=True)
class StainedVolume:
    """Normalised ZYX volumes by role, with their voxel size in µm."""

    channels: Mapping[str, np.ndarray]
    spacing: tuple[float, float, float]
    corner: tuple[int, ...] = (0, 0, 0)
    whole: tuple[int, ...] = ()
    """For a block that starts at `corner` of a larger image: that image's shape."""
    nuclei: np.ndarray | None = None
    """The user's own nuclei, as labels 1..N. The built-in model then finds one cell for each."""

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.channels.values())).shape

    def shows(self, kind: str) -> bool:
        """Tell whether the channels for a kind of object hold anything but noise."""
        if kind not in self._shown:
            self._shown[kind] = any(
                has_structure(image) and not is_smoothed_noise(image)
                for role, image in self.channels.items()
                if kind in kinds_shown([role])
            )
        return self._shown[kind]

    @cached_property
    def _shown(self) -> dict[str, bool]:
        return {}

    def grid(self, pixel: float) -> tuple[int, ...]:
        """Return the shape that the image has in cubic voxels of `pixel` µm. A 2D image stays one plane."""
        return tuple(count for count, _ in self._cuts(pixel))

    def placed(self, pixel: float) -> list[Placement]:
        """Return where that grid lies among the image's voxels."""
        return [placed for _, placed in self._cuts(pixel)]

    def _cuts(self, pixel: float) -> Iterator[tuple[int, Placement]]:
        """A block has whole strides of its image's grid, so the network sees the same."""
        sides = zip(self.whole or self.shape, self.spacing, self.corner, self.shape, strict=True)
        for old, step, start, length in sides:
            exact = old * step / pixel
            # The network sees cells at a border best if no padding follows, which is worth a little stretch.
            unit = _UNIT if exact > 3.5 * _UNIT else 1
            new = 1 if old == 1 else max(round(exact / unit) * unit, 1)
            stop = max((start + length) * new // old, 1)
            if _UNIT < stop < new:
                stop -= stop % _UNIT
            first = min(-(-start * new // (old * STRIDE)), (stop - 1) // STRIDE) * STRIDE
            yield stop - first, (old / new, first * old / new - start)

    def at(self, pixel: float) -> dict[str, np.ndarray]:
        """Return the network's bytes for each role, in cubic voxels of `pixel` µm."""
        grid, placed = self.grid(pixel), self.placed(pixel)
        levels = {role: np.empty(grid, np.uint8) for role in self.channels}
        depth = max(grid[0] * _SLAB_VOXELS // max(math.prod(grid), math.prod(self.shape)), 1)

        def fill(slab: tuple[str, int]) -> None:
            role, planes = slab[0], slice(slab[1], slab[1] + depth)
            levels[role][planes] = to_bytes(resample(self.channels[role], grid, placed=placed, planes=planes))

        in_threads(fill, product(levels, range(0, grid[0], depth)))
        return levels

    def labels_at(self, labels: np.ndarray, pixel: float) -> np.ndarray:
        """Return labels of the image on the grid of `at`."""
        return nearest(labels, self.grid(pixel), self.placed(pixel))

    def inside_margins(self) -> tuple[slice, ...] | None:
        """Return the window inside a whole image's blank margins, if it has any."""
        if self.whole not in ((), self.shape):
            return None
        window = within_margins(self.channels.values())
        return window if extent(window) != self.shape else None

    def part(self, window: tuple[slice, ...]) -> StainedVolume:
        """Return a part of the image; a slice's step leaves voxels out."""
        z, y, x = (size * (span.step or 1) for size, span in zip(self.spacing, window, strict=True))
        return StainedVolume({role: image[window] for role, image in self.channels.items()}, (z, y, x))


def combine(markers: Iterable[np.ndarray], ranges: Sequence[Range] = ()) -> np.ndarray:
    """Return one normalised volume for a role. Markers are scaled first, so that a dim one still counts.

    For a part of an image, give the `marker_ranges` of the whole.
    """
    scaled = map(normalise, markers, ranges or repeat(None))
    total, count = next(scaled), 1
    for marker in scaled:
        total += marker
        count += 1
    return total if count == 1 else normalise(total, ranges[-1] if ranges else None)


def marker_ranges(samples: Sequence[np.ndarray]) -> list[Range]:
    """Return the contrast of each marker and then of their sum, from their voxels at `sample_places`."""
    ranges = list(map(contrast_range, samples))
    return [*ranges, contrast_range(np.sum(list(map(normalise, samples, ranges)), axis=0))]

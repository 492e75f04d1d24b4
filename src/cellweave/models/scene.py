"""An image as the model takes it: one volume per role, which can be brought to any scale."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from cellweave.models.contrast import normalise, to_bytes
from cellweave.resample import resample
from cellweave.threads import in_threads


@dataclass(frozen=True)
class Scene:
    """Normalised ZYX volumes by role, with their voxel size in µm."""

    channels: Mapping[str, np.ndarray]
    spacing: tuple[float, float, float]

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.channels.values())).shape

    def grid(self, pixel: float) -> tuple[int, ...]:
        """Return the shape that the image has in cubic voxels of `pixel` µm. A 2D image stays one plane."""
        sides = zip(self.shape, self.spacing, strict=True)
        return tuple(1 if count == 1 else max(round(count * step / pixel), 1) for count, step in sides)

    def at(self, pixel: float) -> dict[str, np.ndarray]:
        """Return the network's bytes for each role, in cubic voxels of `pixel` µm."""
        resampled = in_threads(
            lambda image: to_bytes(resample(image, self.grid(pixel))), self.channels.values()
        )
        return dict(zip(self.channels, resampled, strict=True))

    def part(self, window: tuple[slice, ...]) -> "Scene":
        """Return a part of the image; a slice's step leaves voxels out."""
        z, y, x = (size * (span.step or 1) for size, span in zip(self.spacing, window, strict=True))
        return Scene({role: image[window] for role, image in self.channels.items()}, (z, y, x))


def combine(markers: Iterable[np.ndarray]) -> np.ndarray:
    """Return one normalised volume for a role. Markers are scaled first, so that a dim one still counts."""
    scaled = map(normalise, markers)
    total, count = next(scaled), 1
    for marker in scaled:
        total += marker
        count += 1
    return total if count == 1 else normalise(total)

"""What a 2D model is given, and what it says about itself."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Masks = Mapping[str, Any]
"""Under "cells" or "nuclei": NYX labels, with 0 for background and ids that hold within one plane."""


@dataclass(frozen=True)
class Planes:
    """A batch of planes with square pixels, at the model's scale. The model may write to them."""

    channels: Mapping[str, np.ndarray]
    """NYX float32 under those of "nucleus", "membrane" and "cytoplasm" that the image has."""
    kinds: Sequence[str]
    """What to find: "cells", "nuclei" or both."""
    pixel_size: float
    diameters: Mapping[str, float]
    """The typical width of each kind, in these pixels."""
    view: str = "xy"
    indices: Sequence[int] = (0,)
    """Where each plane lies along the axis that the view leaves out."""
    samples: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Voxels from all over each channel, for a model that takes raw intensities."""

    def showing(self, kind: str) -> np.ndarray:
        """Return the one channel that shows a kind of object."""
        return showing(self.channels, kind)

    def stacked(self, *kinds: str, axis: int = -1) -> np.ndarray:
        """Return the channels that show these kinds, along a new axis."""
        return np.stack([self.showing(kind) for kind in kinds], axis)


@dataclass(frozen=True)
class PlaneModel:
    """A 2D model. With neither `pixel_size` nor `widths`, it gets planes at the image's own scale."""

    run: Callable[[Planes], Masks]
    kinds: Sequence[str] = ("cells", "nuclei")
    """What it can find."""
    one_kind: bool = False
    """It was trained for one kind only, and the channels that are named tell which."""
    pixel_size: float | None = None
    """The pixel size in µm that it was trained for."""
    widths: Mapping[str, float] = field(default_factory=dict)
    """Or how many pixels wide it likes each kind of object to be."""
    percentiles: tuple[float, float] | None = (1, 99.8)
    """Those of the whole stack that become 0 and 1. None gives raw intensities."""
    least_side: int = 32
    """Smaller planes are padded."""
    equalises: bool = False
    """It stretches the contrast of each plane itself, so it must not see planes of mere noise."""
    record: Mapping[str, Any] = field(default_factory=dict)
    """What run.json should say of it, such as its version and weights."""


def showing(channels: Mapping[str, np.ndarray], kind: str) -> np.ndarray:
    """Return the nucleus channel, or the brighter of membrane and cytoplasm; zeros if there is none."""
    roles = ("nucleus",) if kind == "nuclei" else ("membrane", "cytoplasm")
    present = [channels[role] for role in roles if role in channels]
    return np.max(present, axis=0) if present else np.zeros_like(next(iter(channels.values())))


def hash_weights(arrays: Any) -> str:
    """Return the SHA-256 of a network's weights, given as arrays, or as the path of their file."""
    digest = hashlib.sha256()
    if isinstance(arrays, Path):
        with arrays.open("rb") as file:
            while chunk := file.read(2**20):
                digest.update(chunk)
    else:
        for array in arrays:
            digest.update(array.tobytes())
    return digest.hexdigest()

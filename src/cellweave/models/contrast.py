"""Contrast, set once per stack and channel.

It spans the 1st to the 99.8th percentile of the voxels that are not padding. If the top of that range is only
noise around a few objects, their brightness is used instead. A small, very bright speck does not count.
"""

from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np

from cellweave.padding import padding_value

_SAMPLE = 2_000_000
_SPECK = 8  # times as bright as the objects
CEILING = 4.0  # times full brightness; anything brighter is clipped
_FLOOR = np.float32(-0.1)  # padding would otherwise darken its neighbours when the image is resampled
_COMPRESSION = 8.0
_STEPS = np.linspace(0, CEILING, 8192)
_CURVE = np.round(255 * np.log1p(_COMPRESSION * _STEPS) / np.log1p(_COMPRESSION * CEILING)).astype(np.uint8)
_RUN = 8  # voxels of a row that are sampled together, so that noise can be told from structure


class Range(NamedTuple):
    """The intensities of dark and of full brightness, and the value of any padding with what replaces it."""

    dark: float
    bright: float
    padding: float | None = None
    background: float = 0


def sample_places(size: int) -> np.ndarray:
    """Return the flat indices of the voxels that decide the contrast of an image with `size` voxels."""
    if size <= _SAMPLE:
        return np.arange(size)
    starts = np.sort(np.random.default_rng(0).integers(size - _RUN, size=_SAMPLE // _RUN))
    return (starts[:, None] + np.arange(_RUN)).ravel()


def real_values(image: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Return the voxels at `sample_places`, less any padding, and the padding's value."""
    values = image.ravel()
    if values.size > _SAMPLE:
        values = values[sample_places(values.size)]
    padding = padding_value(values)
    return values if padding is None else values[values != padding], padding


def contrast_range(image: np.ndarray) -> Range:
    """Return the intensities that count as dark and as full brightness."""
    values, padding = real_values(image)
    # What was masked was mostly background, so it still counts among the voxels below the bright end.
    tops = 100 - np.array([4, 2, 1, 0.5, 0.2]) * min(min(image.size, _SAMPLE) / len(values), 8)
    dark, below, middle, *upper, bright = np.percentile(values, (1, 16, 50, *tops)).tolist()
    # Dead pixels, and the blended rim of any padding, lie far below the background's noise.
    dark = max(dark, below - 4 * (middle - below)) if middle > below else dark
    noise_top = middle + 6 * (middle - below)
    if bright <= noise_top:
        # The bright end may be mere noise around a few objects in a wide, empty field.
        objects = values[values > 2 * noise_top - middle]
        if objects.size >= 20:
            bright = float(np.percentile(objects, 75))
    # A speck lies far above the brightness at which the other objects level off.
    for lower, top in pairwise(upper):
        levels_off = top - middle < 1.6 * (lower - middle)
        if (
            levels_off
            and bright - middle > _SPECK * (top - middle)
            and _holds_objects(values, dark, middle, top)
        ):
            bright = dark + 1.5 * (top - dark)
    return Range(dark, bright if bright > dark else dark + 1, padding, below)


def _holds_objects(values: np.ndarray, dark: float, middle: float, top: float) -> bool:
    """Tell whether the values up to `top` show objects: a bright minority, whose neighbours are alike."""
    is_dim = values <= top
    pairs = np.stack([values[:-1], values[1:]])[:, is_dim[:-1] & is_dim[1:]].astype(np.float32)
    variance, covariance = np.cov(pairs)[0]
    return top - middle > 1.7 * (middle - dark) and covariance > 0.3 * variance


def normalise(image: np.ndarray, limits: Range | None = None) -> np.ndarray:
    """Return float32 intensities with 0 for dark and 1 for full brightness."""
    dark, bright, padding, background = limits or contrast_range(image)
    scaled = image.astype(np.float32)
    if padding is not None:  # black surroundings would make the network draw tighter outlines
        scaled[image == padding] = background
    scaled -= np.float32(dark)
    scaled /= np.float32(bright - dark)
    return np.maximum(scaled, _FLOOR, out=scaled)


def to_bytes(normalised: np.ndarray) -> np.ndarray:
    """Return the network's 8-bit input: a logarithmic scale, on which dim and bright cells look alike."""
    return _look_up(normalised.ravel(), _CURVE, np.float32(1 / _STEPS[1])).reshape(normalised.shape)


def from_bytes(levels: np.ndarray) -> np.ndarray:
    """Undo `to_bytes`."""
    return (np.expm1(levels / 255 * np.log1p(_COMPRESSION * CEILING)) / _COMPRESSION).astype(np.float32)


@numba.njit(cache=True, nogil=True)
def _look_up(values: np.ndarray, table: np.ndarray, scale: np.float32) -> np.ndarray:
    out = np.empty(len(values), np.uint8)
    for i in range(len(values)):
        out[i] = table[int(min(max(values[i] * scale + 0.5, 0), len(table) - 1))]
    return out

"""Contrast, set once per stack and channel."""

import numba
import numpy as np

_SAMPLE = 2_000_000
_CEILING = 4.0  # times full brightness; anything brighter is clipped
_COMPRESSION = 8.0

Range = tuple[float, float]


def sample_places(size: int) -> np.ndarray:
    """Return the flat indices of the voxels that decide the contrast of an image with `size` voxels."""
    if size <= _SAMPLE:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).integers(size, size=_SAMPLE))


def contrast_range(image: np.ndarray) -> Range:
    """Return the intensities that count as dark and as full brightness."""
    flat = image.ravel()
    if flat.size > _SAMPLE:
        flat = flat[sample_places(flat.size)]
    dark, below, middle, bright = np.percentile(flat, (1, 16, 50, 99.8)).tolist()
    noise_top = middle + 6 * (middle - below)
    if bright <= noise_top:
        # The bright end may be mere noise around a few objects in a wide, empty field.
        objects = flat[flat > 2 * noise_top - middle]
        if objects.size >= 20:
            bright = float(np.percentile(objects, 75))
    return dark, bright if bright > dark else dark + 1


def normalise(image: np.ndarray, limits: Range | None = None) -> np.ndarray:
    """Return float32 intensities with 0 for dark and 1 for full brightness."""
    dark, bright = limits or contrast_range(image)
    scaled = image.astype(np.float32)
    scaled -= np.float32(dark)
    scaled /= np.float32(bright - dark)
    return scaled


def to_bytes(normalised: np.ndarray) -> np.ndarray:
    """Return the network's 8-bit input: a logarithmic scale, on which dim and bright cells look alike."""
    steps = np.linspace(0, _CEILING, 8192)
    curve = np.log1p(_COMPRESSION * steps) / np.log1p(_COMPRESSION * _CEILING)
    table = np.round(255 * curve).astype(np.uint8)
    return _look_up(normalised.ravel(), table, np.float32(1 / steps[1])).reshape(normalised.shape)


def from_bytes(levels: np.ndarray) -> np.ndarray:
    """Undo `to_bytes`."""
    return (np.expm1(levels / 255 * np.log1p(_COMPRESSION * _CEILING)) / _COMPRESSION).astype(np.float32)


@numba.njit(cache=True, nogil=True)
def _look_up(values: np.ndarray, table: np.ndarray, scale: np.float32) -> np.ndarray:
    out = np.empty(len(values), np.uint8)
    for i in range(len(values)):
        out[i] = table[int(min(max(values[i] * scale + 0.5, 0), len(table) - 1))]
    return out

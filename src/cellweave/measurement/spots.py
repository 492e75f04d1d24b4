"""Finding spots, such as foci or FISH signals, with a threshold that follows from the noise.

A spot is a peak of the smoothed channel that stands above a ring around it in every direction, which the
edge of a cell or a fibre does not. The noise is measured in each tile, as it depends on brightness there.
"""

import math
from collections.abc import Callable
from functools import partial

import numba
import numpy as np
import pandas as pd
from scipy import ndimage, special

from cellweave.lazy import MapTasks, Volume, grid
from cellweave.regions import extent, grown, within
from cellweave.stack import Region

TILE = (64, 384, 384)
SPOT_SIZE_UM = 0.3

_LEAST_SNR, _FALSE_SHARE = 4.0, 0.005
_RING_SIGMAS, _DIRECTIONS, _NOISE_SAMPLES, _LEAST_PER_LEVEL = 3.75, 16, 100_000, 400
_HOT = 3  # light spreads over more than a pixel, so a spot's neighbours get over a quarter of it
_COLUMNS = ["z", "y", "x", "intensity", "contrast", "snr"]


def find_spots(
    channel: Volume,
    box: Region,
    spacing: np.ndarray,
    size_um: float | None,
    least_contrast: float | None,
    run: MapTasks,
    progress: Callable[[float], None],
) -> tuple[pd.DataFrame, float]:
    """Return the spots in a box of a channel, and the least signal-to-noise ratio that was accepted.

    `size_um` is their width at half height, in the plane.
    """
    sigma_um = (size_um or SPOT_SIZE_UM) / 2.355
    sigma_um = max(sigma_um, (0.8 if size_um else 1.2) * spacing[1:].min())
    sigmas = (sigma_um * np.array([1.5, 1, 1]) / spacing).clip(0.5) * [len(channel) > 1, 1, 1]
    sides = [math.ceil(side / math.ceil(side / most)) for side, most in zip(extent(box), TILE, strict=True)]
    parts = [
        tuple(slice(at.start + span.start, at.start + span.stop) for at, span in zip(box, part, strict=True))
        for part in grid(extent(box), sides)
    ]
    found = np.vstack(run(partial(_find_in_tile, channel, sigmas), parts, progress))
    spots = pd.DataFrame(found[np.lexsort(found[:, 2::-1].T)], columns=_COLUMNS)
    threshold = _threshold(spots["snr"].to_numpy(), math.prod(extent(box)))
    is_kept = (spots["snr"] >= threshold) & (spots["contrast"] >= (least_contrast or 0))
    for at, (axis, side) in enumerate(zip("zyx", spacing, strict=True), 3):
        spots.insert(at, f"{axis}_um", spots[axis] * side)
    return spots[is_kept].reset_index(drop=True), threshold


def _threshold(snr: np.ndarray, voxels: int) -> float:
    """Return the lowest ratio above which noise should make under _FALSE_SHARE of the spots.

    This is the rule of Benjamini and Hochberg. Where there are no spots, noise then rarely makes any.
    """
    ranks = np.arange(1, max(len(snr), 1) + 1)
    needed = (-special.ndtri((_FALSE_SHARE * ranks / voxels).clip(max=0.5))).clip(_LEAST_SNR)
    passing = np.flatnonzero(np.sort(snr)[::-1] >= needed[: len(snr)])
    return float(needed[passing.max(initial=0)])


def _find_in_tile(channel: Volume, sigmas: np.ndarray, tile: Region) -> np.ndarray:
    reach = np.rint((_RING_SIGMAS * sigmas).clip(3)).astype(int)
    seen = grown(tile, (reach + np.ceil(4 * sigmas).astype(int)).tolist(), channel.shape)
    raw = channel[seen].astype(np.float32)
    if min(raw.shape[1:]) < 3 or raw.min() == raw.max():
        return np.empty((0, len(_COLUMNS)))
    _mend_hot_pixels(raw)
    smooth = ndimage.gaussian_filter(raw, sigmas)
    turns = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
    circle = np.column_stack([np.sin(turns), np.cos(turns)]) * (_RING_SIGMAS * sigmas[1:]).clip(3)
    ring, inner = np.rint(circle).astype(int), np.rint(circle / 2).astype(int)
    # Row i holds the weights that smoothing gives along an axis at position i.
    weights = [
        ndimage.gaussian_filter(np.eye(side), (0, s)) for side, s in zip(raw.shape, sigmas, strict=True)
    ]
    gains = [np.linalg.norm(rows, axis=1) for rows in weights]
    white = math.prod(gain[len(gain) // 2] for gain in gains)
    floor = max(0.3 * (channel.dtype.kind != "f"), 1e-4 * float(np.ptp(raw)))  # that of rounding
    noise_at = _noise_model(raw, smooth, ring, white, floor)

    peaks = _peaks(smooth, np.array([(span.start, span.stop) for span in within(tile, seen)]))
    height = smooth[*peaks.T]
    base, level, _ = _rings(smooth, peaks, ring, reach[0]).T
    # Smoothing averages fewer voxels near the image's border.
    border = math.prod(gain[at] for gain, at in zip(gains, peaks.T, strict=True)) / white
    noise = noise_at((height + base) / 2) * border
    chosen = height - base >= _LEAST_SNR * noise
    peaks, height, base, level, noise = (one[chosen] for one in (peaks, height, base, level, noise))

    own = math.prod(rows.diagonal()[at] for rows, at in zip(weights, peaks.T, strict=True))
    snr = (height - base - own * _spikes(raw, peaks)) / noise
    # A small nucleus also stands above its ring, but is flat on top.
    is_pointed = height - _rings(smooth, peaks, inner, 0)[:, 1] + 2 * noise > 0.3 * (height - level)
    places = peaks + _offsets(smooth, peaks) + [span.start for span in seen]
    return np.column_stack([places, raw[*peaks.T], height - base, snr])[is_pointed & (snr >= _LEAST_SNR)]


def _noise_model(
    raw: np.ndarray, smooth: np.ndarray, ring: np.ndarray, white: float, floor: float
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the standard deviation of the smoothed noise, as a function of the brightness."""
    shape = (len(raw), raw.shape[1] - 1, raw.shape[2] - 1)
    count = min(_NOISE_SAMPLES, math.prod(shape))
    z, y, x = np.unravel_index(
        np.sort(np.random.default_rng(0).choice(math.prod(shape), count, False)), shape
    )
    # This difference over four pixels is as noisy as one, and blind to slopes and most edges.
    squares = ((raw[z, y, x] - raw[z, y + 1, x] - raw[z, y, x + 1] + raw[z, y + 1, x + 1]) / 2.0) ** 2
    brightness = smooth[z, y, x]
    order, groups = np.argsort(brightness), []
    while len(order):  # ever smaller groups towards the bright end, where voxels are few
        size = max(min(len(order) // 2, count // 8), _LEAST_PER_LEVEL)
        size = size if len(order) >= size + _LEAST_PER_LEVEL else len(order)
        groups.append(order[:size])
        order = order[size:]
    levels = np.array([brightness[group].mean(dtype=float) for group in groups])
    variances = np.array(
        [squares[g].clip(max=np.quantile(squares[g], 0.995)).mean(dtype=float) for g in groups]
    )
    middle = min(4, len(levels) - 1)
    slope = max(variances[-1] - variances[middle], 0) / ((levels[-1] - levels[middle]) or np.inf)

    def of_pixels(level: np.ndarray) -> np.ndarray:
        variance = np.interp(level, levels, variances) + slope * (level - levels[-1]).clip(0)
        return np.sqrt(variance).clip(floor)

    # Noise that neighbouring pixels share, as after deconvolution, is smoothed away less than white noise.
    points = np.column_stack([z, y, x])[:: count // 20_000 + 1]
    _, level, spread = _rings(smooth, points, ring, 0).T
    noise = of_pixels(level)
    unevenness, residuals = spread / noise, (smooth[*points.T] - level) / noise
    is_noisy = noise > floor
    if is_noisy.sum() >= _LEAST_PER_LEVEL:
        flat = residuals[is_noisy & (unevenness <= np.quantile(unevenness[is_noisy], 0.25))]
        white = max(white, 1.483 * np.median(np.abs(flat - np.median(flat))) / 1.04)  # the ring adds 4%
    return lambda level: white * of_pixels(level)


@numba.njit(cache=True, nogil=True)
def _mend_hot_pixels(raw: np.ndarray) -> None:
    """Lower each pixel that is far above those beside it, while they are hardly above the next ones."""
    depth, height, width = raw.shape
    for z in range(depth):
        plane = raw[z]
        for y in range(height):
            before, after = abs(y - 1), height - 1 - abs(height - 2 - y)
            for x in range(width):
                left, right = abs(x - 1), width - 1 - abs(width - 2 - x)
                sides = plane[before, x], plane[after, x], plane[y, left], plane[y, right]
                high, spike = max(sides), plane[y, x] - max(sides)
                if spike > _HOT * (high - min(sides)):
                    low = plane[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3].min()
                    if spike > _HOT * (high - low) > 0:
                        plane[y, x] = high


@numba.njit(cache=True, nogil=True)
def _peaks(smooth: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return the voxels within some spans that are above their 26 neighbours. Of equals, the first is."""
    depth, height, width = smooth.shape
    found, count = np.empty((smooth.size // 4 + height + width, 3), np.int64), 0
    for z in range(spans[0, 0], spans[0, 1]):
        for y in range(spans[1, 0], spans[1, 1]):
            row, before, after = smooth[z, y], smooth[z, max(y - 1, 0)], smooth[z, min(y + 1, height - 1)]
            for x in range(spans[2, 0], spans[2, 1]):
                value = row[x]
                if value < max(row[max(x - 1, 0)], row[min(x + 1, width - 1)], before[x], after[x]):
                    continue
                is_peak = True
                for k in range(max(z - 1, 0), min(z + 2, depth)):
                    for j in range(max(y - 1, 0), min(y + 2, height)):
                        for i in range(max(x - 1, 0), min(x + 2, width)):
                            other = smooth[k, j, i]
                            is_peak &= other < value or (other == value and (k, j, i) >= (z, y, x))
                if is_peak and count < len(found):
                    found[count, 0], found[count, 1], found[count, 2] = z, y, x
                    count += 1
    return found[:count].copy()


def _rings(smooth: np.ndarray, points: np.ndarray, ring: np.ndarray, reach_z: int) -> np.ndarray:
    """Return for each point the level that it must stand above, and the mean and SD of a ring around it.

    That level is the ring's upper quartile or, if that is higher, that of a line through the point.
    """
    z, at, last = points[:, 0], points[:, None, 1:], np.array(smooth.shape[1:]) - 1
    around = at + ring
    around = np.where((around < 0) | (around > last), at - ring, around).clip(0, last)
    values = smooth[z[:, None], around[..., 0], around[..., 1]]
    lines = np.minimum(*np.hsplit(values, 2)).max(axis=1)
    base = np.maximum(np.sort(values, axis=1)[:, 3 * _DIRECTIONS // 4 - 1], lines)
    if reach_z:
        own = np.flatnonzero((z >= reach_z) & (z < len(smooth) - reach_z))
        ends = (smooth[z[own] + step, *points[own, 1:].T] for step in (-reach_z, reach_z))
        base[own] = np.maximum(base[own], np.minimum(*ends))
    return np.column_stack([base, values.mean(axis=1), values.std(axis=1)])


def _beside(volume: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the values before and after some points, by side, axis and point. Mirrored at the border."""
    last = np.array(volume.shape) - 1
    moved = np.abs(points + np.multiply.outer([-1, 1], np.eye(3, dtype=int))[:, :, None])
    return volume[*np.moveaxis((last - np.abs(last - moved)).clip(0), -1, 0)]


def _spikes(raw: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return how far each peak's pixel is above all beside it, as a hot pixel or a stray photon is."""
    return (raw[*peaks.T] - _beside(raw, peaks)[:, 1:].max(axis=(0, 1))).clip(0)


def _offsets(smooth: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return where within its voxel each peak lies, by a parabola along each axis."""
    before, after = _beside(smooth, peaks)
    bend = 2 * smooth[*peaks.T] - before - after
    return ((after - before) / (2 * np.where(bend > 0, bend, np.inf))).clip(-0.49, 0.49).T

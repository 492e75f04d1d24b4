"""Two searches for spots, tile by tile, and the threshold for what they find.

Most spots are peaks that stand above their surroundings in every direction, which the edge of a cell or a
fibre does not. A faint spot on such an edge is no peak, and is found by a fit of the spot and the edge.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import ndimage, special
from scipy.spatial import KDTree

from cellweave.lazy import MapTasks, Volume, grid
from cellweave.measurement.spots.fitting import PATCH_SIGMAS, fit_spots
from cellweave.measurement.spots.noise import Noise, measure_noise, mend_hot_pixels
from cellweave.measurement.spots.peaks import around, beside, local_maxima, refined
from cellweave.regions import extent, grown, within
from cellweave.stack import Region

TILE = (64, 384, 384)
SPOT_SIZE_UM = 0.3

_LEAST_SNR, _FALSE_SHARE = 4.0, 0.005
_RING_SIGMAS, _APART_SIGMAS, _WIDER = 3.75, 2.2, 1.33
_WORTH_A_FIT = 1.4  # times the smoothed noise, which is about three times that of the band
_ARMS = 0.5  # how much brighter than its arms a junction may be, as a share of all but the brightest arm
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
    found = _without_repeats(found, sigmas)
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


def _without_repeats(found: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Of two findings of one spot, keep the clearer."""
    found = found[np.argsort(-found[:, -1], kind="stable")]
    pairs = KDTree(found[:, :3] / sigmas.clip(0.9)).query_pairs(_APART_SIGMAS, output_type="ndarray")
    return np.delete(found, pairs.max(axis=1), axis=0)


@dataclass(frozen=True)
class _Tile:
    raw: np.ndarray
    planes: np.ndarray
    """Smoothed along z only."""
    smooth: np.ndarray
    sigmas: np.ndarray
    weights: list[np.ndarray]
    """By axis, a row for each position with the weights that smoothing gives there."""
    noise: Noise

    def border(self, points: np.ndarray) -> np.ndarray:
        """Return how many times noisier some points are, as smoothing averages fewer voxels at a border."""
        gains = (np.linalg.norm(rows, axis=1) for rows in self.weights)
        return np.prod([gain[at] / gain[len(gain) // 2] for gain, at in zip(gains, points.T, strict=True)], 0)

    def noise_of(self, points: np.ndarray, level: np.ndarray) -> np.ndarray:
        return self.noise.smoothed * self.noise.at(level) * self.border(points)

    def spikes(self, points: np.ndarray) -> np.ndarray:
        """Return what a pixel above all beside it, such as a stray photon, adds to `smooth` there."""
        own = np.prod([rows.diagonal()[at] for rows, at in zip(self.weights, points.T, strict=True)], 0)
        return own * (self.raw[*points.T] - beside(self.raw, points)[:, 1:].max(axis=(0, 1))).clip(0)

    def rays(self, points: np.ndarray) -> np.ndarray:
        """Return the lowest level in each direction. An edge or a fibre keeps it up; another spot doesn't."""
        radii = _radii(self.sigmas)[1:]
        return np.minimum.reduce([around(self.smooth, points, way * radii) for way in (0.5, 1, 1.4)])

    def above_and_below(self, volume: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the level of a line along z through each point, or -inf where the stack ends too soon."""
        reach, (z, y, x) = round(_radii(self.sigmas)[0]), points.T
        ends = (volume[(z + step).clip(0, len(volume) - 1), y, x] for step in (-reach, reach))
        return np.where((z >= reach) & (z < len(volume) - reach), np.minimum(*ends), -np.inf)


def _radii(sigmas: np.ndarray) -> np.ndarray:
    return (_RING_SIGMAS * sigmas).clip(3)


def _find_in_tile(channel: Volume, sigmas: np.ndarray, part: Region) -> np.ndarray:
    margins = np.ceil(np.maximum(_radii(sigmas), PATCH_SIGMAS * sigmas) + 4 * sigmas).astype(int)
    seen = grown(part, margins.tolist(), channel.shape)
    raw = channel[seen].astype(np.float32)
    if min(raw.shape[1:]) < 3 or raw.min() == raw.max():
        return np.empty((0, len(_COLUMNS)))
    mend_hot_pixels(raw)
    planes = ndimage.gaussian_filter(raw, sigmas * [1, 0, 0])
    smooth = ndimage.gaussian_filter(planes, sigmas * [0, 1, 1])
    weights = [
        ndimage.gaussian_filter(np.eye(side), (0, s)) for side, s in zip(raw.shape, sigmas, strict=True)
    ]
    along_z, *kernels = (np.trim_zeros(rows[len(rows) // 2]) for rows in weights)
    rounding = max(0.3 * (channel.dtype.kind != "f"), 1e-4 * float(np.ptp(raw)))
    noise = measure_noise(planes, smooth, kernels, _radii(sigmas)[1:], rounding * math.hypot(*along_z))
    tile = _Tile(raw, planes, smooth, sigmas, weights, noise)
    spans = np.array([(span.start, span.stop) for span in within(part, seen)])
    found = np.vstack([_free_spots(tile, spans), _spots_on_edges(tile, spans)])
    found[:, :3] += [span.start for span in seen]
    return found[found[:, -1] >= _LEAST_SNR]


def _free_spots(tile: _Tile, spans: np.ndarray) -> np.ndarray:
    """Return the peaks that stand above a ring around them."""
    smooth, radii = tile.smooth, _radii(tile.sigmas)[1:]
    peaks = local_maxima(smooth, spans)
    height, ring = smooth[*peaks.T], around(smooth, peaks, radii)
    is_high = height - ring.mean(axis=1) >= _LEAST_SNR * tile.noise_of(peaks, ring.mean(axis=1))
    peaks, height, ring = peaks[is_high], height[is_high], ring[is_high]
    inner, rays = around(smooth, peaks, radii / 2), tile.rays(peaks)
    base = np.maximum.reduce([rays.max(axis=1), np.median(ring, axis=1), tile.above_and_below(smooth, peaks)])
    contrast, noise = height - base, tile.noise_of(peaks, (height + base) / 2)
    # A small nucleus also stands above its ring, but is flat on top.
    is_pointed = height - inner.mean(axis=1) + 2 * noise > 0.3 * (height - ring.mean(axis=1))
    snr = (contrast - tile.spikes(peaks)) / noise
    found = np.column_stack([refined(smooth, peaks), tile.raw[*peaks.T], contrast, snr])
    return found[is_pointed & ~_is_junction(rays, contrast, noise)]


def _is_junction(rays: np.ndarray, contrast: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Membranes and fibres add up where they meet. Around such a place, the level rises once for each."""
    rises = np.abs(rays - np.roll(rays, 1, axis=1)).sum(axis=1) / 2
    return contrast < _ARMS * (rises - np.ptp(rays, axis=1) - 3 * noise)


def _spots_on_edges(tile: _Tile, spans: np.ndarray) -> np.ndarray:
    """Return the peaks of a band-pass filter at which a spot explains what an edge alone does not."""
    band = tile.smooth - ndimage.gaussian_filter(tile.smooth, _WIDER * tile.sigmas * [0, 1, 1])
    peaks = local_maxima(band, spans)
    # An edge that is mirrored at the image's border has a corner there, which looks like a spot.
    clear = np.minimum(peaks, np.subtract(band.shape, 1) - peaks)[:, 1:] >= 2 * tile.sigmas[1:]
    peaks = peaks[clear.all(axis=1)]
    height = band[*peaks.T] - tile.above_and_below(band, peaks).clip(0) - tile.spikes(peaks)
    peaks = peaks[height > _WORTH_A_FIT * tile.noise_of(peaks, tile.smooth[*peaks.T])]
    contrast, evidence = fit_spots(tile.planes, peaks, tile.sigmas[1:], tile.noise)
    level = tile.smooth[*peaks.T] - contrast / 2
    snr = evidence / (tile.noise.at(level) * tile.border(peaks))
    snr *= 1 - (tile.spikes(peaks) / contrast.clip(1e-30)).clip(max=1)
    found = np.column_stack([refined(band, peaks), tile.raw[*peaks.T], contrast, snr])
    # The fit takes a part of a junction's arms for the spot.
    return found[~_is_junction(tile.rays(peaks), contrast / 2, tile.noise_of(peaks, level))]

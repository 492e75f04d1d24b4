"""Moving intensities and labels between grids that cover the same space."""

from collections.abc import Sequence

import numba
import numpy as np

from cellweave.threads import in_threads

Placement = tuple[float, float]
"""Along one axis, in old pixels: the size of a new pixel, and where the first one starts."""


def resample(
    image: np.ndarray,
    shape: Sequence[int],
    blur: Sequence[float] = (0, 0, 0),
    placed: Sequence[Placement] = (),
    planes: slice = slice(None),
) -> np.ndarray:
    """Return a ZYX image as float32 on a grid of `shape`.

    Enlarging is linear and shrinking averages. An axis with a `blur` (a sigma, in pixels of `image`)
    is sampled through that Gaussian instead. The new grid covers the old, unless it is `placed`.
    For some of the new grid's `planes`, only those that they need are taken from `image`.
    """
    placed = placed or _covering(image.shape, shape)
    taps = {
        axis: _taps(old, new, placed[axis], blur[axis])
        for axis, (old, new) in enumerate(zip(image.shape, shape, strict=True))
        if new != old or placed[axis] != (1, 0) or blur[axis]
    }
    # Shrinking first keeps the intermediate arrays small.
    order = sorted(taps, key=lambda axis: (shape[axis] > image.shape[axis], axis))
    if 0 in taps:
        index, weight = (part[planes] for part in taps[0])
        planes, taps[0] = slice(int(index.min()), int(index.max()) + 1), (index - index.min(), weight)
    image = image[planes, :, :]
    for axis in order:
        before, length, after = image.shape[:axis], image.shape[axis], image.shape[axis + 1 :]
        lines = np.ascontiguousarray(image, np.float32).reshape(int(np.prod(before)), length, -1)
        image = _filter(lines, *taps[axis]).reshape(*before, -1, *after)
    return image.astype(np.float32, copy=False)


def nearest(labels: np.ndarray, shape: Sequence[int], placed: Sequence[Placement] = ()) -> np.ndarray:
    """Return labels on a grid of `shape`, each voxel taking the label at its centre."""
    for axis, (old, new) in enumerate(zip(labels.shape, shape, strict=True)):
        if placed:
            labels = labels.take((_centres(new, *placed[axis]) + 0.5).astype(np.intp), axis, mode="clip")
        elif old != new:
            labels = labels.take(((np.arange(new) + 0.5) * old / new).astype(np.intp), axis)
    return labels


def _taps(old: int, new: int, placed: Placement, blur: float) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each new pixel, the old pixels that it mixes and their weights."""
    centre = _centres(new, *placed)[:, None]
    reach = max(3 * blur if blur else placed[0], 1)
    index = np.floor(centre) + np.arange(1 - np.ceil(reach), np.ceil(reach) + 1)
    offset = np.abs(index - centre)
    weight = np.exp(-0.5 * (offset / max(blur, 0.2)) ** 2) if blur else np.maximum(1 - offset / reach, 0)
    weight /= weight.sum(axis=1, keepdims=True)
    return index.clip(0, old - 1).astype(np.uint32), weight.astype(np.float32)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _filter(lines: np.ndarray, index: np.ndarray, weight: np.ndarray) -> np.ndarray:
    out = np.zeros((lines.shape[0], len(index), lines.shape[2]), np.float32)
    for a in range(lines.shape[0]):
        for i in range(len(index)):
            if lines.shape[2] == 1:
                total = np.float32(0)
                for k in range(index.shape[1]):
                    total += weight[i, k] * lines[a, index[i, k], 0]
                out[a, i, 0] = total
                continue
            for k in range(index.shape[1]):
                source, share = index[i, k], weight[i, k]
                for b in range(lines.shape[2]):
                    out[a, i, b] += share * lines[a, source, b]
    return out


def resample_labels(
    labels: np.ndarray, inside: np.ndarray, shape: Sequence[int], placed: Sequence[Placement] = ()
) -> np.ndarray:
    """Return uint32 labels on a grid of `shape`, with outlines that run smoothly between the old voxels.

    `inside` is the foreground's probability as bytes, which places the outer outlines.
    """
    out = np.empty(shape, np.uint32)
    places = [
        _centres(new, *at).clip(0, old - 1).astype(np.float32)
        for old, new, at in zip(labels.shape, shape, placed or _covering(labels.shape, shape), strict=True)
    ]
    inside = np.ascontiguousarray(inside)
    in_threads(
        lambda z: _weigh_corners(labels, inside, places[0][z], places[1], places[2], out[z]), range(len(out))
    )
    return out


def _covering(old: Sequence[int], new: Sequence[int]) -> list[Placement]:
    return [(before / after, 0) for before, after in zip(old, new, strict=True)]


def _centres(new: int, size: float, start: float) -> np.ndarray:
    """Return where the new pixels' centres lie, in old pixels."""
    return (np.arange(new) + 0.5) * size + start - 0.5


@numba.njit(cache=True, nogil=True, fastmath=True)
def _weigh_corners(
    labels: np.ndarray, inside: np.ndarray, z: float, ys: np.ndarray, xs: np.ndarray, out: np.ndarray
) -> None:
    """Give each voxel of a plane the label that weighs most among the eight old voxels around it."""
    near, weight = np.empty(8, np.uint32), np.empty(8, np.float32)
    zs = (int(z), min(int(z) + 1, len(labels) - 1))
    for row, y in enumerate(ys):
        rows, left, mixed = (int(y), min(int(y) + 1, labels.shape[1] - 1)), -1, False
        for column, x in enumerate(xs):
            columns = (int(x), min(int(x) + 1, labels.shape[2] - 1))
            if columns[0] != left:
                left, mixed = columns[0], False
                for k in range(8):
                    near[k] = labels[zs[k >> 2], rows[k >> 1 & 1], columns[k & 1]]
                    mixed |= near[k] != near[0]
            winner = near[0]
            if mixed:
                foreground = best = 0.0
                for k in range(8):
                    share = (
                        abs(1 - (k >> 2) - (z - zs[0]))
                        * abs(1 - (k >> 1 & 1) - (y - rows[0]))
                        * abs(1 - (k & 1) - (x - left))
                    )
                    level = inside[zs[k >> 2], rows[k >> 1 & 1], columns[k & 1]]
                    # Foreground without a label is an object that was left out.
                    foreground += share * level * (near[k] > 0 or level < 128)
                    weight[k] = share * (near[k] > 0)
                for k in range(8):
                    total = 0.0
                    for j in range(8):
                        total += weight[j] * (near[j] == near[k])
                    if total > best:
                        best, winner = total, near[k]
                winner *= foreground > 127.5
            out[row, column] = winner

"""Many training examples from one labelled image: turned, rescaled, and imaged a little worse."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from cellweave.labels.counts import sizes
from cellweave.labels.depth import typical_width
from cellweave.labels.pieces import split_pieces
from cellweave.learning.examples import Example, Truth
from cellweave.models.contrast import normalise, to_bytes
from cellweave.models.layout import WIDTH
from cellweave.models.maps import view_axes
from cellweave.resample import nearest, resample, resample_labels
from cellweave.simulate.fields import log_uniform, sometimes, texture


def make_variant(
    channels: dict[str, np.ndarray],
    truth: dict[str, np.ndarray],
    z_step: float,
    widths: tuple[float, float],
    rng: Generator,
) -> Example:
    """Return an example whose objects have a random width in the range `widths`.

    `channels` holds normalised images by role, `truth` their labels by kind, and `z_step` is in pixels.
    An object with a negative label may be wrong, and the network is told nothing about its voxels.
    """
    first = next(iter(truth.values()))
    flat = len(first) == 1
    cubic = np.multiply(first.shape, (z_step, 1, 1))
    width = np.nan_to_num(typical_width(nearest(first, cubic.round().astype(int).tolist())), nan=WIDTH)
    zoom = log_uniform(*widths, rng) / width * np.exp(rng.normal(0, 0.08, 3))
    shape = [1 if flat and axis == 0 else max(round(side), 1) for axis, side in enumerate(cubic * zoom)]
    grid = np.indices(first.shape[1:], np.float32)
    grid = ndimage.rotate(grid, sometimes(0.7, -45, 45, rng), (1, 2), False, order=1, mode="mirror")
    rows, columns = grid.round().astype(int)
    coarser = np.array([rng.choice([1, 1, 1, 2]), *[rng.choice([1, 1, 1, 1.5, 2])] * 2])
    sampled = np.ceil(first.shape / coarser).astype(int).tolist()
    image = {
        role: to_bytes(resample(_degrade(channel[:, rows, columns], sampled, width, z_step, rng), shape))
        for role, channel in channels.items()
    }
    objects = {kind: _zoom(labels[:, rows, columns], shape) for kind, labels in truth.items()}
    return Example(image, objects, [list(channels)], sorted(set(view_axes(shape))))


def _degrade(
    channel: np.ndarray, shape: list[int], width: float, z_step: float, rng: Generator
) -> np.ndarray:
    channel = channel * texture(channel.shape, width * rng.uniform(0.6, 3), sometimes(0.7, 0, 0.4, rng), rng)
    blur, haze = 0.3 + sometimes(0.5, 0, width / 14, rng), width * rng.uniform(0.2, 0.7)
    light = resample(channel, shape, (blur / z_step, blur, blur))
    if strength := sometimes(0.5, 0, 1.3, rng):
        light += np.float32(strength) * resample(channel, shape, (2 * haze / z_step, haze, haze))
    light += rng.standard_normal(shape, np.float32) * np.float32(sometimes(0.6, 0, 0.3, rng) ** 2)
    return normalise(light)


def _zoom(labels: np.ndarray, shape: list[int]) -> Truth:
    near = nearest(labels, shape)
    plain = np.abs(labels).astype(np.uint32, order="C")
    zoomed = resample_labels(plain, (plain > 0) * np.uint8(255), shape)
    source = split_pieces(zoomed)  # turning mirrors the corners, and so repeats objects
    size = sizes(zoomed)
    whole = size > 0.08 * np.bincount(source, size)[source]
    return Truth(zoomed * whole[zoomed], near >= 0 if (near < 0).any() else None)

"""What cameras and people do to an image before it reaches us."""

import numpy as np
from numpy.random import Generator

from cellweave.resample import resample
from cellweave.simulate.fields import smooth_noise, sometimes


def process(image: np.ndarray, width: float, restored: bool, rng: Generator) -> np.ndarray:
    """Return a stack with a random few of the usual faults and filters. Objects are `width` pixels wide.

    A `restored` one is always denoised or deconvolved.
    """
    shape = image.shape
    if rng.random() < 0.06:  # the shadows of a light sheet, or a scanner's lines
        lines = np.exp(smooth_noise((shape[0], shape[1], 1), rng.uniform(1, 4), rng) * rng.uniform(0.03, 0.2))
        image = image * lines
    if rng.random() < 0.06:  # the seam between two tiles of a mosaic
        image = (
            image * np.where(np.arange(shape[1]) < rng.integers(shape[1]), rng.uniform(0.6, 1.5), 1)[:, None]
        )
    if restored or rng.random() < 0.15:
        blur = rng.uniform(0.6, 0.8 + width / 20)
        image = resample(image, shape, (0, blur, blur))
        if rng.random() < 0.5:  # deconvolution sharpens, rings, and leaves a black background
            wide = resample(image, shape, (1, 2 * blur, 2 * blur))
            image = np.maximum(image + rng.uniform(0.5, 3) * (image - wide) - np.percentile(wide, 10), 0)
    if rng.random() < 0.08:  # a rolling ball
        image = np.maximum(image - rng.uniform(0.5, 1) * resample(image, shape, (0, width, width)), 0)
    if rng.random() < 0.08:
        image = np.maximum(image - np.percentile(image, rng.uniform(20, 60)), 0)
    if gamma := sometimes(0.1, 0.5, 1.5, rng):
        image = np.maximum(image, 0) ** gamma
    if rng.random() < 0.12:  # a saturated detector
        image = np.minimum(image, max(np.percentile(image, rng.uniform(85, 99.5)), 0.3 * image.max()))
    return image.astype(np.float32)


def mask_around(labels: np.ndarray, shape: tuple[int, ...], width: float, rng: Generator) -> np.ndarray:
    """Return, on a grid of `shape`, what someone would keep who cut the specimen out roughly."""
    coarse = resample(labels > 0, [side // 4 + 1 for side in labels.shape])
    near = resample(coarse, shape, np.array([rng.uniform(1, 3), 1, 1]) * width * rng.uniform(0.05, 0.25))
    return near * np.exp(0.5 * smooth_noise(shape, width / 3, rng)) > 0.03

"""Count simulated spots with `cellweave.measure`, and compare them with the truth.

python benchmarks/spots.py

The signal-to-noise ratio is a spot's height over the standard deviation of the noise at its peak.
"""

from itertools import product

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

import cellweave

SPACING, READ_NOISE = (0.3, 0.1, 0.1), 3
SCENES = ("flat", "dim", "bright", "nuclei", "steep edges", "hot pixels", "shared noise")
HARD_SCENES = ("bright nuclei", "membranes")  # many times as bright as the spots


def simulated(rng, shape, count, snr, sigmas, scene):
    """Return an image and its spots. `sigmas` are in voxels."""
    background = np.full(shape, {"dim": 2.0, "bright": 1000.0}.get(scene, 50.0))
    if scene == "steep edges":
        field = ndimage.gaussian_filter(rng.normal(size=shape), (4, 14, 14))
        background += 150 * ndimage.gaussian_filter(1.0 * (field > 0), (1.5, 2, 2))
    if scene in ("nuclei", "bright nuclei"):  # 5 µm wide, and as bright as their spots or far brighter
        offsets = (
            np.abs(at * size % 7 - 3.5) * (side > 1)
            for at, size, side in zip(np.ogrid[*map(slice, shape)], SPACING, shape, strict=True)
        )
        balls = ndimage.gaussian_filter(1.0 * (sum(at**2 for at in offsets) < 2.5**2), 1.5)
        background += (60 if scene == "nuclei" else 1000) * balls
    if scene == "membranes":  # of cells about 4 µm wide
        points = np.moveaxis(np.indices(shape), 0, -1) * SPACING
        seeds = rng.uniform(0, points[-1, -1, -1], (shape[1] * shape[2] // 1600 * (shape[0] // 13 + 1), 3))
        cells = KDTree(seeds).query(points)[1]
        walls = ndimage.maximum_filter(cells, 2) != ndimage.minimum_filter(cells, 2)
        background += 600 * ndimage.gaussian_filter(1.0 * walls, 1.3)
    signal, places = np.zeros(shape), rng.uniform(0, np.subtract(shape, 1), (count, 3))
    for place in places:
        box = tuple(
            slice(max(int(at - 4 * s), 0), min(int(at + 4 * s) + 2, side))
            for at, s, side in zip(place, sigmas, shape, strict=True)
        )
        variance = background[*np.rint(place).astype(int)] + READ_NOISE**2
        height = snr**2 / 2 + np.sqrt(snr**4 / 4 + snr**2 * variance)
        signal[box] += height * np.exp(
            -sum(((at - mid) / s) ** 2 for at, mid, s in zip(np.ogrid[box], place, sigmas, strict=True)) / 2
        )
    noise = rng.poisson(background + signal) - background - signal + rng.normal(0, READ_NOISE, shape)
    if scene == "shared noise":
        smooth = ndimage.gaussian_filter(noise, (0, 0.6, 0.6))
        noise = smooth * noise.std() / smooth.std()
    hot = 500 * (rng.random(shape[1:]) < 1e-3) * (scene == "hot pixels")
    return (100 + background + signal + noise + hot).round().astype(np.uint16), places


def found_in(image):
    result = cellweave.measure(np.ones(image.shape, np.uint8), image, voxel_size=SPACING, spots=0)
    return result.tables["spots"][["z", "y", "x"]].to_numpy()


def f1(found, places, sigmas):
    """A spot is right if it is within 2.5 widths (sigma) of a true one, which counts only once."""
    distances, nearest = KDTree(places / sigmas).query(found / sigmas)
    return 2 * len(np.unique(nearest[distances < 2.5])) / (len(found) + len(places))


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"{'':<22}{'F1 at sigma 0.9':>16}{'1.3':>7}{'2.0':>7}{'without spots':>15}")
    for scenes, shape in product((SCENES, HARD_SCENES), ((24, 256, 256), (1, 768, 768))):
        for scene in scenes:
            scores = []
            for sigma in (0.9, 1.3, 2.0):
                sigmas = np.array([0.9, 1, 1]) * sigma
                image, places = simulated(rng, shape, 200, 5, sigmas, scene)
                scores.append(f1(found_in(image), places, sigmas))
            false = sum(len(found_in(simulated(rng, shape, 0, 5, sigmas, scene)[0])) for _ in range(3))
            name = f"{'3D' if shape[0] > 1 else '2D'}, {scene}"
            print(f"{name:<22}{scores[0]:16.3f}{scores[1]:7.3f}{scores[2]:7.3f}{false:15}", flush=True)


if __name__ == "__main__":
    main()

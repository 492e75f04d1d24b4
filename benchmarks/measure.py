"""Time `cellweave.measure` against scikit-image's `regionprops_table`, and check that they agree.

python benchmarks/measure.py [linear]

"linear" compares time and memory at ten times the voxels and cells, with --expand and --spots.
"""

import sys
import time
import tracemalloc
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy.ndimage import distance_transform_edt
from skimage.measure import regionprops_table

import cellweave

SHAPE, CELLS, CHANNELS, SPACING = (64, 512, 512), 20_000, 8, (1.0, 0.5, 0.5)
STATS = {"mean": "mean", "median": "median", "sd": "std", "max": "max"}


def tissue() -> tuple[np.ndarray, np.ndarray]:
    """Return Voronoi cells that fill the volume, and channels of noise."""
    rng = np.random.default_rng(0)
    seeds = np.zeros(SHAPE, np.uint16)
    seeds.flat[rng.choice(seeds.size, CELLS, replace=False)] = np.arange(1, CELLS + 1)
    nearest = distance_transform_edt(seeds == 0, SPACING, return_distances=False, return_indices=True)
    return seeds[tuple(nearest)], rng.integers(0, 4096, (CHANNELS, *SHAPE), np.uint16)


def check(table, theirs) -> None:
    pairs = {"label": "label", "volume_um3": "area"}
    pairs |= {f"{axis}_um": f"centroid-{i}" for i, axis in enumerate("zyx")}
    pairs |= {f"{'zyx'[i % 3]}_{'start' if i < 3 else 'stop'}": f"bbox-{i}" for i in range(6)}
    pairs |= {f"cell_{a}_ch{i}": f"intensity_{b}-{i}" for i in range(CHANNELS) for a, b in STATS.items()}
    for ours, name in pairs.items():
        assert_allclose(table[ours], theirs[name], rtol=1e-9)
    # scikit-image takes a voxel for a point; cellweave adds the variance of a box.
    inertia = np.transpose([[theirs[f"inertia_tensor-{i}-{j}"] for j in range(3)] for i in range(3)])
    trace = np.trace(inertia, axis1=1, axis2=2)[:, None, None]
    moments = np.linalg.eigvalsh(trace / 2 * np.eye(3) - inertia + np.diag(np.square(SPACING)) / 12)
    axes = table[[f"semi_axis_{name}_um" for name in ("minor", "middle", "major")]]
    assert_allclose(axes, np.sqrt(5 * moments), rtol=1e-7)


def best_of_three(work):
    """Return the outcome, and the least seconds on the clock and of processor time over all threads."""
    times = []
    for _ in range(3):
        start = np.array([time.perf_counter(), time.process_time()])
        outcome = work()
        times.append([time.perf_counter(), time.process_time()] - start)
    return outcome, np.min(times, axis=0)


def main() -> None:
    labels, image = tissue()
    channels_last = np.ascontiguousarray(np.moveaxis(image, 0, -1))
    properties = [
        "label",
        "area",
        "centroid",
        "bbox",
        "inertia_tensor",
        "inertia_tensor_eigvals",
        *(f"intensity_{name}" for name in STATS.values()),
    ]
    table, ours = best_of_three(
        lambda: cellweave.measure(labels, image, axes="CZYX", voxel_size=SPACING).table
    )
    expected, theirs = best_of_three(
        lambda: regionprops_table(labels, channels_last, properties, spacing=SPACING)
    )
    check(table, expected)
    print(
        f"{len(table):,} cells, {CHANNELS} channels, {' x '.join(map(str, SHAPE))} voxels; the values agree"
    )
    print(f"{'':<20}{'clock':>8}{'processor':>12}")
    for name, row in {"cellweave.measure": ours, "regionprops_table": theirs, "ratio": theirs / ours}.items():
        print(f"{name:<20}{row[0]:8.2f}{row[1]:12.2f}")


def organoids(across: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nuclei of a row of organoids, and a channel with a spot in each."""
    rng = np.random.default_rng(0)
    z, y, x = np.ogrid[:48, :160, : 160 * across]
    row = (z // 8 * 10 + y // 16) * 10 * across + x // 16
    distance = np.hypot(np.hypot(2 * (z % 8 - 4), y % 16 - 8), x % 16 - 8)
    is_inside = np.hypot(y // 16 - 4.5, x % 160 // 16 - 4.5) < 4
    image = rng.poisson(50 + 150 * np.exp(-(distance**2) / 3.4))
    return ((row + 1) * (is_inside & (distance < 5))).astype(np.uint16), image.astype(np.uint16)


def linear() -> None:
    print(f"{'':<10}{'voxels':>12}{'objects':>9}{'processor s':>13}{'peak MB':>9}")
    for name, options in {"default": {}, "expand": {"expand": 2}, "spots": {"spots": 0}}.items():
        for across in (3, 30):
            labels, image = organoids(across)
            work = partial(cellweave.measure, labels, image, voxel_size=SPACING, **options)
            result, (_, seconds) = best_of_three(work)
            tracemalloc.start()
            work()
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(f"{name:<10}{labels.size:12,}{len(result.table):9,}{seconds:13.2f}{peak:9.0f}", flush=True)


if __name__ == "__main__":
    linear() if "linear" in sys.argv else main()

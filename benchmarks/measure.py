"""Time `cellweave.measure` against scikit-image's `regionprops_table`, and check that they agree.

python benchmarks/measure.py
"""

import time

import numpy as np
from numpy.testing import assert_allclose
from scipy.ndimage import distance_transform_edt
from skimage.measure import regionprops_table

import cellweave

SHAPE, CELLS, CHANNELS, SPACING = (64, 512, 512), 20_000, 8, (1.0, 0.5, 0.5)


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
    pairs |= {f"cell_mean_ch{i}": f"intensity_mean-{i}" for i in range(CHANNELS)}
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
        "intensity_mean",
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


if __name__ == "__main__":
    main()

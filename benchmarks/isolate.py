"""Time and memory of `isolate` on a stack of the paper's size, beside plain SciPy."""

import time
import tracemalloc

import numpy as np
import plain_recipes

import cellweave
from cellweave.isolation.recipes import RECIPES

SHAPE = (51, 1024, 1024)
BACKGROUNDS = {
    "dark (Poisson, mean 1)": lambda rng: rng.poisson(1, SHAPE[1:]),
    "grey (mean 12, SD 4)": lambda rng: rng.normal(12, 4, SHAPE[1:]).clip(0),
}


def make_stack(background):
    rng = np.random.default_rng(0)
    volume = np.stack([background(rng).astype(np.uint8) for _ in range(SHAPE[0])])
    z, y, x = np.ogrid[-25:26, -500:524, -520:504]
    cell = (y / 150) ** 2 + (x / 260) ** 2 < 1 - (z / 15) ** 2
    volume[cell] += rng.poisson(60, cell.sum()).astype(np.uint8)
    return volume


def isolate(volume, recipe):
    start = time.perf_counter()
    result = cellweave.isolate(volume, voxel_size=(0.71, 0.24, 0.24), recipe=recipe)
    return time.perf_counter() - start, result.cells


for name, background in BACKGROUNDS.items():
    volume = make_stack(background)
    start = time.perf_counter()
    expected, _ = plain_recipes.run(volume, RECIPES["A12"])
    plain = time.perf_counter() - start
    assert np.array_equal(isolate(volume, "A12")[1], expected)
    print(f"{name}: A12 in SciPy {plain:.2f} s")
    for recipe in ("A12", "A22", "auto"):
        seconds = min(isolate(volume, recipe)[0] for _ in range(4))
        tracemalloc.start()
        isolate(volume, recipe)
        peak = tracemalloc.get_traced_memory()[1] / volume.size
        tracemalloc.stop()
        print(f"  {recipe:5}{seconds:6.3f} s, {plain / seconds:3.0f} times as fast, {peak:.1f} bytes a voxel")

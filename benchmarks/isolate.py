"""Time and memory of `isolate` on a stack of the paper's size, beside plain SciPy."""

import time
import tracemalloc

import numpy as np
import plain_recipes

import cellweave
from cellweave.isolation.recipes import RECIPES, Isolator
from cellweave.threads import limit_threads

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


def timed(work, *arguments, repeats=4):
    """Return the least processor time on one thread, and the outcome."""
    times = []
    with limit_threads(1):
        for _ in range(repeats):
            start = time.process_time()
            outcome = work(*arguments)
            times.append(time.process_time() - start)
    return min(times), outcome


def isolate(volume, recipe):
    return cellweave.isolate(volume, voxel_size=(0.71, 0.24, 0.24), recipe=recipe).cells


for name, background in BACKGROUNDS.items():
    volume = make_stack(background)
    plain, (expected, _) = timed(plain_recipes.run, volume, RECIPES["A12"], repeats=1)
    assert np.array_equal(isolate(volume, "A12"), expected)
    print(f"{name}: A12 in SciPy {plain:.2f} s")
    seconds = {}
    for recipe in ("A12", "A22", "auto"):
        seconds[recipe], _ = timed(isolate, volume, recipe)
        tracemalloc.start()
        isolate(volume, recipe)
        peak = tracemalloc.get_traced_memory()[1] / volume.size
        tracemalloc.stop()
        print(f"  {recipe:5}{seconds[recipe]:6.3f} s, {peak:.1f} bytes a voxel")
    search, _ = timed(lambda volume: Isolator(volume).run(("T2",)), volume)
    print(f"  A12 is {plain / seconds['A12']:.0f} times as fast as in SciPy")
    print(f"  T2 alone takes {search:.3f} s, {search / seconds['A12']:.1f} times A12")

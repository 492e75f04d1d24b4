"""How often `auto` and A12 fail on simulated stacks, noise phantoms and widefield balls.

Usage: isolate_faults.py [SEED]
"""

import sys

import numpy as np
import pandas as pd

from cellweave.isolation.recipes import RECIPES, Isolator
from cellweave.simulate.single_cell import FAULTS, KINDS, phantom, single_cell, widefield, with_noise
from cellweave.study.statistics import dice

rng = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 2015)
rows = []
for number in range(200):
    faults = [FAULTS[number % 6], *rng.choice(FAULTS, rng.integers(2))]
    cell = single_cell(rng.choice(KINDS), faults, rng)
    for method, nucleus, recipe in [
        ("A12", None, "A12"),
        ("auto", None, "auto"),
        ("+nucleus", cell.nucleus, "auto"),
    ]:
        found = Isolator(cell.actin, nucleus).run(RECIPES[recipe])
        overlap, flagged = dice(found.mask.array(), cell.truth), bool(found.flags)
        rows.append((method, faults[0], overlap, overlap < 0.75, flagged, flagged and overlap < 0.75))
table = pd.DataFrame(rows, columns=["method", "fault", "dice", "failed", "flagged", "failed and flagged"])
print(table.groupby("method").agg({"dice": "median"} | dict.fromkeys(table.columns[3:], "sum")).round(3))
print(table.pivot_table("failed", "fault", "method", "sum"))

for name, semi_axes in {"sphere": (50, 50, 50), "spheroid": (50, 25, 25)}.items():
    truth = phantom(semi_axes)
    for kind in ("uniform", "gaussian"):
        errors = {}
        for level in range(10, 131, 10):
            isolator = Isolator(with_noise(truth, kind, level, rng))
            errors[level] = [abs(isolator.run(RECIPES[r]).voxels / truth.sum() - 1) for r in ("A12", "auto")]
        first = next((level for level, error in errors.items() if error[0] > 0.05), None)
        worst = max(error[1] for error in errors.values())
        print(f"{name}, {kind}: A12 first deviates at {first}; auto is off by {worst:.2%} at most")

z, y, x = np.ogrid[-20:20, -48:48, -48:48]
rows = []
for _ in range(40):
    ball = (z / rng.uniform(3, 12)) ** 2 + (y**2 + x**2) / rng.uniform(8, 20) ** 2 <= 1
    image = rng.poisson(100 + rng.uniform(80, 1000) * widefield(ball, rng.uniform(0.3, 2.5)))
    found = Isolator(image).run(RECIPES["auto"])
    rows.append((abs(found.voxels / ball.sum() - 1) > 0.25, "out_of_focus" in found.flags))
print(pd.DataFrame(rows, columns=["widefield volume off by 25%", "flagged"]).value_counts())

"""How well `--positive` finds the share of positive cells, and how often intervals between groups hold."""

import itertools

import numpy as np
import pandas as pd

import cellweave
from cellweave.measurement.groups import compare_groups
from cellweave.measurement.populations import find_threshold
from cellweave.simulate.optics import Microscope, photograph
from cellweave.simulate.tissue import Tissue, grow_cells

SHARES = (0, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
DRAWS = 1000


def levels(count, share, contrast, spread, rng):
    """Return which cells are positive, and each one's log-normal brightness."""
    positive = rng.permutation(count) < round(share * count)
    return positive, np.where(positive, 1, 1 / contrast) * rng.lognormal(0, spread, count)


def called_in_tables(rng):
    for count, contrast, spread, offset, share in itertools.product(
        (200, 2000), (3, 5, 10), (0.15, 0.3), (0, 1), SHARES
    ):
        for _ in range(3 if share else 10):
            positive, values = levels(count, share, contrast, spread, rng)
            threshold = find_threshold(values + offset)
            found = 0 if threshold is None else np.mean(values + offset > threshold)
            yield f"table, {contrast} times as bright, spread {spread}", share, found - positive.mean()


def called_in_images(rng):
    """The marker fills the cells of a dense tissue, so blur and haze carry it into their neighbours."""
    for _ in range(2):
        cells = np.unique(grow_cells((64, 96, 96), Tissue(diameter=14), rng), return_inverse=True)[1] + 1
        for contrast, share in itertools.product((5, 10), SHARES):
            positive, values = levels(cells.max(), share, contrast, 0.2, rng)
            image = 100 + 1000 * photograph(values.astype(np.float32)[cells - 1], Microscope(z_step=1), rng)
            table = cellweave.measure(cells, image, axes="ZYX", voxel_size=(1, 1, 1), positive=0).table
            yield f"image, {contrast} times as bright", share, table["positive_ch0"].mean() - positive.mean()


def coverage(sizes, is_paired, is_share, rng):
    """Return how often the interval covers zero, when both groups come from one population of images."""
    days, means = rng.normal(0, 0.5, (max(sizes), DRAWS)) * is_paired, {}
    for group, size in zip(("control", "drug"), sizes, strict=True):
        effects, cells = days[:size] + rng.normal(0, 0.3, (size, DRAWS)), rng.integers(30, 300, (size, DRAWS))
        values = (
            rng.binomial(cells, 1 / (1 + np.exp(1 - effects))) / cells
            if is_share
            else np.exp(effects) * rng.gamma(4 * cells, 1 / (4 * cells))
        )
        means[group] = pd.DataFrame(values, [f"{'' if is_paired else group}{unit}" for unit in range(size)])
    rows = compare_groups(pd.concat(means), "control").query("group == 'drug'")
    return ((rows["difference_low"] <= 0) & (rows["difference_high"] >= 0)).mean()


def main():
    rng = np.random.default_rng(0)
    calls = pd.DataFrame([*called_in_tables(rng), *called_in_images(rng)], columns=["case", "share", "error"])
    for case, rows in calls.groupby("case"):
        errors, none = rows["error"][rows["share"] > 0].abs(), rows["error"][rows["share"] == 0]
        print(
            f"{case}: {(errors <= 0.02 + 1e-9).sum()} of {len(errors)} within 2 points, "
            f"worst {100 * errors.max():.1f}; without positive cells, "
            f"none is called in {(none == 0).sum()} of {len(none)}"
        )
    designs = [
        ((2, 2), False),
        ((3, 3), False),
        ((6, 6), False),
        ((4, 9), False),
        ((3, 3), True),
        ((6, 6), True),
    ]
    for sizes, is_paired in designs:
        covered = (f"{coverage(sizes, is_paired, is_share, rng):.1%}" for is_share in (True, False))
        print(f"{sizes} units{', paired' * is_paired}: zero covered for a share, a volume:", *covered)


if __name__ == "__main__":
    main()

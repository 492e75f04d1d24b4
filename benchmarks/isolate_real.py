"""`auto` on real nuclei and cells, cut one by one from labelled stacks.

Usage: isolate_real.py STACKS [test|train]

Each object that is clear of its stack's sides is cut out with a margin of half its size. "As cut" keeps the
neighbours. "Alone" paints over them with the background's level and noise, as a study's stacks have one cell.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

import cellweave
from cellweave.isolation.recipes import RECIPES, Isolator
from cellweave.study.statistics import dice

MOST_OBJECTS, LEAST_VOXELS = 25, 100  # of each stack; of an object
# The folder, the labels' file, the channel to segment and the nuclear one.
SETS = {
    "embryo nuclei": ("embryo-nuclei", "labels", 0, None),
    "ovule nuclei": ("ovule-nuclei", "labels", 0, None),
    "tumour organoid nuclei": ("organoid-nuclei", "labels", 0, None),
    "gut organoid nuclei": ("organoid-cells", "nuclei", "nucleus", None),
    "gut organoid cells, membrane and nucleus": ("organoid-cells", "labels", "membrane", "nucleus"),
    "worm cells, membrane": ("worm-membrane", "labels", 0, None),
}


def cut_out(stacks, name, split):
    """Yield (how it was cut, its channels, its true mask) for some objects of each stack of a set."""
    folder, kind, *channels = SETS[name]
    for path in sorted((stacks / folder).glob(f"{split}_*.image.ome.tif")):
        rng, stack = np.random.default_rng(0), cellweave.open_image(path)
        stains = [stack.read(channel) for channel in channels if channel is not None]
        labels = cellweave.open_image(path.with_name(path.name.replace("image", kind))).read()
        whole = [
            (label, box)
            for label, box in enumerate(ndimage.find_objects(labels), 1)
            if box
            and all(
                part.start > 0 and part.stop < side
                for part, side in zip(box[1:], labels.shape[1:], strict=True)
            )
            and (labels[box] == label).sum() >= LEAST_VOXELS
        ]
        for at in rng.permutation(len(whole))[:MOST_OBJECTS]:
            label, box = whole[at]
            margins = [max((part.stop - part.start) // 2, 3) for part in box]
            box = tuple(
                slice(max(part.start - m, 0), part.stop + m) for part, m in zip(box, margins, strict=True)
            )
            cut, truth = [stain[box].copy() for stain in stains], labels[box] == label
            yield "as cut", cut, truth
            yield "alone", [alone(stain, labels[box], truth, rng) for stain in cut], truth


def alone(stain, labels, truth, rng):
    def around(mask):
        return ndimage.maximum_filter(mask, (3, 7, 7))

    wall = ndimage.maximum_filter(truth, (1, 5, 5))
    others, clear = around((labels > 0) & ~truth) & ~wall, ~around(labels > 0)
    if clear.mean() < 0.05:
        clear = stain <= np.median(stain)
    steps = np.abs(np.diff(stain.astype(float)))[
        clear[..., 1:]
    ]  # neighbours differ by 0.95 sigma in the median
    paint = rng.normal(np.median(stain[clear]), np.median(steps) / 0.95, stain.shape)
    return np.where(others, paint, stain).astype(np.float32)


if __name__ == "__main__":
    rows = []
    for name in SETS:
        for cut, stains, truth in cut_out(Path(sys.argv[1]), name, [*sys.argv[2:], "test"][0]):
            isolator = Isolator(*stains)
            auto, a12 = (isolator.run(RECIPES[recipe]) for recipe in ("auto", "A12"))
            overlap, flagged = dice(auto.mask.array(), truth), bool(auto.flags)
            failed = overlap < 0.7
            rows.append(
                (cut, name, dice(a12.mask.array(), truth), overlap, 1, failed, failed and flagged, flagged)
            )
    counts = ["objects", "failed", "failed and flagged", "flagged"]
    table = pd.DataFrame(rows, columns=["cut", "set", "A12", "auto", *counts]).groupby(["cut", "set"])
    print(
        table.agg(dict.fromkeys(["A12", "auto"], "median") | dict.fromkeys(counts, "sum"))
        .round(2)
        .to_string()
    )

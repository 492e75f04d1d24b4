"""How often review offers the right fix, and how well two clicks split a cell, on labelled stacks.

python benchmarks/fixes.py ../shared/data/stacks

Cells of the true labels are halved, or joined with their broadest neighbour. Clicks are random voxels in the
inner part of each true cell: at least half as deep as its deepest.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

import cellweave
from cellweave.correction.splitting import split_mask
from cellweave.correction.suggesting import suggest_fix
from cellweave.io.images import read_labels
from cellweave.labels.counts import box_slices, boxes, renumber, sizes
from cellweave.labels.pairs import contacts
from cellweave.simulate import faults


def offers(truth, walls, spacing, rng):
    spoiled, count = faults.split(truth, 0.3, rng), int(truth.max()) + 1
    bounds, typical = boxes(spoiled), np.median(sizes(truth)[1:])
    present, halves, whole = set(np.flatnonzero(bounds[:, 3]).tolist()), [], []
    for label in rng.permutation(sorted(present))[:300].tolist():
        box, twin = box_slices(bounds[label], 1), label - count if label >= count else label + count
        fix = suggest_fix(label, spoiled[box], None, walls[box], spacing, typical)
        if twin in present:
            halves.append(bool(fix) and fix.other == twin)
        else:
            whole.append(bool(fix))
    return (
        f"right merge for {sum(halves)} of {len(halves)} halves, a fix for {sum(whole)} of {len(whole)} whole"
    )


def splits(truth, walls, spacing, rng):
    (pairs, faces), bounds, overlaps = contacts(truth), boxes(truth), []
    broad = pairs[faces.sum(axis=1) >= np.median(faces.sum(axis=1))] if len(pairs) else pairs
    for pair in rng.permutation(broad)[:25]:
        box = box_slices(np.r_[bounds[pair, :3].min(axis=0), bounds[pair, 3:].max(axis=0)], 1)
        first, second = (truth[box] == label for label in pair)
        depths = [ndimage.distance_transform_edt(cell, spacing) for cell in (first, second)]
        points = [rng.choice(np.argwhere(depth >= depth.max() / 2)).tolist() for depth in depths]
        part = split_mask(first | second, points, spacing, walls[box])
        found = ((first | second) & ~part, first), (part, second)
        overlaps.append(min((a & b).sum() / (a | b).sum() for a, b in found))
    return f"both halves above IoU 0.8 in {np.sum(np.greater(overlaps, 0.8))} of {len(overlaps)} splits"


for path in sorted(Path(sys.argv[1]).glob("*/test_*.image.ome.tif")):
    stack = cellweave.open_image(path)
    truth = renumber(read_labels(str(path).replace(".image.", ".labels.")))[0]
    walls = stack.read().astype(np.float32) * (1 if "membrane" in path.parent.name else -1)
    given = truth, walls, [size or 1 for size in stack.voxel_size], np.random.default_rng(0)
    print(f"{path.parent.name}/{path.name.split('.')[0]}: {offers(*given)}; {splits(*given)}", flush=True)

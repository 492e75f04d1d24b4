"""Accuracy, time and memory of consensus composition, beside its peers on the same masks.

    python benchmarks/compose.py REFERENCE_FOLDER [--peers PYTHON] [--seeds 11 12 13]

REFERENCE_FOLDER holds bench/, prototype/ and data/. PYTHON is the interpreter of an environment with the
peers, set up as bench/peers.py describes. Peers run on the first seed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import tifffile

import cellweave
from cellweave.composition.consensus import consensus

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("reference", type=Path)
parser.add_argument("--peers", metavar="PYTHON")
parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
options = parser.parse_args()
sys.path += [str(options.reference / "bench"), str(options.reference / "prototype")]

import consensus as prototype  # noqa: E402
import damage  # noqa: E402
from accuracy import average_precision, best_overlaps  # noqa: E402

FILES = ("truth", "xy", "xz", "yz")


def seconds(work, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peer(name, case):
    with tempfile.TemporaryDirectory() as folder:
        for file, volume in zip(FILES, case, strict=True):
            tifffile.imwrite(Path(folder, f"{file}.tif"), volume, photometric="minisblack")
        command = [options.peers, options.reference / "bench/peers.py", name, folder]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def surface_ratio(truth, *masks):
    """The median, over matched cells, of their surface area divided by the true cell's."""
    found, true = (cellweave.compose(*views, voxel_size=(1, 1, 1)) for views in (masks, [truth] * 3))
    labels, iou, _ = best_overlaps(true.cells, found.cells)
    ours, theirs = (result.table.set_index("label")["surface_um2"] for result in (found, true))
    partner = [np.bincount(true.cells[found.cells == label]).argmax() for label in labels[iou > 0.5]]
    return np.median(ours[labels[iou > 0.5]].to_numpy() / theirs[partner].to_numpy())


def report(title, cases, views=3, rival="u-segment3d-fast", timed=False):
    scores = np.array([average_precision(truth, consensus(masks[:views]).labels) for truth, *masks in cases])
    ap50, mean_ap = scores.T
    print(f"{title:28} {ap50.mean():.3f} / {mean_ap.mean():.3f}  (lowest AP50 {ap50.min():.3f})")
    truth, *masks = cases[0]
    theirs = peer(rival, cases[0]) if options.peers and rival else None
    if theirs:
        print(f"  {rival:26} {theirs['ap50']:.3f} / {theirs['map']:.3f}  {theirs['seconds']} s")
    if timed:
        core, whole = seconds(lambda: consensus(masks)), seconds(lambda: cellweave.compose(*masks))
        tracemalloc.start()
        output = consensus(masks).labels.nbytes
        extra = (tracemalloc.get_traced_memory()[1] - output) / truth.size
        tracemalloc.stop()
        print(f"  labels {core:.3f} s, with the table {whole:.3f} s, {extra:.1f} more bytes a voxel")
        if theirs:
            print(f"  {theirs['seconds'] / core:.1f} and {theirs['seconds'] / whole:.1f} times as fast")
    return scores.mean(axis=0)


def damaged(truths, level):
    return [
        [truth, *damage.views(truth, level, seed)] for truth, seed in zip(truths, options.seeds, strict=False)
    ]


synthetic = [damage.tissue((40, 160, 160), seed) for seed in options.seeds]
meristem = [tifffile.imread(options.reference / "data/labels-only/meristem.tif")] * len(synthetic)
report("synthetic, clean", damaged(synthetic, "clean"), rival=None)
report("meristem, clean", damaged(meristem[:1], "clean"), rival=None)
report("synthetic, mild, XY alone", damaged(synthetic, "mild"), 1, "cellpose-stitch")
report("meristem, harsh", damaged(meristem, "harsh"), timed=True)
harsh = damaged(synthetic, "harsh")
report("synthetic, harsh", harsh, timed=True)
truth, *masks = harsh[0]
sketch = average_precision(truth, prototype.compose(masks)[0])
taken = seconds(lambda: prototype.compose(masks), 1)
print(f"  {'prototype':26} {sketch[0]:.3f} / {sketch[1]:.3f}  {taken:.2f} s")
print(f"  surface area of matched cells: {surface_ratio(*harsh[0]):.3f} of the truth's")
report("synthetic, harsh, two views", harsh, 2, None)
large = damage.views(damage.tissue((100, 320, 320), 0), "harsh", 0)
growth = seconds(lambda: consensus(large), 3) / seconds(lambda: consensus(masks))
print(f"ten times the voxels: {growth:.1f} times the time")
real = [
    report(f"views/{folder.name}", [[tifffile.imread(folder / f"{file}.tif") for file in FILES]])
    for folder in sorted((options.reference / "data/views").iterdir())
]
print("views, mean                  {:.3f} / {:.3f}".format(*np.mean(real, axis=0)))

"""Accuracy, time and memory of consensus composition, beside its peers on the same masks.

    python benchmarks/compose.py DATA_FOLDER [--peers COMMAND] [--seeds 11 12 13]

`COMMAND NAME FOLDER` is run on the first seed, where NAME is u-segment3d-fast or cellpose-stitch. FOLDER
holds truth.tif, xy.tif, xz.tif and yz.tif, and COMMAND prints JSON with "ap50", "map" and "seconds". For our
figures it called u-Segment3D's indirect method, with the "edt" transform, a smoothing of 1 and two processes,
inside the voxels that two views label; and Cellpose's stitch3D at 0.25.
"""

import argparse
import json
import shlex
import subprocess
import tempfile
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage
from skimage.measure import label

import cellweave
from cellweave.composition.consensus import consensus
from cellweave.labels.pairs import overlaps
from cellweave.quality.reference import accuracy
from cellweave.simulate import faults
from cellweave.simulate.fields import smooth_noise
from cellweave.simulate.tissue import Tissue, grow_cells

FILES = ("truth", "xy", "xz", "yz")
# The share of a plane's regions that each of three faults strikes, and the pixels by which outlines wander.
DAMAGE = {"clean": (0, 0), "mild": (0.017, 0.5), "harsh": (0.05, 0.8)}


def tissue(shape, seed):
    return grow_cells(shape, Tissue(diameter=13), np.random.default_rng(seed)).astype(np.uint32)


def damaged(truth, level, seed):
    """Return the truth, and its three views as a fallible 2D model would give them."""
    rng, (share, wander) = np.random.default_rng(seed), DAMAGE[level]

    def damage(plane):
        shifts = [wander * smooth_noise((1, *plane.shape), 4, rng)[0] for _ in range(2)]
        moved = ndimage.map_coordinates(plane, np.indices(plane.shape) + shifts, order=0, mode="nearest")
        masks = label(moved, connectivity=1).astype(np.uint32)[None]
        # A merge takes two regions.
        for fault, struck in ((faults.delete, share), (faults.merge, 2 * share), (faults.split, share)):
            masks = fault(masks, struck, rng)
        return np.append(0, rng.permutation(masks.max()) + 1).astype(np.uint32)[masks[0]]

    return [truth, *(np.stack(list(map(damage, np.moveaxis(truth, axis, 0))), axis) for axis in range(3))]


def seconds(work):
    return min(timeit.repeat(work, number=1, repeat=5))


def run_peer(command, name, case):
    with tempfile.TemporaryDirectory() as folder:
        for file, volume in zip(FILES, case, strict=True):
            tifffile.imwrite(Path(folder, f"{file}.tif"), volume, photometric="minisblack")
        done = subprocess.run([*shlex.split(command), name, folder], capture_output=True, check=True)
    return json.loads(done.stdout)


def surface_ratio(truth, *masks):
    """The median, over matched cells, of their surface area divided by the true cell's."""
    found, true = (cellweave.compose(*views, voxel_size=(1, 1, 1)) for views in (masks, [truth] * 3))
    own, partner, shared = overlaps(found.cells, true.cells)
    union = np.bincount(own, shared)[own] + np.bincount(partner, shared)[partner] - shared
    matched = (own > 0) & (partner > 0) & (2 * shared > union)
    ours, theirs = (result.table.set_index("label")["surface_um2"] for result in (found, true))
    return np.median(ours[own[matched]].to_numpy() / theirs[partner[matched]].to_numpy())


def report(title, cases, peers=None, views=3, timed=False):
    scores = [accuracy(truth, consensus(masks[:views]).labels) for truth, *masks in cases]
    ap50, mean_ap = np.transpose([(score.ap50, score.mean_ap) for score in scores])
    print(f"{title:28} {ap50.mean():.3f} / {mean_ap.mean():.3f}  (lowest AP50 {ap50.min():.3f})", flush=True)
    truth, *masks = cases[0]
    name = "cellpose-stitch" if views == 1 else "u-segment3d-fast"
    if theirs := peers and run_peer(peers, name, cases[0]):
        print(f"  {name:26} {theirs['ap50']:.3f} / {theirs['map']:.3f}  {theirs['seconds']} s")
    if timed:
        whole = seconds(lambda: cellweave.compose(*masks))
        tracemalloc.start()
        output = consensus(masks).labels.nbytes
        extra = (tracemalloc.get_traced_memory()[1] - output) / truth.size
        tracemalloc.stop()
        ratio = f", {theirs['seconds'] / whole:.1f} times as fast" if theirs else ""
        print(f"  {whole:.3f} s with the table{ratio}; {extra:.1f} more bytes a voxel")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", metavar="COMMAND")
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12, 13])
    asked = parser.parse_args()
    meristem = tifffile.imread(asked.data / "labels-only/meristem.tif")
    clean, mild, harsh = (
        [damaged(tissue((40, 160, 160), seed), level, seed) for seed in asked.seeds] for level in DAMAGE
    )
    report("synthetic, clean", clean)
    report("meristem, clean", [damaged(meristem, "clean", 0)])
    report("synthetic, mild, XY alone", mild, asked.peers, views=1)
    report("synthetic, harsh, two views", harsh, views=2)
    report("synthetic, harsh", harsh, asked.peers, timed=True)
    print(f"  surface area of matched cells: {surface_ratio(*harsh[0]):.3f} of the truth's")
    report(
        "meristem, harsh", [damaged(meristem, "harsh", seed) for seed in asked.seeds], asked.peers, timed=True
    )
    large = damaged(tissue((100, 320, 320), 0), "harsh", 0)
    growth = seconds(lambda: consensus(large[1:])) / seconds(lambda: consensus(harsh[0][1:]))
    print(f"ten times the voxels: {growth:.1f} times the time")
    for folder in sorted((asked.data / "views").iterdir()):
        report(
            f"views/{folder.name}", [[tifffile.imread(folder / f"{file}.tif") for file in FILES]], asked.peers
        )


if __name__ == "__main__":
    main()

"""Time `--method paper` beside 3DCellComposer, and measure its memory on 20,000 cells.

    python benchmarks/paper_method.py DATA_FOLDER/views/worm --peer COMMAND

The peer is any command that takes `3dcellcomposer FOLDER` and prints JSON with "seconds" and "ap50".
"""

import argparse
import json
import resource
import shlex
import subprocess
import timeit
from pathlib import Path

import numpy as np
import tifffile

import cellweave
from cellweave.quality.reference import accuracy
from cellweave.resample import nearest
from cellweave.simulate.faults import shift, voronoi


def many_cells():
    """Return three views of over 20,000 cells in 100 x 512 x 512 voxels, which differ by a voxel."""
    tile = nearest(voronoi((50, 64, 64), (1, 1, 1), 1400, np.random.default_rng(0)), (100, 128, 128))
    cells = np.block([[tile + 1400 * (4 * row + column) for column in range(4)] for row in range(4)])
    return cells, shift(cells, (0, 0, 1)), shift(cells, (0, 1, 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", type=Path, help="a folder with truth.tif, xy.tif, xz.tif and yz.tif")
    parser.add_argument("--peer")
    options = parser.parse_args()
    truth, *views = (tifffile.imread(options.case / f"{name}.tif") for name in ("truth", "xy", "xz", "yz"))
    runs = {
        "compose at 0.1, the peer's threshold": lambda: cellweave.compose(
            *views, method="paper", jaccard=0.1
        ),
        "compose, choosing among eight": lambda: cellweave.compose(*views, method="paper"),
    }
    peer = None
    if options.peer:
        command = [*shlex.split(options.peer), "3dcellcomposer", options.case]
        peer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        print(f"{'3DCellComposer':38} {peer['seconds']:7.3f} s  AP50 {peer['ap50']:.3f}")
    for name, run in runs.items():
        ap50, seconds = accuracy(truth, run().cells).ap50, min(timeit.repeat(run, number=1, repeat=5))
        ratio = f"  {peer['seconds'] / seconds:.0f} times as fast" if peer else ""
        print(f"{name:38} {seconds:7.3f} s  AP50 {ap50:.3f}{ratio}")
    result = cellweave.compose(*many_cells(), method="paper")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{result.summary()} in {sum(result.run['seconds'].values()):.1f} s; peak memory {peak:.2f} GB")


if __name__ == "__main__":
    main()

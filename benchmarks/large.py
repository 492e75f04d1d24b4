"""Memory, time and agreement of `segment` in blocks.

    python benchmarks/large.py agreement DATA_FOLDER   blocks against whole, on stacks/*/test_*.image.ome.tif
    python benchmarks/large.py large SCRATCH           128 x 2048 x 2048 and a tenth of it, under --memory 4GB
    python benchmarks/large.py workers SCRATCH         one and two single-threaded workers on a real scheduler
    python benchmarks/large.py cells SCRATCH           composing 2,000 and 20,000 cells in blocks

SCRATCH is a folder with 3 GB of room. The stacks there are a simulated tissue, mirrored to any size.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from distributed import Client, LocalCluster
from running import command

import cellweave
from cellweave.quality.reference import accuracy
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

ROOT_VOXEL = (0.25, 0.1625, 0.1625)  # the file has none
DIAMETER = 28  # of the cells, in pixels


def write_stack(folder, shape):
    """Write two channels of uint16 with voxels of 1 x 0.5 x 0.5 µm, a plane at a time."""
    path = folder / f"{'x'.join(map(str, shape))}.ome.tif"
    if not path.exists():
        specimen = simulate((128, 200, 200), Tissue(diameter=DIAMETER), Stains(), Microscope(), seed=0)
        tile = (specimen.image[:2] * 1000 + 100).clip(0).astype(np.uint16)
        z, y, x = (
            np.pad(np.arange(old), (0, new), "symmetric")[:new]
            for old, new in zip(tile.shape[1:], shape, strict=True)
        )
        sizes = {"PhysicalSizeZ": 1.0, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
        planes = (channel[at][np.ix_(y, x)] for channel in tile for at in z)
        tifffile.imwrite(
            path, planes, shape=(2, *shape), dtype=np.uint16, bigtiff=True, metadata={"axes": "CZYX", **sizes}
        )
    return path


def run(title, *arguments):
    """Run a command, and print its time and the most memory that all its processes held together."""
    cost = command(*arguments)
    print("{}: {:.1f} s, {:.1f} s of CPU, {:.2f} GB".format(title, *cost), flush=True)
    return np.array(cost[:2])


def segment(title, image, *options):
    out = image.with_name(title.replace(" ", "-"))
    times = run(
        title, "segment", image, "--nucleus", 0, "--membrane", 1, "--out", out, "--overwrite", *options
    )
    record = json.loads((out / "run.json").read_text())
    print(
        f"  {record['objects']:,} cells, {record['details'][0].get('blocks', 1)} blocks, {record['seconds']}",
        flush=True,
    )
    return times


def agreement(data):
    for path in sorted(data.glob("stacks/*/test_*.image.ome.tif")):
        stack = cellweave.open_image(path, voxel_size=ROOT_VOXEL if "root" in path.name else None)
        role = {"nucleus" if "nuclei" in path.parent.name else "membrane": 0}
        whole, block = cellweave.segment(stack, **role), [-(-side // 2) for side in stack.shape]
        with tempfile.TemporaryDirectory() as scratch:
            one, two = (
                np.asarray(
                    cellweave.segment(
                        stack, out=Path(scratch, str(n)), block=block, workers=n, **role
                    ).objects
                )
                for n in (1, 2)
            )
        score = accuracy(whole.objects, one)
        print(
            f"{path.name:32} AP50 {score.ap50:.3f}, mean AP {score.mean_ap:.3f} "
            f"over {score.true_objects} objects; "
            f"1 and 2 workers {'identical' if np.array_equal(one, two) else 'DIFFER'}",
            flush=True,
        )


def large(scratch):
    full, tenth = write_stack(scratch, (128, 2048, 2048)), write_stack(scratch, (128, 648, 648))
    small = segment("a tenth", tenth, "--memory", "4GB")  # fits, and is done whole
    big = segment("all", full, "--memory", "4GB")
    print("ten times the voxels take {:.1f} times the time, {:.1f} times the CPU".format(*big / small))
    result, memory = scratch / "all", ("--memory", "4GB")
    run("measure", "measure", result, "--out", scratch / "measured", "--overwrite", *memory)
    run("score", "score", full, "--cells", result, *memory)
    run("export", "export", result, "--to", "ome-zarr", "--overwrite", *memory)


def workers(scratch):
    image, seconds, labels = write_stack(scratch, (32, 900, 1200)), [], []
    for count in (1, 2):
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with (
            LocalCluster(n_workers=count, threads_per_worker=1, **loopback) as cluster,
            Client(cluster) as client,
        ):
            options = {
                "nucleus": 0,
                "membrane": 1,
                "scheduler": client,
                "out": scratch / "cluster",
                "overwrite": True,
            }
            cellweave.segment(image, crop=":,:100,:200", block=(32, 100, 100), **options)  # loads the kernels
            start = time.perf_counter()
            result = cellweave.segment(image, block=(32, 300, 300), **options)
            seconds.append(time.perf_counter() - start)
            labels.append(np.asarray(result.cells))
            print(f"{count}: {seconds[-1]:.1f} s, {result.run['seconds']}", flush=True)
    print(
        f"two workers are {seconds[0] / seconds[1]:.2f} times as fast; same labels: {np.array_equal(*labels)}"
    )


def cells(scratch):
    for rows in (1, 10, 100):  # the first loads the kernels
        cubes = (
            np.arange(1, rows * 200 + 1, dtype=np.uint16)
            .reshape(10, 20, rows)
            .repeat(10, 0)
            .repeat(10, 1)
            .repeat(10, 2)
        )
        start = time.perf_counter()
        result = cellweave.compose(
            cubes, cubes, cubes, out=scratch / "cubes", overwrite=True, block=(100, 100, 100)
        )
        print(f"{result.summary()}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (agreement, large, workers, cells)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("folder", type=Path)
    asked = parser.parse_args()
    checks[asked.check](asked.folder)

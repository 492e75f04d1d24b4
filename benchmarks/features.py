"""Time every feature through Python, the command line and the browser, with its peak memory.

    python benchmarks/features.py SCRATCH [--sizes small large] [--only FEATURE ..]

SCRATCH is a folder with 10 GB of room. Large is ten times a usual stack of 64 x 512 x 512. Python is timed
in a warm process, after one call on the small input.
"""

import argparse
import functools
import os
import shutil
import time
from pathlib import Path

import numpy as np
import psutil
import review
import running
from playwright.sync_api import sync_playwright

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.simulate.optics import Microscope
from cellweave.simulate.single_cell import KINDS, VOXEL_SIZE, single_cell
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

# The tissue, the stack with one cell, and how many images a batch and a study have.
SIZES = {
    "small": ((24, 128, 128), (24, 128, 128), 4, 12),
    "large": ((160, 1024, 1024), (128, 2048, 2048), 40, 600),
}
IMAGE, ROLES, OUT = "image.ome.tif", {"nucleus": 0, "membrane": 1}, {"out": "out", "overwrite": True}
VIEWS = dict.fromkeys(("xy", "xz", "yz"), "truth.ome.tif")
FEATURES = {
    "info": ("info", [IMAGE], {}),
    "segment": ("segment", [IMAGE], ROLES | OUT | {"out": "result"}),
    "segment --expand": ("segment", [IMAGE], OUT | {"nucleus": 0, "expand": 3}),
    "segment --mask": ("segment", [IMAGE], ROLES | OUT | {"mask": "mask.ome.tif", "min_size": 50}),
    "segment --adapt": ("segment", [IMAGE], ROLES | OUT | {"adapt": True}),
    "compose": ("compose", [], VIEWS | OUT),
    "compose --method paper": ("compose", [], VIEWS | OUT | {"method": "paper"}),
    "planes": ("planes", [IMAGE], ROLES | OUT),
    "score": ("score", [IMAGE], {"cells": "result", "reference": "truth.ome.tif"}),
    "compare": ("compare", [IMAGE, ["result", "truth.ome.tif"]], ROLES | OUT),
    "calibrate": ("calibrate", [[IMAGE]], ROLES | OUT | {"out": "out.json", "noise": "0.1"}),
    "measure": ("measure", ["truth.ome.tif"], {"image": IMAGE} | OUT),
    **{
        f"measure {command_option}": ("measure", ["truth.ome.tif"], {"image": IMAGE} | OUT | more)
        for command_option, more in {
            "--spots": {"spots": "0"},
            "--positive": {"positive": "0,1"},
            "--cell-types": {"cell_types": "auto"},
            "--expand": {"expand": 3},
        }.items()
    },
    **{
        f"export --to {to}": ("export", ["result"], {"to": to} | OUT)
        for to in ("obj", "glb", "ome-zarr", "anndata", "imagej", "geojson")
    },
    "train": ("train", [IMAGE], ROLES | OUT | {"cells": "truth.ome.tif", "steps": 50, "out": "out.onnx"}),
    "train, a few cells": (
        "train",
        [IMAGE],
        ROLES | OUT | {"cells": "few.ome.tif", "steps": 50, "out": "out.onnx"},
    ),
    "batch": ("batch", ["batch"], ROLES | OUT | {"out": "batched"}),
    "export a batch": ("export", ["batched"], {"to": "anndata"} | OUT),
    "batch --positive": ("batch", ["batch"], ROLES | OUT | {"positive": "0", "control": "control"}),
    "isolate": ("isolate", ["cell.ome.tif"], OUT),
    "study run": ("study.run", ["stacks"], OUT | {"out": "study"}),
    "study evaluate": ("study.evaluate", ["study"], {}),
    "study report": ("study.report", ["study"], {}),
    "study masks": ("study.masks", ["study"], OUT),
}


def make_inputs(folder, shape, cell_shape, images, stacks):
    """Write a simulated tissue, mirrored to size, and simulated single cells."""
    tissue = Tissue(diameter=34, outline="patches", inequality=0.2)
    specimen = simulate((120, 256, 256), tissue, Stains(), Microscope(), seed=41)
    tile, rng = (specimen.image[:2] * 1000 + 100).clip(0).astype(np.uint16), np.random.default_rng(41)
    groups = [folder / "batch" / name for name in ("control", "treated")]
    for group in groups:
        group.mkdir(parents=True)
    for number in range(images):
        y, x = rng.integers(128, size=2)
        part = tile[:, :24, y : y + 128, x : x + 128]
        write_ome_tiff(groups[number % 2] / f"{number}.ome.tif", part, "CZYX", (1, 0.5, 0.5))
    more = [(0, max(new - old, 0)) for new, old in zip(shape, tile.shape[1:], strict=True)]
    box = (..., *map(slice, shape))
    write_ome_tiff(folder / IMAGE, np.pad(tile, [(0, 0), *more], "symmetric")[box], "CZYX", (1, 0.5, 0.5))
    truth = cellweave.compose(*[np.pad(specimen.cells, more, "symmetric")[box]] * 3).cells
    write_ome_tiff(folder / "truth.ome.tif", truth, "ZYX", (1, 0.5, 0.5))
    few = np.isin(truth, rng.choice(truth.max(), 20, replace=False) + 1)
    write_ome_tiff(folder / "few.ome.tif", truth * few, "ZYX", (1, 0.5, 0.5))
    write_ome_tiff(folder / "mask.ome.tif", (truth > truth.max() // 2).astype(np.uint8), "ZYX", (1, 0.5, 0.5))
    cell = single_cell(KINDS[0], (), rng, np.minimum(cell_shape, (64, 512, 512)).tolist()).actin
    for axis, side in enumerate(cell_shape):
        cell = cell.repeat(side // cell.shape[axis], axis)
    write_ome_tiff(
        folder / "cell.ome.tif", cell + rng.integers(3, size=cell.shape, dtype="u1"), "ZYX", VOXEL_SIZE
    )
    for number in range(stacks):
        path = folder / "stacks" / KINDS[number % 3] / f"{number}.ome.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_ome_tiff(path, single_cell(KINDS[number % 3], (), rng, (16, 64, 64)).actin, "ZYX", VOXEL_SIZE)


def enter(folder, feature):
    """Go to a folder, and remove what the feature wrote there before."""
    os.chdir(folder)
    shutil.rmtree(FEATURES[feature][2].get("out", "out"), ignore_errors=True)


def warm_call(feature, folder):
    """Print the seconds that a feature takes on its second call in this process."""
    name, arguments, options = FEATURES[feature]
    for place in (folder.with_name("small"), folder):
        enter(place, feature)
        start = time.perf_counter()
        functools.reduce(getattr, name.split("."), cellweave)(*arguments, **options)
    print(time.perf_counter() - start)


def command_line(feature):
    name, arguments, options = FEATURES[feature]
    words = [*name.split("."), *np.hstack([[], *arguments])]
    for option, value in options.items():
        words += [f"--{option.replace('_', '-')}", *([] if value is True else [value])]
    return words


def time_browser(folder):
    with sync_playwright() as playwright:
        browser = review.launch(playwright)
        with review.opened(browser, folder / "result") as page:
            review.show("first picture", review.loaded(page, "xy data-at"))
            page.wait_for_selector("body[data-ready]")
            review.show("next slice", [review.timed(page, "ArrowRight", "xy data-at") for _ in range(5)])
            review.show("3D view", [review.timed(page, "ArrowDown", "shapes data-shown") for _ in range(3)])
            review.show("delete, undo", [review.timed(page, key, "xy data-revision") for key in "dzdz"])
            server = next(child for child in psutil.Process().children() if "review" in child.cmdline())
            print(f"  the server holds {server.memory_info().rss / 1e9:.2f} GB")
        with review.opened(browser, folder / "study", "#gallery") as page:
            review.show("a group's gallery", review.loaded(page, "gallery data-level"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=lambda path: Path(path).resolve())
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of features' names, or review")
    parser.add_argument("--call", help=argparse.SUPPRESS)
    asked, script = parser.parse_args(), Path(__file__).resolve()
    if asked.call:
        return warm_call(asked.call, asked.scratch)
    for size in {"small", *asked.sizes}:  # the small input warms every call
        if not (asked.scratch / size).exists():
            make_inputs(asked.scratch / size, *SIZES[size])
    for size in asked.sizes:
        folder = asked.scratch / size
        print(f"{size:24}  Python s      GB  command s      GB")
        for feature in FEATURES:
            if feature.startswith(tuple(asked.only)):
                warm = running.python(script, folder, "--call", feature)
                enter(folder, feature)
                cold = running.command(*command_line(feature))
                figures = float(warm.output.split()[-1]), warm.peak_gb, cold.seconds, cold.peak_gb
                print("{:24}{:10.2f}{:8.2f}{:11.2f}{:8.2f}".format(feature, *figures), flush=True)
        if "review".startswith(tuple(asked.only)):
            time_browser(folder)


if __name__ == "__main__":
    main()

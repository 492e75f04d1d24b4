"""Remake the manual's pictures from the demos. It needs `chromium`, and is run by `make pictures`.

python docs/scripts/pictures.py EMPTY_FOLDER
"""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import sync_playwright

import cellweave
from cellweave.composition.depth import summed_depth, voxel_proportions
from cellweave.composition.faces import link_voxels
from cellweave.composition.regions import read_view
from cellweave.labels.basins import find_basins

IMAGES = Path(__file__).parents[1] / "images"
COMMAND = [sys.executable, "-m", "cellweave"]


def save(screenshot, name):
    Image.open(io.BytesIO(screenshot)).convert("RGB").save(IMAGES / name, quality=88, optimize=True)


def demo_views(page, demo):
    page.goto((demo / "report.html").as_uri())
    page.add_style_tag(content=".views > :last-child { display: none }")
    save(page.locator(".views").screenshot(), "demo.jpg")


def experiment(page, scratch):
    for line in (
        "demo --experiment --out plate",
        "batch plate --nucleus DAPI --membrane Ecad --positive nucleus_mean_Ki67 --out answer",
    ):
        subprocess.run([*COMMAND, *line.split()], cwd=scratch, check=True)
    page.goto((scratch / "answer" / "report.html").as_uri())
    save(page.locator("section:has(.examples)").screenshot(), "threshold.png")
    save(page.locator(".panel").first.screenshot(), "groups.png")


def review(page, demo):
    command, cells = [*COMMAND, "review", demo, "--no-browser"], cellweave.read_result(demo).cells
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().split()[-1])
            page.wait_for_selector("body[data-ready]")
            page.keyboard.press("/")
            page.keyboard.type(f"{cells[tuple(side // 2 for side in cells.shape)]}\n")
            page.wait_for_selector("#shapes[data-shown]", timeout=120_000)
            save(page.screenshot(), "review.jpg")
        finally:
            server.kill()


def composition(demo, scratch):
    """One plane of each step, on the built-in model's own 2D masks."""
    folder = scratch / "masks"
    result = cellweave.segment(demo / "tissue.ome.tif", membrane="membrane", keep_masks=True, out=folder)
    masks = [tifffile.imread(folder / f"masks_cells_{view}.ome.tif") for view in ("xy", "xz", "yz")]
    views = [read_view(mask, axis) for axis, mask in enumerate(masks)]
    depth = summed_depth(views, voxel_proportions(views))
    z, side = len(depth) // 2, 264
    height = (255.0 * depth[z] / depth[z].max()).astype(np.uint8)
    basins, _ = find_basins(depth, link_voxels(views))
    panels = {
        "XY masks": coloured(masks[0][z]),
        "XZ masks, seen edge on": coloured(masks[1][z]),
        "Summed depth": height,
        "Basins": coloured(basins[z]),
        "Cells": coloured(result.cells[z]),
    }
    sheet = Image.new("RGB", (len(panels) * (side + 4) - 4, side + 26), "white")
    for number, (title, pixels) in enumerate(panels.items()):
        left = number * (side + 4)
        sheet.paste(Image.fromarray(pixels).resize((side, side), Image.Resampling.NEAREST), (left, 26))
        ImageDraw.Draw(sheet).text((left + side / 2, 12), title, "black", ImageFont.load_default(16), "mm")
    sheet.save(IMAGES / "composition.png", optimize=True)


def coloured(labels):
    palette = np.random.default_rng(0).integers(60, 256, (int(labels.max()) + 1, 3), np.uint8)
    palette[0] = 0
    return palette[labels]


if __name__ == "__main__":
    scratch = Path(sys.argv[1]).resolve()
    demo = cellweave.demo(scratch / "demo")[0].folder
    composition(demo, scratch)
    with sync_playwright() as playwright:
        flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        demo_views(page, demo)
        experiment(page, scratch)
        review(page, demo)

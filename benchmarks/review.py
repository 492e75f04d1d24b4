"""Time the review app in headless Chromium with software rendering, from a key or a load to the picture.

python benchmarks/review.py SCRATCH_FOLDER

The folder keeps the simulated result and study (about 300 MB) for the next run.
"""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from scipy.spatial import KDTree
from skimage.segmentation import find_boundaries

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.segmentation import Segmentation
from cellweave.simulate.single_cell import KINDS, VOXEL_SIZE, single_cell

# Notes, in the frame after a data attribute changes, the ms since the last key or the load.
WATCH = """
addEventListener("keydown", (event) => (window.since = event.timeStamp), true);
window.changes = {};
new MutationObserver((records) => {
  for (const { target, attributeName, oldValue } of records) {
    if (target.getAttribute(attributeName) === oldValue) continue;
    const note = () => (changes[`${target.id} ${attributeName}`] ??= performance.now() - (window.since ?? 0));
    requestAnimationFrame(() => setTimeout(note));
  }
}).observe(document, {
  subtree: true, attributeOldValue: true,
  attributeFilter: ["data-at", "data-revision", "data-level", "data-shown"],
});
"""


def make_result(folder):
    """64 × 1024 × 1024 voxels with two noisy 16-bit channels, and 20,000 cells with nuclei."""
    rng, size, tile = np.random.default_rng(0), (1.0, 0.5, 0.5), (64, 256, 256)
    seeds = rng.uniform(0, 1, (1250, 3)) * tile * size
    distance, nearest = KDTree(seeds).query(np.indices(tile).reshape(3, -1).T * size)
    labels, inner = (nearest + 1).reshape(tile).astype(np.uint16), (distance < 3).reshape(tile)
    stains = rng.poisson([100 + 600 * inner, 100 + 600 * find_boundaries(labels, mode="inner")])
    cells = np.block([[labels + 1250 * (4 * row + column) for column in range(4)] for row in range(4)])
    path = folder / "image.ome.tif"
    write_ome_tiff(path, np.tile(stains.astype(np.uint16), (4, 4)), "CZYX", size, ["DAPI", "wall"])
    found = Segmentation(cells, cells * np.tile(inner, (4, 4)), {"confidence": rng.random(20_000)})
    settings = {"nucleus": ["DAPI"], "membrane": ["wall"]}
    build_result(
        [found], command="segment", stack=cellweave.open_image(path), settings=settings, out=folder / "result"
    )


def make_study(folder):
    """150 cells in stacks of 24 × 256 × 256: 25 simulated ones, each turned and mirrored six ways."""
    rng = np.random.default_rng(0)
    (folder / "stacks" / "gel").mkdir(parents=True, exist_ok=True)
    for number in range(25):
        pixels = single_cell(KINDS[number % 3], (), rng, (24, 256, 256)).actin
        for turn in range(6):
            turned = np.rot90(pixels if turn < 4 else pixels[:, ::-1], turn, (1, 2))
            write_ome_tiff(folder / "stacks" / "gel" / f"{number}-{turn}.ome.tif", turned, "ZYX", VOXEL_SIZE)
    cellweave.study.run(folder / "stacks", out=folder / "study", workers=1)


def launch(playwright):
    flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-background-networking"]
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextmanager
def opened(browser, folder, tab=""):
    """Start the command, and load its page as soon as it prints the address."""
    page, start = browser.new_page(viewport={"width": 1366, "height": 768}), time.perf_counter()
    page.add_init_script(WATCH)
    page.set_default_timeout(60_000)
    spent = processor_ms()
    command = [sys.executable, "-m", "cellweave", "review", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, page:
        try:
            address = server.stdout.readline().split()[-1]
            page.spent = processor_ms()
            show("command to address", [(1000 * (time.perf_counter() - start), page.spent - spent)])
            page.goto(address + tab, wait_until="commit")
            yield page
        finally:
            server.kill()


def wait(page, change):
    return page.wait_for_function("name => window.changes?.[name]", arg=change, polling=20).json_value()


def processor_ms():
    """The processor time so far of the server and the browser, which other load hardly changes."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4]) if process.name() != "node" else 0
    return 1000 * total


def timed(page, keys, change):
    """Press keys, each when the page has come to rest, and time the last."""
    for key in keys.split():
        before, spent = -1e9, processor_ms()
        while spent - before > 70:  # an idle browser takes some too
            time.sleep(0.45)
            before, spent = spent, processor_ms()
        page.evaluate("changes = {}")
        page.keyboard.press(key)
    return wait(page, change), processor_ms() - spent


def loaded(page, change):
    return [(wait(page, change), processor_ms() - page.spent)]


def show(name, times):
    (clock, processor), slowest = np.median(times, axis=0), np.max(times, axis=0)[0]
    spread = f"  (median of {len(times)}; slowest {slowest:,.0f})" if len(times) > 1 else ""
    print(f"  {name:<26}{clock:7,.0f} ms, processor {processor:6,.0f} ms{spread}", flush=True)


def time_result(browser, folder):
    print("A result of 64 × 1024 × 1024 with 20,000 cells")
    (folder / "edits.jsonl").unlink(missing_ok=True)
    with opened(browser, folder) as page:
        show("first picture", loaded(page, "xy data-at"))
        show("all three views", loaded(page, "yz data-at"))
        page.wait_for_selector("body[data-ready]")
        show("next slice, whole plane", [timed(page, "ArrowRight", "xy data-at") for _ in range(11)])
        show("first 3D view", [timed(page, "ArrowDown", "shapes data-shown")])
        show("a later 3D view", [timed(page, "ArrowDown", "shapes data-shown") for _ in range(3)])
        apart = "Shift+ArrowLeft Space Shift+ArrowRight Space"
        edits = {"accept": "a", "delete": "d", "merge": "m 1", "undo": "z", "split": f"s {apart}"}
        times = [[timed(page, keys, "xy data-revision") for keys in edits.values()] for _ in range(5)]
        for name, column in zip(edits, np.swapaxes(times, 0, 1), strict=True):
            show(name, column)
        # Space clicks at the crosshair, which is in the cell that was deleted.
        adds = [timed(page, "Escape ArrowDown Escape Space d n Space", "xy data-revision") for _ in range(5)]
        show("add with a click", adds)
        sent = page.evaluate(
            "performance.getEntriesByType('resource').map(r => r.name.includes('/api/') * r.encodedBodySize)"
        )
        print(f"  largest reply {max(sent) / 1e6:.1f} MB, of 537 MB of voxels")


def time_gallery(browser, folder):
    print("A gallery of 150 cells")
    with opened(browser, folder, "#gallery") as page:
        show("all cells, coarse", loaded(page, "gallery data-level"))
        assert page.get_attribute("#gallery", "data-cells") == "150"
        page.wait_for_selector("#gallery[data-level='2']", timeout=120_000)
        show("finest level", [(page.evaluate("performance.now()"), processor_ms() - page.spent)])


if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    scratch.mkdir(exist_ok=True)
    for name, make in (("result", make_result), ("study", make_study)):
        if not (scratch / name).exists():
            make(scratch)
    with sync_playwright() as playwright:
        chromium = launch(playwright)
        time_result(chromium, scratch / "result")
        time_gallery(chromium, scratch / "study")

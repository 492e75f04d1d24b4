import contextlib
import re
import shutil
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import find_boundaries

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.segmentation import Segmentation
from cellweave.review_app.server import serving

MARKUP = "<img src=x onerror=alert(1)>"
CHROMIUM = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-gpu-compositing",  # slow without a graphics card
    "--disable-background-networking",
    "--disable-component-update",
]


@pytest.fixture(scope="session")
def tissue(tmp_path_factory):
    """A result of twelve cells, with cell 1 halved (as 1 and 4), and cells 3 and 4 joined (as 3)."""
    rng, size = np.random.default_rng(0), (1.0, 0.5, 0.5)
    points = np.moveaxis(np.indices((14, 60, 80)), 0, -1) * size
    seeds = np.array([(7, y, x) for y in (5, 15, 25) for x in (5, 15, 25, 35)]) + rng.uniform(
        -0.5, 0.5, (12, 3)
    )
    distances = np.linalg.norm(points[..., None, :] - seeds, axis=-1)
    truth, in_nucleus = (distances.argmin(-1) + 1).astype(np.uint16), distances.min(-1) < 2.6
    walls = ndimage.gaussian_filter(find_boundaries(truth) * 300.0, 0.6)
    image = rng.poisson([20 + 200 * in_nucleus, 20 + walls]).astype(np.uint16)
    cells = np.where(truth == 4, 3, truth)
    cells[(truth == 1) & (np.arange(80) < 9)] = 4
    folder = tmp_path_factory.mktemp("tissue")
    write_ome_tiff(folder / "image.ome.tif", image, "CZYX", size, ["DAPI", MARKUP])
    confidence = np.array([0.8, 0.81, 0.4, 0.2, 0.5, 0.6, 0.7, 0.9, 0.91, 0.92, 0.93, 0.94])
    flags = {"no_nucleus": np.zeros(12, bool), "several_nuclei": np.arange(1, 13) == 3}
    build_result(
        [Segmentation(cells, cells * in_nucleus, {"confidence": confidence, **flags})],
        command="segment",
        stack=cellweave.open_image(folder / "image.ome.tif"),
        settings={"nucleus": ["DAPI"], "membrane": [MARKUP]},
        out=folder / "result",
    )
    return SimpleNamespace(truth=truth, cells=cells, in_nucleus=in_nucleus, image=folder / "image.ome.tif")


@pytest.fixture
def result(tissue, tmp_path):
    return shutil.copytree(tissue.image.with_name("result"), tmp_path / "result")


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    """A 2D result of 120 bright tiles, queued in the order of their labels. Only the first has a flag."""
    tiles = np.arange(1, 121, dtype=np.uint16).reshape(1, 10, 12).repeat(16, 1).repeat(16, 2)
    image = np.random.default_rng(0).poisson(300, (3, *tiles.shape)).astype(np.uint16)
    image[0, 0, 80, 90], image[1], image[2] = 65535, image[1] + 60000, 0
    folder = tmp_path_factory.mktemp("plane")
    write_ome_tiff(folder / "image.ome.tif", image, "CZYX", (1, 0.5, 0.5), ["speck", "bright", "empty"])
    columns = {"confidence": np.arange(1, 121) / 121, "no_nucleus": np.arange(120) == 0}
    build_result(
        [Segmentation(tiles, None, columns)],
        command="segment",
        stack=cellweave.open_image(folder / "image.ome.tif"),
        settings={"membrane": ["speck"]},
        out=folder / "result",
    )
    return folder / "result"


@pytest.fixture
def tiles(plane, tmp_path):
    return shutil.copytree(plane, tmp_path / "tiles")


def save_cell(path, width):
    """A block of 6 × 16 × width voxels. At a width of 0 there is no cell, and at 34 it reaches the edge."""
    volume = np.random.default_rng(width).integers(0, 4, (12, 32, 40), np.uint8)
    volume[3:9, 8:24, 6 : 6 + width] += 100
    path.parent.mkdir(parents=True, exist_ok=True)
    write_ome_tiff(path, volume, "ZYX", (1.0, 0.5, 0.5))


@pytest.fixture(scope="session")
def finished_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cells")
    for name, width in {"a": 14, "b & <i>": 16, "c": 24}.items():
        save_cell(folder / "stacks" / "gel" / f"{name}.ome.tif", width)
    cellweave.study.run(folder / "stacks", out=folder / "study", workers=1)
    return folder


@pytest.fixture
def study(finished_study, tmp_path):
    shutil.copytree(finished_study, tmp_path, dirs_exist_ok=True)
    return cellweave.study.Study(tmp_path / "study")


@pytest.fixture
def run_again(study, tmp_path):
    """Add or replace stacks, given by name and width, and run the study again."""

    def run(widths=None, source="stacks", **options):
        for name, width in (widths or {}).items():
            save_cell(tmp_path / "stacks" / f"{name}.ome.tif", width)
        cellweave.study.run(tmp_path / source, out=study.folder, workers=1, **options)

    return run


class Client(httpx.Client):
    def change(self, op, *labels, **more):
        """Send an edit as a tab that is up to date would."""
        body = {"revision": self.get("state").json()["revision"], "op": op, "labels": labels} | more
        return self.post("change", json=body)


@pytest.fixture
def connect():
    """Return a client of the API at an address or, given a folder, of a new server."""
    with contextlib.ExitStack() as stack:

        def start(target, **options):
            address = target if isinstance(target, str) else stack.enter_context(serving(target, **options))
            return stack.enter_context(Client(base_url=f"{address}api/", trust_env=False, timeout=120))

        yield start


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Open a folder or an address in a new tab. Any console error, or request elsewhere, fails the test."""
    errors = []
    with contextlib.ExitStack() as stack:

        def open_tab(target, refused=None, tab=""):
            address = target if isinstance(target, str) else stack.enter_context(serving(target))
            page = stack.enter_context(browser.new_page(viewport={"width": 1366, "height": 768}))
            page.set_default_timeout(60_000)
            expected = refused if isinstance(refused, str) else f"status of {refused}"
            page.on(
                "console",
                lambda m: m.type == "error" and not re.search(expected, m.text) and errors.append(m.text),
            )
            page.on("pageerror", lambda error: errors.append(error.stack))
            page.on("request", lambda sent: sent.url.startswith(address) or errors.append(sent.url))
            page.goto(address + tab)
            page.wait_for_selector("footer div")  # the keys are set
            return page

        yield open_tab
    assert not errors

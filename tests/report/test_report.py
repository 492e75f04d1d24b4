import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cellweave import measure, open_image, read_result
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.segmentation import Segmentation
from cellweave.report import categories, charts
from cellweave.report.page import Section
from cellweave.report.pictures import brightness
from cellweave.report.result import write_report


@pytest.fixture
def report(tmp_path):
    def write(found, **options):
        build_result([found], command="segment", out=tmp_path / "result", **options)
        return (tmp_path / "result/report.html").read_text()

    return write


def outline_pictures(page):
    found = re.findall(r'class="outlines" src="data:image/png;base64,([^"]+)"', page)
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


def test_views_have_true_proportions_and_the_gallery_starts_with_the_least_certain(report, mosaic):
    stack = open_image(mosaic.image, axes="CZYX", voxel_size=mosaic.voxel_size)
    columns = {"confidence": np.linspace(1, 0.1, 12), "no_nucleus": np.arange(12) == 11}
    page = report(Segmentation(mosaic.cells, mosaic.nuclei, columns, {"too thin": 37}), stack=stack)
    xy, yz, xz, *close_ups = outline_pictures(page)
    assert [p.width / p.height for p in (xy, yz, xz)] == pytest.approx([14 / 20, 12 / 20, 14 / 12], rel=0.01)
    assert len(close_ups) == 3 * 12
    assert re.findall(r"Label (\d+)", page)[:3] == ["12", "11", "10"]
    assert "<dt>too thin</dt><dd>37</dd>" in page
    assert "<dt>no nucleus</dt><dd>1</dd>" in page
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|<link.*href)="([^"]*)"', page))


@pytest.mark.parametrize("has_image", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 30, 40), (2, 3, 900), (40, 2, 2)])
@pytest.mark.parametrize("label", [0, 1])
def test_odd_results(report, shape, label, has_image):
    stack = open_image(np.zeros(shape), voxel_size=(10, 1, 1)) if has_image else None
    page = report(
        Segmentation(nuclei=np.full(shape, label), columns={"confidence": np.ones(label)}), stack=stack
    )
    assert ("No nuclei were found" in page) == (label == 0)
    assert len(outline_pictures(page)) == (1 if shape[0] == 1 else 3) * (1 + label)
    assert not re.search(r"\bnan\b", re.sub(r'src="[^"]*"', "", page))


def test_the_verdict_comes_first_with_its_advice(report, mosaic):
    details = {"verdict": "poor", "advice": ["<Dark>. Use `--nucleus 1`."]}
    page = report(Segmentation(mosaic.cells, details=details)).partition("<body>")[2]
    assert (
        page.index("Verdict: poor")
        < page.index("&lt;Dark&gt;. Use <code>--nucleus 1</code>")
        < page.index("tiles")
    )


def test_a_report_made_again_after_a_review_keeps_its_sections(tmp_path, mosaic):
    details = {"quality": 0.5, "quality_lost_to": {}, "widths_tried": {"cells": []}, "width_of_cells_um": 7}
    found = Segmentation(mosaic.cells, details=details)
    build_result([found], command="segment", voxel_size=mosaic.voxel_size, out=tmp_path / "result")
    write_report(tmp_path / "again.html", read_result(tmp_path / "result"), sections=[Section("Audit")])
    assert {"Audit", "Quality 0.50", "Scale"} < set(
        re.findall("<h2>(.*?)<", (tmp_path / "again.html").read_text())
    )


def test_dim_walls_beside_a_bright_one_can_be_seen():
    plane = np.zeros((100, 100))
    plane[::5], plane[0] = 100, 3000
    assert brightness([plane], plane >= 0)[0][5].min() > 0.3


def test_spots_are_ringed_where_they_are(tmp_path):
    z, y, x = np.ogrid[:9, :64, :64]
    dots = sum(np.exp(-((z - 4) ** 2 + (y - 20) ** 2 + (x - at) ** 2) / 3) for at in (10, 50))
    image = np.random.default_rng(0).poisson(50 + 900 * dots)
    labels = np.broadcast_to(x < 32, image.shape).astype(np.uint8)
    measure(labels, image, axes="ZYX", voxel_size=(0.2, 0.1, 0.1), spots=0, out=tmp_path / "out")
    overview = re.search(r'class="rings" viewBox="0 0 (\d+).*', (tmp_path / "out/report.html").read_text())
    rings = re.findall(r'cx="(.*?)" cy="(.*?)" r="7" stroke="(.*?)"', overview[0])
    places = {colour: [int(float(at) * 64 / int(overview[1])) for at in place] for *place, colour in rings}
    assert places == {"#ffb02e": [10, 20], "#56b4e9": [50, 20]}


def test_long_names_are_told_apart():
    chart = categories.strips({"Treatment_day3_control": [1], "Treatment_day3_drug": [2]}, "", "")
    first, second = re.findall(r">([^<]*)<title>Treatment", chart)
    assert (first[-7:], second[-4:]) == ("control", "drug")


def test_sections_are_escaped(report, mosaic):
    figure = charts.lines([1, 2, 3], {"<u>": [1, np.nan, 3], "b": [2, 2, 2]}, "<u>", "<u>", "<u>")
    section = Section("<u>", "<u>", {"<u>": "<u>"}, [figure], pd.DataFrame({"<u>": ["<u>"]}))
    page = report(Segmentation(mosaic.cells), sections=lambda: [section], settings={"<u>": ["<u>"]})
    assert "<u>" not in page
    assert page.count("<polyline") == 2


def test_evenly_spread_whole_numbers_give_even_bars():
    assert set(re.findall(r": (\d+)</title>", charts.histogram(np.arange(13), "", ""))) == {"1"}


@pytest.mark.parametrize("values", [[0.003, 0.5, 1.0], [7] * 5, [-4, 1e9], [0]])
def test_a_histogram_holds_every_value(values):
    counts = re.findall(r": (\d+)</title>", charts.histogram([*values, np.nan], "", ""))
    assert sum(map(int, counts)) == len(values)

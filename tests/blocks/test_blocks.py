"""Blocks give what the whole image does."""

from functools import partial

import dask.array
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter, minimum_filter
from scipy.spatial import KDTree
from skimage.measure import label

import cellweave
from cellweave import lazy
from cellweave.blocks.tasks import find_in_blocks
from cellweave.lazy import Lazy
from cellweave.measurement.table import measure_labels
from cellweave.models.adapters.protocol import PlaneModel
from cellweave.parallel.block_grid import Blocks
from cellweave.parallel.pool import Pool
from cellweave.pipeline.channels import read_stained
from cellweave.pipeline.normalise import NormalisedImage
from cellweave.pipeline.segmentation import Segmentation
from cellweave.quality.reference import accuracy

SIZE = (1.0, 0.5, 0.5)


@pytest.fixture(scope="module")
def whole(image):
    return cellweave.segment(image, nucleus=0, membrane=1)


def voronoi(shape, count, seed=0):
    seeds = np.random.default_rng(seed).uniform(0, shape, (count, 3))
    nearest = KDTree(seeds).query(np.moveaxis(np.indices(shape), 0, -1))[1]
    return label(nearest + 1, connectivity=1).astype(np.uint16)


def equal(a, b):
    return np.array_equal(np.asarray(a), np.asarray(b))


def same_objects(a, b):
    a, b = np.asarray(a), np.asarray(b)
    return len(np.unique(a.astype(np.int64) << 32 | b)) == len(np.unique(a)) == len(np.unique(b))


def test_blocks_give_the_cells_of_the_whole_image(whole, blockwise):
    cells, nuclei = np.asarray(blockwise.cells), np.asarray(blockwise.nuclei)
    assert accuracy(whole.cells, cells).ap50 >= 0.99
    assert accuracy(whole.nuclei, nuclei).ap50 >= 0.99
    assert equal(nuclei, cells * (nuclei > 0))
    assert label(cells, connectivity=1).max() == cells.max() == len(blockwise.table)
    assert list(blockwise.table) == list(whole.table)
    details = blockwise.run["details"][0]
    assert details["blocks"] == 6
    assert details["width_of_cells_um"] == whole.run["details"][0]["width_of_cells_um"]
    assert [path.name for path in blockwise.folder.parent.iterdir()] == ["out"]
    assert (blockwise.folder / "cells.ome.zarr").is_dir()


def keys_of(record):
    if isinstance(record, list):
        return [keys_of(item) for item in record if isinstance(item, dict)]
    return {key: keys_of(value) for key, value in record.items()} if isinstance(record, dict) else None


def assert_same_record(whole, blockwise):
    assert keys_of(blockwise.run | {"input": 0}) == keys_of(whole.run | {"input": 0})
    qualities = [result.run["details"][0]["quality"] for result in (whole, blockwise)]
    assert qualities[1] == pytest.approx(qualities[0], abs=0.03)


def test_blocks_record_what_the_whole_image_does(whole, blockwise):
    assert_same_record(whole, blockwise)
    assert whole.run["settings"]["method"] == "maps"


@pytest.mark.parametrize("method", ["consensus", "paper"])
def test_composing_in_small_blocks_gives_the_same_cells_and_record(phantom, tmp_path, method):
    image = cellweave.open_image(phantom.image, axes="CZYX", voxel_size=phantom.voxel_size)
    options = {"nuclei": phantom.nuclei, "image": image, "nucleus": 0, "membrane": 1, "method": method}
    options |= {"jaccard": "0.1,0.3"} if method == "paper" else {}
    expected = cellweave.compose(*[phantom.cells] * 3, **options)
    result = cellweave.compose(*[phantom.cells] * 3, out=tmp_path / "out", block=(12, 48, 48), **options)
    assert len(result.table) == 12
    assert accuracy(expected.cells, np.asarray(result.cells)).mean_ap > 0.99
    assert_same_record(expected, result)


def test_the_networks_own_masks_are_composed_in_blocks(image, whole, tmp_path):
    options = {"nucleus": 0, "method": "consensus", "crop": ":,:60,:", "diameter": 5, "workers": 1}
    expected = cellweave.segment(image, **options)
    result = cellweave.segment(image, out=tmp_path / "out", block=(16, 60, 90), **options)
    assert len(expected.table) > 10
    assert accuracy(expected.nuclei, np.asarray(result.nuclei)).ap50 > 0.8


def test_labels_on_disk_behave_as_arrays(blockwise):
    for result in (blockwise, cellweave.read_result(blockwise.folder)):
        assert isinstance(result.cells, dask.array.Array)
        assert int(np.sum(result.cells == 5)) == result.table.set_index("label")["voxels"][5] > 0
        assert equal(result.nuclei[3, ::2], np.asarray(result.nuclei)[3, ::2])


def test_each_time_point_of_a_crop_has_its_own_blocks(tmp_path):
    pixels = np.zeros((2, 8, 40, 40), np.uint8)
    pixels[0, 2:6, 4:12, 4:12] = pixels[1, 2:6, 24:32, 24:32] = 100
    options = {"axes": "TZYX", "voxel_size": (1, 1, 1), "diameter": 8, "crop": ":,1:,:", "block": (8, 20, 40)}
    result = cellweave.segment(
        pixels, nucleus=0, model=lambda plane: label(plane > 0.5), out=tmp_path / "out", **options
    )
    assert result.table["y"].round(-1).tolist() == [10, 30]


def test_a_block_has_the_contrast_of_the_whole_image(monkeypatch):
    monkeypatch.setattr("cellweave.models.contrast._SAMPLE", 1000)
    monkeypatch.setattr("cellweave.pipeline.normalise.tiles", lambda shape, _: lazy.grid(shape, (4, 7, 9)))
    pixels = np.random.default_rng(0).gamma(1, 100, (3, 10, 20, 30)).astype(np.uint16)
    stack, roles = (
        cellweave.open_image(pixels, axes="CZYX", voxel_size=SIZE),
        {"nucleus": [2, 0], "membrane": [1]},
    )
    region = np.s_[2:7, 5:20, 0:11]
    image = NormalisedImage(stack, roles)
    image.sample_contrast(Pool())
    block = image.part(region).stained
    for role, channel in read_stained(stack, roles).channels.items():
        assert equal(block.channels[role], channel[region])


def test_cells_across_faces_edges_and_corners_and_longer_than_the_overlap_come_out_whole(tmp_path):
    truth = np.zeros((64, 64, 160), np.uint16)
    boxes = (
        np.s_[8:16, 8:16, 28:36],
        np.s_[8:16, 27:36, 60:69],
        np.s_[28:37, 28:36, 92:100],
        np.s_[44:52, 29:36, 3:157],
    )
    for number, box in enumerate(boxes, 1):
        truth[box] = number
    rng = np.random.default_rng(0)
    views = [
        np.stack([np.append(0, rng.permutation(9) + 1)[plane] for plane in np.moveaxis(truth, axis, 0)], axis)
        for axis in range(3)
    ]
    result = cellweave.compose(*views, out=tmp_path / "out", block=(32, 32, 32), workers=1)
    assert result.run["details"][0]["overlap_voxels"][2] < 154
    assert same_objects(result.cells, cellweave.compose(*views).cells)
    assert sorted(result.table["voxels"]) == sorted(np.bincount(truth.ravel())[1:])


@settings(max_examples=8)
@given(st.tuples(*[st.integers(10, 30)] * 3), st.integers(0, 99), st.booleans())
def test_stitching_keeps_what_blocks_agree_on_and_stays_sound_when_they_do_not(
    tmp_path_factory, sides, seed, agree
):
    shape = (20, 24, 30)

    def method(region):
        truth = voronoi(shape, 30, seed + (not agree) * sum(span.start for span in region))
        return Segmentation(label(truth[region], connectivity=1).astype(np.uint16))

    blocks = Blocks(shape, tuple(map(min, sides, shape)), (6, 6, 6))
    cells = np.asarray(find_in_blocks(method, blocks, tmp_path_factory.mktemp("work"), Pool(), {}, "").cells)
    assert label(cells, connectivity=1).max() == cells.max() == len(np.unique(cells[cells > 0]))
    if agree:
        assert accuracy(voronoi(shape, 30, seed), cells).ap50 > 0.95
        assert cells.astype(bool).mean() > 0.995


@given(st.tuples(*[st.integers(1, 300)] * 3), st.integers(4, 30), st.integers(10**4, 10**7))
def test_planned_blocks_fit_and_tile_the_volume(shape, reach, room):
    blocks = Blocks.cheapest(shape, [reach] * 3, np.prod, room)
    if blocks is None:
        assert np.prod(np.minimum(shape, 4 * reach)) > room
        return
    volume = np.empty(shape, bool)
    assert sum(volume[blocks.region(i)].size for i in range(len(blocks))) == volume.size
    assert max(volume[blocks.region(i, blocks.halo)].size for i in range(len(blocks))) <= room


def test_tiles_measure_what_the_whole_does(mosaic, monkeypatch):
    monkeypatch.setattr("cellweave.measurement.table.tiles", partial(lazy.grid, sides=(5, 17, 11)))
    stack = cellweave.open_image(mosaic.image, axes="CZYX")
    volumes = mosaic.cells * 1000, mosaic.nuclei
    wrapped = (Lazy(volume.shape, volume.dtype, volume.__getitem__) for volume in volumes)
    both = (
        measure_labels(*labels, voxel_size=mosaic.voxel_size, stack=stack) for labels in (wrapped, volumes)
    )
    for tiled, expected in zip(*both, strict=True):
        pd.testing.assert_frame_equal(tiled, expected, atol=1e-6)


def test_more_than_65535_cells_in_a_series(tmp_path):
    cubes = (
        np.arange(1, 34**3 + 1, dtype=np.uint16).reshape(34, 34, 34).repeat(4, 0).repeat(4, 1).repeat(4, 2)
    )
    series = np.stack([cubes, cubes])
    result = cellweave.compose(series, series, series, out=tmp_path / "out", block=(136, 136, 70), workers=1)
    assert result.table["label"].tolist() == list(range(1, 2 * 34**3 + 1))
    assert result.cells.dtype == np.uint32
    assert same_objects(result.cells[1], cubes)
    assert result.cells[1, :].min() == 34**3 + 1


@pytest.mark.parametrize("percentiles", [(1, 99.8), None])
def test_another_model_runs_in_blocks_with_one_contrast(tmp_path, percentiles):
    truth = voronoi((24, 60, 60), 40)
    inside = (minimum_filter(truth, 3) == maximum_filter(truth, 3)) & (truth % 3 > 0)
    pixels = inside * np.where(np.arange(60) < 14, 100, 30).astype(np.uint8)

    def run(planes):
        level = planes.samples["nucleus"].max() / 2 if planes.samples else 0.5
        return {"nuclei": [label(plane > level, connectivity=1) for plane in planes.showing("nuclei")]}

    options = {"nucleus": 0, "voxel_size": (1, 1, 1), "diameter": 8, "workers": 1}
    options["model"] = PlaneModel(run, percentiles=percentiles)
    expected = cellweave.segment(pixels, **options).nuclei
    result = cellweave.segment(pixels, out=tmp_path / "out", block=(24, 30, 30), **options)
    assert expected[..., :14].any()
    assert not np.asarray(result.nuclei[..., 14:]).any()
    assert accuracy(expected, np.asarray(result.nuclei)).ap50 == 1


def test_nuclei_are_composed_with_their_cells_in_blocks(mosaic, tmp_path):
    nuclei = mosaic.nuclei * (mosaic.nuclei != 5)
    options = {"nuclei": nuclei, "drop": "no_nucleus", "workers": 1}
    expected = cellweave.compose(*[mosaic.cells] * 3, **options)
    result = cellweave.compose(*[mosaic.cells] * 3, out=tmp_path / "out", block=(12, 20, 20), **options)
    assert len(result.table) == 11
    assert same_objects(result.cells, expected.cells)
    assert same_objects(result.nuclei, expected.nuclei)


def test_crop_downsample_and_drop_work_in_blocks(image, tmp_path):
    options = {"nucleus": 0, "crop": ":,10:100,21:", "downsample": "1,1,2", "drop": "touches_border"}
    expected = cellweave.segment(image, **options)
    result = cellweave.segment(image, out=tmp_path / "out", block=(16, 90, 40), workers=1, **options)
    assert result.cells is None
    assert accuracy(expected.nuclei, np.asarray(result.nuclei)).ap50 > 0.9
    assert result.run["removed"]["nuclei: flagged touches_border"] > 0


def test_a_large_result_is_measured_scored_and_exported_like_a_small_one(
    image, blockwise, tmp_path, monkeypatch
):
    cells, nuclei = np.asarray(blockwise.cells), np.asarray(blockwise.nuclei)
    small = cellweave.measure(cells, image, nuclei=nuclei, out=tmp_path / "small")
    expected = cellweave.score(image, small.folder, reference=cells[:, ::-1], nucleus=0, membrane=1)
    monkeypatch.setattr("cellweave.api.measure.labels_need", lambda stack: 1e15)
    for module in ("api.score", "blocks.scoring"):
        monkeypatch.setattr(f"cellweave.{module}.score_need", lambda _, shape: 2000 * np.prod(shape))
    measured = cellweave.measure(blockwise.folder, out=tmp_path / "measured", memory="2GB")
    assert (measured.folder / "nuclei.ome.zarr").is_dir()
    carried = ["confidence", "several_nuclei", "stray_nucleus"]  # labels alone do not tell these
    pd.testing.assert_frame_equal(measured.table[carried], blockwise.table[carried], atol=1e-6)
    tables = (result.table.drop(columns=carried, errors="ignore") for result in (measured, small))
    pd.testing.assert_frame_equal(*tables, atol=1e-6)
    scores = cellweave.score(image, blockwise.folder, reference=cells[:, ::-1], memory="1.1GB")
    assert scores["quality"] == pytest.approx(expected["quality"], abs=0.03)
    assert all(scores[key] == expected[key] for key in ("objects", "median_volume_um3", "reference"))
    assert "blocks" in scores["notes"][-1]
    for to, name in (("stl", "nuclei/*"), ("imagej", "*.tif"), ("geojson", "*.geojson")):
        exports = []
        for number, source in enumerate((blockwise.folder, small.folder)):
            cellweave.export(source, to, out=tmp_path / f"{to}{number}")
            exports.append({path.name: path.read_bytes() for path in (tmp_path / f"{to}{number}").glob(name)})
        assert exports[0] == exports[1] != {}
    cellweave.export(blockwise.folder, "ome-zarr", out=tmp_path / "zarr")
    assert equal(cellweave.open_image(tmp_path / "zarr/image.ome.zarr/labels/cells").read(), cells)

"""The options that say what to keep and what to measure, as users give them."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from roifile import ImagejRoi, roiwrite
from scipy import ndimage
from skimage.segmentation import expand_labels

import cellweave
from cellweave.api import measure as measuring
from cellweave.errors import InputError
from cellweave.io.store.reviews import read_review
from cellweave.measurement import intensities
from cellweave.pipeline.resegmenting import store_resegmentation
from cellweave.pipeline.segmentation import Segmentation
from cellweave.review_app.session import drawing, editing
from cellweave.review_app.session.result import Reviewed

NAMES = ["DAPI", "Ecad", "=488"]


@pytest.fixture(scope="module")
def series(phantom, tmp_path_factory):
    """Three time points, of which the last is empty. The third channel has a spot in each nucleus."""
    folder = tmp_path_factory.mktemp("series")
    points = np.zeros(phantom.cells.shape)
    centres = ndimage.center_of_mass(phantom.nuclei > 0, phantom.nuclei, range(1, 13))
    points[*np.rint(centres).astype(int).T] = points[12, 5, 5] = 4000
    spots = np.random.default_rng(0).poisson(30 + ndimage.gaussian_filter(points, (0.6, 1.2, 1.2)))
    image = np.concatenate([phantom.image, spots[None]]).astype(np.uint16)

    def save(name, volume, axes, **metadata):
        sizes = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", phantom.voxel_size, strict=True)}
        frames = np.stack([volume, volume[..., ::-1, :], volume * 0])
        tifffile.imwrite(folder / name, frames, metadata={"axes": axes, **sizes, **metadata})

    save("image.ome.tif", image, "TCZYX", Channel={"Name": NAMES})
    save("cells.ome.tif", phantom.cells, "TZYX")
    save("nuclei.ome.tif", phantom.nuclei, "TZYX")
    return folder


def measured(series, **options):
    files = (series / f"{name}.ome.tif" for name in ("cells", "image"))
    return cellweave.measure(*files, nuclei=series / "nuclei.ome.tif", spots=2, **options)


def assert_same_tables(a, b, skip=()):
    assert a.tables.keys() == b.tables.keys()
    for one, other in [(a.table, b.table), *((a.tables[name], b.tables[name]) for name in a.tables)]:
        columns = [name for name in other if not name.startswith(skip)]
        pd.testing.assert_frame_equal(one[columns], other[columns], check_dtype=False, atol=1e-6)


def test_a_series_has_its_spots_and_organoids_on_disk_too(series, tmp_path):
    result = measured(series, out=tmp_path / "result")
    assert (result.table[["spots_=488", "nucleus_spots_=488"]] == 1).all(axis=None)
    assert result.at(1).tables["spots"]["label"].sort_values().tolist() == list(range(13))
    assert result.tables["organoids"][["t", "objects", "spots_=488"]].values.tolist() == [
        [0, 12, 12],
        [1, 12, 12],
    ]
    assert result.table["background_DAPI"].eq(20).all()
    assert_same_tables(cellweave.read_result(tmp_path / "result"), result)
    assert_same_tables(cellweave.measure(tmp_path / "result"), result)


def test_tiles_give_the_same_tables(series, tmp_path, monkeypatch):
    options = {"time": 1, "min_size": 600, "mask": np.tri(96, dtype=bool)}
    whole = measured(series, **options)
    monkeypatch.setattr(measuring, "labels_need", lambda stack: 1e15)
    monkeypatch.setattr(intensities, "CORE_UNIT", (8, 32, 32))
    monkeypatch.setattr("cellweave.lazy.TILE_VOXELS", 8 * 32 * 32)
    tiled = measured(series, out=tmp_path / "tiled", **options)
    assert (tmp_path / "tiled/cells.ome.zarr").exists() and 0 < len(whole.table) < 12
    assert_same_tables(tiled, whole)


def test_edits_reach_every_table(series, tmp_path):
    measured(series, out=tmp_path / "result", neighbour_distance=12)
    review = Reviewed(tmp_path / "result")
    z, y, x = (round(review.row(1, 8)[axis]) for axis in "zyx")
    for make in (
        lambda: editing.merge(review, 1, [1, 2]),
        lambda: editing.mark(review, "delete", 1, 5),
        lambda: editing.split(review, 1, 8, [(z, y, x), (z, y, x + 7)]),
    ):
        with review.log.writing():
            review.log.append(make())
    edited = cellweave.read_result(tmp_path / "result")
    assert sorted(edited.at(1).table["spots_=488"]) == [0] + [1] * 9 + [2]
    assert_same_tables(edited, cellweave.measure(tmp_path / "result"), skip=("background",))
    assert edited.table["background_DAPI"].eq(20).all()
    edited.save(tmp_path / "copy")
    assert_same_tables(cellweave.read_result(tmp_path / "copy"), edited, skip=("review",))


def test_drawn_cells_get_their_place_and_spots(series, tmp_path):
    measured(series, out=tmp_path / "result", neighbour_distance=12)
    review, turns = Reviewed(tmp_path / "result"), np.linspace(0, 2 * np.pi, 20)
    for time, label, (z, y, x) in ((0, None, (12, 6, 6)), (0, 3, (6, 48, 72)), (2, None, (12, 40, 40))):
        ring = np.column_stack([z + 0 * turns, y + 5 * np.sin(turns), x + 5 * np.cos(turns)])
        with review.log.writing():
            review.log.append(drawing.trace(review, time, label, [(0, ring)]))
    edited = cellweave.read_result(tmp_path / "result")
    apart, first = edited.at(0).table.iloc[-1], edited.at(2).table.iloc[0]
    assert (apart["organoid"], apart["spots_=488"], first["organoid"], first["layer"]) == (2, 1, 1, 1)
    again = cellweave.measure(tmp_path / "result")
    assert_same_tables(edited.at(0), again.at(0), skip=("background",))
    assert first["depth_um"] == pytest.approx(again.table["depth_um"].iloc[-1], abs=0.5)  # sampled otherwise


def test_removed_cells_leave_no_new_surface(series, tmp_path):
    every = measured(series, time=0).table.set_index("label")
    some = measured(series, time=0, mask=np.tri(96, dtype=bool), out=tmp_path / "some")
    for result in (some, cellweave.measure(tmp_path / "some")):
        table = result.table.set_index("label")
        assert 0 < len(table) < 12
        np.testing.assert_allclose(table["depth_um"], every.loc[table.index, "depth_um"], atol=0.7)
        assert table["background_Ecad"].eq(20).all()


def test_segment_expands_the_nuclei_in_a_roi_at_one_time_point(series, phantom, tmp_path, cli):
    roiwrite(tmp_path / "left.roi", ImagejRoi.frompoints([[0, 0], [47, 0], [47, 96], [0, 96]]))
    options = ["--nucleus", "DAPI", "--time", 1, "--expand", 2, "--mask", tmp_path / "left.roi", "--spots", 2]
    done = cli("segment", series / "image.ome.tif", *options, "--min-size", 20, "--out", tmp_path / "result")
    assert done.exit_code == 0, done.stderr
    result = cellweave.read_result(tmp_path / "result")
    assert result.table["label"].tolist() == [1, 2, 3, 4, 5, 6]
    assert (result.table["x"] < 47).all() and result.table["confidence"].notna().all()
    assert (result.table["spots_=488"] == 1).all() and result.run["removed"]["cells: outside --mask"] == 6
    assert (result.table["cytoplasm_mean_DAPI"] < result.table["nucleus_mean_DAPI"] / 3).all()
    wider = cellweave.measure(
        tmp_path / "result", expand=3, min_confidence=result.table["confidence"].median()
    )
    assert wider.table["background_DAPI"].eq(20).all() and (wider.tissue[0].labels[..., -8:] < 0).any()
    assert len(wider.table) == 3 and wider.run["details"] == result.run["details"]
    assert (
        wider.table["nucleus_mean_DAPI"]
        .isin(cellweave.measure(tmp_path / "result").table["nucleus_mean_DAPI"])
        .all()
    )


@pytest.mark.parametrize("planes", [slice(None), slice(6, 7)])
def test_expansion_is_in_true_distances(phantom, planes):
    nuclei = phantom.nuclei[planes] * np.uint16(7)
    result = cellweave.measure(nuclei, voxel_size=phantom.voxel_size, expand=2.2)
    expected = expand_labels(nuclei, 2.2, spacing=phantom.voxel_size)
    assert np.array_equal(result.cells > 0, expected > 0) and np.array_equal(result.nuclei, nuclei)
    assert (result.cells != expected).sum() < 0.02 * np.count_nonzero(expected)  # ties


def test_a_batch_takes_the_options(series, tmp_path, cli):
    options = [
        "--nucleus",
        "DAPI",
        "--time",
        0,
        "--expand",
        1,
        "--spots",
        2,
        "--stats",
        "max",
        "--workers",
        1,
    ]
    done = cli(
        "batch", series / "image.ome.tif", *options, "--min-confidence", 0.01, "--out", tmp_path / "all"
    )
    assert done.exit_code == 0, done.stderr
    table = pd.read_csv(tmp_path / "all/cells.csv")
    assert table["spots_=488"].sum() == 12 and "cell_max_DAPI" in table and "cell_sd_DAPI" not in table


def test_many_channels_get_fewer_statistics(mosaic):
    options = {"image": mosaic.image.repeat(20, 0), "axes": "CZYX", "voxel_size": mosaic.voxel_size}
    few, more = (
        cellweave.measure(mosaic.cells, **options, stats=s).table.filter(regex="_ch7$") for s in (None, "all")
    )
    assert list(few) == ["cell_mean_ch7", "cell_total_ch7", "membrane_mean_ch7", "background_ch7"]
    assert set(more) - set(few) == {"cell_median_ch7", "cell_sd_ch7", "cell_max_ch7"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": 3}, "from 0 to 2"),
        ({"mask": np.ones((5, 5), bool)}, "Give a mask of that shape"),
        ({"mask": np.zeros((96, 96), bool)}, "marks nothing"),
        ({"mask": "nowhere.zip"}, "does not exist"),
        ({"expand": 2}, "cells already"),
        ({"min_confidence": 0.5}, "these labels lack"),
        ({"min_size": -1}, "`min_size` is -1"),
        ({"stats": "mode"}, "Choose from"),
        ({"spot_size": 0}, "`spot_size` is 0"),
    ],
)
def test_bad_options_say_why(series, options, message):
    with pytest.raises(InputError, match=message):
        measured(series, **options)


def test_rois_on_several_slices_reach_those_between(phantom, tmp_path):
    left, whole = ([[0, 0], [right, 0], [right, 96], [0, 96]] for right in (47, 96))
    drawn = [(left, 0), (left, 11), (whole, 12), (whole, 23)]
    rois = [ImagejRoi.frompoints(points, z=z, name=f"slice {z}") for points, z in drawn]
    roiwrite(tmp_path / "rois.zip", rois)
    kept = cellweave.measure(phantom.cells, voxel_size=phantom.voxel_size, mask=tmp_path / "rois.zip").table
    assert kept.groupby([kept["z"] > 12, kept["x"] > 47]).size().to_dict() == {
        (False, False): 3,
        (True, False): 3,
        (True, True): 3,
    }


def test_a_mask_may_change_in_time(series, phantom):
    mask = np.zeros((3, *phantom.cells.shape), np.uint8)
    mask[0], mask[1, :12] = 255, 255
    assert measured(series, mask=mask).table["t"].value_counts().to_dict() == {0: 12, 1: 6}
    assert len(measured(series, mask=mask, time=1).table) == 6


def test_a_learned_segmentation_is_expanded_masked_and_measured_like_the_first(series, tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", np.tri(96, dtype=np.uint8))
    options = {"time": 1, "expand": 2, "spots": 2, "mask": tmp_path / "mask.tif", "out": tmp_path / "result"}
    first = cellweave.measure(series / "nuclei.ome.tif", series / "image.ome.tif", **options)
    nuclei = Segmentation(None, tifffile.imread(series / "nuclei.ome.tif")[1], {"confidence": np.ones(12)})
    store_resegmentation(read_review(tmp_path / "result"), [nuclei], b"", {})
    learned = cellweave.read_result(tmp_path / "result")
    columns = ["voxels", "depth_um", "spots_=488", "cytoplasm_mean_DAPI"]
    np.testing.assert_allclose(learned.table[columns], first.table[columns])


def test_a_time_point_of_a_folder_of_files_is_found_again(mosaic, tmp_path):
    (tmp_path / "movie").mkdir()
    for time in range(3):
        tifffile.imwrite(
            tmp_path / f"movie/img_t{time}.tif", mosaic.image[0] + time, metadata={"axes": "ZYX"}
        )
    options = {"time": 2, "voxel_size": mosaic.voxel_size, "out": tmp_path / "result"}
    first = cellweave.measure(mosaic.cells, tmp_path / "movie", **options).table.filter(like="cell_mean")
    again = cellweave.measure(tmp_path / "result").table.filter(like="cell_mean")
    assert first.iloc[0, 0] == pytest.approx(mosaic.image[0][mosaic.cells == 1].mean() + 2)
    pd.testing.assert_frame_equal(again, first)

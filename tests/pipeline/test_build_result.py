import errno
import json

import numpy as np
import pandas as pd
import pytest
import tifffile

from cellweave import InputError, measure, open_image, read_result, score
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import check_output
from cellweave.io.store.tables import write_table
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.inputs import time_points
from cellweave.pipeline.segmentation import Segmentation


@pytest.fixture
def image(mosaic, tmp_path):
    write_ome_tiff(tmp_path / "image.tif", mosaic.image, "CZYX", mosaic.voxel_size, ["=A1", "<b>"])
    return tmp_path / "image.tif"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "result"


def listing(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_result_reads_back_as_it_was(mosaic, image, out):
    found = Segmentation(
        mosaic.cells.astype(np.int64), mosaic.nuclei, {"confidence": np.arange(12) / 12}, {"small": 2}
    )
    settings = {"diameter": np.float32(4), "limit": np.nan, "model": image}
    result = build_result([found], command="segment", stack=open_image(image), settings=settings, out=out)
    saved = read_result(out)
    assert saved.run.items() > result.run.items()
    assert saved.run["files"] == sorted(path.name for path in out.iterdir())
    assert (saved.run["format"], saved.run["removed"], saved.voxel_size) == (
        1,
        {"small": 2},
        mosaic.voxel_size,
    )
    assert list(saved.table)[:3] == ["label", "volume_um3", "confidence"]
    for a, b in [(saved.table, result.table), (saved.contacts, result.contacts)]:
        pd.testing.assert_frame_equal(a, b, check_dtype=False)
    assert saved.table["confidence"].iloc[6] == 0.5
    for name, labels in {"cells": mosaic.cells, "nuclei": mosaic.nuclei}.items():
        assert open_image(out / f"{name}.ome.tif").voxel_size == mosaic.voxel_size
        with tifffile.TiffFile(out / f"{name}.ome.tif") as tif:
            assert tif.pages.first.compression == tifffile.COMPRESSION.ADOBE_DEFLATE  # the standard library's
            np.testing.assert_array_equal(tif.asarray(), labels, strict=True)


def test_more_labels_than_uint16_holds(out):
    cells = np.arange(1, 42**3 + 1).reshape(42, 42, 42)
    build_result([Segmentation(cells)], command="compose", out=out)
    saved = read_result(out)
    assert saved.cells.dtype == np.uint32
    assert np.array_equal(saved.cells, cells)
    assert np.array_equal(saved.table["label"], cells.ravel())


def test_a_time_series_has_new_ids_at_each_time(mosaic, out):
    stack = open_image(np.stack([mosaic.image * t for t in (1, 0, 1)]), axes="TCZYX", voxel_size=(1, 1, 1))

    def find(stack):
        return Segmentation(
            mosaic.cells * (stack.read(1) > 0), removed={"small": 1}, details={"t": stack.time}
        )

    build_result(list(map(find, time_points(stack))), command="segment", stack=stack, out=out)
    result = read_result(out)
    assert result.cells.shape == (3, 12, 40, 56)
    assert result.table["t"].tolist() == [0] * 12 + [2] * 12
    assert result.table["label"].tolist() == list(range(1, 25))
    assert np.unique(result.at(2).cells).tolist() == [0, *range(13, 25)]
    assert result.at(2).contacts["label_a"].min() == 13
    assert result.run["removed"] == {"small": 3}


def test_only_an_earlier_result_is_replaced_and_only_when_asked(mosaic, image, out, tmp_path):
    build_result([Segmentation(mosaic.cells, mosaic.nuclei)], command="segment", out=out)
    before = listing(tmp_path)
    for target, overwrite, words in [
        (out, False, "add overwrite=True"),
        (tmp_path, True, "holds image.tif"),
        (image, True, "is a file"),
        (image / "result", False, "not a folder"),
    ]:
        with pytest.raises(InputError, match=words):
            build_result([Segmentation(mosaic.cells)], command="compose", out=target, overwrite=overwrite)
    with pytest.raises(InputError, match="would change the input"):
        check_output(out, overwrite=True, inputs=[out / "cells.ome.tif"])
    assert listing(tmp_path) == before
    build_result([Segmentation(mosaic.cells)], command="compose", out=out, overwrite=True)
    assert not (out / "nuclei.ome.tif").exists()
    (out / "notes.txt").touch()
    with pytest.raises(InputError, match=r"notes\.txt"):
        check_output(out, overwrite=True)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_save_leaves_the_old_result(mosaic, out, tmp_path, fault):
    def fail(path):
        raise fault

    build_result([Segmentation(mosaic.cells)], command="compose", out=out)
    before = listing(tmp_path)
    with pytest.raises((KeyboardInterrupt, InputError)):
        build_result(
            [Segmentation(mosaic.nuclei)], command="compose", out=out, overwrite=True, files={"last": fail}
        )
    assert listing(tmp_path) == before


def test_a_later_format_and_a_changed_image_are_named(mosaic, image, out):
    result = measure(mosaic.cells, image, out=out)
    assert open_input(result.run).channels == ("=A1", "<b>")
    moved = image.rename(image.with_name("moved.tif"))
    write_ome_tiff(image, mosaic.image + 1, "CZYX", mosaic.voxel_size)
    with pytest.raises(InputError, match="`image`"):
        open_input(result.run)
    assert np.array_equal(open_input(result.run, moved).read(), mosaic.image[0])
    (out / "run.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        read_result(out)


def test_text_stays_text(mosaic, image, out):
    measure(mosaic.cells, image, out=out)
    header = (out / "cells.csv").read_text().splitlines()[0].split(",")
    assert "cell_mean_=A1" in header
    page = (out / "report.html").read_text()
    assert "=A1, &lt;b&gt;" in page
    write_table(out / "names.csv", pd.DataFrame({"=name": ["@x", "y"], "value": [-1, 2]}))
    assert (out / "names.csv").read_text() == "'=name,value\n'@x,-1\ny,2\n"


def test_measure_keeps_ids_and_cuts_nuclei_to_their_cells(cli, mosaic, image, out, tmp_path):
    nuclei = np.where(mosaic.cells > 0, mosaic.nuclei > 0, True).astype(np.uint8)
    tifffile.imwrite(tmp_path / "cells.tif", mosaic.cells * np.float32(10))
    tifffile.imwrite(tmp_path / "nuclei.tif", nuclei)
    run = cli(
        "measure", tmp_path / "cells.tif", "--image", image, "--nuclei", tmp_path / "nuclei.tif", "--out", out
    )
    assert "12 cells" in run.stdout
    assert "CZYX" in run.stderr
    result = read_result(out)
    assert result.table["label"].tolist() == list(range(10, 130, 10))
    assert np.array_equal(result.nuclei, mosaic.nuclei * 10)
    assert list(result.run["removed"].values()) == [12 * 3 * 6]
    assert result.table["nucleus_mean_=A1"].between(210, 230).all()
    pd.testing.assert_frame_equal(measure(out).table, result.table, check_dtype=False)


def test_measuring_a_result_adds_intensities_and_keeps_confidence(mosaic, image, out):
    first = build_result(
        [Segmentation(mosaic.cells, columns={"confidence": np.arange(12) / 16})], command="compose", out=out
    )
    table = measure(out, image).table
    assert table["confidence"].equals(first.table["confidence"])
    assert np.allclose(table["cell_mean_<b>"], 30 + 5000 * table["label"], rtol=0.01)


def test_measuring_a_result_keeps_its_roles_and_flags(mosaic, image, out, tmp_path):
    found = Segmentation(mosaic.cells, mosaic.nuclei, {"several_nuclei": np.arange(12) == 4})
    roles = {"nucleus": ["=A1"], "membrane": ["<b>"]}
    build_result([found], command="segment", stack=open_image(image), settings=roles, out=out)
    again = measure(out, out=tmp_path / "again")
    assert again.run["settings"].items() > roles.items()
    assert again.table.query("several_nuclei")["label"].tolist() == [5]
    assert score(again.folder)["channels"] == roles


@pytest.mark.parametrize("memory", [None, "0.8GB"])
def test_measure_pairs_nuclei_as_segment_does(memory, out, monkeypatch):
    monkeypatch.setattr("cellweave.api.measure.labels_need", lambda stack: 1e9 * bool(memory))
    monkeypatch.setattr("cellweave.lazy.TILE_VOXELS", 1)
    cells, nuclei = np.zeros((2, 20, 2, 40), np.uint32)
    cells[..., :10], cells[..., 10:20], cells[..., 20:30] = 7, 9, 10**9
    nuclei[..., 6:11], nuclei[..., 22:24], nuclei[..., 26:28], nuclei[..., 34:38] = 500, 2, 3, 4
    result = measure(cells, nuclei=nuclei, voxel_size=(1, 1, 1), memory=memory, out=out)
    cells[..., 34:38] = 10**9 + 1
    assert np.array_equal(np.asarray(result.cells), cells)
    assert np.array_equal(np.asarray(result.nuclei), cells * (nuclei > 0) * (cells != 9))
    flags = result.table[["no_nucleus", "several_nuclei", "stray_nucleus"]].to_numpy(int).tolist()
    assert flags == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert result.run["details"] == [{"nuclei_trimmed_to_their_cell": 1}]


def test_measure_refuses_before_it_writes(mosaic, image, out):
    with pytest.raises(InputError, match="voxel_size="):
        measure(mosaic.cells, out=out)
    with pytest.raises(InputError, match="same grid"):
        measure(mosaic.cells[1:], image, out=out)
    with pytest.raises(InputError, match="2 channels"):
        measure(image, out=out)
    assert not out.exists()

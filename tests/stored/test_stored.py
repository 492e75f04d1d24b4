"""What earlier releases stored must open, and what later ones store must be refused.

The folders hold simulated cells, without the reports. Never change one: add a folder for each new format.
"""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

import cellweave
from cellweave import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.store.batches import BatchFolder
from cellweave.io.store.checksums import checksum
from cellweave.io.store.output import write_record
from cellweave.io.store.records import sealed
from cellweave.io.store.results import read_history, read_run
from cellweave.io.store.score_models import read_score_model
from cellweave.review_app.session.result import Reviewed
from cellweave.study.reviewing import history


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored"))


def test_a_result_with_its_edits_and_masks():
    result = cellweave.read_result("result")
    assert Counter(result.table["review"]) == {"": 24, "split": 2, "accepted": 1, "merged": 1}
    assert np.count_nonzero(result.cells) == result.table["voxels"].sum() == 18060
    assert result.voxel_size == (1, 0.5, 0.5)
    assert read_history(Path("result")).audits[0].judgements == {0: True}
    assert cellweave.compose(masks="result").cells.shape == result.cells.shape


def test_a_result_whose_image_is_now_refused_for_its_voxel_size():
    size, folder, image = (1000, 0.5, 0.5), Path("result"), Path("image.ome.tif").resolve()
    before, run = cellweave.read_result(folder), read_run(folder)
    # The copy becomes what 0.1.0 stored for an image file whose z size was given in nm.
    write_ome_tiff(image, np.stack([before.cells > 0] * 2).astype(np.uint8), "CZYX", size)
    for name in {"cells.ome.tif", "nuclei.ome.tif"} & set(run["files"]):
        write_ome_tiff(folder / name, tifffile.imread(folder / name), "ZYX", size)
        run["checksums"][name] = checksum(folder / name)
    run["input"] |= {"path": str(image), "fingerprint": checksum(image), "format": "OME-TIFF"}
    write_record(folder / "run.json", run | {"voxel_size_um": size})
    with pytest.raises(InputError, match="ratio of z to x is 2000"):
        cellweave.segment(image, nucleus=0)

    result = cellweave.read_result(folder)
    assert result.voxel_size == Reviewed(folder).image.spacing == size
    assert np.array_equal(result.cells, before.cells)
    measured = cellweave.measure(folder).table
    assert measured["volume_um3"].tolist() == (250 * before.table["voxels"]).tolist()
    assert (measured["cell_mean_ch0"] == 1).all()
    assert cellweave.export(folder, "obj")


def test_a_result_in_zarr():
    result = cellweave.read_result("blocks")
    assert np.bincount(np.asarray(result.cells).ravel())[1:].tolist() == result.table["voxels"].tolist()
    assert len(result.table) == 29


def test_a_study_with_an_outline_and_a_verdict():
    found = cellweave.study.evaluate("study")
    assert found.accuracy.iloc[0][["recipe", "dice"]].tolist() == ["auto", pytest.approx(0.994, abs=1e-3)]
    assert found.success["usable"].tolist() == [1, 1]
    assert cellweave.study.Study("study").mask("gel/a", "auto").count() == 604


def test_a_study_with_its_history(tmp_path):
    study = cellweave.study.Study(
        shutil.copytree(Path(__file__).parent / "format-2/study", tmp_path / "second")
    )
    assert study.verdicts().query("given")[["recipe", "verdict", "note"]].to_numpy().tolist() == [
        ["auto", "usable", "faint edge"]
    ]
    assert cellweave.study.evaluate(study).accuracy["dice"][0] == 1
    assert study.results()["nucleus_volume_um3"][0] == 56
    assert history(study)["redo"]["text"] == "the rejection of gel/a"


def test_a_result_with_spots_places_and_a_drawn_cell(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "second") / "result"
    result = cellweave.read_result(folder)
    assert result.table[["review", "spots_GFP", "positive_GFP"]].to_numpy().tolist() == [
        ["accepted", 1, True],
        ["", 1, False],
        ["merged", 2, False],
        ["added", 0, False],
    ]
    assert np.bincount(result.cells.ravel())[[1, 2, 3, 5]].tolist() == result.table["voxels"].tolist()
    assert sorted(result.tables["spots"]["label"]) == [1, 2, 3, 3]
    assert {"organoids", "neighbours"} <= result.tables.keys()
    assert Reviewed(folder).image.channels == ("DAPI", "GFP")


def test_a_batch_and_a_score_model():
    assert BatchFolder(Path("batch")).settings() == {"command": "isolate", "recipe": "A12"}
    assert cellweave.read_result("batch/results/gel__a").table["voxels"].tolist() == [117]
    assert np.array_equal(*(read_score_model(name).components for name in ("score-model.json", "tissue")))


@pytest.mark.parametrize(
    ("record", "read"),
    [
        ("result/run.json", lambda: cellweave.read_result("result")),
        ("result/run.json", lambda: cellweave.compose(masks="result")),
        ("result/edits.jsonl", lambda: cellweave.read_result("result")),
        ("batch/batch.json", lambda: cellweave.batch("result/cells.ome.tif", out="batch", command="isolate")),
        ("score-model.json", lambda: read_score_model("score-model.json")),
    ],
)
def test_a_newer_format_is_refused(record, read):
    Path(record).write_bytes(Path(record).read_bytes().replace(b'"format": 1', b'"format": 9'))
    with pytest.raises(InputError, match=r"is in format 9, .* Upgrade cellweave"):
        read()


def test_planes_of_a_newer_format_are_refused():
    record = cellweave.planes("result/cells.ome.tif", nucleus=0, out="planes")
    Path("planes/planes.json").write_text(json.dumps(sealed(record | {"format": 2})))
    with pytest.raises(InputError, match="Upgrade cellweave"):
        cellweave.compose("planes/xy")


def test_a_table_that_a_spreadsheet_saved_again_is_measured_anew():
    before = cellweave.read_result("result").table
    pd.read_csv("result/cells.csv").round(0).assign(voxels=1).to_csv("result/cells.csv", index=False)
    after, kept = cellweave.read_result("result").table, ["label", "voxels", "surface_um2", "review"]
    pd.testing.assert_frame_equal(after[kept], before[kept])
    assert after["confidence"].isna().all()
    assert cellweave.export("result", "obj")


def test_a_lost_chunk_is_noticed_but_the_files_that_a_file_manager_adds_are_not():
    Path("blocks/cells.ome.zarr/0/.DS_Store").write_bytes(b"\0")
    assert len(cellweave.read_result("blocks").table) == 29
    Path("blocks/cells.ome.zarr/0/0/0/0/0/0").unlink()
    with pytest.raises(InputError, match="damaged"):
        cellweave.read_result("blocks")


def test_a_log_that_lost_its_end_is_refused_with_a_cure_that_works():
    log = Path("result/edits.jsonl")
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:2]))
    with pytest.raises(InputError, match=r"1 of the 8 entries.*delete edits\.count"):
        cellweave.read_result("result")
    Path("result/edits.count").unlink()
    assert len(cellweave.read_result("result").table) == 30


def test_a_changed_row_of_a_study_is_noticed():
    with closing(sqlite3.connect("study/study.sqlite")) as database, database:
        database.execute("UPDATE verdicts SET verdict = 'missed'")
    with pytest.raises(InputError, match=r"damaged or was edited .*verdicts"):
        cellweave.study.evaluate("study")

import base64
import io
import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cellweave
from cellweave import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.store.checksums import content_sample
from cellweave.io.store.output import write_record
from cellweave.io.store.provenance import open_input
from cellweave.io.store.scratch import load_arrays, save_arrays
from cellweave.review_app.session.result import Reviewed


@pytest.fixture
def project(mosaic, tmp_path):
    """A folder with an image and its result."""
    (folder := tmp_path / "project").mkdir()
    write_ome_tiff(folder / "image.tif", mosaic.image, "CZYX", mosaic.voxel_size, ["DAPI", "Ecad"])
    cellweave.compose(*[mosaic.cells] * 3, image=folder / "image.tif", membrane=1, out=folder / "runs/one")
    return folder


def test_saving_later_gives_the_folder_that_out_does(mosaic, tmp_path):
    options = {
        "image": list(mosaic.image),
        "membrane": 1,
        "voxel_size": mosaic.voxel_size,
        "boundaries": True,
    }
    at_once = cellweave.compose(mosaic.cells, **options, out=tmp_path / "a")
    result = cellweave.compose(mosaic.cells, **options)
    assert result.save(tmp_path / "b").folder == tmp_path / "b"
    runs = [cellweave.read_result(tmp_path / name).run for name in "ab"]
    assert runs[0]["files"] == runs[1]["files"]
    assert runs[0]["checksums"]["cells.csv"] == runs[1]["checksums"]["cells.csv"]
    assert "Quality 0." in (tmp_path / "b/report.html").read_text()
    with pytest.raises(InputError, match="add overwrite=True"):
        result.save(tmp_path / "a")
    assert np.array_equal(pickle.loads(pickle.dumps(at_once)).cells, at_once.cells)


def test_a_result_that_was_read_is_saved_elsewhere_and_shown(project):
    copy = cellweave.read_result(project / "runs/one").save(project / "two")
    assert re.fullmatch(r"<Result: 12 cells, 12 × 40 × 56 voxels, quality 0\.\d\d, in .*two>", repr(copy))
    pictures = re.findall(r"base64,([^\"]+)", cellweave.read_result(project / "two")._repr_html_())
    assert [np.ptp(Image.open(io.BytesIO(base64.b64decode(data)))) > 0 for data in pictures] == [True, True]


def test_a_result_that_moved_with_its_image_finds_it(project, tmp_path):
    moved = project.rename(tmp_path / "elsewhere") / "runs/one"
    assert "cell_mean_Ecad" in cellweave.measure(moved).table
    assert cellweave.score(moved).channels == {"membrane": ["Ecad"]}
    assert Reviewed(moved).image.channels == ("DAPI", "Ecad")
    write_ome_tiff(tmp_path / "elsewhere/image.tif", np.ones((2, 12, 40, 56)), "CZYX", (1, 1, 1))
    with pytest.raises(InputError, match="has moved or changed"):
        cellweave.measure(moved)


def test_numbers_never_come_from_a_table_that_was_changed(project):
    folder = project / "runs/one"
    before = cellweave.read_result(folder)
    before.table.assign(note="mine", voxels=1).round(1).to_csv(folder / "cells.csv", sep=";", decimal=",")
    (folder / "contacts.csv").unlink()
    theirs, after = (folder / "cells.csv").read_bytes(), cellweave.read_result(folder)
    pd.testing.assert_frame_equal(after.table, before.table)
    pd.testing.assert_frame_equal(after.contacts, before.contacts)
    assert len(Reviewed(folder).table(0)) == 12
    assert cellweave.export(folder, "geojson")
    assert (folder / "cells.csv").read_bytes() == theirs


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?")]
)
def test_labels_in_zarr_are_checked_as_they_are_read(tmp_path, damage):
    labels = np.zeros((40, 20, 20), np.uint16)
    labels[2:8, 2:8, 2:8], labels[20:26, 2:8, 2:8] = 1, 2
    cellweave.compose(labels, labels, labels, block=(20, 20, 20), workers=1, out=tmp_path / "out")
    damage(tmp_path / "out/cells.ome.zarr/0/0/0/1/0/0")
    reviewed = Reviewed(tmp_path / "out")
    assert reviewed.objects.read(0, np.s_[:16,]).max() == 1
    with pytest.raises(InputError, match="damaged"):
        np.asarray(cellweave.read_result(tmp_path / "out").cells)


def test_a_stored_voxel_size_that_a_new_run_would_refuse_stands(project):
    folder = project / "runs/one"
    run = cellweave.read_result(folder).run
    write_record(folder / "run.json", run | {"voxel_size_um": [1000, 0.5, 0.5]})
    assert len(cellweave.measure(folder).table) == 12
    assert open_input(cellweave.read_result(folder).run).spacing[0] == 1000


def test_channels_can_be_listed_and_named(mosaic, phantom):
    options = {"voxel_size": phantom.voxel_size, "diameter": 7, "model": phantom.oracle}
    result = cellweave.segment(list(phantom.image), channel_names=["DAPI", "Ecad"], nucleus="dapi", **options)
    assert result.table["nucleus_mean_DAPI"].min() > 10 * 25 > result.table["nucleus_mean_Ecad"].max()
    with pytest.raises(InputError, match="one shape"):
        cellweave.open_image([phantom.image[0], mosaic.image[0]])


def test_scores_are_a_mapping_with_attributes(project):
    scores = cellweave.score(project / "runs/one")
    assert isinstance(scores, cellweave.Scores)
    assert json.loads(json.dumps(scores))["quality"] == scores.quality == scores["quality"]
    assert pickle.loads(pickle.dumps(scores)) == scores


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("Give --voxel-size Z,0.5,0.5.", 'Give voxel_size="Z,0.5,0.5".'),
        ("Choose another --out, or add --overwrite.", "Choose another `out`, or add overwrite=True."),
        ("--min-slices belongs to --method paper.", '`min_slices` belongs to method="paper".'),
        (
            "Run `cellweave measure R --image I` on a--b --c.tif",
            "Run `cellweave measure R --image I` on a--b --c.tif",
        ),
    ],
)
def test_errors_name_keywords_in_python(written, in_python):
    error = pickle.loads(pickle.dumps(InputError(written)))
    assert (error.message, str(error)) == (written, in_python)


def test_the_version_is_the_command_lines(cli):
    assert cli("--version").stdout.split() == ["cellweave", cellweave.__version__]


def test_a_content_sample_survives_copying_but_not_a_change(tmp_path):
    (path := tmp_path / "a").write_bytes(np.random.default_rng(0).bytes(100_000))
    copy = Path(shutil.copyfile(path, tmp_path / "b"))
    assert content_sample([copy]) == content_sample([path])
    copy.write_bytes(path.read_bytes()[:-1] + b"?")
    assert content_sample([copy]) != content_sample([path])


def test_unfinished_work_that_seems_empty_is_refused(tmp_path):
    (folder := tmp_path / ".out.unfinished").mkdir()
    save_arrays(path := folder / "found-0.npz", {"size": np.arange(3)})
    path.write_bytes(path.read_bytes()[:-14] + bytes(14))
    with pytest.raises(InputError, match="Delete that folder"):
        load_arrays(path)

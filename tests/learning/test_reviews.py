import numpy as np
import pandas as pd
import pytest
import tifffile

import cellweave
from cellweave.api.train import learn_from_review
from cellweave.correction.history import Edit
from cellweave.correction.queue import teaching_order
from cellweave.io.store.edits import EditLog
from cellweave.quality.reference import accuracy
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

pytest.importorskip("torch")
pytest.importorskip("onnx")

OPTIONS = {"nucleus": 0, "membrane": 1, "voxel_size": (1, 0.5, 0.5), "diameter": 10, "nucleus_diameter": 7}


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr("cellweave.api.train.STEPS", 1)


@pytest.fixture
def image(tmp_path):
    specimen = simulate((32, 80, 80), Tissue(diameter=20), Stains(), Microscope(), seed=3)
    tifffile.imwrite(path := tmp_path / "image.ome.tif", specimen.image[:2], metadata={"axes": "CZYX"})
    return path


def review(result, accepted=8):
    """Accept the largest objects and delete the smallest. Return the labels of both."""
    *_, worst = ranked = result.table.sort_values("voxels", ascending=False)["label"].tolist()
    log = EditLog(result.folder, result.run)
    with log.writing():
        for label in ranked[:accepted]:
            log.append(Edit("accept", 0, [label]))
        log.append(Edit("delete", 0, [worst]))
    return ranked[:accepted], worst


def test_a_result_is_segmented_again_around_its_reviewed_cells(cli, image, tmp_path):
    before = cellweave.segment(image, out=tmp_path / "result", crop="0:16,0:64,8:80", **OPTIONS)
    assert "Nothing was reviewed" in cli("train", before.folder).stderr
    accepted, deleted = review(before)
    done = cli("train", before.folder, "--out", tmp_path / "mine.onnx")
    assert "before" in done.stdout and "mine.onnx" in done.stdout, done.stderr
    after = cellweave.read_result(before.folder)
    for label in accepted:
        assert np.array_equal(after.cells == label, before.cells == label)
    assert deleted not in after.cells and len(after.table) > 0.7 * len(before.table)
    assert not after.cells[:, 64:].any()
    assert (before.folder / "learned-1/model.onnx").read_bytes() == (tmp_path / "mine.onnx").read_bytes()
    assert learn_from_review(before.folder)["improved"] and (before.folder / "learned-2").is_dir()


def test_another_tools_nuclei_are_learned_as_nuclei(image, tmp_path):
    options = {"nucleus": 0, "voxel_size": OPTIONS["voxel_size"]}
    nuclei = cellweave.segment(image, diameter=7, **options).nuclei
    review(before := cellweave.measure(nuclei, image, out=tmp_path / "result", **options))
    assert learn_from_review(before.folder)["improved"]
    after = cellweave.read_result(before.folder)
    assert after.nuclei is None and accuracy(nuclei, after.cells).ap50 > 0.6


def test_one_reviewed_object_changes_nothing(image, tmp_path):
    result = cellweave.segment(image, out=tmp_path / "result", **OPTIONS)
    review(result, accepted=0)
    figures = learn_from_review(result.folder)
    assert not figures["improved"] and "too few" in figures["sentence"]
    assert not list(result.folder.glob("learned*"))
    with pytest.raises(cellweave.InputError, match="alone"):
        cellweave.train(result.folder, membrane=0)


def test_the_queue_puts_doubtful_whole_objects_before_crumbs_and_leaves_out_the_reviewed():
    table = pd.DataFrame(
        {
            "voxels": [1000, 1000, 10, 1000, 1000],
            "confidence": [0.95, 0.5, 0.45, 0.4, 0.7],
            "review": ["", "", "", "accepted", ""],
        }
    )
    assert teaching_order(table).tolist() == [1, 4, 2, 0]

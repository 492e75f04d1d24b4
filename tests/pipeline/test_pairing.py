import numpy as np
import pytest
import tifffile

import cellweave
from cellweave.objects import Objects
from cellweave.pipeline.flags import drop_flagged
from cellweave.pipeline.pairing import count_trimmed, pair_objects


@pytest.fixture
def found():
    """Cell 1's nucleus bulges into cell 2, which has none; cell 3 has two; one nucleus is in no cell."""
    cells, nuclei = np.zeros((2, 7, 9, 44), np.uint16)
    cells[1:6, 1:8, 0:10], cells[1:6, 1:8, 10:20], cells[1:6, 1:8, 20:32] = 1, 2, 3
    for name, start in enumerate([36, 6, 21, 27], 1):
        nuclei[2:5, 3:6, start : start + 5] = name
    return {"cells": Objects(cells, np.array([0, 0.9, 0.8, 0.7])), "nuclei": Objects(nuclei, np.ones(5))}


def test_nuclei_take_their_cells_labels_and_odd_cases_are_flagged(found):
    paired = count_trimmed(pair_objects(found))
    assert paired.nuclei[3, 4, [6, 9, 10, 21, 27, 36]].tolist() == [1, 1, 0, 3, 3, 4]
    assert np.array_equal(paired.nuclei, paired.cells * (paired.nuclei > 0))
    flagged = {name: np.flatnonzero(column).tolist() for name, column in paired.columns.items()}
    assert flagged == {
        "confidence": [0, 1, 2],
        "no_nucleus": [1],
        "several_nuclei": [2],
        "stray_nucleus": [3],
    }
    assert paired.details == {"nuclei_trimmed_to_their_cell": 1}


def test_measure_gives_the_labels_and_flags_of_segment(found):
    paired = count_trimmed(pair_objects(found))
    result = cellweave.measure(found["cells"].labels, nuclei=found["nuclei"].labels, voxel_size=(1, 1, 1))
    assert np.array_equal(result.cells, paired.cells)
    assert np.array_equal(result.nuclei, paired.nuclei)
    for flag in ("no_nucleus", "several_nuclei", "stray_nucleus"):
        assert result.table[flag].tolist() == paired.columns[flag].tolist()
    assert result.run["details"] == [paired.details]


def test_dropping_flagged_cells_is_counted_and_labels_stay_consecutive(found):
    paired = drop_flagged(pair_objects(found), ["touches_border", "no_nucleus", "stray_nucleus"])
    assert np.array_equal(paired.cells, found["cells"].labels == 3)
    assert np.unique(paired.nuclei).tolist() == [0, 1]
    assert paired.columns["confidence"].tolist() == [0.7]
    assert list(paired.removed.values()) == [1, 1, 1]


@pytest.mark.parametrize("block", [None, (8, 16, 16)])
@pytest.mark.parametrize(
    ("flag", "left"),
    [("touches_z_border", [125, 150]), ("touches_xy_border", [125, 175]), ("touches_border", [125])],
)
def test_each_border_can_be_dropped_alone(tmp_path, flag, left, block):
    labels = np.zeros((12, 32, 32), np.uint16)
    labels[3:8, 13:18, 13:18], labels[3:8, 3:8, 26:], labels[:7, 22:27, 4:9] = 1, 2, 3
    options = {"voxel_size": (1, 1, 1), "drop": flag, "block": block, "workers": 1}
    result = cellweave.compose(labels, labels, labels, out=tmp_path / "out", **options)
    assert sorted(result.table["voxels"]) == left


def test_dropping_every_object_says_what_was_dropped(cli, tmp_path):
    labels = np.zeros((5, 24, 24), np.uint16)
    labels[:, 3:9, 3:9], labels[:, 13:20, 13:20] = 1, 2
    tifffile.imwrite(tmp_path / "masks.tif", labels)
    views = [word for view in ("--xy", "--xz", "--yz") for word in (view, tmp_path / "masks.tif")]
    run = cli("compose", *views, "--voxel-size", "1,1,1", "--drop", "touches_border", "--out", tmp_path / "o")
    assert "Found 0 cells, after --drop removed 2 flagged touches_border." in run.stdout
    assert "touches_xy_border" in run.stdout

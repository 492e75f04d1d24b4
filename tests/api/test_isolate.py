import json

import numpy as np
import pandas as pd
import pytest

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.measurement.table import measure_labels

SIZE = (2.0, 0.5, 0.25)


def block(box=np.s_[2:8, 20:36, 30:50]):
    volume = np.random.default_rng(0).integers(0, 4, (12, 48, 70), np.uint8)
    volume[box] += 100
    return volume


def test_the_result_folder(cli, tmp_path):
    image, out = tmp_path / "cell.ome.tif", tmp_path / "out"
    write_ome_tiff(image, np.stack([block() // 2, block()]), "CZYX", SIZE, ["DAPI", "actin"])
    asked = cli("isolate", image, "--out", out)
    assert asked.exit_code == 2
    assert "--channel" in asked.stderr
    assert cli("isolate", image, "--out", out, "--channel", "Actin", "--recipe", "a22").exit_code == 0
    result = cellweave.read_result(out)
    np.testing.assert_array_equal(result.cells, block() > 50)
    assert result.run["input"]["shape"] == [2, 12, 48, 70]
    assert result.run["details"][0]["counts"] == [[step, 1920] for step in ("T", "E", "F", "L", "M2", "L")]
    curve = pd.read_csv(out / "threshold.csv").set_index("threshold")
    assert curve.loc[50].tolist() == [1, 1920]
    assert "Voxels after each step" in (out / "report.html").read_text(encoding="utf-8")
    assert cli("isolate", image, "--out", out, "--nucleus", "dapi", "--overwrite").exit_code == 0
    assert cellweave.read_result(out).run["settings"]["channel"] == "actin"


@pytest.mark.parametrize("box", [np.s_[2:8, 20:36, 30:50], np.s_[5:, :16, 50:]])
def test_measuring_in_a_box_equals_measuring_the_whole_stack(box):
    stack = cellweave.open_image(block(box), voxel_size=SIZE)
    result = cellweave.isolate(stack)
    whole, _ = measure_labels(result.cells, voxel_size=SIZE, stack=stack)
    pd.testing.assert_frame_equal(result.table[whole.columns], whole, atol=1e-6)


def test_an_emptied_mask_names_its_step(cli, tmp_path):
    write_ome_tiff(tmp_path / "edge.tif", block(np.s_[2:8, :16, 30:50]), "ZYX", (None, None, None))
    done = cli("isolate", tmp_path / "edge.tif", "--out", tmp_path / "out", "--recipe", "A12")
    assert "step E left nothing" in done.stderr
    assert "--voxel-size" in done.stderr
    assert "No cell found" in done.stdout
    assert json.loads((tmp_path / "out" / "run.json").read_text())["details"][0]["emptied_by"] == "E"


def test_a_time_series_has_a_cell_per_time_point(tmp_path):
    series = np.stack([block(), block(np.s_[:0]), block(np.s_[3:9, 5:20, 5:20])])
    result = cellweave.isolate(series, axes="TZYX", voxel_size=SIZE, recipe="T1,L,M2", out=tmp_path / "out")
    assert result.table[["t", "label", "x_start"]].to_numpy().tolist() == [[0, 1, 30], [2, 2, 5]]
    assert [volume.max() for volume in result.cells] == [1, 0, 2]
    assert set(pd.read_csv(tmp_path / "out" / "threshold.csv")["t"]) == {0, 1, 2}


def test_a_stack_past_the_limit_is_refused_unread():
    with pytest.raises(cellweave.InputError, match="Crop it"):
        cellweave.isolate(np.broadcast_to(np.uint8(0), (600, 2048, 2048)))

import json

import numpy as np
import pandas as pd
import pytest
import tifffile

import cellweave


def test_masks_in_files_give_a_result_folder_without_a_voxel_size(cli, mosaic, tmp_path):
    tifffile.imwrite(masks := tmp_path / "masks.tif", mosaic.cells, photometric="minisblack")
    run = cli("compose", "--xy", masks, "--xz", masks, "--yz", masks, "--out", tmp_path / "out")
    assert run.exit_code == 0
    assert "Found 12 cells" in run.stdout
    cells = tifffile.imread(tmp_path / "out" / "cells.ome.tif")
    assert np.array_equal(cells, cellweave.compose(*[mosaic.cells] * 3).cells)
    assert sorted(np.bincount(cells.ravel())) == sorted(np.bincount(mosaic.cells.ravel()))
    table = pd.read_csv(tmp_path / "out" / "cells.csv")
    assert table["volume_um3"].isna().all()
    assert (table["confidence"] > 0.9).all()
    assert not any(json.loads((tmp_path / "out" / "run.json").read_text())["removed"].values())


def test_a_voxel_size_gives_volumes(mosaic):
    result = cellweave.compose(*[mosaic.cells] * 3, voxel_size=(2, 1, 0.25))
    assert result.table["volume_um3"].sum() == pytest.approx((mosaic.cells > 0).sum() / 2)


def test_more_cells_than_sixteen_bits_hold(tmp_path):
    cubes = np.arange(1, 42**3 + 1).reshape(42, 42, 42).repeat(4, 0).repeat(4, 1).repeat(4, 2)
    result = cellweave.compose(cubes, cubes, cubes, out=tmp_path / "out")
    assert len(result.table) == 74088
    assert np.array_equal(tifffile.imread(tmp_path / "out" / "cells.ome.tif"), cubes)


@pytest.mark.parametrize(("view", "order", "found"), [("xz", (1, 0, 2), "YZX"), ("yz", (2, 0, 1), "XZY")])
def test_a_transposed_view_is_named_with_its_cure(mosaic, view, order, found):
    turned = mosaic.cells.transpose(order)
    with pytest.raises(cellweave.InputError, match=f"{view} seems to be in {found} order") as error:
        cellweave.compose(mosaic.cells, **{view: turned})
    assert str(turned.shape) in str(error.value)
    assert f"transpose({view}, {tuple(np.argsort(order).tolist())})" in str(error.value)


def test_other_shapes_and_images_are_refused(mosaic):
    with pytest.raises(cellweave.InputError, match=r"\(12, 40, 56\) and xz is \(11, 40, 56\)"):
        cellweave.compose(mosaic.cells, mosaic.cells[1:])
    with pytest.raises(cellweave.InputError, match="not a label volume"):
        cellweave.compose(mosaic.cells + 0.5)

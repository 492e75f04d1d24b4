"""Adding an object with a click, the brush and tracing; and other tools' labels."""

import numpy as np
import pytest
import tifffile

import cellweave
from cellweave.correction import drawing
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.segmentation import Segmentation
from cellweave.review_app.server import serving
from cellweave.review_app.session.importing import result_of_labels


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def circle(centre, radius, axis=0):
    angles = np.linspace(0, 2 * np.pi, 40)
    way = np.insert(radius * np.column_stack([np.cos(angles), np.sin(angles)]), axis, 0, axis=1)
    return {"axis": axis, "points": (way + centre).tolist()}


def test_a_click_adds_a_missed_cell_for_every_command(connect, tissue, tmp_path):
    without = tissue.truth * (tissue.truth != 7)
    cellweave.measure(without, tissue.image, nucleus=0, membrane=1, out=(result := tmp_path / "result"))
    with serving(result) as address:
        api = connect(address)
        assert "cell 6 already" in api.change("add", points=[[7, 30, 30]]).json()["error"]
        assert "outside" in api.change("add", points=[[7, 30, 80]]).json()["error"]
        api.change("add", points=[[5, 33, 47]]).raise_for_status()
    added = cellweave.read_result(result).cells
    assert iou(added == 13, tissue.truth == 7) > 0.8 and (added == without)[without > 0].all()
    row = cellweave.measure(result).table.iloc[-1]
    assert (row["label"], row["review"], row["voxels"]) == (13, "added", (added == 13).sum())
    cellweave.export(result, "imagej", out=tmp_path / "imagej")
    assert (tifffile.imread(tmp_path / "imagej" / "cells.tif") == added).all()
    connect(result).change("undo")
    assert (cellweave.read_result(result).cells == without).all()


def test_the_models_own_labels_are_offered_no_fix(connect, tissue, tmp_path):
    settings, found = {"membrane": ["wall"]}, [Segmentation(tissue.cells)]
    stack = cellweave.open_image(tissue.image, channel_names=["DAPI", "wall"])
    for name, model in (("other", {"model": "cellpose", "model_details": {}}), ("own", {"model": "builtin"})):
        build_result(found, command="segment", stack=stack, settings=settings | model, out=tmp_path / name)
        assert bool(connect(tmp_path / name).get("fix", params={"label": 4}).json()) == (name == "other")


def test_a_click_on_nothing_or_without_an_image_adds_nothing(connect, tiles, tmp_path):
    api = connect(tiles)
    api.change("delete", 1)
    assert "sees no cell" in api.change("add", points=[[0, 8, 8]]).json()["error"]
    cellweave.measure(np.zeros((4, 9, 9), np.uint16), voxel_size=(1, 1, 1), out=tmp_path / "bare")
    api = connect(tmp_path / "bare")
    assert "Trace the cell" in api.change("add", points=[[2, 4, 4]]).json()["error"]
    assert api.change("trace", lines=[circle((2, 4, 4), 3)]).json()["count"] == 1


def test_the_brush_takes_and_gives_only_what_it_touches(connect, result, tissue):
    api, line = connect(result), [{"axis": 0, "points": [[7, 30, 30], [7, 30, 45]]}]
    api.change("brush", 6, lines=line, radius=1).raise_for_status()
    changed = np.argwhere(cellweave.read_result(result).cells != tissue.cells)
    assert changed.min(axis=0)[:2].tolist() == [7, 28] and changed.max(axis=0).tolist() == [7, 32, 47]
    api.change("erase", 7, lines=line, radius=3, ball=True).raise_for_status()
    now = cellweave.read_result(result)
    assert set(tissue.cells[now.cells == 0]) == {7} and not now.cells[5, 30, 46]
    assert now.table.set_index("label")["review"].loc[6:8].tolist() == ["drawn", "drawn", ""]
    assert "changes no voxel" in api.change("erase", 12, lines=line).json()["error"]
    assert api.change("erase", 7, lines=line, radius=99, ball=True).json()["undo"]["op"] == "delete"


@pytest.mark.parametrize("planes", [[(0, 7), (0, 12), (0, 17)], [(0, 12), (1, 30), (2, 32)]])
def test_a_few_outlines_are_completed_in_3d(planes):
    z, y, x = np.indices((25, 60, 64)) - np.reshape([12, 30, 32], (3, 1, 1, 1))
    body = (z / 8) ** 2 + ((y - z) / 15) ** 2 + (x / 22) ** 2 < 1
    traced = {(axis, at): body.take(at, axis) for axis, at in planes}
    found = drawing.completed(body.shape, traced, (2, 1, 1))
    assert iou(found, body) > 0.85
    assert all((found.take(at, axis) == mask).all() for (axis, at), mask in traced.items())


def test_other_tools_labels_are_split_along_the_membrane_and_their_review_goes_on(
    cli, connect, tissue, tmp_path
):
    tifffile.imwrite(labels := tmp_path / "masks.tif", tissue.cells)
    options = {"nucleus": None, "membrane": "1", "cytoplasm": None, "voxel_size": None}
    result = result_of_labels(labels, tissue.image, options, None)
    assert result == tmp_path / "masks-review"
    connect(result).change("split", 3, points=[[7, 10, 44], [7, 10, 64]]).raise_for_status()
    assert result_of_labels(labels, tissue.image, options, None) == result
    assert iou(cellweave.read_result(result).cells == 13, tissue.truth == 4) > 0.93

    tifffile.imwrite(labels, tissue.truth)
    for arguments, cure in [
        ([labels, "--image", tissue.image, "--membrane", 1], "other labels"),
        ([labels, "--image", tissue.image, "--out", tmp_path / "new"], "Say what the channels show"),
        ([result, "--membrane", 1], "not a file of labels"),
    ]:
        run = cli("review", *arguments)
        assert run.exit_code == 2 and cure in " ".join(run.stderr.split())

"""The plugin in a real napari window. `make check-napari` runs this under Xvfb."""

import numpy as np
import pytest
from qtpy.QtCore import Qt

import cellweave


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return cellweave.demo(out=tmp_path_factory.mktemp("napari") / "demo")[0].folder


@pytest.fixture
def viewer(make_napari_viewer, npe2pm):
    with npe2pm.tmp_plugin(package="cellweave"):
        yield make_napari_viewer(show=True)


def dock(viewer, name):
    return viewer.window.add_plugin_dock_widget("cellweave", name)[1]


def click(qtbot, button):
    qtbot.mouseClick(button.native, Qt.MouseButton.LeftButton)


@pytest.mark.parametrize("name", ["", "run.json"])
def test_a_result_opens_with_its_scale(viewer, folder, name):
    viewer.open(folder / name, plugin="cellweave")
    result = cellweave.read_result(folder)
    assert [layer.name for layer in viewer.layers] == [*result.run["input"]["channels"], "cells", "nuclei"]
    assert np.array_equal(viewer.layers["cells"].data, result.cells)
    for layer in viewer.layers:
        assert tuple(layer.scale) == result.voxel_size
        assert set(map(str, layer.units)) == {"micrometer"}


def test_cells_are_coloured_by_a_column(viewer, folder):
    viewer.open(folder, plugin="cellweave")
    widget, cells = dock(viewer, "Colour by"), viewer.layers["cells"]
    widget.layer.value, widget.column.value = cells, "volume_um3"
    volumes = cells.features.set_index("label")["volume_um3"]
    assert cells.get_color(volumes.idxmin())[:3] == pytest.approx([0.27, 0, 0.33], abs=0.01)
    assert cells.get_color(volumes.idxmax())[:3] == pytest.approx([0.99, 0.91, 0.14], abs=0.01)
    for column in widget.column.choices[::-1]:
        widget.column.value = column
    assert len({tuple(cells.get_color(label)) for label in range(1, 11)}) == 10


def test_layers_are_segmented_in_the_background(viewer, folder, qtbot, tmp_path):
    nucleus, membrane, *_ = viewer.open(folder, plugin="cellweave")
    expected = viewer.layers.pop("cells").data
    viewer.layers.pop("nuclei")
    widget = dock(viewer, "Segment")
    click(qtbot, widget.run)
    assert "Choose one layer" in widget.status.value
    widget.roles["nucleus"].value, widget.roles["membrane"].value = nucleus, membrane
    widget.out.value = tmp_path / "out"

    click(qtbot, widget.run)
    qtbot.waitUntil(lambda: widget.status.value in ("Finding the scale", "Segmenting"), timeout=120_000)
    click(qtbot, widget.cancel)
    qtbot.waitUntil(lambda: widget.run.enabled, timeout=120_000)
    assert widget.status.value == "Cancelled."
    assert not list(tmp_path.iterdir())

    click(qtbot, widget.run)
    qtbot.waitUntil(lambda: widget.run.enabled, timeout=300_000)
    assert np.array_equal(viewer.layers["cells"].data, expected)
    assert np.array_equal(viewer.layers["cells"].scale, nucleus.scale)
    assert np.array_equal(cellweave.read_result(tmp_path / "out").cells, expected)


def test_a_plane_without_a_scale_asks_for_one(viewer, folder, qtbot):
    stack = cellweave.open_image(cellweave.read_result(folder).run["input"]["path"])
    widget = dock(viewer, "Segment")
    widget.roles["nucleus"].value = viewer.add_image(stack.read(0)[stack.shape[0] // 2])
    click(qtbot, widget.run)
    assert "voxel size" in widget.status.value
    widget.voxel_size.value = "1,0.5,0.5"
    for model, outcome in (("celpose", "There is no model"), ("builtin", "Found")):
        widget.model.native.setCurrentText(model)
        click(qtbot, widget.run)
        qtbot.waitUntil(lambda: widget.run.enabled, timeout=120_000)
        assert widget.status.value.startswith(outcome)
    assert viewer.layers["nuclei"].data.shape == stack.shape[1:]
    assert viewer.layers["nuclei"].data.max() > 3


def test_a_series_made_in_blocks_opens_lazily(viewer, folder, tmp_path):
    cells = np.stack([cellweave.read_result(folder).cells[z : z + 8, 60:100, 60:100] for z in (20, 40)])
    result = cellweave.compose(cells, cells, cells, block=(8, 40, 24), out=tmp_path / "out")
    (layer,) = viewer.open(tmp_path / "out", plugin="cellweave")
    assert not isinstance(layer.data, np.ndarray)
    assert np.array_equal(np.asarray(layer.data), np.asarray(result.cells))
    assert layer.thumbnail[..., :3].any()

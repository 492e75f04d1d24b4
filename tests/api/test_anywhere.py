"""Files and outputs on other people's computers."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import trimesh

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.review_app.session import editing
from cellweave.review_app.session.result import Reviewed

ODD = "Zoë's [día 1] 細胞 & 100%"


@pytest.fixture
def image(mosaic, tmp_path):
    (tmp_path / ODD).mkdir()
    path = tmp_path / ODD / f"{ODD}.ome.tif"
    write_ome_tiff(path, mosaic.image, "CZYX", mosaic.voxel_size, ["Hoechst é", "膜"])
    return path


def test_every_writer_takes_odd_names_and_keeps_the_voxel_size_of_a_reviewed_result(cli, mosaic, image):
    out = image.with_name(ODD)
    cellweave.measure(mosaic.cells, image, out=out)
    reviewed = Reviewed(out)
    with reviewed.log.writing():
        reviewed.log.append(editing.merge(reviewed, 0, [1, 2]))
    reviewed.update_report()
    assert cli("measure", out, "--out", f"{out}-again").exit_code == 0
    assert "cell_mean_膜" in cellweave.read_result(f"{out}-again").table
    written = [
        path
        for to in ("obj", "ome-zarr", "imagej", "anndata", "geojson")
        for path in cellweave.export(out, to)
    ]
    named = {path.name: path for path in written}
    for path in (f"{out}-again/cells.ome.tif", named["cells.tif"], named["image.ome.zarr"] / "labels/cells"):
        labels = cellweave.open_image(path)
        assert (labels.voxel_size, len(np.unique(labels.read()))) == (mosaic.voxel_size, 12)
    with named["cells.obj"].open() as file:
        extents = trimesh.load(file, "obj", skip_materials=True).extents
    assert extents[::-1] == pytest.approx(np.multiply(mosaic.cells.shape, mosaic.voxel_size), rel=0.01)


def test_batches_and_studies_take_odd_names(cli, image, tmp_path):
    (tmp_path / "sheet.csv").write_text(
        f"file;channel\n{ODD}\\{image.name};HOECHST E\u0301", encoding="utf-8"
    )
    options = tmp_path / "sheet.csv", "--workers", 1, "--out"
    assert cli("batch", *options, image.with_name(f"{ODD} b"), "--command", "isolate").exit_code == 0
    assert cli("study", "run", *options, study := image.with_name(f"{ODD} s")).exit_code == 0
    assert cli("study", "report", study).exit_code == 0
    assert (study / "report" / "mosaics" / f"{ODD}__{ODD}.png").is_file()


def test_output_to_a_pipe_on_windows_does_not_stop_at_a_character(image):
    command = [sys.executable, "-m", "cellweave", "info", image]
    run = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "0 (Hoechst é), 1 (\\u819c)" in run.stdout.decode("cp1252")


def test_our_tiff_files_need_only_tifffile_and_numpy(mosaic, tmp_path):
    cellweave.measure(mosaic.cells, voxel_size=mosaic.voxel_size, out=tmp_path / "a")
    cellweave.export(tmp_path / "a", "imagej")
    code = (
        "import sys; sys.modules.update(imagecodecs=None, zarr=None, lxml=None); import numpy, tifffile; "
        "numpy.save('read.npy', [*map(tifffile.imread, ['a/cells.ome.tif', 'a-imagej/cells.tif'])])"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "read.npy"), [mosaic.cells] * 2)


@pytest.mark.parametrize(
    ("depth", "options"),
    [(3, {"photometric": "rgb", "planarconfig": "separate"}), (5, {}), (5, {"imagej": True})],
)
def test_a_bare_tiff_is_asked_about_before_any_model_loads_and_then_works(cli, tmp_path, depth, options):
    y, x = np.ogrid[-32:32, -32:32]
    volume = np.random.default_rng(0).poisson(10 + 100 * (y**2 + x**2 < 64), (depth, 64, 64))
    tifffile.imwrite(tmp_path / "a.tif", volume.astype(np.uint16), **options)
    command = "segment", tmp_path / "a.tif", "--nucleus", 0, "--out", tmp_path / "out"
    asked = cli(*command, "--model", "missing.onnx")
    assert asked.exit_code == 2
    assert "--axes" in asked.stderr
    assert "missing.onnx" not in asked.stderr
    assert cli(*command, "--axes", "ZYX", "--voxel-size", "1,1,1").exit_code == 0
    assert cellweave.read_result(tmp_path / "out").nuclei.shape == volume.shape

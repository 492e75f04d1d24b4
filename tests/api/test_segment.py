import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tifffile
from skimage.measure import label

import cellweave
from cellweave.quality.reference import accuracy
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

BOTH = {"axes": "CZYX", "nucleus": 0, "membrane": 1, "voxel_size": (1, 0.5, 0.5)}


@pytest.fixture(scope="module")
def specimen():
    return simulate((64, 96, 96), Tissue(diameter=22, outline="ball"), Stains(), Microscope(), seed=0)


@pytest.fixture(scope="module")
def image(specimen):
    return (specimen.image * 1000 + 100).clip(0, None).astype(np.uint16)


@pytest.fixture(scope="module")
def result(image):
    return cellweave.segment(image, **BOTH)


def save(path, image, axes="CZYX", **metadata):
    sizes = {"PhysicalSizeZ": 1.0, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
    tifffile.imwrite(path, image, photometric="minisblack", metadata={"axes": axes, **sizes, **metadata})
    return path


def balls(shape, spacing, centres, radius):
    points = np.moveaxis(np.indices(shape), 0, -1) * spacing
    return sum(
        (np.linalg.norm(points - at, axis=-1) < radius) * number for number, at in enumerate(centres, 1)
    )


def noisy(signal):
    return np.random.default_rng(0).poisson(10 + signal).astype(np.uint16)


def test_cells_and_nuclei_are_found_and_paired(specimen, result):
    assert accuracy(specimen.cells, result.cells).ap50 > 0.9
    assert accuracy(specimen.nuclei, result.nuclei).ap50 > 0.9
    assert np.array_equal(result.nuclei, result.cells * (result.nuclei > 0))
    assert label(result.cells, connectivity=1).max() == len(result.table) == result.cells.max()
    assert result.table["confidence"].median() > 0.8
    assert result.run["details"][0]["width_of_cells_um"] == pytest.approx(11, rel=0.25)


@pytest.mark.parametrize(
    ("role", "kind", "least"),
    [("nucleus", "nuclei", 0.9), ("membrane", "cells", 0.85), ("cytoplasm", "cells", 0.6)],
)
def test_one_channel_is_enough(specimen, image, role, kind, least):
    channel = image[["nucleus", "membrane", "cytoplasm"].index(role)]
    found = cellweave.segment(channel, voxel_size=(1, 0.5, 0.5), **{role: 0})
    assert list(found.volumes) == [kind]
    assert accuracy(getattr(specimen, kind), found.objects).ap50 > least


@pytest.mark.parametrize(("axes", "workers"), [("CZYX", 1), ("ZCYX", 4), ("TCZYX", 3)])
def test_the_command_line_gives_the_same_labels_for_any_axes_and_workers(
    cli, tmp_path, image, result, axes, workers
):
    arranged = image[None] if "T" in axes else image.transpose(["CZYX".index(axis) for axis in axes])
    path = save(tmp_path / "image.ome.tif", arranged, axes, Channel={"Name": ["DAPI", "Wall", "Actin"]})
    out = tmp_path / "out"
    run = cli("segment", path, "--nucleus", "dapi", "--membrane", 1, "--workers", workers, "--out", out)
    assert run.exit_code == 0
    assert f"Found {len(result.table)} cells" in run.stdout
    assert np.array_equal(tifffile.imread(out / "cells.ome.tif"), result.cells)
    assert np.array_equal(tifffile.imread(out / "nuclei.ome.tif"), result.nuclei)
    assert np.allclose(pd.read_csv(out / "cells.csv")["confidence"], result.table["confidence"], atol=1e-4)
    record = json.loads((out / "run.json").read_text())
    assert record["details"] == result.run["details"]  # with the quality
    settings = record["settings"]
    assert (settings["nucleus"], settings["device"]) == (["DAPI"], "cpu")
    assert "found from the image" in (out / "report.html").read_text()


@pytest.mark.parametrize("width", [5, 14, 60, 150])
def test_the_scale_is_found_from_small_to_large(width):
    spacing = (max(width / 12, 1), 1, 1)
    centres = np.reshape(np.meshgrid([1.0], [0.8, 2.1], [0.8, 2.1]), (3, -1)).T * width
    truth = balls((int(2 * width / spacing[0]), 3 * width, 3 * width), spacing, centres, width / 2)
    found = cellweave.segment(noisy(100 * (truth > 0)), nucleus=0, voxel_size=spacing)
    assert found.run["details"][0]["width_of_nuclei_um"] == pytest.approx(width, rel=0.3)
    assert accuracy(truth, found.nuclei).ap50 == 1


def test_volumes_are_right_with_coarse_z_and_a_given_diameter():
    spacing = (2, 0.26, 0.26)
    truth = balls((16, 170, 170), spacing, [(15, 11, 11), (14, 32, 12), (16, 22, 32)], 8)
    found = cellweave.segment(noisy(100 * (truth > 0)), nucleus=0, voxel_size=spacing, diameter=16)
    assert found.run["details"][0]["width_of_nuclei_um"] == 16
    assert found.table["volume_um3"].tolist() == pytest.approx([np.pi / 6 * 16**3] * 3, rel=0.1)


def test_a_dim_marker_counts_like_a_bright_one():
    truth = balls((24, 72, 96), (1, 1, 1), [(12, y, x) for y in (14, 36, 58) for x in (14, 36, 58, 80)], 8)
    markers = np.stack([noisy(200 * (truth % 2)), noisy(60000 * (truth > 0) * (1 - truth % 2))])
    found = cellweave.segment(markers, axes="CZYX", nucleus=[0, 1], voxel_size=(1, 1, 1))
    assert accuracy(truth, found.nuclei).ap50 == 1


@pytest.mark.parametrize("radius", [4, 8])
def test_one_nucleus_in_a_wide_empty_field(radius):
    truth = balls((30, 300, 300), (1, 1, 1), [(15, 200, 90)], radius)
    found = cellweave.segment(noisy(100 * truth), nucleus=0, voxel_size=(1, 1, 1))
    assert accuracy(truth, found.nuclei).ap50 == 1


def test_cells_that_fade_fivefold_and_are_cut_by_the_border_are_found_and_flagged():
    specimen = simulate(
        (60, 80, 80), Tissue(diameter=22), Stains(), Microscope(fading=5, photons=200), seed=1
    )
    found = cellweave.segment(specimen.image, **BOTH)
    assert accuracy(specimen.cells, found.cells).ap50 > 0.75
    cut = set(np.unique(found.cells[[0, -1]])) - {0}
    assert found.table.set_index("label").loc[sorted(cut), "touches_border"].all()


def test_long_rods_stay_whole():
    discs = balls((1, 64, 64), (1, 1, 1), [(0, 16, 16), (0, 44, 20), (0, 30, 46)], 8).repeat(12, 0)
    found = cellweave.segment(noisy(100 * (discs > 0)), nucleus=0, voxel_size=(10, 1, 1))
    assert accuracy(discs.max(0), found.nuclei[6]).ap50 == 1


@pytest.mark.parametrize("depth", [1, 2, 5, 12])
@pytest.mark.parametrize("z_step", [0.2, 10])
def test_thin_stacks(depth, z_step):
    discs = balls((1, 64, 64), (1, 1, 1), [(0, 16, 16), (0, 44, 20), (0, 30, 46)], 8).repeat(depth, 0)
    found = cellweave.segment(noisy(100 * (discs > 0)), nucleus=0, voxel_size=(z_step, 1, 1))
    assert accuracy(discs.max(0), found.nuclei[depth // 2]).ap50 == 1


def test_a_2d_image(specimen, image):
    found = cellweave.segment(image[:, 16], **{**BOTH, "axes": "CYX", "voxel_size": (None, 0.5, 0.5)})
    assert accuracy(specimen.cells[16:17], found.cells).ap50 > 0.6


def test_channels_last_give_the_same_labels(image, result):
    found = cellweave.segment(np.moveaxis(image, 0, -1), **{**BOTH, "axes": "ZYXC"})
    assert np.array_equal(found.cells, result.cells)


@pytest.mark.parametrize("role", ["nucleus", "membrane", "cytoplasm"])
@pytest.mark.parametrize(
    ("shape", "photons"), [((1, 300, 300), 5), ((30, 128, 128), 0.1), ((10, 64, 64), 100)]
)
def test_noise_holds_no_cells(shape, photons, role):
    noise = np.random.default_rng(0).poisson(photons, shape)
    assert cellweave.segment(noise, voxel_size=(1, 0.5, 0.5), **{role: 0}).table.empty


@pytest.mark.parametrize("noise", [0, 1])
def test_a_stack_with_nothing_in_it_says_so(cli, tmp_path, noise):
    path = save(tmp_path / "empty.ome.tif", noisy(np.zeros((2, 20, 96, 96))) * noise)
    run = cli("segment", path, "--nucleus", 0, "--membrane", 1, "--out", tmp_path / "out")
    assert run.exit_code == 0
    assert "Found 0 cells: nothing" in run.stdout
    assert not tifffile.imread(tmp_path / "out" / "cells.ome.tif").any()


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ([], "--nucleus, --membrane or --cytoplasm"),
        (["--nucleus", "dapi"], "0 (ch0), 1 (ch1), 2 (ch2)"),
        (["--nucleus", 0, "--diameter", 0], "Give it in µm"),
        (["--nucleus", 0, "--diameter", "nan"], "Give it in µm"),
        (["--nucleus", 0, "--axes", "ZYX"], "--axes"),
        (["--nucleus", 0, "--device", "directml"], "no device 'directml' here"),
        (["--nucleus", 0, "--model", "missing.onnx"], "builtin"),
        (["--nucleus", 0, "--drop", "small"], "no_nucleus"),
        (["--nucleus", 0, "--workers", 0], "1 or more"),
    ],
)
def test_bad_options_get_one_message_and_write_nothing(cli, tmp_path, image, arguments, cure):
    run = cli("segment", save(tmp_path / "image.ome.tif", image), *arguments, "--out", tmp_path / "out")
    assert run.exit_code == 2
    assert cure in run.stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["image.ome.tif"]


def test_the_demo_is_accurate_offline_and_keeps_its_image(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("The demo used the network."))
    run = cli("demo", "--out", tmp_path / "demo")
    scores = [float(line.split()[2].rstrip(",")) for line in run.stdout.splitlines() if "AP50" in line]
    assert len(scores) == 2
    assert min(scores) > 0.9
    assert str(tmp_path / "demo" / "report.html") in run.stdout
    assert cellweave.read_result(tmp_path / "demo").run["input"]["path"] == str(
        tmp_path / "demo" / "tissue.ome.tif"
    )
    assert cli("demo", "--out", tmp_path / "demo").exit_code == 2


def test_segmenting_needs_no_pytorch():
    code = "import sys, cellweave; cellweave.segment; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_blank_margins_change_nothing():
    image = noisy(100 * (balls((1, 64, 64), (1, 1, 1), [(0, 2, 16), (0, 44, 20), (0, 30, 61)], 8) > 0))[0]
    plain, padded = (
        cellweave.segment(plane, nucleus=0, voxel_size=(1, 1), diameter=16).nuclei.squeeze()
        for plane in (image, np.pad(image, 5))
    )
    assert plain.max() == 3
    assert (padded != np.pad(plain, 5)).sum() < 5

import json
import shlex
import sys
from importlib.metadata import version

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.quality.reference import best_ious

STAINS = ("--nucleus", "DAPI", "--membrane", "CD298")
ARRAY = {"axes": "CZYX", "nucleus": 0, "membrane": 1, "voxel_size": (1, 0.5, 0.5), "diameter": 11}
ORACLE = """
import numpy as np

def oracle(plane, kind, view, index, truth):
    print("chatter")
    labels = np.load(truth)[kind].take(index, ("xy", "xz", "yz").index(view))
    labels = labels.repeat(len(plane) // len(labels), 0)
    return np.append(0, np.random.default_rng(index).permutation(12) + 1)[labels]

def load(name, device):
    return lambda plane, kind, view, index: oracle(plane, kind, view, index, name)

def broken(plane):
    raise RuntimeError
"""


@pytest.fixture
def folder(phantom, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_ome_tiff(tmp_path / "image.ome.tif", phantom.image, "CZYX", phantom.voxel_size, ["DAPI", "CD298"])
    np.savez("truth.npz", cells=phantom.cells, nuclei=phantom.nuclei)
    (tmp_path / "my_oracle.py").write_text(ORACLE)
    yield tmp_path
    sys.modules.pop("my_oracle", None)


def assert_true(result, phantom, least=0.97):
    assert len(result.table) == 12
    assert best_ious(phantom.cells, result.cells).min() >= least
    assert best_ious(phantom.nuclei, result.nuclei).min() >= least
    assert np.array_equal(result.nuclei, result.cells * (result.nuclei > 0))


def test_a_function_gives_the_true_cells(phantom):
    image = phantom.image.copy()
    result = cellweave.segment(image, **ARRAY, model=phantom.oracle)
    assert_true(result, phantom)
    assert result.cells.dtype == np.uint16  # the oracle's are 64 bits wide
    assert np.array_equal(image, phantom.image)


def test_the_papers_method_takes_another_model(phantom):
    result = cellweave.segment(phantom.image, **ARRAY, model=phantom.oracle, method="paper", jaccard=0.1)
    assert_true(result, phantom, 0.5)


@pytest.mark.parametrize(
    "model",
    [["my_oracle:oracle"], ["my_oracle.py:oracle"], ["my_oracle:oracle", "--model-python", sys.executable]],
)
def test_a_function_by_name(cli, phantom, folder, model):
    options = ("--model-option", "truth=truth.npz", "--model", *model)
    assert cli("segment", "image.ome.tif", *STAINS, "--out", "out", *options).exit_code == 0
    result = cellweave.read_result("out")
    assert_true(result, phantom)
    assert result.run["settings"]["model"] == model[0]
    assert result.run["settings"]["model_options"] == {"truth": "truth.npz"}


def test_a_package_registers_a_model(cli, phantom, folder, monkeypatch):
    (info := folder / "seer-1.2.dist-info").mkdir()
    (info / "METADATA").write_text(
        "Metadata-Version: 2.4\nName: seer\nVersion: 1.2\nLicense-Expression: ISC\n"
    )
    (info / "entry_points.txt").write_text("[cellweave.models]\ndelphi = my_oracle:load\n")
    monkeypatch.syspath_prepend(folder)
    listed = {row["name"]: row for row in json.loads(cli("models", "--json").stdout)}
    assert (listed["delphi"]["version"], listed["delphi"]["code_licence"]) == ("1.2", "ISC")
    assert listed["builtin"]["version"] == version("cellweave")
    result = cellweave.segment(phantom.image, **ARRAY, model="Delphi:truth.npz")
    assert_true(result, phantom)
    assert result.run["settings"]["model_details"] == {"library": "seer 1.2"}


def test_an_absent_model_prints_its_install_command(cli, folder):
    absent = [row for row in cellweave.list_models() if not row["version"]]
    assert absent  # Mesmer never fits beside us
    for row in absent:
        run = cli("segment", "image.ome.tif", *STAINS, "--out", "out", "--model", row["name"])
        assert run.exit_code == 2
        assert row["install"] in run.stderr
        assert row["install"] in cli("models").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model celpose", "There is no model 'celpose'"),
        ("--model truth.npz", "as in cellpose:PATH"),
        ("--model .", "There is no model '.'"),
        ("--model missing.onnx", "There is no model 'missing.onnx'"),
        ("--model nowhere:oracle", "No module named 'nowhere'"),
        ("--model my_oracle:orakel", "has no attribute 'orakel'"),
        ("--model my_oracle:oracle", "missing a required argument: 'truth'"),
        ("--model my_oracle:broken --model-option level=2", "unexpected keyword argument 'level'"),
        ("--model my_oracle:broken --model-option level", "NAME=VALUE"),
        ("--model my_oracle:broken --model-option width=-1", "from 0 to 1000"),
        ("--model my_oracle:broken --model-option pixel_size=0.0001", "too many"),
        ("--model my_oracle:broken --device cuda", "cannot be sent to 'cuda'"),
        ("--model my_oracle:broken --adapt", "--adapt trains the built-in model"),
        ("--keep-masks --block 16,64,64", "needs the whole image"),
        ("--model my_oracle:broken --model-python nowhere", "There is no Python at nowhere"),
        (f"--model my_oracle:broken --model-python {shlex.quote(sys.prefix)}", "The model stopped"),
        (f"--model celpose --model-python {shlex.quote(sys.prefix)}", "There is no model 'celpose'"),
        ("--keep-masks --method maps", "--method maps has none"),
        ("--model my_oracle:broken --method maps", "--method maps has none"),
        ("--model-option level=2", "This model has no options"),
        ("--keep-masks --downsample 1,2,2", "needs the whole image"),
    ],
)
def test_what_cannot_run_is_refused(cli, folder, options, message):
    run = cli("segment", "image.ome.tif", *STAINS, "--out", "out", *shlex.split(options))
    assert run.exit_code == 2
    assert message in run.stderr
    assert not (folder / "out").exists()


def test_a_model_for_nuclei_is_not_run_on_membranes(phantom):
    model = cellweave.PlaneModel(lambda planes: {}, kinds=["nuclei"])
    with pytest.raises(cellweave.InputError, match=r"finds only nuclei\. Give it only `nucleus`"):
        cellweave.segment(phantom.image, **ARRAY, model=model)


def test_a_halved_and_an_omitted_cell_come_out_whole(phantom):
    def faulty(plane, kind, view, index):
        labels = phantom.oracle(plane, kind, view, index)
        if (kind, view, index) == ("cells", "xy", 6):
            labels[(phantom.cells[6] == phantom.cells[6, 28, 36]) & (np.arange(96) < 36)] = 13
            labels[phantom.cells[6] == phantom.cells[6, 68, 58]] = 0
        return labels

    assert_true(cellweave.segment(phantom.image, **ARRAY, model=faulty), phantom, 0.9)


def test_side_views_have_square_pixels_and_volumes_hold():
    spacing, shapes = (2.0, 0.26, 0.26), []
    points = np.moveaxis(np.indices((14, 90, 160)), 0, -1) * spacing
    balls = [np.linalg.norm(points - (13, 11, x), axis=-1) < 8 for x in (10.5, 30.5)]

    def threshold(plane, view):
        labels = ndimage.label(plane > 0.5)[0]
        shapes.extend(labels[box].shape for box in ndimage.find_objects(labels) if view != "xy")
        return labels

    result = cellweave.segment(200 * sum(balls), voxel_size=spacing, nucleus=0, diameter=16, model=threshold)
    assert max(shapes, key=np.prod) == pytest.approx([16 / 0.26] * 2, rel=0.1)
    assert result.nuclei.shape == (14, 90, 160)
    assert result.table["volume_um3"].tolist() == pytest.approx([np.pi / 6 * 16**3] * 2, rel=0.1)


@pytest.mark.parametrize("depth", [1, 2, 5, 12])
@pytest.mark.parametrize("ratio", [0.2, 10])
def test_thin_stacks(phantom, depth, ratio):
    image = np.repeat(phantom.image[0, 6:7], depth, 0)
    options = {"nucleus": 0, "voxel_size": (0.5 * ratio, 0.5, 0.5), "diameter": 7}
    result = cellweave.segment(image, **options, model=lambda plane: ndimage.label(plane > 0.5)[0])
    assert len(result.table) == 6


def test_kept_masks_give_the_same_result_without_the_model(cli, phantom, folder):
    stains = {"nucleus": "DAPI", "membrane": "CD298", "model": phantom.oracle}
    first = cellweave.segment("image.ome.tif", **stains, keep_masks=True, out="first")
    assert cli("compose", "--masks", "first", "--out", "again").exit_code == 0
    again = cellweave.read_result("again")
    assert np.array_equal(again.cells, first.cells)
    assert again.table.equals(cellweave.read_result("first").table)
    assert again.run["details"][0]["quality"] == first.run["details"][0]["quality"]
    paper = cellweave.segment("image.ome.tif", **stains, method="paper", jaccard=0.2)
    assert np.array_equal(cellweave.compose(masks="first", method="paper", jaccard=0.2).cells, paper.cells)
    assert "--keep-masks" in cli("compose", "--masks", "again", "--out", "third").stderr


def test_the_built_in_models_kept_masks_are_those_that_made_the_labels(phantom, tmp_path):
    options = {"nucleus": 0, "voxel_size": phantom.voxel_size, "diameter": 7}
    kept = cellweave.segment(phantom.image[0], **options, keep_masks=True, out=tmp_path / "out")
    assert kept.run["settings"]["method"] == "consensus"
    again = cellweave.compose(masks=tmp_path / "out")
    assert again.cells is None
    assert np.array_equal(again.nuclei, kept.nuclei)
    assert len(kept.table) == 12


def test_planes_go_out_and_masks_come_back(cli, phantom, folder):
    run = cli("planes", "image.ome.tif", *STAINS, "--out", "planes")
    command = shlex.split(run.stdout.splitlines()[-1])[1:]
    assert "holds planes but no masks" in cli(*command).stderr
    for file in sorted(folder.glob("planes/*/*.tif")):
        view, index = file.stem.split("_")
        plane = tifffile.imread(file)
        assert plane.shape == (2, 96 if view == "xy" else 48, 96)
        tifffile.imwrite(
            file.with_stem(f"{file.stem}_cp_masks"), phantom.oracle(plane[1], "cells", view, int(index))
        )
        (nuclei := folder / "nuclei" / view).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(nuclei / f"{int(index)}.tif", phantom.oracle(plane[0], "nuclei", view, int(index)))
    stack = tifffile.imread([f"nuclei/yz/{x}.tif" for x in range(96)])
    tifffile.imwrite("nuclei/yz.tif", stack)
    more = ["--nuclei", "nuclei/xy/*.tif", "--nuclei-xz", "nuclei/xz", "--nuclei-yz", "nuclei/yz.tif"]
    assert cli(*command, *more).exit_code == 0
    result = cellweave.read_result("result")
    assert_true(result, phantom)
    direct = cellweave.segment("image.ome.tif", nucleus=0, membrane=1, model=phantom.oracle, out="direct")
    assert result.table.equals(cellweave.read_result("direct").table)
    assert result.run["details"][0]["quality"] == direct.run["details"][0]["quality"]
    assert result.run["files"] == cellweave.read_result("direct").run["files"]

    assert (
        "even --overwrite keeps"
        in cli("planes", "image.ome.tif", *STAINS, "--out", "planes", "--overwrite").stderr
    )
    for lost, message in (("0095", "one for every plane"), ("0040", "has no file for")):
        (folder / f"planes/xz/xz_{lost}_cp_masks.tif").unlink()
        assert message in cli(*command, "--overwrite").stderr


def test_thin_planes_of_a_time_series_are_padded_and_cropped_again(phantom, tmp_path):
    truth = np.stack([phantom.nuclei[2:11, 18:38], phantom.nuclei[14:23, 58:78]])
    options = {"axes": "TZYX", "nucleus": 0, "voxel_size": phantom.voxel_size}
    for _ in range(2):
        record = cellweave.planes(100 * (truth > 0), **options, out=tmp_path / "planes", overwrite=True)
    assert record["views"] == {"xy": [18, 32, 96], "xz": [40, 32, 96], "yz": [192, 32, 32]}
    for file in list(tmp_path.glob("planes/*/*.tif")):
        tifffile.imwrite(file.with_stem(f"{file.stem}_masks"), ndimage.label(tifffile.imread(file) > 0.5)[0])
    views = [tmp_path / "planes" / view for view in record["views"]]
    result = cellweave.compose(*views, image=100 * (truth > 0), **options)
    assert result.table["t"].tolist() == [0, 0, 1, 1]
    assert np.array_equal(result.cells > 0, truth > 0)


def test_folders_of_unscaled_planes_need_no_voxel_size(phantom, tmp_path):
    for axis, view in enumerate(("xy", "xz", "yz")):
        (tmp_path / view).mkdir()
        for index, plane in enumerate(np.moveaxis(phantom.cells, axis, 0)):
            tifffile.imwrite(tmp_path / view / f"mask{index}.tif", plane)
    result = cellweave.compose(tmp_path / "xy", tmp_path / "xz", tmp_path / "yz")
    assert np.array_equal(result.cells, cellweave.compose(*[phantom.cells] * 3).cells)


def test_a_watcher_sees_progress_and_can_stop_the_run(phantom, tmp_path):
    def watcher(title, done):
        if title == "Segmenting" and done > 0.2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), cellweave.watch_progress(watcher):
        cellweave.segment(phantom.image, **ARRAY, model=phantom.oracle, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())

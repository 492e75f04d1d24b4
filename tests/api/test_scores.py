import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scipy.ndimage import binary_erosion

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.labels.interior import interior
from cellweave.quality.reference import accuracy
from cellweave.simulate import faults
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

SIZE = (1.0, 0.5, 0.5)
ROLES = ("--nucleus", "dapi", "--membrane", "CD45")
KNOWN = {"nucleus": 0, "membrane": 1, "diameter": 9, "nucleus_diameter": 6}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    specimen = simulate((48, 72, 72), Tissue(diameter=18, outline="ball"), Stains(), Microscope(), 1)
    pixels = (specimen.image.clip(0) * 1000).astype(np.uint16)
    cells, nuclei = specimen.cells.astype(np.uint16), specimen.nuclei.astype(np.uint16)
    write_ome_tiff(folder / "image.ome.tif", pixels, "CZYX", SIZE, ("DAPI", "CD45", "Actin"))
    volumes = {"cells": cells, "nuclei": nuclei, "split": faults.split(cells, 0.6, np.random.default_rng(0))}
    for name, labels in volumes.items():
        tifffile.imwrite(folder / f"{name}.tif", labels)
    paths = {f"{name}_path": folder / f"{name}.tif" for name in volumes}
    return SimpleNamespace(image=folder / "image.ome.tif", pixels=pixels, **volumes, **paths)


def test_score_gives_both_scores_and_the_accuracy(cli, data):
    given = ("score", data.image, "--cells", data.cells_path, "--nuclei", data.nuclei_path, *ROLES)
    scores = json.loads(cli(*given, "--reference", data.split_path, "--json").stdout)
    assert 0.6 < scores["quality"] < 1 and scores["channels"] == {"nucleus": ["DAPI"], "membrane": ["CD45"]}
    assert scores["published"]["score"] > 0 and len(scores["published"]["metrics"]) == 14
    assert scores["reference"]["ap50"] == accuracy(data.split, data.cells).ap50
    assert scores["reference"]["merges"] > 10
    text = cli(*given, "--reference", data.split_path).stdout
    assert f"Quality {scores['quality']:.3f}" in text and f"{scores['published']['score']:.4f}" in text
    assert "mean Dice" in text


def test_score_says_why_something_is_undefined(cli, data, tmp_path):
    tifffile.imwrite(tmp_path / "none.tif", 0 * data.cells)
    run = cli("score", data.image, "--cells", tmp_path / "none.tif", "--nuclei", data.nuclei_path)
    assert "Quality 0.000" in run.stdout and "more than 10 cells" in run.stdout and "nan" not in run.stdout
    scores = cellweave.score(data.pixels[0], data.nuclei, voxel_size=SIZE)
    assert scores["quality"] > 0.6 and scores["published"] is None
    assert "chosen to fit" in scores["notes"][0] and "--nuclei" in scores["notes"][1]


def test_score_takes_one_time_point_of_a_series(data):
    image, labels = np.stack([data.pixels[1]] * 2), np.stack([data.split, data.cells])
    options = {"axes": "TZYX", "voxel_size": SIZE, "membrane": 0}
    first, second = (cellweave.score(image, labels, time=time, **options)["quality"] for time in (0, 1))
    assert first < second - 0.1
    with pytest.raises(cellweave.InputError, match="`time`, from 0 to 1"):
        cellweave.score(image, labels, **options)


def test_the_paper_method_keeps_the_threshold_that_scores_best(data, tmp_path):
    result = cellweave.segment(data.image, method="paper", boundaries=True, out=tmp_path / "out", **KNOWN)
    (details,) = result.run["details"]
    scores = details["quality_by_jaccard"]
    assert (
        len(scores) == 8 and scores[f"{details['jaccard']:g}"] == max(scores.values()) == details["quality"]
    )
    assert accuracy(data.cells, result.cells).ap50 > 0.5
    assert_array_equal(np.unique(result.cells), np.unique(result.nuclei))
    assert "published score" in (tmp_path / "out/report.html").read_text()
    assert cellweave.score(data.image, tmp_path / "out")["quality"] == details["quality"]
    rims = tifffile.imread(tmp_path / "out/cells_boundaries.ome.tif")
    for plane, rim in zip(result.cells, rims, strict=True):
        assert_array_equal(rim == 1, (plane == 1) & ~binary_erosion(plane == 1, border_value=1))


def test_compose_chooses_by_the_image_if_it_has_one(data):
    views = (data.cells,) * 3
    alone = cellweave.compose(*views, method="paper")
    fixed = cellweave.compose(*views, method="paper", jaccard=0)
    assert accuracy(data.cells, alone.cells).mean_ap > accuracy(data.cells, fixed.cells).mean_ap
    assert len(alone.run["details"][0]["support_by_jaccard"]) == 8 and alone.nuclei is None
    assert cellweave.compose(data.cells, method="paper").run["details"][0]["jaccard"] == 0.1
    options = {
        "image": data.image,
        "nucleus": 0,
        "membrane": 1,
        "jaccard": "0.8, 0.2",
        "choose_by": "published",
    }
    result = cellweave.compose(*views, method="paper", nuclei=data.nuclei, **options)
    assert result.run["details"][0]["jaccard"] == 0.2 and result.voxel_size == SIZE
    assert accuracy(data.cells, result.cells).ap50 > 0.7


def test_every_nth_plane_is_copied_over_its_block(data):
    result = cellweave.segment(data.image, method="paper", every="2,0,0", jaccard=0.3, **KNOWN)
    assert_array_equal(result.cells[::2], result.cells[1::2])
    sides = cellweave.segment(data.image, method="paper", every="1,3,3", jaccard=0.3, **KNOWN)
    assert accuracy(data.cells, sides.cells).ap50 > 0.4


def test_a_crop_and_a_coarser_copy_give_labels_on_the_whole_grid(data):
    cropped = cellweave.segment(data.image, crop=":, 30:, :-10", **KNOWN)
    alone = cellweave.segment(data.pixels[..., 30:, :-10], axes="CZYX", voxel_size=SIZE, **KNOWN)
    assert_array_equal(cropped.cells, np.pad(alone.cells, ((0, 0), (30, 0), (0, 10))))
    cut = set(cropped.cells[:, 30].ravel()) | set(cropped.cells[..., -11].ravel())
    assert set(cropped.table.query("touches_crop")["label"]) == cut - {0}
    coarse = cellweave.segment(data.image, downsample=(1, 2, 2), **KNOWN)
    assert_array_equal(coarse.cells[:, ::2], coarse.cells[:, 1::2])
    assert accuracy(data.cells, coarse.cells).ap50 > 0.5


def test_compare_ranks_finished_labels(cli, data, tmp_path):
    command = ("compare", data.image, data.split_path, data.cells_path, "--out", tmp_path / "out")
    assert "cells.tif" in cli(*command).stdout.splitlines()[1]
    assert pd.read_csv(tmp_path / "out/ranking.csv")["candidate"].tolist() == [
        str(data.cells_path),
        str(data.split_path),
    ]
    assert "--overwrite" in cli(*command).stderr
    assert cli(*command, "--overwrite", *ROLES).exit_code == 0


def test_compare_runs_variants_with_noise(data, tmp_path):
    variants = ["nucleus= diameter=25", {"nucleus": None, "diameter": 9}]
    options = {"noise": [0.5], "reference": data.cells, "nucleus": 0, "membrane": 1, "out": tmp_path / "out"}
    comparison = cellweave.compare(data.image, {"<b>x": data.split}, variants=variants, **options)
    best = comparison.ranking.iloc[0]
    assert best["candidate"] == "nucleus= diameter=9" and best["ap50"] == comparison.ranking["ap50"].max()
    assert_array_equal(
        tifffile.imread(tmp_path / "out/1-cells.ome.tif"), comparison.labels[best["candidate"]]["cells"]
    )
    clean, noisy = comparison.noise[comparison.noise["candidate"] == best["candidate"]].itertuples()
    assert noisy.quality < clean.quality and noisy.ap50_with_clean < clean.ap50_with_clean == 1
    page = (tmp_path / "out/report.html").read_text()
    assert "With added noise" in page and "&lt;b&gt;x" in page and "<b>x" not in page


def test_a_calibrated_model_prefers_true_cells(cli, data, tmp_path):
    path = tmp_path / "model.json"
    assert cli("calibrate", data.image, *ROLES, "--noise", 0.3, "--out", path).exit_code == 0
    stored = json.loads(path.read_text())
    assert stored["rows"] == 22
    good, poor = (
        cellweave.score(data.image, cells, data.nuclei, nucleus=0, membrane=1, score_model=path)["published"]
        for cells in (data.cells, faults.delete(data.cells, 0.5, np.random.default_rng(0)))
    )
    assert good["score"] > poor["score"]
    assert "--overwrite" in cli("calibrate", data.image, *ROLES, "--out", path).stderr
    path.write_text(json.dumps(stored | {"format": 2}))
    with pytest.raises(cellweave.InputError, match="Upgrade cellweave"):
        cellweave.score(data.image, data.cells, score_model=path)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score IMAGE", "--cells or --nuclei"),
        ("score IMAGE --cells IMAGE", "not a label volume"),
        ("score IMAGE --cells CELLS --axes ZCYX", "same grid"),
        ("score IMAGE --nuclei CELLS --membrane 1", "--nucleus"),
        ("score IMAGE --cells CELLS --score-model liver", "no score model"),
        ("segment IMAGE --membrane 1 --out OUT --jaccard 0.1", "belongs to --method paper"),
        ("segment IMAGE --membrane 1 --out OUT --method paper --jaccard 0.0,0.4,5", "from 0 to 0.99"),
        ("segment IMAGE --membrane 1 --out OUT --method paper --min-slices 2", "3 or more"),
        ("segment IMAGE --membrane 1 --out OUT --method paper --every 0,1,1", "XY view"),
        ("segment IMAGE --membrane 1 --out OUT --method paper --crop 0:3,:,:", "needs 4 z slices"),
        ("segment IMAGE --membrane 1 --out OUT --method paper --choose-by published", "cells and nuclei"),
        ("segment IMAGE --membrane 1 --out OUT --crop 0,-1,0,-1,0,-1", "within 0:24,0:72,0:72"),
        ("segment IMAGE --membrane 1 --out OUT --downsample 1,1.5,2", "whole numbers"),
        ("compose --xy CELLS --out OUT --method paper --choose-by published", "--image"),
        ("compare IMAGE --out OUT", "--nucleus"),
        ("compare IMAGE CELLS --out OUT --noise 0.1", "--model or --method"),
        ("compare IMAGE --membrane 1 --out OUT --variant colour=red", "NAME=VALUE"),
        ("calibrate IMAGE --membrane 1 --out OUT", "cells and nuclei"),
        ("calibrate IMAGE --nucleus 0 --membrane 1 --out CELLS --overwrite", "not a score model"),
    ],
)
def test_bad_input_gets_its_cure(cli, data, tmp_path, command, message):
    names = {"IMAGE": data.image, "CELLS": data.cells_path, "OUT": tmp_path / "out"}
    run = cli(*(names.get(word, word) for word in command.split()))
    assert run.exit_code == 2 and message in run.stderr
    assert not (tmp_path / "out").exists()


def test_imported_masks_that_do_not_match_are_scored_with_counts(mosaic):
    nuclei = mosaic.nuclei * (interior(mosaic.cells, range(3)) > 1)
    nuclei[tuple(np.argwhere(mosaic.cells == 2)[0])] = 13
    nuclei[tuple(np.argwhere(mosaic.cells == 4)[: (nuclei == 3).sum() // 4].T)] = 3
    image = cellweave.open_image(mosaic.image, axes="CZYX", voxel_size=mosaic.voxel_size)
    scores = cellweave.score(image, mosaic.cells, nuclei, nucleus=0, cytoplasm=1)
    assert 0 < scores["quality"] <= 1
    assert scores["published"]["score"] > 0
    assert "dropped 1 cells and 1 nuclei, and trimmed 1" in scores["published"]["notes"][0]

import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import cellweave
from cellweave import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.samples.design import Design
from cellweave.io.samples.listing import find_samples

OPTIONS = {"nucleus": "DAPI", "diameter": 12, "workers": 1}
CONTROL, DRUG = "Treatment_day3_control", "Treatment_day3_drug"
POSITIVE = {"c1": 12, "c2": 16, "c3": 13, "d1": 2, "d2": 5, "d3": 0}  # of 16 nuclei


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    """Six planes and an empty one, and their batch. In c2 and d3 alone, there are not two populations."""
    folder, rng = tmp_path_factory.mktemp("plate"), np.random.default_rng(0)
    y, x = np.ogrid[:80, :80]
    labels = (y // 20 * 4 + x // 20 + 1) * ((y % 20 - 10) ** 2 + (x % 20 - 10) ** 2 < 37)
    rows = ["File;Condition;Well;Replicate;volume_um3"]
    for name, count in (POSITIVE | {"d4": None}).items():
        inside = (labels > 0) * (count is not None)
        marker = np.where(labels <= (count or 0), 400, 40) * rng.lognormal(0, 0.1, 17)[labels]
        image = rng.poisson([10 + 200 * inside, 10 + marker * inside]).astype(np.uint16)[:, None]
        write_ome_tiff(folder / f"{name}.tif", image, "CZYX", (1, 1, 1), ["DAPI", "Ki67"])
        rows.append(f"{name}.tif;{CONTROL if name[0] == 'c' else DRUG};0{name};{min(int(name[1]), 3)};-7")
    (folder / "sheet.csv").write_text("\n".join(rows))
    cellweave.batch(folder / "sheet.csv", out=folder / "out", positive="ki67", **OPTIONS)
    return folder


@pytest.fixture
def out(plate, tmp_path):
    return shutil.copytree(plate / "out", tmp_path / "out")


def row_of(groups, measurement="positive_Ki67", group=DRUG):
    return groups.set_index(["measurement", "group"]).loc[measurement, group]


def test_one_threshold_reaches_every_result_and_the_sheet_every_table(plate):
    cells = pd.read_csv(plate / "out/cells.csv")
    assert cells.groupby("image")["positive_Ki67"].sum().to_dict() == POSITIVE
    assert list(cells)[:6] == ["image", "group", "Well", "Replicate", "sheet_volume_um3", "verdict"]
    assert set(cells["sheet_volume_um3"]) == {-7}
    for name in ("c2", "d3"):
        result = cellweave.read_result(plate / "out/results" / name)
        assert pd.read_csv(result.folder / "cells.csv")["positive_Ki67"].sum() == POSITIVE[name]
        assert "found from all images of the batch" in (result.folder / "report.html").read_text()
        assert "Well" not in result.table and result.run["sample"]["Well"] == f"0{name}"
        for title in ("cells", "organoids"):
            own = pd.read_csv(result.folder / f"{title}.csv")
            assert (own[["Well", "Replicate"]] == [f"0{name}", int(name[1])]).all(axis=None)
    for name in ("images", "means", "organoids"):
        assert "0c2" in pd.read_csv(plate / f"out/{name}.csv")["Well"].tolist()


def test_replicates_are_compared_and_a_poor_image_is_set_apart(plate):
    groups = pd.read_csv(plate / "out/groups.csv")
    row = row_of(groups)
    assert row[["control", "test", "units", "images", "images_set_apart"]].tolist() == [
        CONTROL,
        "paired t",
        3,
        3,
        1,
    ]
    assert row["difference"] == pytest.approx((7 - 41) / 48)
    assert row_of(groups, "objects")["mean"] == 16
    assert pd.read_csv(plate / "out/images.csv").set_index("image")["verdict"]["d4"] == "poor"
    page = (plate / "out/report.html").read_text()
    assert page.index("1 poor") < page.index(f"1 of 4 in {DRUG}") < page.index("<h2>Groups")
    assert "Treatment_day…" not in page


def test_other_calls_and_groups_need_no_segmenting_and_keep_a_changed_table(plate, out):
    labels = out / "results/c1/nuclei.ome.tif"
    age = labels.stat().st_mtime_ns
    (out / "results/c2/cells.csv").write_text("mine")
    options = {
        "positive": "Ki67=5",
        "cell_types": 2,
        "unit": "image",
        "control": DRUG.upper(),
        "include_poor": True,
    }
    done = cellweave.batch(plate / "sheet.csv", out=out, **OPTIONS, **options)
    assert labels.stat().st_mtime_ns == age
    assert (out / "results/c2/cells-kept1.csv").read_text() == "mine"
    assert row_of(done.groups)["mean"] == 1
    assert row_of(done.groups, "objects", CONTROL)[["difference", "test"]].tolist() == [4, "Welch's t"]
    cellweave.batch(plate / "sheet.csv", out=out, **OPTIONS)
    assert {"positive_Ki67", "cell_type"}.isdisjoint(pd.read_csv(out / "results/c1/cells.csv"))
    cellweave.measure(out / "results/c3", out=out / "results/c1", overwrite=True)  # its files are still ours


def test_a_group_whose_images_are_all_poor_stays_in_sight(plate, out):
    done = cellweave.batch(
        plate / "sheet.csv", out=out, **OPTIONS, positive="ki67", group_by="well", control="0d4"
    )
    assert row_of(done.groups, group="0d4")[["images", "images_set_apart", "units"]].tolist() == [0, 1, 0]
    assert done.groups["difference"].isna().all()


def test_a_batch_is_measured_again_and_exported(cli, out, tmp_path):
    run = cli("measure", out, "--positive", "nucleus_mean_1", "--cell-types", 2, "--out", tmp_path / "again")
    assert run.exit_code == 0
    assert row_of(pd.read_csv(tmp_path / "again/groups.csv"))["mean"] == pytest.approx(7 / 48)
    assert cli("export", tmp_path / "again", "--to", "anndata").exit_code == 0
    data = anndata.read_h5ad(tmp_path / "again-anndata/nuclei.h5ad")
    assert data.shape == (96, 2)
    assert data.obs_names.is_unique
    assert data.obs.groupby("Well")["positive_Ki67"].sum()["0d2"] == 5
    assert data.X[:, 1] == pytest.approx(pd.read_csv(out / "cells.csv")["nucleus_mean_Ki67"].to_numpy())
    a, b = data.obsp["spatial_connectivities"].nonzero()
    assert np.array_equal(data.obs["image"].iloc[a], data.obs["image"].iloc[b])
    assert len(cellweave.export(out, "geojson")) == 7
    assert (tmp_path / "out-geojson/c1/nuclei.geojson").is_file()


def test_a_failed_image_stays_in_sight_and_pooled_time_is_said(cli, plate, tmp_path):
    planes = cellweave.open_image(plate / "c1.tif").read(0)
    write_ome_tiff(tmp_path / "film.tif", np.stack([planes, planes]), "TZYX", (1, 1, 1))
    (tmp_path / "sheet.csv").write_text("file,group\nfilm.tif,a\nlost.tif,b")
    done = cellweave.batch(tmp_path / "sheet.csv", out=tmp_path / "out", **OPTIONS | {"nucleus": 0})
    assert row_of(done.groups, "objects", "a")["mean"] == 16
    assert "time points of an image are pooled" in (tmp_path / "out/report.html").read_text()
    again = cellweave.measure(tmp_path / "out", time=1, out=tmp_path / "again")
    assert list(again.failed) == ["lost"] and row_of(again.groups, "objects", "b")["images"] == 0
    assert "pooled" not in (tmp_path / "again/report.html").read_text()
    assert "1 image that failed in the batch: lost" in cli("export", again.folder, "--to", "anndata").output


def test_each_image_takes_its_own_mask_and_the_options_of_all(cli, plate, tmp_path):
    mask = np.zeros((80, 80), np.uint8)
    (tmp_path / "sheet.csv").write_text(f"file,mask\n{plate / 'c1.tif'},top.tif\n{plate / 'c2.tif'},")
    options = (
        "--nucleus",
        0,
        "--diameter",
        12,
        "--workers",
        1,
        "--crop",
        "0:1,0:80,0:40",
        "--expand",
        2,
        "--spots",
        1,
    )
    for rows in (1, 2):  # a changed mask is noticed
        mask[: 20 * rows] = 1
        write_ome_tiff(tmp_path / "top.tif", mask, "YX", (1, 1, 1))
        assert cli("batch", tmp_path / "sheet.csv", *options, "--out", tmp_path / "out").exit_code == 0
        cells = pd.read_csv(tmp_path / "out/cells.csv")
        assert cells["image"].str[-2:].value_counts().to_dict() == {"c1": 2 * rows, "c2": 8}
    assert {"cytoplasm_mean_Ki67", "spots_Ki67"} < set(cells)
    assert list(pd.read_csv(tmp_path / "out/spots.csv"))[:4] == ["image", "group", "verdict", "channel"]


def test_a_batch_of_the_first_release_is_exported_without_verdicts(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored/format-1/batch", tmp_path / "batch")
    with pytest.raises(InputError, match="not finished"):
        cellweave.export(stored, "anndata")
    (stored / "images.csv").write_text("image,group,objects,result\nlost,gel,,\ngel/a,gel,1,results/gel__a\n")
    data = anndata.read_h5ad(*cellweave.export(stored, "anndata", out=tmp_path / "out"))
    assert data.obs[["image", "group", "voxels"]].to_numpy().tolist() == [["gel/a", "gel", 117]]
    assert data.obs["verdict"].isna().all()


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"positive": "GFP"}, "Ki67"),
        ({"group_by": "dose"}, "Well, Replicate"),
        ({"control": "water"}, DRUG),
        ({"crop": "5"}, "crop"),
        ({"spots": "FISH"}, "Ki67"),
        ({"time": 3}, "time"),
        ({"mask": np.ones((80, 80))}, "as a file"),
        ({"mask": "lost.roi"}, "lost.roi"),
    ],
)
def test_a_wrong_design_stops_a_batch_before_it_starts(plate, tmp_path, options, cure):
    with pytest.raises(InputError, match=cure):
        cellweave.batch(plate / "sheet.csv", out=tmp_path / "out", **OPTIONS, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("sheet", "groups", "units", "control"),
    [
        ("file,Dose (µM)\na,10\nb,0\nc,0.0", ["Dose (µM) 10", "Dose (µM) 0", "Dose (µM) 0"], "abc", 1),
        ("file;dose\na;0,5\nb;5E-01\nc;1\xa0000", ["dose 0.5", "dose 0.5", "dose 1000"], "abc", 0),
        ("file,group,dose\na,x,1\nb,x,2\nc,DMSO,", ["x, dose 1", "x, dose 2", "DMSO, no dose"], "abc", 2),
        (
            "file,group,treatment,Rep\na,ko,x,r1\nb,wt,y,R1\nc,wt,y,",
            ["ko", "wt", "wt"],
            ["r1", "r1", "no Rep"],
            1,
        ),
        (
            "file,plate,well\na,1,B2\nb,1,B2\nc,2,B2",
            ["all"] * 3,
            ["plate 1, B2", "plate 1, B2", "plate 2, B2"],
            0,
        ),
    ],
)
def test_the_design_is_read_from_the_sheet(tmp_path, sheet, groups, units, control):
    (tmp_path / "sheet.csv").write_text(sheet)
    design = Design.of(find_samples([tmp_path / "sheet.csv"]).samples)
    assert (list(design.groups), list(design.units), design.control) == (groups, list(units), groups[control])

import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
import tifffile
from filelock import FileLock
from roifile import ImagejRoi

import cellweave
from cellweave import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.study import Study, evaluate, report, run
from cellweave.study.judgements import Verdict

SIZE = (1.0, 0.5, 0.5)
GROUP = "=b&é"
WIDTHS = {"a/c1": 12, "a/c2": 14, "a/c3": 24, f"{GROUP}/c1": 16, f"{GROUP}/edge": 34}


def save_block(path, width):
    """A block of 6 × 16 × width voxels; at a width of 34 it reaches the edge."""
    volume = np.random.default_rng(width).integers(0, 4, (12, 32, 40), np.uint8)
    volume[3:9, 8:24, 6 : 6 + width] += 100
    path.parent.mkdir(parents=True, exist_ok=True)
    write_ome_tiff(path, volume, "ZYX", SIZE)


def save_outline(path, width):
    path.parent.mkdir(parents=True, exist_ok=True)
    ImagejRoi.frompoints([[6, 8], [6 + width, 8], [6 + width, 24], [6, 24]]).tofile(path)


def judge(study, text):
    (study.folder / "sheet.csv").write_text(text, encoding="utf-8")
    return evaluate(study, verdicts=study.folder / "sheet.csv")


def untimed(study):
    return study.results().drop(columns=["search_seconds", "steps_seconds"])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    for name, width in WIDTHS.items():
        save_block(folder / "stacks" / f"{name}.ome.tif", width)
    run(folder / "stacks", out=folder / "study", workers=1)
    return folder


@pytest.fixture
def study(original, tmp_path):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    return Study(tmp_path / "study")


def test_a_run_keeps_what_isolate_finds(study, tmp_path):
    results = study.results().set_index(["stack", "recipe"])
    assert results.loc[(f"{GROUP}/edge", "A12"), "emptied_by"] == "E"
    for recipe in ("auto", "A1", "A22"):
        alone = cellweave.isolate(tmp_path / "stacks/a/c3.ome.tif", recipe=recipe)
        np.testing.assert_array_equal(study.mask("a/c3", recipe).array(), alone.cells)
        for column in ("volume_um3", "sphericity", "x_um"):
            assert results.loc[("a/c3", recipe), column] == pytest.approx(alone.table[column][0])
    assert study.curve("a/c3", "T2")["n"][50] == 1
    names = {path.name for path in (study.folder / "to-outline").glob("a__*")}
    assert names == {f"a__{cell}_{view}.tif" for cell in ("c2", "c3") for view in ("xy", "xz", "yz")}
    volume = tifffile.imread(tmp_path / "stacks/a/c3.ome.tif")
    np.testing.assert_array_equal(tifffile.imread(study.folder / "to-outline/a__c3_yz.tif"), volume.max(2))


def test_a_bad_file_fails_alone_and_only_it_is_done_again(study, tmp_path, cli):
    before, bad = study.results(), tmp_path / "stacks/a/c9.tif"
    bad.write_bytes((tmp_path / "stacks/a/c1.ome.tif").read_bytes()[:900])
    done = cli("study", "run", tmp_path / "stacks", "--out", study.folder)
    assert (done.exit_code, study.failed()["stack"].tolist()) == (1, ["a/c9"])
    assert "a/c9 failed" in done.stderr
    pd.testing.assert_frame_equal(study.results(), before)
    assert "a/c9" in report(study).read_text(encoding="utf-8")
    save_block(bad, 20)
    assert cli("study", "run", tmp_path / "stacks", "--out", study.folder).exit_code == 0
    assert len(study.stacks()) == 6


def test_killed_and_restarted_with_two_workers(tmp_path):
    for number in range(24):
        save_block(tmp_path / "stacks" / f"g{number % 2}" / f"c{number}.tif", 8 + number)
    command = [
        sys.executable,
        "-m",
        "cellweave",
        "study",
        "run",
        "stacks",
        "--out",
        "killed",
        "--workers",
        "2",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(InputError):
                if len(Study(tmp_path / "killed").stacks()) > 1:
                    process.kill()
            time.sleep(0.01)
    with pytest.raises(InputError, match="stacks to go"):
        report(tmp_path / "killed")
    resumed, whole = (
        run(tmp_path / "stacks", out=tmp_path / name, workers=1) for name in ("killed", "whole")
    )
    pd.testing.assert_frame_equal(untimed(resumed), untimed(whole), check_exact=True)


def test_a_sheet_gives_the_same_as_the_folder(study, tmp_path):
    rows = "".join(f"{name}.ome.tif;{name.split('/')[0]}\n" for name in study.stacks()["stack"])
    (tmp_path / "stacks/list.csv").write_text("File;Group\n" + rows, encoding="utf-8")
    from_sheet = run(tmp_path / "stacks/list.csv", out=tmp_path / "other", workers=1)
    pd.testing.assert_frame_equal(untimed(from_sheet), untimed(study))


def test_accuracy_and_precision(study, tmp_path):
    save_outline(tmp_path / "drawn/Ann/a__c3_xy.roi", 24)
    save_outline(tmp_path / "drawn/Bo/a/C3_XY.roi", 12)
    save_outline(tmp_path / "drawn/Ann/edge_xy.roi", 34)
    found = evaluate(study, outlines=tmp_path / "drawn")
    accuracy = found.accuracy.set_index("recipe")["dice"]
    assert accuracy["auto"] == pytest.approx((5 / 6 + 1) / 2)  # raters are averaged first
    assert accuracy["A12"] == pytest.approx((5 / 6 + 0) / 2)  # a lost cell stays in the mean
    assert found.best[0] == "auto"
    assert found.rater_pairs.to_numpy().tolist() == [["a/c3", "a", "xy", "Ann", "Bo", 2 / 3]]
    assert evaluate(study, forget_rater="Bo").accuracy["dice"][0] == 1


def test_one_bad_outline_keeps_all_out(study, tmp_path):
    save_outline(tmp_path / "drawn/a__c3_xy.roi", 24)
    save_outline(tmp_path / "drawn/z_xy.roi", 24)
    with pytest.raises(InputError, match="'z' is not a stack"):
        evaluate(study, outlines=tmp_path / "drawn")
    assert not list(study.outlines())
    evaluate(study, outlines=tmp_path / "drawn/a__c3_xy.roi", rater="Ann")
    with pytest.raises(InputError, match="'z' is not a stack"):
        evaluate(study, outlines=tmp_path / "drawn", forget_rater="Ann")
    assert len(study.outlined()) == 1


def test_verdicts(study):
    found = judge(study, "Stack;A12;auto\n\na/c1;Usable;REJECTED\nc2;usable;inaccurate\nedge;usable;\n")
    totals = found.success[found.success["group"].isna()].set_index("recipe").loc[:, "reviewed":"unreviewed"]
    assert totals.loc["A12"].tolist() == [3, 1, 1, 0, 1, 2]  # rejection is shared; an empty mask is missed
    assert totals.loc["auto"].tolist() == [2, 1, 0, 1, 0, 3]
    assert "A12: 1 of 3 usable, P(success) is between 0.200 and 0.600 until" in found.summary()
    found = judge(study, "stack,algorithm,verdict\na/c1,auto,usable\na/c3,,rejected\n")
    assert found.success.query("group == 'a'")[["rejected", "usable"]].to_numpy().tolist() == [[1, 1], [1, 2]]
    study.add_verdicts([Verdict("a/c3", None, None)])
    assert "rejected" not in set(study.verdicts()["verdict"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a/c2,A12,fine", "line 3: 'fine' is not a verdict"),
        ("a/c2,A13,usable", "line 3: 'A13' is not a recipe"),
        ("a/c2,,usable", "line 3: The recipe is missing"),
        ("c1,A12,usable", "fits several stacks"),
        ("a/c3,A12,missed", "contradicts"),
    ],
)
def test_a_bad_verdict_keeps_all_out(study, row, message):
    with pytest.raises(InputError, match=message):
        judge(study, f"stack,recipe,verdict\na/c3,A12,usable\n{row}\n")
    assert not study.verdicts()["given"].any()


def test_peoples_work_counts_only_for_what_they_saw_and_is_never_lost(study, tmp_path):
    save_outline(study.folder / "to-outline/a__c3_xy.roi", 24)
    evaluate(study, outlines=study.folder / "to-outline", rater="Ann")
    judge(study, "stack,A12\na/c3,usable\n")
    for width, counted in [(20, 0), (24, 1)]:
        save_block(tmp_path / "stacks/a/c3.ome.tif", width)
        found = evaluate(run(tmp_path / "stacks", out=study.folder))
        assert len(found.dice) == 7 * counted
        assert study.verdicts()["given"].sum() == counted
        assert len(found.notices) == 1 - counted
    assert (study.folder / "to-outline/a__c3_xy.roi").exists()


def test_a_study_is_not_changed_by_accident(study, tmp_path):
    stacks = tmp_path / "stacks"
    with pytest.raises(InputError, match="was run with min_size=500"):
        run(stacks, out=study.folder, min_size=50)
    with pytest.raises(InputError, match="no longer listed"):
        run(stacks / "a", out=study.folder)
    with FileLock(study.folder / "run.lock"), pytest.raises(InputError, match="Another run"):
        run(stacks, out=study.folder)
    with pytest.raises(InputError, match="would change the input"):
        run(stacks, out=stacks / "study")
    with pytest.raises(InputError, match=r"None of the stacks .* no channel 'actin'"):
        run(stacks, out=study.folder, channel="actin", overwrite=True)
    run(stacks, out=study.folder, voxel_size="2,1,1", workers=1, overwrite=True)
    assert study.results().query("stack == 'a/c1'")["volume_um3"].tolist() == [6 * 16 * 12 * 2] * 7


def test_a_newer_or_damaged_study_is_refused(study):
    with closing(sqlite3.connect(study.folder / "study.sqlite")) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="Upgrade cellweave"):
        Study(study.folder)
    (study.folder / "study.sqlite").write_bytes(b"not a database" * 99)
    with pytest.raises(InputError, match="damaged"):
        Study(study.folder)


def test_the_report_before_and_after_verdicts(study, cli, tmp_path):
    page = report(study)
    assert "Provisional" in page.read_text(encoding="utf-8")
    assert len(list((page.parent / "mosaics").iterdir())) == 5
    sheet = study.folder / "verdicts-auto-A12.csv"
    filled = pd.read_csv(sheet).assign(auto=["usable", "rejected", "usable", "usable", "inaccurate"])
    filled.to_csv(sheet, index=False)
    assert "auto: 3 of 5 usable" in cli("study", "evaluate", study.folder, "--verdicts", sheet).stdout
    assert cli("study", "report", study.folder).exit_code == 0
    volumes = pd.read_csv(page.parent / "shape.csv").query("measurement == 'volume_um3'")
    assert volumes[["group", "cells", "mean"]].to_numpy().tolist() == [[f"'{GROUP}", 1, 384], ["a", 2, 312]]
    text = page.read_text(encoding="utf-8")
    assert "Provisional" not in text
    assert GROUP not in text
    assert "=b&amp;é" in text
    assert cli("study", "masks", study.folder, "--out", tmp_path / "masks").exit_code == 0
    assert tifffile.imread(tmp_path / "masks/a__c1.mask.ome.tif").sum() == 6 * 16 * 12


def test_the_demo(cli, tmp_path):
    done = cli("demo", "--study", "--out", tmp_path / "demo")
    assert "Best two: auto" in done.stdout
    folder = tmp_path / "demo/study/report"
    assert "This study is simulated" in (folder / "report.html").read_text(encoding="utf-8")
    shape = pd.read_csv(folder / "shape.csv").query("recipe == 'auto' and measurement == 'elongation'")
    assert shape.set_index("group")["median"].idxmax() == "spindle"


def given(study):
    return study.verdicts().query("given").set_index(["stack", "recipe"])["verdict"].to_dict()


def test_a_typed_sheet_imported_again_adds_only_what_is_new(study, tmp_path):
    text = "stack,auto,note\na/c1,usable,thin\na/c2,rejected,\na/c3,usable,\n=b&é/c1,,only a note\n"
    judge(study, text)
    study.add_verdicts([Verdict("a/c1", "auto", "missed", "debris")])
    study.lift_rejection("a/c2")
    save_block(tmp_path / "stacks/a/c3.ome.tif", 20)
    run(tmp_path / "stacks", out=study.folder, workers=1)
    skipped = [notice for notice in judge(study, text).notices if notice.startswith("Skipped")]
    assert [notice.partition("line ")[2] for notice in skipped] == [
        "2: the verdict of a/c1 was changed later, and that stands.",
        "2: the note of a/c1 was changed later, and that stands.",
        "3: the rejection of a/c2 was changed later, and that stands.",
        "4: the verdict of a/c3 is about an earlier image or mask.",
    ]
    assert given(study) == {("a/c1", "auto"): "missed"}
    for word in (
        "inaccurate",
        "rejected",
        "inaccurate",
        "usable",
        "inaccurate",
    ):  # second thoughts in the sheet
        judge(study, f"stack,auto,note\na/c1,{word},odd\n")
        assert given(study) == {("a/c1", "auto"): word}
    assert set(study.verdicts()["note"]) == {"", "debris\nodd", "only a note"}


def test_the_written_sheet_follows_a_rename_and_takes_a_changed_image_anew(study, tmp_path):
    report(study)
    sheet, stacks = study.folder / "verdicts-auto-A12.csv", tmp_path / "stacks"
    pd.read_csv(sheet).assign(auto="usable").to_csv(sheet, index=False)
    (stacks / "a/c1.ome.tif").rename(stacks / "a/c7.ome.tif")
    save_block(stacks / "a/c1.ome.tif", 10)
    save_block(stacks / "a/c2.ome.tif", 20)
    report(run(stacks, out=study.folder, workers=1))
    assert len(evaluate(study, verdicts=sheet).notices) == 1
    assert {stack for stack, _ in given(study)} == {"a/c7", "a/c3", f"{GROUP}/c1", f"{GROUP}/edge"}
    pd.read_csv(sheet).assign(auto="usable").to_csv(sheet, index=False)
    before = sheet.read_bytes()
    evaluate(study, verdicts=sheet)
    report(study, recipes="A12,auto")
    assert len(given(study)) == 6 and sheet.read_bytes() == before
    assert [path.name for path in study.folder.glob("verdicts-*")] == [sheet.name]


def test_a_sheet_whose_columns_were_sorted_apart_is_refused(study):
    report(study)
    sheet = study.folder / "verdicts-auto-A12.csv"
    rows = pd.read_csv(sheet)
    rows.assign(auto="usable", seen=rows["seen"][::-1].to_numpy()).to_csv(sheet, index=False)
    with pytest.raises(InputError, match="line 2: 'seen' is that of another stack"):
        evaluate(study, verdicts=sheet)


def test_an_outline_file_is_not_taken_for_a_new_image(study, tmp_path):
    save_outline(tmp_path / "Ann/a__c3_xy.roi", 24)
    evaluate(study, outlines=tmp_path / "Ann")
    save_block(tmp_path / "stacks/a/c3.ome.tif", 20)
    found = evaluate(run(tmp_path / "stacks", out=study.folder, workers=1), outlines=tmp_path / "Ann")
    assert found.dice.empty and "a__c3_xy.roi: the outline of a/c3 is about an earlier" in found.notices[-1]
    save_outline(tmp_path / "Ann/a__c3_xy.roi", 20)
    found = evaluate(study, outlines=tmp_path / "Ann")
    assert found.accuracy["dice"][0] == 1 and not found.notices


def test_files_from_before_a_swap_of_names_are_not_taken_for_the_other_stack(study, tmp_path):
    save_outline(tmp_path / "Ann/a__c3_xy.roi", 24)
    evaluate(study, outlines=tmp_path / "Ann")
    judge(study, "stack,auto\na/c3,usable\n")
    save_block(tmp_path / "stacks/a/c3.ome.tif", 12)
    save_block(tmp_path / "stacks/a/c1.ome.tif", 24)
    run(tmp_path / "stacks", out=study.folder, workers=1)
    assert len(evaluate(study, outlines=tmp_path / "Ann", verdicts=study.folder / "sheet.csv").notices) == 2
    assert given(study) == {("a/c1", "auto"): "usable"} and study.outlined()["stack"].tolist() == ["a/c1"]


def test_copies_of_an_image_keep_their_own_verdicts(study, tmp_path):
    study.add_verdicts([Verdict("a/c1", "auto", "usable")])
    shutil.copy(tmp_path / "stacks/a/c1.ome.tif", tmp_path / "stacks/a/another.ome.tif")
    run(tmp_path / "stacks", out=study.folder, workers=1)
    assert given(study) == {("a/c1", "auto"): "usable"}


def test_intensities_the_nucleus_and_differences_between_groups(tmp_path, cli):
    for group, width in [("a", 12), ("a", 14), ("b", 20), ("b", 24)]:
        stains = np.random.default_rng(width).integers(0, 4, (3, 12, 32, 40), np.uint8)
        stains[0, 3:9, 8:24, 6 : 6 + width] += 100
        stains[1, 4:8, 12:20, 8 : 2 + width] += 80
        stains[2] += width
        path = tmp_path / f"stacks/{group}/{width}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_ome_tiff(path, stains, "CZYX", SIZE, ["actin", "DAPI", "YAP"])
    study = run(tmp_path / "stacks", out=tmp_path / "study", channel="actin", nucleus="DAPI", workers=1)
    row = study.results().set_index(["stack", "recipe"]).loc["b/24", "auto"]
    alone = cellweave.isolate(path, channel="actin", nucleus="DAPI").table.iloc[0]
    names = [
        name for name in alone.index if "_mean_" in name or "_total_" in name or name.startswith("nucleus_")
    ]
    # Of the intensities, a study keeps only means and totals.
    names = [name for name in names if not any(x in name for x in ("_median_", "_sd_", "_max_", "membrane_"))]
    assert len(names) == 20 and row[names].tolist() == pytest.approx(alone[names].tolist())
    assert row["nucleus_volume_um3"] == 4 * 8 * 18 / 4 and row["nucleus_elongation"] == pytest.approx(9 / 4)
    assert cli("study", "report", study.folder, "--control", "c").exit_code == 2
    assert cli("study", "report", study.folder, "--control", "B").exit_code == 0
    effects = (
        pd.read_csv(study.folder / "report/effects.csv").set_index(["recipe", "measurement"]).loc["auto"]
    )
    assert effects.loc["volume_um3", ["group", "reference", "difference"]].tolist() == ["a", "b", -9 * 24]
    assert effects.loc["cell_mean_YAP", "difference"] == pytest.approx(-9, abs=0.1)
    assert "Nucleus: differences from b" in (study.folder / "report/report.html").read_text(encoding="utf-8")

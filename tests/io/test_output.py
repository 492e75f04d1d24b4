"""No command deletes or replaces what it did not write, or what was changed since."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cellweave
from cellweave import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.store.output import whole_folder, write_record
from cellweave.io.store.records import unsealed
from cellweave.io.store.tables import write_table, write_table_in_parts
from cellweave.lazy import in_turn
from cellweave.review_app.session.result import Reviewed

STORED = Path(__file__).parents[1] / "stored" / "format-1"
COMMANDS = {
    "measure": lambda **more: cellweave.measure("labels.tif", out="out", **more),
    "ply": lambda **more: cellweave.export("labels.tif", "ply", out="out", **more),
    "ome-zarr": lambda **more: cellweave.export("labels.tif", "ome-zarr", out="out", **more),
    "planes": lambda **more: cellweave.planes("labels.tif", nucleus=0, out="out", **more),
    "study masks": lambda **more: cellweave.study.masks("study", out="out", **more),
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.zeros((6, 12, 12), np.uint16)
    labels[1:5, 1:5, 1:5], labels[1:5, 6:11, 6:11] = 1, 2
    write_ome_tiff(Path("labels.tif"), labels, "ZYX", (1, 1, 1))
    shutil.copytree(STORED / "study", "study")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", COMMANDS)
def test_any_added_or_changed_file_stops_overwrite(command):
    run = COMMANDS[command]
    run()
    ours = contents("out")
    for folder in {path.parent for path in ours}:
        (folder / "scene.blend").write_text("a week of work")
        with pytest.raises(InputError, match=r"scene\.blend|a changed"):
            run(overwrite=True)
        (folder / "scene.blend").unlink()
    for path in {path.suffix: path for path in ours if path.name != ".masks.json"}.values():
        path.write_bytes(ours[path] + b"edited")
        with pytest.raises(InputError, match="even overwrite=True keeps"):
            run(overwrite=True)
        assert contents("out") == ours | {path: ours[path] + b"edited"}
        path.write_bytes(ours[path])
    Path("out/.DS_Store").touch()
    run(overwrite=True)
    assert contents("out").keys() == ours.keys()


def test_a_file_that_only_has_our_name_is_not_ours():
    Path("out").mkdir()
    Path("out/gel__a.mask.ome.tif").write_text("drawn by hand")
    with pytest.raises(InputError, match=r"holds gel__a\.mask"):
        COMMANDS["study masks"](overwrite=True)


def test_one_command_does_not_replace_the_output_of_another():
    COMMANDS["measure"]()
    with pytest.raises(InputError, match="even overwrite=True keeps"):
        COMMANDS["ply"](overwrite=True)


def test_a_study_report_keeps_a_users_file_and_ignores_office_locks(cli):
    cellweave.study.report("study")
    Path("study/report/.~lock.cells.csv#").write_text("me"), Path("study/report/~$cells.csv").write_text("me")
    assert cli("study", "report", "study").exit_code == 0
    Path("study/report/mosaics/figure.svg").write_text("mine")
    run = cli("study", "report", "study")
    assert run.exit_code == 2
    assert "Rename or delete" in run.stderr
    assert "--" not in run.stderr
    assert Path("study/report/mosaics/figure.svg").read_text() == "mine"


def test_a_study_report_without_checksums_is_kept_beside_the_new_one():
    Path("study/report").mkdir()
    Path("study/report/report.html").write_text("earlier")
    assert cellweave.study.report("study").read_text() != "earlier"
    assert Path("study/report-kept1/report.html").read_text() == "earlier"


def test_a_result_without_a_checksum_for_its_report_is_judged_by_the_date():
    COMMANDS["measure"]()
    record = unsealed(json.loads(Path("out/run.json").read_text()))
    del record["checksums"]["report.html"]
    write_record(Path("out/run.json"), record)
    written = Path("out/run.json").stat().st_mtime
    os.utime("out/report.html", (written + 60, written + 60))
    with pytest.raises(InputError, match=r"report\.html"):
        COMMANDS["measure"](overwrite=True)
    os.utime("out/report.html", (written, written))
    assert len(COMMANDS["measure"](overwrite=True).table) == 2


def test_review_keeps_a_report_that_was_changed():
    COMMANDS["measure"]()
    reviewed, page = Reviewed(Path("out")), Path("out/report.html")
    for revision in (1, 2, 3):
        if revision == 3:
            page.write_text("my notes")
        reviewed.log.path.touch()
        os.utime(reviewed.log.path, (revision, revision))  # as a new edit would
        reviewed.update_report()
    assert sorted(path.name for path in Path("out").glob("*.html")) == [
        "report-kept1.html",
        "report-original.html",
        "report.html",
    ]
    assert Path("out/report-kept1.html").read_text() == "my notes"


KILLED = """
import os, pathlib
from cellweave.io.store.output import whole_folder
rename = pathlib.Path.rename
pathlib.Path.rename = lambda path, to: os._exit(9) if path.name == "new" else rename(path, to)
with whole_folder(pathlib.Path("out"), "run.json", True) as folder:
    (folder / "half").touch()
"""


def test_the_next_run_clears_up_after_a_kill_and_brings_back_the_earlier_result(tmp_path):
    COMMANDS["measure"]()
    before = contents("out")
    assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == 9
    assert len(list(tmp_path.glob(".out.*.partial"))) == 1
    assert not Path("out").exists()
    with pytest.raises(InputError, match="add overwrite=True"):
        COMMANDS["measure"]()
    assert contents("out") == before
    assert not list(tmp_path.glob(".*"))


def test_a_run_that_is_still_saving_is_left_alone():
    with whole_folder(Path("out"), "run.json", True) as folder:
        (folder / "half").touch()
        COMMANDS["measure"]()
        assert (folder / "half").exists()


@pytest.mark.parametrize("rows", [0, 3, 4, 9])
def test_a_table_written_in_parts_is_the_same_file(tmp_path, monkeypatch, rows):
    monkeypatch.setattr("cellweave.io.store.tables._ROWS_PER_TASK", 4)
    table = pd.DataFrame({"label": range(9), "=µm\n": np.sqrt(np.arange(9)), "note": "a,\nb"}).iloc[:rows]
    write_table(tmp_path / "whole.csv", table)
    write_table_in_parts(tmp_path / "parts.csv", table, in_turn)
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert list(tmp_path.glob("parts*")) == [tmp_path / "parts.csv"]

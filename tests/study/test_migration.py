"""A study of format 1 opens with all its outlines, verdicts and notes."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cellweave import InputError
from cellweave.study import Study, evaluate, report
from cellweave.study.judgements import Verdict
from cellweave.study.rows import put, select


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "stored/format-1/study", tmp_path / "study")


def store_as_format_1(folder, *verdicts):
    """Each verdict is (stack, recipe, verdict, note), about gel/a as it is unless a digest follows."""
    with closing(sqlite3.connect(folder / "study.sqlite")) as database, database:
        masks = dict(database.execute("SELECT recipe, mask FROM results WHERE stack = 'gel/a'"))
        (image,) = database.execute("SELECT image FROM stacks WHERE stack = 'gel/a'").fetchone()
        database.execute("DELETE FROM verdicts")
        for stack, recipe, verdict, note, *about in verdicts:
            about = [*about, image if verdict == "rejected" else masks[recipe]][0]
            put(
                database,
                "verdicts",
                {"stack": stack, "recipe": recipe, "verdict": verdict, "note": note, "about": about},
            )


def given(study):
    return study.verdicts().query("given")[["recipe", "verdict", "note"]].to_numpy().tolist()


@pytest.mark.parametrize("writable", [True, False])
def test_the_stored_study(folder, writable, monkeypatch):
    with closing(sqlite3.connect(folder / "study.sqlite")) as database:
        (verdict,), (outline,) = (
            select(database, f"SELECT * FROM {table}") for table in ("verdicts", "outlines")
        )
    before = (folder / "study.sqlite").read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: writable)  # root may write anywhere
    for study in (Study(folder), Study(folder)):
        assert given(study) == [[verdict["recipe"], verdict["verdict"], verdict["note"]]]
        assert [(o.stack, o.view, o.rater) for o in study.outlines()] == [
            (outline["stack"], outline["view"], outline["rater"])
        ]
        assert evaluate(study).accuracy["dice"][0] == pytest.approx(0.994, abs=1e-3)
    assert ((folder / "study.sqlite").read_bytes() == before) != writable


def test_it_can_be_judged_further_and_reported(folder):
    study = Study(folder)
    study.add_verdicts([Verdict("gel/a", "A22", "missed")])
    assert len(given(study)) == 2
    assert "judged usable" in report(study, recipes=given(study)[0][0]).read_text(encoding="utf-8")


def test_rejections_notes_and_outdated_verdicts(folder):
    store_as_format_1(
        folder,
        ("gel/a", "auto", "inaccurate", "thin"),
        ("gel/a", "A12", "rejected", "dim"),
        ("gel/a", "A22", "usable", "was good", "another mask"),
        ("gel/gone", "", "rejected", "", "another image"),
    )
    study = Study(folder)
    assert given(study) == [
        ["auto", "rejected", "auto: thin\nA12: dim"],
        ["A12", "rejected", "auto: thin\nA12: dim"],
    ]
    assert study.left_out().to_numpy().tolist() == [
        ["gel/a", "usable for A22", "the image or mask has changed"],
        ["gel/a", "note: was good", "the image or mask has changed"],
        ["gel/gone", "rejection", "no longer listed"],
    ]
    study.lift_rejection("gel/a")
    assert given(study)[0][:2] == ["auto", "inaccurate"]


def test_verdicts_that_a_rename_had_dropped_come_back(folder):
    store_as_format_1(folder, ("old name", "auto", "usable", "good"))
    assert given(Study(folder)) == [["auto", "usable", "good"]]


def test_a_damaged_study_is_left_as_it_is(folder):
    with closing(sqlite3.connect(folder / "study.sqlite")) as database, database:
        database.execute("UPDATE results SET voxels = 1")
    before = (folder / "study.sqlite").read_bytes()
    with pytest.raises(InputError, match="damaged"):
        Study(folder)
    assert (folder / "study.sqlite").read_bytes() == before

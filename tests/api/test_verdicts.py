"""Each way in which a run fails gets its own words, and following them mends the run."""

import re
import shlex

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import cellweave
from cellweave.simulate import faults
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

FLAT = {"axes": "CYX", "voxel_size": (1, 1)}


@pytest.fixture(scope="module")
def section():
    """The nucleus and membrane channels of a plane of tissue, and its cells and nuclei."""
    specimen = simulate((16, 160, 160), Tissue(diameter=24), Stains(), Microscope(), 2)
    return specimen.image[:2, 4], specimen.cells[4], specimen.nuclei[4]


def details(image, **options):
    return cellweave.segment(image, **FLAT, **options).run["details"][0]


def test_a_clean_run_is_good_and_score_says_the_same(cli, section, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.ome.tif", section[0], metadata={"axes": "CYX"})
    run = cli(
        "segment", path, "--nucleus", 0, "--membrane", 1, "--voxel-size", "1,1", "--out", tmp_path / "out"
    )
    assert run.stdout.splitlines()[-1].startswith("Verdict: good.")
    (recorded,) = cellweave.read_result(tmp_path / "out").run["details"]
    scores = cellweave.score(tmp_path / "out")
    assert (scores.quality, scores.verdict, scores.advice) == (recorded["quality"], "good", [])


@pytest.mark.parametrize("roles", [{"nucleus": 1}, {"membrane": 0}, {"nucleus": 1, "membrane": 0}])
def test_the_advice_puts_channels_in_their_roles(section, roles):
    first = details(section[0], **roles)
    assert first["verdict"] != "good"
    words = shlex.split(re.search("`(.*?)`", first["advice"][0])[1])
    better = {option[2:]: channel for option, channel in zip(words[::2], words[1::2], strict=True)}
    assert details(section[0], **better)["verdict"] == "good"


def test_a_wrong_diameter_cannot_vouch_for_itself(section):
    right, wrong = (details(section[0], membrane=1, diameter=width) for width in (None, 120))
    assert wrong["verdict"] != "good" and wrong["quality"] < right["quality"] / 2
    assert f"`--diameter {right['width_of_cells_um']:.3g}`" in " ".join(wrong["advice"])


@pytest.mark.parametrize("block", [None, (8, 64, 64)])
def test_an_empty_field_is_named(block, tmp_path):
    found = details(
        np.random.default_rng(0).poisson(30, (1, 128, 128)), nucleus=0, block=block, out=tmp_path / "out"
    )
    assert found["verdict"] == "poor" and "field is empty" in found["advice"][0]


def test_one_object_that_fills_the_field_is_named():
    y, x = np.ogrid[-64:64, -64:64]
    image = np.random.default_rng(0).poisson(20 + 200 * (y**2 + x**2 < 45**2))
    found = details(image[None], nucleus=0)
    assert found["verdict"] != "good" and "One object fills the field" in found["advice"][0]


def test_an_unfamiliar_image_is_named():
    clouds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(1, 192, 192)), (0, 2, 9)) ** 2
    found = details(clouds, membrane=0)
    assert found["verdict"] != "good" and "unfamiliar" in " ".join(found["advice"])


@pytest.mark.parametrize(
    ("fault", "words"),
    [(faults.merge, "several cells"), (faults.split, "in pieces"), (faults.delete, "no label")],
)
def test_the_fault_of_another_tool_is_named(section, fault, words):
    labels = fault(section[1][None], 0.7, np.random.default_rng(0))[0]
    scores = cellweave.score(section[0], labels, membrane=1, **FLAT)
    assert scores.verdict != "good" and words in scores.advice[0]


def test_compare_follows_the_reference_and_admits_a_tie(section):
    image, cells, _ = section
    merged = faults.merge(cells[None], 0.7, np.random.default_rng(0))[0]
    candidates = {"cells": cells, "merged": merged}
    by_truth = cellweave.compare(image, candidates, reference=merged, membrane=1, **FLAT)
    assert by_truth.ranking["candidate"].tolist() == ["merged", "cells"] and '"merged"' in by_truth.headline
    tied = cellweave.compare(image, candidates | {"copy": cells}, membrane=1, **FLAT)
    assert tied.headline.startswith('Too close to call: the cells of "cells" and "copy"')
    nonsense = {"one": np.ones_like(cells), "none": 0 * cells}
    assert "no winner" in cellweave.compare(image, nonsense, membrane=1, **FLAT).headline


def test_compare_says_when_nuclei_meet_a_reference_of_cells(section, tmp_path):
    image, cells, nuclei = section
    cellweave.measure(cells, nuclei=nuclei, voxel_size=(1, 1), out=tmp_path / "both")
    options = {"labels": [tmp_path / "both"], "nucleus": 0, **FLAT}
    wrong = cellweave.compare(image, reference=cells, out=tmp_path / "out", **options)
    assert wrong.kind == "nuclei" and "no winner" in wrong.headline and "--membrane" in wrong.notes[0]
    assert "Nuclei are scored" in (tmp_path / "out/report.html").read_text()
    assert cellweave.compare(image, reference=tmp_path / "both", **options).ranking["ap50"][0] == 1

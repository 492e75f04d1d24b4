"""The built-in model, with defaults, must stay above a floor on the suite of real images."""

from pathlib import Path

import pytest
from datasets import cases, faults
from real_images import by_kind, by_model

DATA = Path(__file__).parents[2] / "shared/data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the reference data in ../shared is not here")

# AP50, a little under the model card's. One object can move a kind by 0.03, and processors round differently.
MEANS = {"3D": 0.64, "2D": 0.69}
KINDS = {
    "embryo-nuclei": 0.56,
    "ovule-nuclei": 0.70,
    "organoid-nuclei": 0.33,
    "worm-membrane": 0.83,
    "root-membrane": 0.33,
    "ovule-cells": 0.56,
    "organoid-cells": 0.76,
    "codex": 0.30,
    "tumour-nuclei": 0.74,
    "organ-nuclei": 0.55,
    "crowded-nuclei": 0.64,
    "tissue-tiles": 0.63,
    "wing-disc": 0.65,
    "leaf-cells": 0.70,
    "spread-cells": 0.79,
}


def test_the_data_is_what_the_list_says():
    assert not faults(DATA)


def test_no_kind_and_neither_mean_falls_below_its_floor():
    kinds, means = by_kind(cases(DATA), by_model)
    print(kinds.round(3).to_string(), means.round(3).to_string(), sep="\n")
    found, floors = {**kinds["AP50"], **means["AP50"]}, KINDS | MEANS
    assert found.keys() == floors.keys()
    assert not {name: ap50 for name, ap50 in found.items() if ap50 < floors[name]}

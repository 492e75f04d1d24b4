import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cellweave.intervals import hedges_g
from cellweave.study.statistics import (
    choose_sample,
    dice,
    effect_sizes,
    sampling_scores,
    shape_summary,
    success,
)

# Table 4 of Bajcsy et al. (2015): rejected, missed, inaccurate and usable, for A12 and for A22.
TABLE_4 = {
    "SC": [(8, 4, 16, 111), (8, 3, 16, 112)],
    "SC+OS": [(3, 0, 14, 105), (3, 0, 12, 107)],
    "NF": [(1, 7, 11, 103), (1, 7, 8, 106)],
    "NF+OS": [(0, 4, 6, 103), (0, 5, 10, 98)],
    "MF": [(14, 4, 40, 107), (14, 5, 45, 101)],
    "PPS": [(1, 10, 18, 107), (1, 11, 85, 39)],
    "MG": [(1, 0, 0, 114), (1, 0, 0, 114)],
    "FG": [(0, 0, 13, 100), (0, 0, 20, 93)],
    "CG": [(0, 0, 12, 102), (0, 0, 24, 90)],
    "CF": [(2, 5, 0, 107), (2, 4, 13, 95)],
}
VERDICTS = ["rejected", "missed", "inaccurate", "usable"]


def sample(counts, per_group=2):
    rows = [(name, "g", f"A{k}", n) for name, both in counts.items() for k, n in enumerate(both)]
    results = pd.DataFrame(rows, columns=["stack", "group", "recipe", "voxels"])
    return choose_sample(results, per_group)["stack"].tolist()


def test_the_sampling_example():
    counts = {"a": (10, 20), "b": (12, 26), "c": (14, 22), "d": (24, 52)}
    assert sampling_scores(list(counts.values())).round(3).tolist() == [1.476, 0.751, 0.699, 2.926]
    assert sample(counts) == ["c", "d"]
    assert sample(counts, 9) == ["c", "b", "a", "d"]


def test_small_groups_and_ties():
    assert sample({"a": (5, 5)}) == ["a"]
    assert sample({"b": (1, 7), "a": (3, 7)}) == ["a", "b"]
    assert sample(dict.fromkeys("edcba", (4, 4)), 3) == ["a", "c", "e"]


def test_dice():
    assert dice(np.array([1, 1, 1, 0], bool), np.array([0, 0, 1, 1], bool)) == 0.4
    assert dice(np.zeros(3, bool), np.zeros(3, bool)) == 1


def test_table_4():
    rows = [
        (recipe, group, verdict)
        for group, both in TABLE_4.items()
        for recipe, counts in zip(("A12", "A22"), both, strict=True)
        for verdict in [*np.repeat(VERDICTS, counts), ""]
    ]
    table = success(pd.DataFrame(rows, columns=["recipe", "group", "verdict"]))
    totals = table[table["group"].isna()]
    assert totals[["imaged", "reviewed", *VERDICTS, "unreviewed"]].to_numpy().tolist() == [
        [1263, 1253, 30, 34, 130, 1059, 10],
        [1263, 1253, 30, 35, 233, 955, 10],
    ]
    assert totals["success"].round(4).tolist() == [0.8452, 0.7622]
    assert totals[["low", "high"]].round(3).to_numpy().tolist() == [[0.824, 0.864], [0.738, 0.785]]
    assert table.loc[table["group"] == "PPS", "success"].tolist() == pytest.approx([107 / 136, 39 / 136])


def effects(groups):
    rows = [("auto", group, "usable", value) for group, values in groups.items() for value in values]
    cells = pd.DataFrame(rows, columns=["recipe", "group", "basis", "size"])
    return effect_sizes(shape_summary(cells, ["size"]), list(groups)).set_index(["group", "reference"])


def test_effect_sizes():
    a, b = [1, 2, 3, 4, 5], [4, 6, 8, 10]
    table = effects({"a": a, "b": b, "one": [3], "same": [2, 2], "also": [2, 2]})
    row, interval = table.loc["b", "a"], stats.ttest_ind(b, a, equal_var=False).confidence_interval()
    assert row[["difference", "difference_low", "difference_high"]].tolist() == pytest.approx([4, *interval])
    assert row["hedges_g"] == pytest.approx(4 / np.sqrt(30 / 7) * (1 - 3 / 27))
    assert len(table) == 10 and table.loc["one", "a"][["difference_low", "hedges_g"]].isna().all()
    assert np.isnan(table.loc["also", "same"]["hedges_g"])
    assert table.index[:4].tolist() == [(group, "a") for group in ("b", "one", "same", "also")]
    assert effects({"a": a}).empty


def test_the_interval_of_an_effect_size_holds_the_true_one_95_times_in_100():
    rng = np.random.default_rng(0)
    samples = (rng.normal(mean, 2, (4000, n)) for mean, n in [(3, 8), (0, 15)])
    _, low, high = hedges_g(
        *(np.array([np.full(4000, x.shape[1]), x.mean(1), x.std(1, ddof=1)]) for x in samples)
    )
    assert np.mean((low < 1.5) & (high > 1.5)) == pytest.approx(0.95, abs=0.01)

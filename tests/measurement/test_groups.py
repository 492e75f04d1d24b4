import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cellweave.measurement.groups import compare_groups, measurements


def means_of(control, drug, paired=False):
    units = [f"{'' if paired else 'c'}{i}" for i in range(len(control))] + list(map(str, range(len(drug))))
    index = pd.MultiIndex.from_arrays([["control"] * len(control) + ["drug"] * len(drug), units])
    return pd.DataFrame(np.concatenate([control, drug]), index).add_prefix("m")


@pytest.mark.parametrize(
    ("sizes", "paired", "test"),
    [((4, 4), False, "Student's t"), ((3, 7), False, "Welch's t"), ((4, 4), True, "paired t")],
)
def test_differences_are_scipys(sizes, paired, test):
    control, drug = (np.random.default_rng(n + i).normal(i, 1 + i, n) for i, n in enumerate(sizes))
    row = compare_groups(means_of(control, drug, paired), "control").iloc[1]
    expected = (
        stats.ttest_rel(drug, control)
        if paired
        else stats.ttest_ind(drug, control, equal_var=sizes[0] == sizes[1])
    )
    assert (row["test"], row["p"]) == (test, pytest.approx(expected.pvalue))
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected.confidence_interval())
    assert (row["low"], row["high"]) == pytest.approx(stats.ttest_1samp(drug, 0).confidence_interval())


@pytest.mark.parametrize(("sizes", "paired"), [((3, 3), False), ((4, 9), False), ((3, 3), True)])
def test_intervals_between_groups_of_one_population_cover_zero(sizes, paired):
    rng = np.random.default_rng(0)
    days = rng.normal(0, 1, (max(sizes), 1000)) * paired
    shares = (1 / (1 + np.exp(1 - days[:n] - rng.normal(0, 0.4, (n, 1000)))) for n in sizes)
    rows = compare_groups(means_of(*(rng.binomial(200, p) / 200 for p in shares), paired), "control")
    rows = rows[rows["group"] == "drug"]
    assert 0.93 <= ((rows["difference_low"] <= 0) & (rows["difference_high"] >= 0)).mean() <= 0.97


@pytest.mark.parametrize(("control", "drug"), [([1.0], [2.0]), ([1.0, 2, 3], [5.0]), ([0.0, 0], [0.0, 0])])
def test_one_unit_or_no_spread_gives_a_blank_interval(control, drug):
    row = compare_groups(means_of(control, drug), "control").iloc[1]
    assert row["difference"] == np.mean(drug) - np.mean(control)
    assert row[["low", "high", "difference_low", "difference_high", "p", "test"]].isna().all()


def test_calls_become_shares_and_ids_are_left_out():
    table = pd.DataFrame(
        {
            "label": [1, 2, 3],
            "x": 5.0,
            "layer": [1, 1, 6],
            "cell_type": [1, 2, 0],
            "positive_A": [True, np.nan, False],
        }
    )
    means = (
        measurements(table, {"positive": {"A": {"threshold": 1}}, "types": {"centres": [0, 1]}})
        .mean()
        .dropna()
    )
    shares = {"positive_A": 0.5, "type_1": 0.5, "type_2": 0.5, "layer": 8 / 3}
    assert means.to_dict() == shares | {"positive_A_in_layer_1": 1, "positive_A_in_layer_4+": 0}

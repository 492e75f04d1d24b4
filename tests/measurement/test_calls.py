import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import cellweave
from cellweave import InputError
from cellweave.measurement.cell_types import find_types, types_of
from cellweave.measurement.populations import find_threshold


@pytest.mark.parametrize("offset", [0, 500])
@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_the_share_of_positive_cells_is_found(share, offset):
    rng = np.random.default_rng(1)
    positive = rng.random(800) < share
    values = offset + np.where(positive, 400, 80) * rng.lognormal(0, 0.3, 800)
    assert (values > find_threshold(values)).mean() == pytest.approx(positive.mean(), abs=0.02)


@pytest.mark.parametrize("draw", ["normal", "lognormal", "uniform", "exponential"])
def test_one_population_has_no_threshold(draw):
    assert find_threshold(5 + getattr(np.random.default_rng(0), draw)(size=800)) is None


def test_images_that_differ_in_exposure_are_not_two_populations():
    values = np.repeat([100, 180], 300) * np.random.default_rng(0).lognormal(0, 0.08, 600)
    assert find_threshold(values, np.repeat([0, 1], 300)) is None


def test_types_are_counted_and_the_commonest_is_first():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2, 3], [300, 150, 80, 40])
    rows = (20 + 300 * (np.arange(8) // 2 == truth[:, None])) * rng.lognormal(0, 0.3, (len(truth), 8))
    assert np.array_equal(types_of(rows, find_types(rows, None)), truth + 1)


@pytest.fixture
def stained():
    """A hundred square cells. The first 30 are positive for GFP, and none differs in RFP."""
    labels = np.arange(1, 101).reshape(1, 10, 10).repeat(4, 1).repeat(4, 2)
    image = np.random.default_rng(0).poisson([50 + 300 * (labels <= 30), 50 + 0 * labels])
    return labels, cellweave.open_image(
        image, axes="CZYX", voxel_size=(1, 1, 1), channel_names=["GFP", "RFP"]
    )


def test_a_result_has_its_calls_and_the_report_shows_them(stained, tmp_path):
    result = cellweave.measure(
        *stained, positive="gfp, 1", cell_types=2, type_markers="GFP", out=tmp_path / "a"
    )
    table = pd.read_csv(tmp_path / "a/cells.csv")
    assert table["positive_GFP"].tolist() == (table["cell_type"] == 2).tolist() == [True] * 30 + [False] * 70
    assert not result.table["positive_RFP"].any()
    page = (tmp_path / "a/report.html").read_text()
    for words in (
        "GFP: 30.0% positive",
        "Positive, from the threshold",
        "RFP: not two populations",
        "Cell types",
    ):
        assert words in page
    assert cellweave.measure(*stained, positive="cell_median_GFP").table["positive_GFP"].sum() == 30
    assert not cellweave.measure(*stained, positive={"GFP": 1000}).table["positive_GFP"].any()


def test_light_from_neighbours_is_taken_out_before_calling(tmp_path):
    rng = np.random.default_rng(0)
    seeds = rng.uniform(-3, 47, (300, 3))
    labels = KDTree(seeds).query(np.moveaxis(np.indices((44,) * 3), 0, -1))[1] + 1
    positive = rng.random(301) < 0.4
    image = rng.poisson(ndimage.gaussian_filter(np.where(positive, 1000.0, 150)[labels], 1.2))
    result = cellweave.measure(
        labels, image, axes="ZYX", voxel_size=(1, 1, 1), positive=0, out=tmp_path / "a"
    )
    table, threshold = result.table, result.run["calls"]["positive"]["ch0"]["threshold"]
    truth = positive[table["label"]]
    fewest_by_means = min(((table["cell_mean_ch0"] > cut) != truth).sum() for cut in table["cell_mean_ch0"])
    assert (table["positive_ch0"] != truth).sum() < fewest_by_means
    assert table["positive_ch0"].equals(table["unmixed_ch0"] > threshold)
    pd.testing.assert_frame_equal(cellweave.read_result(tmp_path / "a").table, table, check_dtype=False)
    assert "touching objects" in (tmp_path / "a/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"positive": "Ki67"}, "GFP"),
        ({"positive": "GFP=high"}, "Give a number"),
        ({"positive": "GFP=1,0"}, "decimals with a point"),
        ({"cell_types": 1}, "from 2 to"),
        ({"type_markers": "GFP"}, "Add"),
    ],
)
def test_wrong_calls_are_refused(stained, options, cure):
    with pytest.raises(InputError, match=cure):
        cellweave.measure(*stained, **options)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.morphology import disk
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

from cellweave import InputError
from cellweave.quality.published.clusters import k_means, partitions, silhouettes
from cellweave.quality.published.foreground import _dilate, seed_from_all, seed_from_stains
from cellweave.quality.published.metrics import Evaluator, pair_up
from cellweave.quality.published.score import FAILURE, as_row, fit_model, published_models

EXPECTED = [
    *(0.01356337, 0.14989547, 0.99193227, 0.94807533, 0.68271175, 702.550263, 0.83399306, 0.32593430),
    *(0.97572253, 0.82718782, 0.31799048, 0.88572683, 0.80790908, 0.65129329),
]


@pytest.fixture(scope="module")
def vector():
    """An image whose metrics were measured with CellSegmentationEvaluator 1.5.19."""
    z, y, x = np.indices((20, 96, 96))
    cells, nuclei = np.zeros((2, *z.shape), np.uint16)
    for a, b, c in np.ndindex(2, 5, 5):
        k = 1 + 25 * a + 5 * b + c
        distance = (2 * (z - 5 - 9 * a)) ** 2 + (y - 10 - 13 * b) ** 2 + (x - 10 - 13 * c) ** 2
        cells[distance <= (4 + k % 3) ** 2], nuclei[distance <= (2 + k % 3) ** 2] = k, k
    k, cytoplasm = cells.astype(int), (cells > 0) & (nuclei == 0)
    image = [(100 + 7 * k % 23) * (nuclei > 0)]
    image += [(20 + 80 * (k % 3 == h - 1) + k * (2 * h + 3) % 17) * cytoplasm for h in (1, 2, 3)]
    for h in range(4):
        image[h] += (
            15 * ((y < 70) & (x < 70)) + (z * (3 + h) + y * y * (5 + 2 * h) + x * (7 + 4 * h) + x * y) % 11
        )
    return image, cells, nuclei


def test_the_published_figures_are_reproduced(vector):
    image, cells, nuclei = vector
    assert (np.sum(image), seed_from_stains(image).sum()) == (11_744_371, 87_040)
    evaluator = Evaluator(image, 2, range(4), (1000, 100))
    assert evaluator.foreground.sum() == 91_357
    result = published_models()["tissue"].score(evaluator.metrics(cells, nuclei))
    assert_allclose(list(result.metrics.values()), EXPECTED, rtol=1e-9, atol=5e-9)
    assert (result.pc1, result.pc2) == pytest.approx((8.580204, -0.783013), abs=1e-6)
    assert result.score == pytest.approx(765.2937, abs=5e-5)
    assert result.notes == []


def test_the_failure_row_has_its_known_scores():
    scores = [np.exp(model.project(FAILURE)[0]) for model in published_models().values()]
    assert scores == pytest.approx([0.113800, 0.029708], abs=1e-6)


def test_an_odd_number_of_slices_gives_the_same_metrics_each_time(vector):
    image, cells, nuclei = (np.asarray(part)[..., :19, :, :] for part in vector)
    first, second = (Evaluator(image, 2).metrics(cells, nuclei) for _ in range(2))
    assert first == second


def test_what_is_undefined_is_none_with_a_reason(vector):
    image, cells, nuclei = vector
    model = published_models()["tissue"]
    few = model.score(Evaluator(image, 2).metrics(cells * (cells <= 10), nuclei * (nuclei <= 10)))
    assert few.score is None and "there are 10" in few.reason
    assert [value is None for value in few.metrics.values()] == [False] * 8 + [True] * 6
    none = Evaluator(image, 2).metrics(0 * cells, 0 * nuclei)
    assert none.values["mask_in_foreground"] is None and as_row(none) is FAILURE
    blank = model.score(Evaluator([np.zeros(cells.shape)], 2).metrics(cells, nuclei))
    assert blank.score is None and "no foreground" in blank.reason and "few" in blank.notes[0]
    tiny = model.score(Evaluator(image, 1e-9).metrics(cells, nuclei))
    assert tiny.score is None and tiny.exponent > 700 and "too large" in tiny.reason


def test_cells_that_cover_everything_are_scored(vector):
    image, _, nuclei = vector
    nearest = ndimage.distance_transform_edt(nuclei == 0, return_distances=False, return_indices=True)
    metrics = Evaluator(image, 2).metrics(nuclei[*nearest], nuclei)
    assert (
        metrics.reason is None and metrics.values["outside_cv_score"] == 1 and "cover all" in metrics.notes[0]
    )


def test_unpaired_masks_are_paired():
    cells = np.array([[[5, 5, 5, 5, 5, 7, 7, 7, 7, 7, 9, 9]]], np.uint16)
    nuclei = np.array([[[0, 3, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0]]], np.uint16)
    cells, nuclei, notes = pair_up(cells, nuclei)
    assert cells.ravel().tolist() == [1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 0, 0]
    assert nuclei.ravel().tolist() == [0, 1, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0]
    assert "dropped 1 cells and 0 nuclei, and trimmed 1" in notes[0]


def test_the_seed_without_roles_needs_over_a_fifth_of_the_channels():
    channels = [np.array([[[0, 0, 9 * (i < 2), 9 * (i < 1)]]]) for i in range(5)]
    assert seed_from_all(channels).ravel().tolist() == [0, 0, 2, 0]


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 10]), st.integers(1, 30))
def test_dilation_is_by_a_disk(seed, radius, rows):
    mask = np.random.default_rng(seed).random((rows, 31 - rows)) < 0.02
    assert_array_equal(_dilate(mask, radius), ndimage.binary_dilation(mask, disk(radius)))


@given(st.integers(0, 10**6), st.integers(11, 200), st.integers(1, 6), st.integers(2, 10))
def test_clusters_and_silhouettes_are_those_of_scikit_learn(seed, count, channels, k):
    rows = np.random.default_rng(seed).lognormal(size=(count, channels))
    expected = KMeans(k, random_state=777, n_init=1).fit_predict(rows)
    assert_array_equal(k_means(rows, k), expected)
    assert silhouettes(rows, partitions(rows))[k - 1] == pytest.approx(
        silhouette_score(rows, expected), abs=1e-6
    )


def test_a_fitted_model_is_the_pca_of_the_rows():
    rng = np.random.default_rng(0)
    rows = rng.random((40, 1)) + 0.2 * rng.random((40, 14))
    rows[:, 5] = 3
    model = fit_model(rows)
    expected = PCA(2).fit((rows - rows.mean(axis=0)) / np.where(np.arange(14) == 5, 1, rows.std(axis=0)))
    assert_allclose(np.abs(model.components), np.abs(expected.components_), atol=1e-9)
    assert_allclose(model.explained_variance_ratio, expected.explained_variance_ratio_)
    assert model.components[0].sum() > 0 and model.components[1, :2].sum() > 0
    with pytest.raises(InputError, match="15 segmentations"):
        fit_model(rows[:14])
    with pytest.raises(InputError, match="nothing to fit"):
        fit_model([FAILURE] * 20)

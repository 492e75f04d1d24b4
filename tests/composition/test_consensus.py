import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import label

from cellweave.composition.consensus import consensus
from cellweave.quality.reference import accuracy
from cellweave.simulate.tissue import Tissue, grow_cells
from cellweave.threads import limit_threads


def slices(truth, seed=0):
    """Perfect masks of the three views: each piece in a plane has a label of its own, in random order."""
    rng = np.random.default_rng(seed)

    def shuffled(plane):
        pieces = label(plane, connectivity=1)
        return np.append(0, rng.permutation(pieces.max()) + 1)[pieces]

    return [np.stack([shuffled(p) for p in np.moveaxis(truth, axis, 0)], axis) for axis in range(3)]


def damaged(truth, seed=0):
    """Masks whose planes are shifted by up to a pixel, with a tenth of their regions lost or merged."""
    rng = np.random.default_rng(seed)
    views = slices(truth, seed)
    for axis, view in enumerate(views):
        for plane in np.moveaxis(view, axis, 0):
            names = np.arange(plane.max() + 1)
            names[rng.random(len(names)) < 0.05] = 0
            for y, x in rng.integers(np.subtract(plane.shape, 3), size=(len(names) // 12, 2)):
                names[plane[y, x]] = names[plane[y + 3, x + 3]]
            names[0] = 0
            plane[:] = ndimage.shift(names[plane], rng.normal(0, 0.5, 2), order=0, mode="nearest")
    return views


def same_cells(a, b):
    pairs = np.unique(np.stack([a.ravel(), b.ravel()]), axis=1)
    return ((a > 0) == (b > 0)).all() and pairs.shape[1] == len(np.unique(a)) == len(np.unique(b))


@pytest.fixture(scope="module")
def tissue():
    cells = grow_cells((30, 60, 60), Tissue(diameter=14), np.random.default_rng(1))
    pieces = label(cells, connectivity=1)
    return pieces * (np.bincount(pieces.ravel()) > 60)[pieces]


@pytest.fixture(scope="module")
def odd_shapes():
    z, y, x = np.indices((24, 48, 48))
    truth = np.zeros(z.shape, int)
    radius = np.sqrt((z - 11) ** 2 + (y - 11) ** 2 + (x - 11) ** 2)
    truth[radius < 10], truth[radius < 7], truth[radius < 3] = 1, 2, 0  # hollow, one inside the other
    truth[np.hypot(np.hypot(y - 12, x - 35) - 8, z - 5) < 2.5] = 3  # a ring
    truth[2:4, 26:28, :] = 4  # long
    truth[6:22, 30:46, 2:20] = 5
    truth[9:22, 30:46, 5:17] = 6  # fills a U
    truth[4:12, 30:38, 24:32] = truth[4:12, 30:38, 38:46] = truth[8, 34, 24:46] = 7  # a thin neck
    truth[14:16, 36:38, 9:11] = 8  # tiny, inside another
    truth[20, 40, 40] = 9
    return truth


@pytest.mark.parametrize("left_out", [None, 1, 2])
def test_perfect_masks_give_back_odd_shapes(odd_shapes, left_out):
    views = [None if axis == left_out else view for axis, view in enumerate(slices(odd_shapes))]
    found = consensus(views)
    assert same_cells(found.labels, odd_shapes)
    assert not any(found.removed.values())


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 5, 10]))
def test_perfect_masks_give_back_any_tissue_at_any_z_step(seed, z_step):
    rng = np.random.default_rng(seed)
    cells = grow_cells((40, 24, 24), Tissue.random(12, rng), rng)[::z_step]
    pieces = label(cells, connectivity=1)
    truth = pieces * (np.bincount(pieces.ravel()) > 3)[pieces]
    assert same_cells(consensus(slices(truth)).labels, truth)


def test_errors_are_outvoted_and_every_cell_is_one_piece(tissue):
    found = consensus(damaged(tissue))
    assert accuracy(tissue, found.labels).ap50 > 0.93
    assert label(found.labels, connectivity=1).max() == found.labels.max() == len(found.confidence) - 1


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    "rename",
    [
        lambda view: (view * 37 % 251).astype(np.uint8),
        lambda view: (-view).astype(np.int16),
        lambda view: view.astype(np.uint64) << np.uint64(57),
        lambda view: np.asfortranarray(view.astype(">u4")),
    ],
)
def test_numbering_type_and_threads_do_not_matter(tissue, rename, count):
    views = damaged(tissue)[:count]
    with limit_threads(1):
        plain = consensus(views)
    with limit_threads(3):
        renamed = consensus([rename(view) for view in views])
    assert np.array_equal(plain.labels, renamed.labels)
    assert np.array_equal(plain.confidence, renamed.confidence)


def test_what_one_view_invents_is_removed_and_counted():
    truth = np.zeros((12, 30, 30), int)
    truth[2:10, 2:12, 2:12] = 1
    views = slices(truth)
    views[0][5, 18:26, 18:26] = 2
    found = consensus(views)
    assert same_cells(found.labels, truth)
    assert found.removed["outvoted by the other views"] == 1


@pytest.mark.parametrize("count", [1, 3])
def test_a_halved_and_a_missed_slice_are_mended(count):
    truth = np.zeros((12, 20, 36), int)
    truth[1:11, 2:16, 2:16], truth[1:11, 2:16, 16:30] = 1, 2
    views = slices(truth)[:count]
    views[0][4, 2:9, 2:16] = 7
    views[0][6][truth[6] == 2] = 0
    views[0][8][truth[8] > 0] = 1
    assert same_cells(consensus(views).labels, truth)


@pytest.mark.parametrize("count", [1, 3])
def test_cells_with_empty_slices_between_stay_apart(count):
    truth = np.zeros((17, 12, 12), int)
    truth[1:6, 2:10, 2:10], truth[11:16, 2:10, 2:10] = 1, 2
    assert same_cells(consensus(slices(truth)[:count]).labels, truth)


def test_xy_alone_finds_packed_cells(tissue):
    assert accuracy(tissue, consensus(slices(tissue)[:1]).labels).ap50 > 0.75


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("shape", [(1, 9, 9), (2, 9, 9), (5, 1, 9), (5, 9, 1), (2, 1, 70000)])
@pytest.mark.parametrize("value", [0, 4])
def test_empty_full_and_thin_volumes(shape, value, count):
    assert (consensus([np.full(shape, value)] * count).labels == bool(value)).all()

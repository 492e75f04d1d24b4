import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.measure import label

from cellweave.labels.basins import blur, find_basins
from cellweave.labels.depth import border_distance, typical_width
from cellweave.labels.grouping import group_labels
from cellweave.labels.pieces import keep_largest_pieces, split_pieces

shapes = array_shapes(min_dims=3, max_dims=3, max_side=7)
volumes = arrays(np.uint32, shapes, elements=st.integers(0, 2), fill=st.nothing())
heights = arrays(np.uint16, shapes, elements=st.sampled_from([0, 4, 9, 65535]), fill=st.nothing())


@given(volumes)
def test_pieces_are_those_of_scikit_image(labels):
    pieces = labels.copy()
    source = split_pieces(pieces)
    assert np.array_equal(pieces, label(np.pad(labels, 1), connectivity=1)[1:-1, 1:-1, 1:-1])
    assert np.array_equal(source[pieces], labels)


def test_only_the_largest_piece_of_a_label_stays():
    labels, old = keep_largest_pieces(np.array([[[5, 0, 2, 5, 5, 0, 2, 2, 2]]], np.uint32))
    assert (labels.ravel().tolist(), old.tolist()) == ([0, 0, 0, 1, 1, 0, 2, 2, 2], [5, 2])


@given(volumes.filter(lambda labels: len(np.unique(labels)) > 1))
def test_border_distance_is_the_distance_transform_of_each_label(labels):
    expected = sum(ndimage.distance_transform_edt(labels == name) for name in (1, 2))
    assert np.allclose(border_distance(labels), np.minimum(expected, max(labels.shape)))


@pytest.mark.parametrize("window", [np.s_[:], np.s_[20:], np.s_[20:21]])
def test_the_typical_width_of_a_ball_whole_halved_or_sliced_is_its_diameter(window):
    ball = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0) < 15
    assert typical_width(ball[window].astype(int)) == pytest.approx(30, rel=0.04)


@given(heights)
def test_every_voxel_climbs_to_the_peak_of_its_basin(height):
    labels, peaks = find_basins(height, np.full(height.shape, 15, np.uint8))
    for voxel in np.ndindex(height.shape):
        near = [tuple(np.add(voxel, step)) for step in [*np.eye(3, dtype=int), *-np.eye(3, dtype=int)]]
        near = [at for at in near if min(at) >= 0 and np.less(at, height.shape).all()]
        best = max(sorted([voxel, *near]), key=lambda at: height[at])
        assert labels[best] == labels[voxel]
        assert (best == voxel) == (np.ravel_multi_index(voxel, height.shape) in peaks)
    assert labels.max() == len(peaks)


@given(heights, st.integers(0, 2))
def test_blur_is_one_two_one(height, axis):
    expected = ndimage.correlate1d(height.astype(int), [1, 2, 1], axis, mode="nearest") // 4
    blur(height, axis)
    assert np.array_equal(height, expected)


def test_a_crumb_joins_its_best_neighbour_and_bridges_nothing():
    pairs, evidence = np.array([[1, 2], [1, 3], [2, 3]]), np.array([[0.9, 1], [0, 20], [0.95, 1]])
    group, apart, _ = group_labels(
        np.array([0, 100, 1, 90]), pairs, evidence, lambda _, e, __: e[:, 0] / e[:, 1], [0.5]
    )
    assert (group.tolist(), apart.tolist()) == ([0, 1, 3, 3], [[1, 3]])

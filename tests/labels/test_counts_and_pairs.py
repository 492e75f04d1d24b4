from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from cellweave.labels.counts import box_slices, boxes, relabel, renumber, sizes
from cellweave.labels.pairs import contacts, overlaps

volumes = arrays(np.uint16, array_shapes(min_dims=3, max_dims=3, max_side=6), elements=st.integers(0, 6))


@given(volumes, st.sampled_from("CF"))
def test_sizes_and_boxes_match_numpy_and_scipy(labels, order):
    labels = np.asarray(labels, order=order)
    assert sizes(labels).tolist() == np.bincount(labels.ravel()).tolist()
    found = [box_slices(box) if box.any() else None for box in boxes(labels)[1:]]
    assert found == ndimage.find_objects(labels)


@given(volumes, st.sampled_from([1, 700_000_000]))
def test_renumber_keeps_the_order_of_dense_and_sparse_ids(labels, factor):
    labels = labels.astype(np.uint32) * factor
    new, old = renumber(labels)
    assert new.dtype == np.uint16
    assert old.tolist() == sorted(set(labels.ravel().tolist()) - {0})
    assert np.array_equal(np.r_[0, old][new], labels)


def test_renumber_widens_the_type_when_it_must():
    new, _ = renumber(np.arange(70_000).reshape(7, 100, 100) * 2)
    assert new.dtype == np.uint32
    assert new.max() == 69_999


def test_relabel_refuses_a_short_table():
    with pytest.raises(IndexError):
        relabel(np.array([[[3]]], np.uint16), np.arange(3))


@given(volumes)
def test_overlaps_count_every_pair(a):
    b = a[::-1, :, ::-1]
    expected = sorted(Counter(zip(a.ravel().tolist(), b.ravel().tolist(), strict=True)).items())
    assert [((i, j), n) for i, j, n in zip(*overlaps(a, b), strict=True)] == expected


def test_overlaps_of_many_large_ids():
    a = np.arange(2**32 - 50_000, 2**32, dtype=np.uint32)
    in_a, in_b, counts = overlaps(np.tile(a, 2), np.tile(a[::-1], 2))
    assert np.array_equal(in_a, a)
    assert np.array_equal(in_b, a[::-1])
    assert set(counts) == {2}


@given(volumes)
def test_contacts_count_shared_faces_by_axis(labels):
    expected = {}
    for here in np.ndindex(labels.shape):
        for axis in range(3):
            there = tuple(np.add(here, np.arange(3) == axis))
            if there[axis] < labels.shape[axis] and 0 != labels[here] != labels[there] != 0:
                expected.setdefault(tuple(sorted([labels[here], labels[there]])), [0, 0, 0])[axis] += 1
    pairs, faces = contacts(labels)
    assert list(zip(map(tuple, pairs.tolist()), faces.tolist(), strict=True)) == sorted(expected.items())

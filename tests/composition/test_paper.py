import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.ndimage import binary_erosion

from cellweave.composition.paper import Composer, Regions


def slow_link(masks, axis, threshold):
    planes = np.moveaxis(masks, axis, 0)
    linked, count = np.zeros(planes.shape, int), 0
    for i, plane in enumerate(planes):
        free = sorted(set(plane.ravel()) - {0})
        for candidate in sorted(set(linked[i - 1].ravel()) - {0}) if i else []:
            before = linked[i - 1] == candidate
            scores = [(before & (plane == a)).sum() / (before | (plane == a)).sum() for a in free]
            if scores and max(scores) > threshold:
                linked[i][plane == free.pop(np.argmax(scores))] = candidate
        for label in free:
            count += 1
            linked[i][plane == label] = count
    return np.moveaxis(linked, 0, axis)


def slow_cells(views, threshold, min_slices):
    linked = np.stack([slow_link(masks, axis, threshold) for axis, masks in enumerate(views)], axis=-1)
    triples, voxels = np.unique(linked[linked[..., 0] > 0], axis=0, return_counts=True)
    cells = np.zeros(views[0].shape, int)
    for triple in triples[np.argsort(-voxels, kind="stable")]:
        fragment = (linked == triple).all(axis=-1)
        slices = np.flatnonzero(fragment.any(axis=(1, 2)))
        if len(slices) >= min_slices and not cells[fragment].any():
            span = slice(slices[0], slices[-1] + 1)
            cells[span][linked[span, ..., 0] == triple[0]] = cells.max() + 1
    return cells


def slow_nuclei(cells, masks):
    nuclei = np.zeros_like(cells)
    for cell in np.unique(cells[cells > 0]):
        for z in np.flatnonzero((cells == cell).any(axis=(1, 2)))[1:-1]:
            inner = binary_erosion(cells[z] == cell, border_value=1)
            labels = sorted(set(masks[z][cells[z] == cell]) - {0})
            if labels:
                best = labels[np.argmax([inner[masks[z] == label].mean() for label in labels])]
                nuclei[z][inner & (masks[z] == best)] = cell
    return nuclei


def in_order(labels, kept):
    kept = np.unique(kept[kept > 0])
    return np.searchsorted(kept, labels, "right") * np.isin(labels, kept)


def test_two_stacked_cells_are_parted_by_the_side_views():
    truth = np.zeros((12, 12, 12), np.uint16)
    truth[1:6, 2:10, 2:10], truth[6:11, 2:10, 2:10] = 1, 2
    assert [Regions(truth, axis).link(0.1).max() for axis in range(3)] == [1, 2, 2]
    assert_array_equal(Composer(truth, truth, truth).compose(0.1).cells, truth)
    assert Composer(truth, None, None).compose(0.1).count == 1


@given(st.integers(0, 10**6), st.sampled_from([0, 0.1, 0.25, 0.5]), st.integers(3, 4))
def test_the_result_is_that_of_the_algorithms_as_written(seed, threshold, min_slices):
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, 6, (3, 3, 3)).repeat(4, 0).repeat(3, 1).repeat(4, 2)
    views = [
        np.where(rng.random(truth.shape) < rng.uniform(0, 0.1), rng.integers(0, 6), truth) for _ in range(3)
    ]
    for axis, masks in enumerate(views):
        for plane in np.moveaxis(masks, axis, 0):
            plane[:] = np.append(0, rng.integers(0, 40, 5))[plane]
    masks = rng.integers(0, 5, (12, 5, 6)).repeat(2, 1).repeat(2, 2)[:, :9] * (rng.random((12, 1, 1)) < 0.5)
    cells = slow_cells(views, threshold, min_slices)
    assert_array_equal(Composer(*views).compose(threshold, min_slices).cells, in_order(cells, cells))
    nuclei = slow_nuclei(cells, masks)
    composed = Composer(*views, masks).compose(threshold, min_slices)
    assert_array_equal(composed.cells, in_order(cells, nuclei))
    assert_array_equal(composed.nuclei, in_order(nuclei, nuclei))


@pytest.mark.parametrize("shape", [(1, 5, 5), (5, 1, 1), (4, 4, 4)])
@pytest.mark.parametrize("value", [0, 1])
def test_empty_and_thin_volumes(shape, value):
    masks = np.full(shape, value, np.uint8)
    assert Composer(masks, masks, masks, masks).compose(0.1).count == value * (shape[0] >= 4)

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from cellweave.resample import nearest, resample, resample_labels

images = arrays(np.uint8, array_shapes(min_dims=3, max_dims=3, max_side=6), fill=st.nothing())


@given(images, st.tuples(*[st.integers(0, 9)] * 3))
def test_enlarging_is_linear(image, more):
    shape = np.add(image.shape, more)
    expected = ndimage.zoom(image.astype(float), shape / image.shape, order=1, mode="nearest", grid_mode=True)
    assert np.allclose(resample(image, shape), expected, atol=1e-3)


def test_shrinking_averages_noise_away():
    noise = np.random.default_rng(0).normal(5, 1, (40, 40, 40))
    assert np.abs(resample(noise, (10, 10, 10)) - 5).max() < 0.4


@given(images)
def test_labels_on_their_own_grid_are_unchanged(image):
    labels = (image % 4).astype(np.uint32)
    assert np.array_equal(resample_labels(labels, (labels > 0) * np.uint8(255), labels.shape), labels)


def test_enlarged_labels_are_rounder_than_blocks():
    distance = np.linalg.norm(np.indices((48, 48, 48)) - 23.5, axis=0)
    truth = (distance < 12).astype(np.uint32) + (distance < 20)
    small, inside = nearest(truth, (12,) * 3), resample(255.0 * (truth > 0), (12,) * 3).astype(np.uint8)
    smooth = resample_labels(small * (inside > 127) | (small == 0) & (inside > 127), inside, truth.shape)
    assert (smooth != truth).sum() < 0.7 * (nearest(small, truth.shape) != truth).sum()


@given(images, st.tuples(*[st.integers(1, 9)] * 3), st.integers(1, 4))
def test_slabs_are_exactly_the_whole(image, shape, depth):
    slabs = [resample(image, shape, planes=slice(z, z + depth)) for z in range(0, shape[0], depth)]
    assert np.array_equal(np.concatenate(slabs), resample(image, shape))

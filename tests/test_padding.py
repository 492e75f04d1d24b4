import numpy as np
import pytest

from cellweave.padding import padding_value, within_margins


@pytest.fixture
def camera():
    image = np.random.default_rng(0).normal(1800, 25, (20, 60, 60))
    image[8:14, 20:32, 20:32] += 900
    return image.astype(np.uint16)


@pytest.mark.parametrize("blank", [np.s_[-1], np.s_[:, :2], np.s_[:, :, 35:], np.s_[:, :15]])
def test_zeros_far_below_the_background_are_padding(camera, blank):
    assert padding_value(camera) is None
    camera[blank] = 0
    assert padding_value(camera) == 0


def test_padding_may_outweigh_the_image(camera):
    assert padding_value(np.pad(camera, 40)) == 0
    quiet = np.random.default_rng(0).integers(20, 24, (20, 64, 64))
    quiet[9:12, 30:35, 30:35] += 100
    assert padding_value(np.pad(quiet, 30)) == 0


@pytest.mark.parametrize("gain", [1, 16])
def test_the_zeros_of_a_photon_counter_are_background(camera, gain):
    photons = np.random.default_rng(0).poisson(np.where(camera > 2200, 30, 0.5))
    assert padding_value(photons * gain) is None


def test_the_black_around_cut_out_objects_is_background(camera):
    assert padding_value(camera * (camera > 2200)) is None
    assert padding_value((camera > 2200) * 255) is None
    assert padding_value(np.zeros((3, 9, 9))) is None


def test_margins_are_found_even_where_the_noise_reaches_zero(camera):
    noisy = np.maximum(camera, np.percentile(camera, 10)) - np.percentile(camera, 10)
    padded = np.pad(noisy, [(0, 1), (4, 0), (2, 3)])
    assert padding_value(padded) is None
    np.testing.assert_array_equal(padded[within_margins([padded, 0 * padded])], noisy)


def test_empty_space_around_a_specimen_is_no_margin():
    distance = np.linalg.norm(np.indices((20, 20, 20)) - 10, axis=0)
    ball, cube = np.maximum(7 - distance, 0), np.pad(np.ones((14, 14, 14)), 3)
    for image in (ball, cube, 0 * cube):
        assert image[within_margins([image])].shape == image.shape

import numpy as np
import pytest

from cellweave.padding import padding_value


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

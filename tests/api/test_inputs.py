"""However an image is stored, `segment` finds the same objects in it."""

import numpy as np
import pytest
import tifffile

from cellweave import read_result, segment

SIZE = {"PhysicalSizeZ": 1.0, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}


@pytest.fixture(scope="module")
def image():
    """A channel of noise, and one with four nuclei of 7 µm."""
    points = np.moveaxis(np.indices((14, 48, 48)), 0, -1) * (1, 0.5, 0.5)
    centres = [(7, y, x) for y in (6, 17) for x in (6, 17)]
    inside = np.linalg.norm(points[..., None, :] - centres, axis=-1).min(axis=-1) < 3.5
    return np.random.default_rng(0).poisson([np.full(inside.shape, 10), 10 + 150 * inside]).astype(np.uint8)


@pytest.fixture(scope="module")
def expected(image):
    labels = segment(image[1], nucleus=0, voxel_size=(1, 0.5, 0.5), diameter=7).nuclei
    assert labels.max() == 4
    return labels


@pytest.fixture
def run(cli, tmp_path):
    def segment_file(array, axes, *options, photometric="minisblack"):
        path = tmp_path / "image.tif"
        tifffile.imwrite(path, array, ome=True, photometric=photometric, metadata={"axes": axes} | SIZE)
        assert cli("segment", path, "--diameter", 7, "--out", tmp_path / "out", *options).exit_code == 0
        return read_result(tmp_path / "out")

    return segment_file


def test_a_single_time_point_is_a_volume(run, image, expected):
    result = run(image[None], "TCZYX", "--nucleus", 1)
    assert np.array_equal(result.nuclei, expected)
    assert "t" not in result.table


def test_channels_between_planes(run, image, expected):
    assert np.array_equal(run(image.swapaxes(0, 1), "ZCYX", "--nucleus", 1).nuclei, expected)


def test_nuclei_in_the_blue_of_a_colour_stack(run, image, expected):
    result = run(np.moveaxis(image[[0, 0, 1]], 0, -1), "ZYXS", "--nucleus", "blue", photometric="rgb")
    assert np.array_equal(result.nuclei, expected)
    assert {"nucleus_mean_red", "nucleus_mean_green", "nucleus_mean_blue"} <= set(result.table)


def test_a_time_series_gives_a_volume_for_each_time(run, image, expected):
    result = run(np.stack([image] * 3), "TCZYX", "--nucleus", 1)
    assert result.table["t"].tolist() == [0] * 4 + [1] * 4 + [2] * 4
    assert np.array_equal(result.nuclei[2], np.where(expected, expected + 8, 0))


def test_a_movie_gives_a_plane_for_each_time(run, image):
    result = run(image[1, 6:9], "TYX", "--nucleus", 0)
    assert result.nuclei.shape == (3, 1, 48, 48)
    assert result.table["t"].value_counts().tolist() == [4, 4, 4]

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import cellweave
from cellweave.measurement.spots import finding

SIZE = (0.3, 0.1, 0.1)


def found_in(image, spots=0):
    return cellweave.measure(np.ones(image.shape, np.uint8), image, voxel_size=SIZE, spots=spots).tables[
        "spots"
    ]


def scene(shape):
    """A bright cell and a fibre that passes it."""
    light = np.full(shape, 40.0)
    light[:, 30:110, 20:90] += 150
    light[len(light) // 2, 19] += 600
    return ndimage.gaussian_filter(light, 1.5)


@pytest.mark.parametrize("shape", [(12, 128, 128), (1, 256, 256)])
def test_spots_at_five_times_the_noise_are_found_across_tiles(shape, monkeypatch):
    monkeypatch.setattr(finding, "TILE", (8, 70, 70))
    rng, light = np.random.default_rng(0), scene(shape)
    places = np.array(
        [(rng.integers(shape[0]), y, x) for y in (5, 42, 63, 95, 127) for x in (0, 35, 63, 78, 116)]
    )
    for place in places:
        squares = sum((at - mid) ** 2 for at, mid in zip(np.ogrid[*map(slice, shape)], place, strict=True))
        light += (12.5 + np.sqrt(156 + 25 * light[*place])) * np.exp(-squares / (2 * 1.3**2))
    found = found_in(rng.poisson(light).astype(np.uint16))[["z", "y", "x"]]
    distances, nearest = KDTree(places).query(found)
    assert 2 * len(set(nearest[distances < 2])) / (len(found) + len(places)) >= 0.95


@pytest.mark.parametrize("shape", [(12, 128, 128), (1, 256, 256)])
def test_edges_fibres_hot_pixels_and_blanks_are_no_spots(shape):
    image = np.random.default_rng(0).poisson(scene(shape)).astype(np.uint16)
    image[:, [10, 50, 120, 120], [100, 50, 7, 8]] = 3000
    assert found_in(image).empty and found_in(image * 0).empty


def spot_at(y, x, shape=(1, 128, 128)):
    return np.exp(-((np.arange(shape[1])[:, None] - y) ** 2 + (np.arange(shape[2]) - x) ** 2) / (2 * 1.3**2))


def test_faint_spots_on_a_steep_rim_are_found_and_junctions_are_not():
    y, x = np.ogrid[:128, :128]
    disc = ndimage.gaussian_filter(150.0 * (np.hypot(y - 64, x - 64) < 40), 2)
    turns = np.arange(12) * np.pi / 6
    places = 64 + 40 * np.column_stack([np.sin(turns), np.cos(turns)])
    rng, light = np.random.default_rng(0), 50 + disc + sum(75 * spot_at(*place) for place in places)
    found = found_in(rng.poisson(light)[None].astype(np.uint16))[["y", "x"]]
    assert len(found) == 12 and KDTree(found).query(places)[0].max() < 2
    net = ndimage.gaussian_filter(900.0 * (y % 32 == 16) + 900.0 * (x % 32 == 16), 1.2)
    assert found_in(rng.poisson(50 + net)[None].astype(np.uint16)).empty


def test_crowded_bright_spots_are_not_taken_for_noise():
    rng, points = np.random.default_rng(0), np.zeros((12, 64, 64))
    points[*rng.integers(points.shape, size=(150, 3)).T] = 30_000
    image = rng.poisson(50 + ndimage.gaussian_filter(points, 1.3)).astype(np.uint16)
    assert 110 < len(found_in(image)) <= 150


def test_a_given_contrast_leaves_out_faint_spots():
    points = np.zeros((1, 64, 64))
    points[0, [20, 40], [20, 40]] = 1500, 6000
    image = np.random.default_rng(0).poisson(20 + ndimage.gaussian_filter(points, 1.3)).astype(np.uint16)
    assert found_in(image)["x"].round().tolist() == [20, 40]
    assert found_in(image, "0=150")["x"].round().tolist() == [40]

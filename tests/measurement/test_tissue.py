import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

import cellweave
from cellweave.labels.nearest import nearest_labels
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.segmentation import Segmentation

SIZE = (2.0, 1.0, 1.0)


def tissue(shape, balls, nucleus=np.inf, lumen=0):
    """Cells of 10 µm, or their nuclei, in balls of (z, y, x, radius) in µm."""
    points = np.moveaxis(np.indices(shape), 0, -1) * SIZE
    seeds = np.reshape(
        np.mgrid[tuple(slice(0, side * size + 1, 10) for side, size in zip(shape, SIZE, strict=True))],
        (3, -1),
    ).T
    seeds = seeds + np.random.default_rng(0).uniform(-1.5, 1.5, seeds.shape)

    def is_inside(places, margin):
        radii = [(np.linalg.norm(places - ball[:3], axis=-1), ball[3]) for ball in balls]
        return np.any([(lumen <= radius) & (radius < most - margin) for radius, most in radii], axis=0)

    distances, labels = KDTree(seeds[is_inside(seeds, 3)]).query(points)
    return ((labels + 1) * (is_inside(points, 0) & (distances < nucleus))).astype(np.uint16)


def measured(labels):
    result = cellweave.measure(labels, voxel_size=SIZE)
    return result.table, result.table[["z_um", "y_um", "x_um"]].to_numpy(), result.tables


@given(st.integers(0, 10**6))
def test_distances_match_scipy(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, 9, shape := rng.integers(1, 9, 3)) * (rng.random(shape) < 0.1)
    labels.flat[0], spacing = 1, rng.uniform(0.2, 3, 3)
    owners, distances = nearest_labels(labels, spacing.tolist())
    np.testing.assert_allclose(distances, ndimage.distance_transform_edt(labels == 0, spacing), 1e-5)
    for label in np.unique(owners):
        own = ndimage.distance_transform_edt(labels != label, spacing)
        np.testing.assert_allclose(own[owners == label], distances[owners == label], 1e-5)


@pytest.mark.parametrize(("nucleus", "error"), [(np.inf, 1), (3.2, 5)])
def test_two_organoids_of_which_the_border_cuts_one(nucleus, error):
    balls = np.array([(40, 45, 45, 35), (0, 45, 140, 40)])
    table, centres, tables = measured(tissue((42, 90, 195), balls, nucleus))
    own = balls[(centres[:, 2] > 90).astype(int)]
    assert table.groupby("organoid")["x_um"].mean().sort_values().tolist() == pytest.approx([45, 140], abs=6)
    depth = own[:, 3] - np.linalg.norm(centres - own[:, :3], axis=1)
    missed = depth - table["depth_um"]  # nuclei do not reach the surface, and theirs is all that is known
    assert -1 < missed.median() < error + 1 and (missed - missed.median()).abs().quantile(0.9) < error
    assert (table["layer"][depth < 6] == 1).all() and (table["layer"][depth > 22] >= 2).all()
    organoids = tables["organoids"].sort_values("x_um")
    assert organoids["touches_border"].tolist() == [False, True]
    radius = np.cbrt(organoids["volume_um3"].iloc[0] * 3 / 4 / np.pi)
    assert radius == pytest.approx(35 - missed.median(), abs=0.7)
    assert table["neighbours_near"].median() >= 5
    assert len(tables["neighbours"]) == table["neighbours_near"].sum() / 2


def test_the_depth_of_nuclei_allows_for_their_cytoplasm():
    cells, nuclei = (tissue((42, 90, 90), [(40, 45, 45, 35)], radius) for radius in (np.inf, 3.2))
    depth = build_result([Segmentation(None, nuclei)], command="segment", voxel_size=SIZE).table["depth_um"]
    true, bare = (measured(labels)[0]["depth_um"] for labels in (cells, nuclei))
    assert 0 < (true - depth).median() < 0.7 * (true - bare).median()


def test_a_lumen_is_no_surface_and_counts_for_the_volume():
    table, centres, tables = measured(tissue((50, 100, 100), [(50, 50, 50, 42)], lumen=20))
    assert (table["depth_um"] - 42 + np.linalg.norm(centres - 50, axis=1)).abs().max() < 2
    assert tables["organoids"]["volume_um3"].tolist() == pytest.approx([4 / 3 * np.pi * 42**3], rel=0.05)


@pytest.mark.parametrize("nucleus", [np.inf, 3.2])
def test_tissue_that_fills_the_image_has_no_depth(nucleus):
    table = measured(tissue((21, 61, 61), [(0, 0, 0, 1000)], nucleus))[0]
    assert (table["organoid"] == 1).all() and table[["depth_um", "layer"]].isna().all(axis=None)


def test_a_colony_in_a_single_plane():
    table, centres, tables = measured(tissue((1, 120, 120), [(0, 60, 60, 50)]))
    assert (table["depth_um"] - 50 + np.linalg.norm(centres[:, 1:] - 60, axis=1)).abs().max() < 1.5
    assert tables["organoids"]["area_um2"].tolist() == pytest.approx([np.pi * 50**2], rel=0.05)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose
from skimage.measure import marching_cubes, mesh_surface_area, regionprops

from cellweave import open_image
from cellweave.measurement import sums
from cellweave.measurement.table import measure_labels

SIZE = (2.0, 0.5, 0.25)
volumes = arrays(
    np.uint16, array_shapes(min_dims=3, max_dims=3, min_side=2, max_side=6), elements=st.integers(0, 4)
)


@given(volumes)
def test_values_match_scikit_image(labels):
    image = np.random.default_rng(0).integers(0, 2**16, labels.shape, np.uint16)
    table, _ = measure_labels(labels, voxel_size=SIZE, stack=open_image(image))
    regions = regionprops(labels, image, spacing=SIZE)
    assert table["label"].tolist() == [region.label for region in regions]
    for row, region in zip(table.itertuples(), regions, strict=True):
        assert_allclose(row.volume_um3, region.area)
        assert_allclose([row.z_um, row.y_um, row.x_um], region.centroid)
        assert (row.z_start, row.y_start, row.x_start, row.z_stop, row.y_stop, row.x_stop) == region.bbox
        assert_allclose(row.cell_mean_ch0, region.intensity_mean)
        assert row.cell_total_ch0 == image[labels == row.label].sum()
        surface = mesh_surface_area(*marching_cubes(np.pad(region.image, 1), 0.5, spacing=SIZE)[:2])
        assert_allclose(row.surface_um2, surface, rtol=1e-5)
        covariance = np.cov((region.coords * SIZE).T, bias=True) + np.diag(np.square(SIZE)) / 12
        axes = [row.semi_axis_minor_um, row.semi_axis_middle_um, row.semi_axis_major_um]
        assert_allclose(axes, np.sqrt(5 * np.linalg.eigvalsh(covariance)))
        major = np.array([row.major_axis_z, row.major_axis_y, row.major_axis_x])
        assert_allclose(covariance @ major, axes[2] ** 2 / 5 * major, atol=1e-9)


@pytest.mark.parametrize(
    ("radii", "semi_axes", "sphericity"),
    [((50, 50, 50), [49.99] * 3, 0.920), ((25, 25, 50), [24.99, 24.99, 49.97], 0.854)],
)
def test_ellipsoids(radii, semi_axes, sphericity):
    z, y, x = np.ogrid[-51:52, -51:52, -51:52]
    inside = (z / radii[0]) ** 2 + (y / radii[1]) ** 2 + (x / radii[2]) ** 2 <= 1
    row = measure_labels(inside.astype(np.uint16), voxel_size=(1, 1, 1))[0].iloc[0]
    assert [round(row[f"semi_axis_{n}_um"], 2) for n in ("minor", "middle", "major")] == semi_axes
    assert round(row["sphericity"], 3) == sphericity
    assert row["elongation"] == pytest.approx(radii[2] / radii[1], abs=0.01)
    assert row["flatness"] == pytest.approx(1)
    assert not row["touches_border"]


def test_nucleus_cytoplasm_and_contacts():
    cells = np.zeros((4, 4, 8), np.uint16)
    cells[1:3, 1:3, 1:4], cells[1:4, 1:3, 4:7] = 5, 9
    nuclei = np.zeros_like(cells)
    nuclei[1, 1:3, 2] = 5
    stack = open_image(np.where(nuclei, 100.0, 10.0), channel_names=["DAPI"])
    table, contacts = measure_labels(cells, nuclei, voxel_size=SIZE, stack=stack)
    assert_allclose(table["nucleus_share"], [2 / 12, 0])
    assert_allclose(table["nucleus_mean_DAPI"], [100, np.nan])
    assert_allclose(table["cytoplasm_total_DAPI"], [100, 180])
    assert_allclose(table["cell_mean_DAPI"], [25, 10])
    assert contacts.to_dict("records") == [{"label_a": 5, "label_b": 9, "contact_um2": 4.0, "faces": 4}]
    assert table["contact_um2"].tolist() == [4, 4]
    assert table["neighbours"].tolist() == [1, 1]
    assert table["touches_z_border"].tolist() == table["touches_border"].tolist() == [False, True]
    assert not table["touches_xy_border"].any()


def test_slabs_and_sparse_ids_change_nothing(mosaic, monkeypatch):
    options = {"voxel_size": SIZE, "stack": open_image(mosaic.image, axes="CZYX")}
    expected = measure_labels(mosaic.cells, mosaic.nuclei, **options)
    monkeypatch.setattr(sums, "SLAB_VOXELS", 5 * mosaic.cells[0].size)
    tables = measure_labels(mosaic.cells * np.uint32(300_000_000), mosaic.nuclei, **options)
    for table, whole in zip(tables, expected, strict=True):
        table[table.filter(like="label").columns] //= 300_000_000
        pd.testing.assert_frame_equal(table, whole)


def test_nothing_is_in_micrometres_without_a_voxel_size(mosaic):
    table, contacts = measure_labels(mosaic.cells, voxel_size=(None, None, None))
    assert table.filter(regex="_um|sphericity|elongation|flatness|major_axis").isna().all(axis=None)
    assert table["voxels"].sum() == np.count_nonzero(mosaic.cells)
    assert contacts["contact_um2"].isna().all()


def test_a_plane_has_an_area_and_an_ellipse():
    y, x = np.ogrid[-50:51, -50:51]
    plane = ((y / 20) ** 2 + (x / 40) ** 2 <= 1).astype(np.uint16)[None]
    row = measure_labels(plane, voxel_size=(None, 0.5, 0.5))[0].iloc[0]
    assert row["area_um2"] == plane.sum() / 4
    assert [row["semi_axis_major_um"], row["elongation"]] == pytest.approx([20, 2], rel=0.01)
    assert np.isnan([row["volume_um3"], row["sphericity"]]).all()
    assert not row["touches_border"]

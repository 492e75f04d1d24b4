import json

import numpy as np
import pytest
import roifile
import shapely
import tifffile
import trimesh
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cellweave import InputError, export, measure, open_image, read_result
from cellweave.api.export import FORMATS
from cellweave.io.export.imagej import write_label_stack
from cellweave.io.export.meshes import _lines
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.images import read_labels


@pytest.fixture(scope="module")
def saved(mosaic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    write_ome_tiff(folder / "image.tif", mosaic.image, "CZYX", mosaic.voxel_size, ["DAPI", "FAM/pH 9"])
    measure(mosaic.cells, folder / "image.tif", nuclei=mosaic.nuclei, out=folder / "result")
    return folder / "result"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def load_meshes(folder, to):
    """Return each cell's mesh and colour by its name, as another library reads them."""
    if to in ("obj", "glb"):
        meshes = trimesh.load_scene(folder / f"cells.{to}", split_objects=True, group_material=False).geometry
        return {name: (mesh, tuple(mesh.visual.material.main_color)) for name, mesh in meshes.items()}
    meshes = {path: trimesh.load_mesh(path) for path in (folder / "cells").iterdir()}
    return {
        path.stem: (mesh, path.read_bytes()[-2:] if to == "stl" else tuple(mesh.visual.main_color))
        for path, mesh in meshes.items()
    }


@pytest.mark.parametrize("options", [{}, {"smooth": 5, "reduce": 0.7}])
@pytest.mark.parametrize("to", ["obj", "glb", "ply", "stl"])
def test_meshes_are_closed_in_micrometres_and_coloured(saved, out, to, options):
    export(saved, to, out=out, **options)
    result, meshes = read_result(saved), load_meshes(out, to)
    assert len(meshes) == 12
    for row in result.table.itertuples():
        mesh, _ = meshes[f"Cell_{row.label}"]
        assert mesh.is_volume
        assert mesh.volume == pytest.approx(row.volume_um3, rel=0.1)
        assert mesh.center_mass == pytest.approx([row.x_um, row.y_um, row.z_um], abs=0.1)
    for pair in result.contacts.itertuples():
        assert meshes[f"Cell_{pair.label_a}"][1] != meshes[f"Cell_{pair.label_b}"][1]


def test_ome_zarr_is_valid_and_keeps_label_values(mosaic, saved, out):
    models = pytest.importorskip("ome_zarr_models.v04")
    [store] = export(saved, "ome-zarr", out=out)
    group = zarr.open_group(store, mode="r")
    assert models.Image.from_zarr(group).labels.attributes.labels == ["cells", "nuclei"]
    models.ImageLabel.from_zarr(group["labels/cells"])
    stack = open_image(store)
    assert (stack.channels, stack.voxel_size) == (("DAPI", "FAM/pH 9"), mosaic.voxel_size)
    assert np.array_equal(stack.read(1), mosaic.image[1])
    assert np.array_equal(read_labels(store / "labels/nuclei"), mosaic.nuclei)
    assert np.array_equal(group["labels/cells/1"][0, 0], mosaic.cells[:, ::2, ::2])
    assert np.allclose(group["1"][0], mosaic.image.reshape(2, 12, 20, 2, 28, 2).mean(axis=(3, 5)), atol=0.5)


def test_ome_zarr_pyramids_of_odd_shapes(out):
    labels = np.random.default_rng(0).integers(0, 9, (37, 5, 601), np.uint16) * 100
    [store] = export(labels, "ome-zarr", image=labels.astype(float), voxel_size=(1, 1, 1), out=out)
    group = zarr.open_group(store, mode="r")
    assert np.array_equal(group["labels/cells/2"][0, 0], labels[::4, ::4, ::4])
    assert group["2"][0, 0, 8, 0, 9] == labels[32:36, :4, 36:40].mean()


def test_anndata_has_markers_positions_and_contacts(saved, out):
    anndata = pytest.importorskip("anndata")
    [path] = export(saved, "anndata", out=out)
    data, result = anndata.read_h5ad(path), read_result(saved)
    assert list(data.var_names) == ["DAPI", "FAM/pH 9"]
    assert list(data.obs_names) == list(map(str, range(1, 13)))
    assert np.allclose(data.X[:, 1], result.table["cell_mean_FAM/pH 9"])
    assert np.allclose(data.layers["nucleus_total"][:, 0], result.table["nucleus_total_DAPI"])
    assert np.allclose(data.obsm["spatial"], result.table[["x_um", "y_um", "z_um"]])
    graph = data.obsp[data.uns["spatial_neighbors"]["connectivities_key"]].toarray()
    assert np.array_equal(graph, graph.T)
    assert np.array_equal(graph.sum(axis=0), result.table["neighbours_near"])
    assert np.allclose(data.obsp["contact_um2"].toarray().sum(axis=0), result.table["contact_um2"])


@pytest.fixture
def holed(mosaic):
    cells = mosaic.cells.copy()
    cells[2, 20, 14] = cells[2, 38, 50] = 40  # one object in two pieces, each a hole in another
    return cells


def paint(shape, z, label, volume):
    y, x = np.indices(volume.shape[1:]) + 0.5
    volume[z][shapely.contains_xy(shape, x, y)] += label


def test_imagej_stack_and_rois(mosaic, holed, out):
    export(holed, "imagej", voxel_size=mosaic.voxel_size, out=out)
    stack = open_image(out / "cells.tif")
    assert (stack.source.format, stack.voxel_size) == ("ImageJ TIFF", mosaic.voxel_size)
    assert np.array_equal(stack.read(), holed)
    painted = np.zeros_like(holed)
    for roi in roifile.roiread(out / "cells-rois.zip"):
        label, z = map(int, roi.name.removeprefix("Cell_").split("-z"))
        shape = shapely.Polygon()
        for ring in roi.coordinates(multi=True):
            shape ^= shapely.Polygon(ring)
        assert roi.z_position == z
        paint(shape, z - 1, label, painted)
    assert np.array_equal(painted, holed)


@pytest.mark.parametrize(("top", "dtype"), [(65_535, "uint16"), (74_088, "float32"), (2**24 + 1, "uint32")])
def test_imagej_stacks_keep_large_ids_and_say_how(tmp_path, top, dtype):
    labels = np.arange(top - 59, top + 1, dtype=np.uint32).reshape(3, 4, 5)
    assert write_label_stack(tmp_path / "cells.tif", labels, (1, 1, 1)).startswith(dtype)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "cells.tif"), labels.astype(dtype), strict=True)


def test_geojson_polygons_have_their_plane_and_cell(holed, out):
    [path] = export(holed, "geojson", out=out)
    painted = np.zeros_like(holed)
    for feature in json.loads(path.read_text())["features"]:
        shape = shapely.geometry.shape(feature["geometry"])
        assert shape.is_valid
        paint(
            shape, feature["geometry"]["plane"]["z"], feature["properties"]["measurements"]["label"], painted
        )
    assert np.array_equal(painted, holed)


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("content", ["nothing", "series"])
def test_every_format_takes_empty_results_and_time_series(mosaic, tmp_path, to, content):
    if to == "anndata":
        pytest.importorskip("anndata")
    labels = (
        np.stack([mosaic.nuclei, 0 * mosaic.nuclei, mosaic.nuclei])
        if content == "series"
        else 0 * mosaic.cells
    )
    measure(labels, voxel_size=(1, 1, 1), out=tmp_path / "result")
    paths = export(tmp_path / "result", to)
    assert {path.parent for path in paths} == {tmp_path / f"result-{to}"}
    if content == "series" and to in ("glb", "stl"):
        assert [path.stem for path in paths] == ["cells-t0", "cells-t1", "cells-t2"]
    if content == "series" and to == "geojson":
        assert {f["geometry"]["plane"]["t"] for f in json.loads(paths[0].read_text())["features"]} == {0, 2}


def test_an_export_replaces_only_an_export(cli, saved, out):
    assert cli("export", saved, "--to", "glb", "--out", out).stdout.split() == [
        str(out / "cells.glb"),
        str(out / "nuclei.glb"),
    ]
    assert cli("export", saved, "--to", "obj", "--out", out).exit_code == 2
    assert cli("export", saved, "--to", "obj", "--out", out, "--overwrite").exit_code == 0
    assert cli("export", saved, "--to", "obj", "--out", saved, "--overwrite").exit_code == 2
    assert sorted(path.name for path in out.glob("cells*")) == ["cells.mtl", "cells.obj"]


@pytest.mark.parametrize(
    ("to", "options", "words"),
    [
        ("vtk", {}, "obj, glb"),
        ("obj", {}, "voxel_size="),
        ("obj", {"reduce": 80}, "share"),
        ("imagej", {"smooth": 3}, "for meshes"),
        ("ome-zarr", {"image": np.zeros((2, 2, 2))}, "grid"),
    ],
)
def test_bad_options_write_nothing(mosaic, tmp_path, out, to, options, words):
    with pytest.raises(InputError, match=words):
        export(mosaic.cells, to, out=out, **options)
    assert not list(tmp_path.iterdir())


@given(arrays(np.int64, (4, 3), elements=st.integers(-(10**12), 10**12)), st.sampled_from([0, 5]))
def test_obj_numbers_are_spelled_as_python_spells_them(rows, decimals):
    line = "v" + f" %.{decimals}f" * 3 + "\n"
    expected = "".join(line % tuple(row / 10**decimals) for row in rows)
    assert _lines(ord("v"), rows, decimals).tobytes().decode() == expected

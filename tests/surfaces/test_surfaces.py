import numpy as np
import pytest
import shapely
import tifffile
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import marching_cubes

from cellweave.labels.pairs import contacts
from cellweave.surfaces.colours import colour_objects
from cellweave.surfaces.meshes import mesh_mask, mesh_objects
from cellweave.surfaces.outlines import outline_objects
from cellweave.surfaces.simplify import simplify

seeds = st.integers(0, 2**16)


def is_closed(mesh):
    """Every edge is walked exactly once in each direction."""
    start, end = mesh.faces.ravel().astype(np.int64), mesh.faces[:, [1, 2, 0]].ravel().astype(np.int64)
    forth, back = np.sort(start << 32 | end), np.sort(end << 32 | start)
    return np.array_equal(forth, back) and np.diff(forth).all()


@pytest.mark.parametrize("shape", [(3, 2, 2), (2, 3, 2), (2, 2, 3)])
def test_every_pair_of_neighbouring_cubes_is_closed(shape):
    masks = (np.arange(2**12)[:, None] >> np.arange(12) & 1).reshape(-1, *shape)
    mesh = mesh_mask(np.concatenate(np.pad(masks, [(0, 0), (0, 1), (0, 0), (0, 0)])), (1, 1, 1))
    assert is_closed(mesh)


@given(seeds)
def test_noisy_masks_give_the_surface_of_scikit_image(seed):
    mask = np.random.default_rng(seed).random((5, 6, 7)) < 0.6
    mesh = mesh_mask(mask, (2, 0.5, 0.25), origin=(1, 1, 1))
    vertices, faces, *_ = marching_cubes(np.pad(mask, 1), 0.5, spacing=(2, 0.5, 0.25), method="lorensen")
    expected = trimesh.Trimesh(vertices[:, ::-1], faces)
    assert is_closed(mesh)
    assert mesh.volume == pytest.approx(expected.volume)
    assert sorted(mesh.vertices.tolist()) == sorted(expected.vertices.tolist())


@given(seeds, st.sampled_from([0, 5]), st.sampled_from([0, 0.5, 0.99]))
def test_simplified_noise_stays_closed_and_keeps_its_volume(seed, smooth, reduce):
    rng = np.random.default_rng(seed)
    mesh = mesh_mask(rng.random((5, 6, 7)) < rng.uniform(0.1, 0.9), (2, 0.5, 0.25))
    simple = simplify(mesh, smooth, reduce)
    assert is_closed(simple)
    assert simple.volume == pytest.approx(mesh.volume)


def test_a_simplified_ball_is_smaller_and_rounder():
    ball = np.linalg.norm(np.indices((31, 31, 31)) - 15, axis=0) <= 14
    mesh = mesh_mask(ball, (1, 1, 1))
    simple = simplify(mesh, smooth=10, reduce=0.9)
    assert len(simple.faces) == pytest.approx(len(mesh.faces) / 10, abs=2)
    before, after = (np.linalg.norm(m.vertices - 15, axis=1) for m in (mesh, simple))
    assert after.mean() == pytest.approx(14, abs=0.2)
    assert after.std() < before.std() / 2


def test_real_cells_are_closed_and_near_their_voxel_volume(shared):
    labels = tifffile.imread(shared / "data/labels-only/meristem.tif")
    voxels = np.bincount(labels.ravel())
    meshes = list(mesh_objects(labels, (1, 1, 1)))
    assert len(meshes) == 974
    assert all(map(is_closed, meshes))
    assert all(abs(mesh.volume / voxels[mesh.label] - 1) < 0.1 for mesh in meshes if voxels[mesh.label] > 500)


@given(seeds)
def test_touching_objects_differ_in_colour(seed):
    labels = np.random.default_rng(seed).integers(0, 30, (4, 5, 6), np.uint16) * 3
    ids, (pairs, _) = np.unique(labels[labels > 0]), contacts(labels)
    colours, palette = colour_objects(ids, pairs)
    a, b = palette[colours[np.searchsorted(ids, pairs.T)]]
    assert (a != b).any(axis=1).all()


@given(seeds, st.integers(2, 4))
def test_outlines_are_valid_and_cover_exactly_their_pixels(seed, kinds):
    plane = np.random.default_rng(seed).choice([7, 7, 0, 300][: kinds + 1], (12, 13)).astype(np.uint16)
    outlines = outline_objects(plane)
    assert list(outlines) == np.unique(plane[plane > 0]).tolist()
    for label, polygons in outlines.items():
        shape = shapely.MultiPolygon([(rings[0], rings[1:]) for rings in polygons])
        y, x = np.nonzero(plane == label)
        assert shape.is_valid
        assert shape.equals(shapely.union_all(shapely.box(x, y, x + 1, y + 1)))

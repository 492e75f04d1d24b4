import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cellweave.composition.depth import _distances
from cellweave.composition.regions import read_view
from cellweave.composition.support import support

shapes = st.shared(array_shapes(min_dims=3, max_dims=3, max_side=6))
volumes = arrays(np.uint32, shapes, elements=st.integers(0, 3), fill=st.nothing())


@given(volumes, volumes, st.integers(0, 2))
def test_regions_crossings_and_support_match_a_plain_count(masks, labels, axis):
    view = read_view(masks, axis)
    regions = np.stack([view.paint(z, np.empty(masks.shape[1:], np.uint32)) for z in range(len(masks))])
    table = view.crossings(labels, 3).toarray()
    overlap = np.zeros(4)
    for plane in range(masks.shape[axis]):
        for value in set(masks.take(plane, axis).ravel()) - {0}:
            inside = masks.take(plane, axis) == value
            (region,) = set(regions.take(plane, axis)[inside])
            assert (view.plane[region], view.area[region]) == (plane, inside.sum())
            for name in (1, 2, 3):
                section = (labels.take(plane, axis) == name) & (masks.take(plane, axis) > 0)
                assert table[name, region] == (section & inside).sum()
                overlap[name] += (section & inside).sum() ** 2 / (section | inside).sum()
    assert ((regions > 0) == (masks > 0)).all()
    size = np.bincount(labels.ravel())
    assert np.allclose(support(labels, [view]), overlap[: len(size)] / np.maximum(size, 1))


@given(volumes, st.integers(0, 2), st.lists(st.integers(4, 48), min_size=3, max_size=3))
def test_distances_are_city_blocks_to_the_nearest_outline(masks, axis, steps):
    view = read_view(masks, axis)
    found, places = view.facing(_distances(view, steps)), np.moveaxis(np.indices(masks.shape), 0, -1)
    for voxel in np.argwhere(masks):
        is_other = (masks != masks[*voxel]) & (places[..., axis] == voxel[axis])
        # An outline is half a step nearer than the voxel behind it. A way that bends ends along the runs.
        ways = np.abs(places[is_other] - voxel)
        along = 1 if axis == 2 else 2
        last = (np.where(ways[:, along] > 0, steps[along], steps[3 - axis - along]) + 1) // 2
        assert found[*voxel] == (ways @ steps - last).min(initial=255)
    assert not found[masks == 0].any()


def test_a_run_can_be_longer_than_16_bits():
    masks = np.repeat([[[7, 0, 7]]], [70_000, 3, 5], axis=2)
    view = read_view(masks, 0)
    assert np.array_equal(view.paint(0, np.empty(masks.shape[1:], np.uint32)), masks[0] > 0)
    assert view.area[1] == 70_005

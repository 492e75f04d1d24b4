import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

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

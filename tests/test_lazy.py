import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from cellweave import InputError, lazy, open_image
from cellweave.lazy import Lazy, planes, tiles
from cellweave.parallel.memory import parse_memory

ARRAY = np.arange(2 * 5 * 6 * 7).reshape(2, 5, 6, 7)
ends = st.none() | st.integers(-8, 8)
index = st.integers(-2, 1) | st.builds(slice, ends, ends, st.none() | st.integers(1, 4))


@given(st.lists(index, max_size=4).map(tuple))
def test_slices_read_what_numpy_gives(key):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy, "TILE_VOXELS", 20)
        series = Lazy.series([Lazy(volume.shape, volume.dtype, volume.__getitem__) for volume in ARRAY])
        assert np.array_equal(series[key], ARRAY[key])
        assert np.array_equal(series[-1][key[:3]], ARRAY[-1][key[:3]])
        assert np.array_equal(list(planes(series)), ARRAY.reshape(-1, 6, 7))
        assert np.array_equal(series[..., *key[:2]], ARRAY[..., *key[:2]])
        assert series.max() == ARRAY.max()


@given(st.tuples(*[st.integers(1, 30)] * 3), st.integers(1, 3000))
def test_tiles_cover_a_volume_once(shape, voxels):
    seen = np.zeros(shape, int)
    for tile in tiles(shape, voxels, (2, 4, 4)):
        seen[tile] += 1
        assert seen[tile].size <= max(voxels, 32)
    assert (seen == 1).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">"}, {"imagej": True}, {"compression": "zlib"}, {"tile": (16, 16)}, {"ome": True}],
)
def test_a_block_of_a_tiff_is_that_part_of_the_whole(tmp_path, options):
    image = np.random.default_rng(0).integers(60000, size=(6, 2, 40, 50)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", image, metadata={"axes": "ZCYX"}, **options)
    assert np.array_equal(Lazy.of(open_image(tmp_path / "a.tif"), 1)[2:5, 7:31, 9:], image[2:5, 1, 7:31, 9:])


@pytest.mark.parametrize("typed", ["4GB", "4 gb", "4G", "4000MB", " 4.0GB ", 4_000_000_000])
def test_memory_as_people_type_it(typed):
    assert parse_memory(typed) == 4_000_000_000


@pytest.mark.parametrize("typed", ["4", "lots", "-1GB", "", "4,5GB", "nan", "infGB"])
def test_other_memory_is_refused(typed):
    with pytest.raises(InputError, match="as in 4GB"):
        parse_memory(typed)

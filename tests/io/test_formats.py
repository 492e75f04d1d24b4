import json
import pickle

import dask.array as da
import liffile
import nd2
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from PIL import Image

from cellweave import InputError, info, open_image
from cellweave.io.readers.formats import Contents, is_image, list_contents


def pixels(stack):
    """The whole image as TCZYX, read through a pickled copy."""
    stack = pickle.loads(pickle.dumps(stack))
    return np.array([[stack.at(t).read(c) for c in range(len(stack.channels))] for t in range(stack.n_times)])


@pytest.mark.parametrize("kind", ["czi", "imagej-hyperstack", "nd2", "ome-tiff", "ome-zarr"])
def test_real_files_match_what_is_known_of_them(shared, kind):
    folder = shared / "data/formats" / kind
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        sizes = expected.get("voxel_um") or {}
        if kind == "ome-zarr":
            described = zip(expected["axes"], expected["scale"], expected["units"], strict=True)
            sizes = {axis: scale for axis, scale, unit in described if unit}
        for scene, shape in enumerate(expected["shapes"]):
            found = info(folder / name, scene=scene)
            assert (found["axes"], found["shape"]) == (expected["axes"], shape)
            assert found["channels"] == expected["channels"] or not expected["channels"]
            assert found["voxel_size_um"] == pytest.approx([sizes.get(axis) for axis in "ZYX"], abs=1e-6)
            values = pixels(open_image(folder / name, scene=scene))
            assert (values.size, values.dtype) == (np.prod(shape), expected.get("dtype", "uint16"))
            assert values.max() == expected.get("maximum", values.max()) > 0


def test_lif_tiles_are_scenes(shared):
    [(name, known)] = json.loads((shared / "data/formats/lif/expected.json").read_text()).items()
    path, [expected] = shared / "data/formats/lif" / name, known["series"]
    found = info(path)
    assert (found["axes"], found["shape"], len(found["scenes"])) == ("TZCYX", [2, 3, 2, 64, 64], 4)
    assert found["channels"] == expected["channel_luts"]
    assert found["voxel_size_um"] == pytest.approx([expected["voxel_um"][axis] for axis in "ZYX"], abs=1e-6)
    assert np.array_equal(pixels(open_image(path, scene=2)), liffile.imread(path)[:, 2].swapaxes(1, 2))


def test_nd2_and_czi_pixels(shared):
    formats = shared / "data/formats"
    stack = open_image(formats / "nd2/cluster.nd2")
    expected = nd2.imread(formats / "nd2/cluster.nd2").swapaxes(1, 2)
    assert np.array_equal(pixels(stack), expected)
    assert np.array_equal(stack.at(2).read(1, np.s_[3:5, 4:, :9]), expected[2, 1, 3:5, 4:, :9])
    twins = "czi/s_1_t_1_c_1_z_1.czi", "ome-tiff/s_1_t_1_c_1_z_1.ome.tiff"
    assert np.array_equal(*(open_image(formats / name).read() for name in twins))


@pytest.mark.parametrize("kept", [0.01, 0.6, 0.95])
@pytest.mark.parametrize("pattern", ["czi/xyz*.czi", "lif/*.lif", "nd2/cluster.nd2"])
def test_truncated_microscope_files(shared, tmp_path, pattern, kept):
    [original] = (shared / "data/formats").glob(pattern)
    path = tmp_path / original.name
    path.write_bytes(original.read_bytes()[: int(kept * original.stat().st_size)])
    with pytest.raises(InputError, match="truncated or damaged"):
        info(path)


def write_multiscale(group, array):
    axes = [{"name": "c", "type": "channel"}] + [
        {"name": a, "type": "space", "unit": "nanometer"} for a in "zyx"
    ]
    finest = {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [1, 500, 250, 125]}]}
    outer = [{"type": "scale", "scale": [1, 2, 2, 2]}]
    multiscale = {"axes": axes, "datasets": [finest], "coordinateTransformations": outer}
    group.attrs["ome"] = {"version": "0.5", "multiscales": [multiscale]}
    group.create_array("s0", data=array)


@pytest.mark.parametrize("layout", ["series", "plate"])
def test_zarr_collections_have_scenes(mosaic, tmp_path, layout):
    plate = {"plate": {"wells": [{"path": "A/1"}]}}
    parent = zarr.create_group(
        tmp_path, attributes={"ome": plate if layout == "plate" else {"bioformats2raw.layout": 3}}
    )
    if layout == "plate":
        parent = parent.create_group(
            "A/1", attributes={"ome": {"well": {"images": [{"path": "0"}, {"path": "1"}]}}}
        )
    for scene in range(2):
        write_multiscale(parent.create_group(str(scene)), mosaic.image + scene)
    stack = open_image(tmp_path, scene=1)
    assert stack.voxel_size == mosaic.voxel_size
    assert np.array_equal(pixels(stack)[0], mosaic.image + 1)


def test_an_absurd_zarr_is_refused(tmp_path):
    zarr.create_array(tmp_path, shape=(10**6,) * 3, chunks=(64,) * 3, dtype="u2")
    with pytest.raises(InputError, match="header claims"):
        open_image(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "channels"),
    [
        ("plane{z}.tif", ("ch0",)),
        ("day3_{z}.png", ("ch0",)),
        ("embryo2_z{z}_ch0{c}.tif", ("ch0", "ch1")),
        ("s_C00{c}Z{z:03}.tif", ("ch0", "ch1")),
        ("{name}_{z}.tif", ("CD3", "DAPI")),
    ],
)
def test_a_folder_of_planes(mosaic, tmp_path, pattern, channels):
    for c, z in np.ndindex(len(channels), 12):
        Image.fromarray(mosaic.image[c, z]).save(tmp_path / pattern.format(c=c, z=z + 1, name=channels[c]))
    (tmp_path / "notes.txt").touch()
    (tmp_path / "._plane1.tif").touch()
    stack = open_image(tmp_path)
    assert stack.channels == channels
    assert np.array_equal(pixels(stack)[0], mosaic.image[: len(channels)])
    (tmp_path / pattern.format(c=0, z=5, name="CD3")).unlink()
    with pytest.raises(InputError, match=r"no file for .*z = 5"):
        open_image(tmp_path)


@pytest.mark.parametrize("planes", [np.s_[:], 0])
def test_a_folder_of_channels(mosaic, tmp_path, planes):
    for name, volume in zip(["CD45", "DAPI"], mosaic.image, strict=True):
        tifffile.imwrite(
            tmp_path / f"{name}.ome.tif",
            volume[planes],
            metadata={"axes": "ZYX"[-volume[planes].ndim :], "PhysicalSizeX": 0.5},
        )
    stack = open_image(tmp_path)
    assert (stack.channels, stack.voxel_size[2]) == (("CD45", "DAPI"), 0.5)
    assert np.array_equal(stack.read("dapi").squeeze(), mosaic.image[1, planes])
    tifffile.imwrite(tmp_path / "overview.tif", np.zeros((9, 9), np.uint8))
    with pytest.raises(InputError, match="overview"):
        open_image(tmp_path)


def test_dask_arrays_are_read_only_where_asked(mosaic):
    computed = []

    def note(block, block_id):
        computed.append(block_id[:2])
        return block

    lazy = da.from_array(mosaic.image, (1, 6, -1, -1)).map_blocks(note, meta=mosaic.image[:0])
    stack = open_image(lazy, axes="CZYX")
    assert not computed
    assert np.array_equal(stack.read(1, np.s_[7:9,]), mosaic.image[1, 7:9])
    assert computed == [(1, 1)]
    with pytest.raises(InputError, match="axes="):
        open_image(lazy)


def test_xarrays_name_their_axes_channels_and_sizes(mosaic):
    coords = {
        "channel": ["DAPI", "CD45"],
        "z": ("z", np.arange(12) * 2000, {"units": "nm"}),
        "x": np.arange(56),
    }
    array = xr.DataArray(mosaic.image, coords, dims=["channel", "z", "y", "x"]).transpose(
        "x", "channel", "z", "y"
    )
    stack = open_image(array)
    assert stack.voxel_size == (2, None, None)
    assert np.array_equal(stack.read("cd45"), mosaic.image[1])


@pytest.mark.parametrize("dtype", [">u2", bool, np.float16])
def test_pixels_come_in_a_type_that_kernels_take(dtype):
    volume = open_image(np.ones((2, 3, 4), dtype, order="F")).read()
    assert volume.dtype in (np.uint8, np.uint16, np.float32)
    assert volume.flags.c_contiguous


def test_contents_are_listed_without_choosing_a_scene(mosaic, tmp_path):
    path = tmp_path / "two.ome.tif"
    with tifffile.TiffWriter(path) as tif:
        for name, volume in zip(["left", "right"], mosaic.image, strict=True):
            tif.write(volume, metadata={"axes": "ZYX", "Name": name})
    assert list_contents(path) == Contents(("left", "right"), (path,))
    tifffile.imwrite(path, mosaic.cells)
    assert list_contents(path) == Contents((), (path,))


@pytest.mark.parametrize(
    ("name", "words"), [("a.VSI", "bfconvert"), ("a.nii.gz", "bfconvert"), ("a.npz", "numpy.save")]
)
def test_other_formats_name_their_converter(tmp_path, name, words):
    (tmp_path / name).write_bytes(b"anything")
    assert is_image(tmp_path / name)
    assert not is_image(tmp_path / "notes.txt")
    with pytest.raises(InputError, match=words):
        open_image(tmp_path / name)

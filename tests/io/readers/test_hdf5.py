import json
import subprocess
import sys
import tracemalloc

import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile

from cellweave import InputError, info, open_image


def set_text(group, **values):
    for key, value in values.items():
        group.attrs[key] = np.frombuffer(str(value).encode(), "S1")


def write_imaris(path, movie, **options):
    with h5py.File(path, "w") as file:
        for t, c in np.ndindex(movie.shape[:2]):
            group = file.create_group(f"DataSet/ResolutionLevel 0/TimePoint {t}/Channel {c}")
            group.create_dataset("Data", data=np.pad(movie[t, c], [(0, 3), (0, 4), (0, 16)]), **options)
            set_text(group, ImageSizeZ=5, ImageSizeY=12, ImageSizeX=16)
        image = file.create_group("DataSetInfo/Image")
        set_text(image, ExtMin0=-1000, ExtMax0=3000, ExtMin1=0, ExtMax1=6000, ExtMin2=50, ExtMax2=10050)
        set_text(image, Unit="nm")
        for c, name in enumerate(["β-cat", "(name not specified)"]):
            set_text(file.create_group(f"DataSetInfo/Channel {c}"), Name=name)
        file["Thumbnail/Data"] = np.zeros((8, 32), np.uint8)


def test_imaris(movie, whole, tmp_path):
    movie = np.concatenate([movie + i for i in range(4)])  # TimePoint 10 comes after TimePoint 9
    write_imaris(tmp_path / "a.ims", movie, compression="gzip")
    stack = open_image(tmp_path / "a.ims")
    assert (stack.voxel_size, stack.channels) == ((2, 0.5, 0.25), ("β-cat", "ch1"))
    assert np.array_equal(whole(stack), movie)
    (tmp_path / "a.ims").write_bytes((tmp_path / "a.ims").read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        open_image(tmp_path / "a.ims")


def test_lz4_is_read_by_a_process_that_has_not_loaded_the_filter(movie, tmp_path):
    write_imaris(tmp_path / "a.ims", movie, **hdf5plugin.LZ4())
    code = "import sys, cellweave; print(cellweave.open_image(sys.argv[1]).read().sum())"
    assert int(subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.ims"])) == movie[0, 0].sum()


def test_each_dataset_is_a_scene(movie, whole, tmp_path):
    with h5py.File(tmp_path / "ovule.h5", "w") as file:
        file["raw"], file["truth/label"], file["offset"] = movie[0, 0], movie[0, 1], [0, 4, 4]
        file["raw"].attrs["element_size_um"] = [0.235, 0.15, 0.075]
    stack = open_image(tmp_path / "ovule.h5", scene="raw")
    assert (stack.source.scenes, stack.voxel_size) == (("raw", "truth/label"), (0.235, 0.15, 0.075))
    assert np.array_equal(whole(stack), movie[:1, :1])
    assert "read as z" in open_image(tmp_path / "ovule.h5", scene=1).describe()


@pytest.mark.parametrize("style", ["ilastik", "dimension labels", "none"])
def test_axes_from_attributes(movie, whole, tmp_path, style):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("exported_data", data=movie.transpose(0, 4, 3, 2, 1))
        if style == "ilastik":
            data.attrs["axistags"] = json.dumps({"axes": [{"key": key, "resolution": 0} for key in "txyzc"]})
        for dimension, label in zip(data.dims, "txyzc" * (style == "dimension labels"), strict=False):
            dimension.label = label
    if style == "none":
        with pytest.raises(InputError, match="axes="):
            open_image(tmp_path / "a.h5")
    assert np.array_equal(
        whole(open_image(tmp_path / "a.h5", axes="TXYZC" if style == "none" else None)), movie
    )


def test_big_data_viewer(movie, whole, tmp_path):
    setups = ""
    with h5py.File(tmp_path / "set.h5", "w") as file:
        for number, (tile, c) in enumerate(np.ndindex(2, 2)):
            file[f"s{number:02}/resolutions"] = np.ones((1, 3))
            for t in range(3):
                file[f"t{10 * t:05}/s{number:02}/0/cells"] = (movie[t, c] + tile).view(np.int16)
            setups += (
                f"<ViewSetup><id>{number}</id><voxelSize><unit>micron</unit>"
                "<size>0.25 0.5 2</size></voxelSize>"
                f"<attributes><channel>{c}</channel><tile>{tile}</tile></attributes></ViewSetup>"
            )
    assert info(tmp_path / "set.h5")["scenes"] == ["s00", "s01", "s02", "s03"]
    (tmp_path / "set.xml").write_text(
        '<SpimData><SequenceDescription><ImageLoader format="bdv.hdf5"><hdf5 type="relative">set.h5</hdf5>'
        f'</ImageLoader><ViewSetups>{setups}<Attributes name="channel"><Channel><id>1</id><name>561</name>'
        "</Channel></Attributes></ViewSetups></SequenceDescription></SpimData>"
    )
    for name in ("set.h5", "set.xml"):
        stack = open_image(tmp_path / name, scene="tile1")
        assert (stack.voxel_size, stack.channels, len(stack.source.files)) == (
            (2, 0.5, 0.25),
            ("ch0", "561"),
            2,
        )
        assert np.array_equal(whole(stack), movie + 1)


def test_a_virtual_dataset_needs_its_sources(movie, tmp_path):
    layout = h5py.VirtualLayout((5, 12, 16), np.uint16)
    layout[:] = h5py.VirtualSource("part.h5", "data", (5, 12, 16))
    with h5py.File(tmp_path / "part.h5", "w") as part, h5py.File(tmp_path / "all.h5", "w") as file:
        part["data"] = movie[0, 0]
        file.create_virtual_dataset("data", layout)
    stack = open_image(tmp_path / "all.h5")
    assert np.array_equal(stack.read(), movie[0, 0])
    (tmp_path / "part.h5").unlink()
    with pytest.raises(InputError, match=r"part\.h5"):
        stack.read()


@pytest.mark.parametrize("name", ["a.h5", "a.npy"])
def test_a_huge_file_is_read_only_where_asked(tmp_path, name):
    if name == "a.npy":
        np.lib.format.open_memmap(tmp_path / name, "w+", np.uint16, (500, 1024, 1024))[-1, 0, 0] = 7
    else:
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("raw", (500, 1024, 1024), np.uint16, chunks=True)[-1, 0, 0] = 7
    tracemalloc.start()
    corner = open_image(tmp_path / name).read(0, np.s_[499:, :5, :5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert corner.sum() == 7
    assert peak < 20e6


def test_numpy_files(movie, whole, tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(movie))
    assert np.array_equal(whole(open_image(tmp_path / "a.npy", axes="TCZYX")), movie)
    np.save(tmp_path / "a_seg.npy", {"masks": movie})
    with pytest.raises(InputError, match="Python objects"):
        open_image(tmp_path / "a_seg.npy")


def test_arrays_beside_planes_are_no_part_of_the_stack(movie, tmp_path):
    for z, plane in enumerate(movie[0, 0]):
        tifffile.imwrite(tmp_path / f"z{z}.tif", plane)
    np.save(tmp_path / "flows.npy", movie)
    assert np.array_equal(open_image(tmp_path).read(), movie[0, 0])

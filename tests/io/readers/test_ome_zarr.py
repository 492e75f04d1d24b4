import json
import shutil

import numpy as np
import pytest
import zarr

from cellweave import InputError, info, open_image
from cellweave.parallel.pool import Pool


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("version-0.3.ome.zarr", [None] * 3),
        ("version-0.6.ome.zarr", [2, 0.5, 0.5]),
        ("zipped.ozx", [2, 0.5, 0.5]),
    ],
)
def test_stores_of_other_writers(misread, name, size):
    found = info(misread / name)
    assert (found["axes"], found["shape"], found["voxel_size_um"]) == ("CZYX", [2, 5, 64, 64], size)


def write_early_version(path, movie, version):
    group = zarr.create_group(path, zarr_format=2)
    group.attrs["multiscales"] = [{"version": version, "datasets": [{"path": "0"}]}]
    encoding = {"name": "v2", "separator": "." if version == "0.1" else "/"}
    group.create_array("0", data=movie, chunks=(1, 1, 2, 12, 16), chunk_key_encoding=encoding)
    stored = json.loads((path / "0/.zarray").read_text())
    del stored["dimension_separator"]
    (path / "0/.zarray").write_text(json.dumps(stored))
    return path


@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_versions_that_name_no_axes(movie, whole, tmp_path, version):
    assert np.array_equal(whole(open_image(write_early_version(tmp_path, movie, version))), movie)


@pytest.mark.parametrize("with_folder", [False, True])
def test_a_zipped_store(movie, whole, tmp_path, with_folder):
    store = write_early_version(tmp_path / "a.zarr", movie, "0.1")
    archive = shutil.make_archive(store, "zip", *((tmp_path, "a.zarr") if with_folder else (store,)))
    assert np.array_equal(whole(open_image(archive)), movie)


def test_the_arrays_of_a_plain_group_are_scenes(movie, whole, tmp_path):
    group = zarr.create_group(tmp_path)
    group.create_array("raw", data=movie, dimension_names=list("tczyx"))
    group.create_array("volumes/label", data=movie[0, 0], attributes={"element_size_um": [2, 1, 1]})
    (tmp_path / ".DS_Store").touch()
    assert np.array_equal(whole(open_image(tmp_path, scene="raw")), movie)
    assert open_image(tmp_path, scene="volumes/label").voxel_size == (2, 1, 1)


def test_a_store_without_chunks_says_so(tmp_path):
    zarr.create_array(tmp_path, shape=(8, 8), dtype="u1")
    assert "no chunks" in open_image(tmp_path).describe()


@pytest.mark.parametrize("given", ["path", "array"])
def test_a_worker_that_cannot_see_the_store_names_it(movie, tmp_path, given):
    distributed = pytest.importorskip("distributed")
    store = write_early_version(tmp_path / "a.zarr", movie, "0.1")
    stack = open_image(store if given == "path" else zarr.open(store / "0"), axes="TCZYX")
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "inproc"}
    with (
        distributed.Client(dashboard_address="127.0.0.1:0", **options) as client,
        Pool(scheduler=client) as pool,
    ):
        assert np.array_equal(pool.map(stack.read, [0, 1]), movie[0])
        store.rename(tmp_path / "elsewhere")
        with pytest.raises(InputError, match=r"a\.zarr.0 cannot be found .* every worker"):
            pool.map(stack.read, [0, 1])

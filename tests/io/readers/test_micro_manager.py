import json
import struct

import numpy as np
import pytest
import tifffile

from cellweave import InputError, info, open_image
from cellweave.io.readers.formats import list_contents

SUMMARY = {
    "MicroManagerVersion": "2.0.3",
    "Prefix": "run",
    "Frames": 3,
    "Channels": 2,
    "Slices": 5,
    "Positions": 2,
    "ChNames": ["DAPI", "GFP"],
    "z-step_um": -1.5,
    "StagePositions": [{"Label": "left"}, {"Label": "right"}],
}


def write_stack(path, planes):
    """Write {(c, z, t, position): plane}, with the header and index of Micro-Manager's file format."""
    summary = json.dumps(SUMMARY).encode().ljust(1024)
    about = json.dumps({"PixelSizeUm": 0.325}).encode().ljust(32)
    body, index = b"", b""
    for number, (place, plane) in enumerate(planes.items(), 1):
        start = 40 + len(summary) + len(body)
        data, (rows, columns) = start + 2 + 9 * 12 + 4, plane.shape
        end = data + plane.nbytes + len(about)
        tags = {256: columns, 257: rows, 258: 16, 259: 1, 262: 1, 273: data, 278: rows, 279: plane.nbytes}
        body += struct.pack("<H", 9) + b"".join(struct.pack("<HHII", t, 4, 1, v) for t, v in tags.items())
        body += struct.pack("<HHIII", 51123, 2, len(about), data + plane.nbytes, end * (number < len(planes)))
        body += plane.tobytes() + about
        index += struct.pack("<5I", *place, start)
    head = struct.pack("<9I", 40 + len(summary), 54773648, end, 483765892, 0, 99384722, 0, 2355492, 1024)
    path.write_bytes(b"II*\0" + head + summary + body + struct.pack("<II", 3453623, len(planes)) + index)


def write_run(folder, movie, keep=lambda t, c, z: True):
    for position in range(2):
        places = [place for place in np.ndindex(movie.shape[:3]) if keep(*place)]
        planes = {(c, z, t, position): movie[t, c, z] + position for t, c, z in places}
        write_stack(folder / f"run_MMStack_Pos{position}.ome.tif", planes)
    return folder / "run_MMStack_Pos0.ome.tif"


def test_a_real_stack_of_two_positions(misread, whole):
    [path] = misread.glob("*MMStack.ome.tif")
    found = info(path)
    assert (found["axes"], found["shape"], found["scenes"]) == ("TYX", [10, 256, 256], ["Pos0", "Pos1"])
    assert (found["voxel_size_um"], found["channels"]) == ([None, 5.2304, 5.2304], ["Default"])
    assert np.array_equal(whole(open_image(path, scene=1))[:, 0, 0], tifffile.imread(path)[:, 1])


def test_a_file_per_position(movie, whole, tmp_path):
    folder = tmp_path / "day [1]"
    folder.mkdir()
    first = write_run(folder, movie)
    for path in (first, folder):
        stack = open_image(path, scene="right")
        assert (stack.voxel_size, stack.channels) == ((1.5, 0.325, 0.325), ("DAPI", "GFP"))
        assert np.array_equal(whole(stack), movie + 1)
        assert len(list_contents(path).files) == 2
    first.unlink()
    assert np.array_equal(whole(open_image(folder)), movie + 1)


def test_a_stopped_acquisition_keeps_its_whole_time_points(movie, whole, tmp_path):
    stack = open_image(write_run(tmp_path, movie, lambda *place: place < (2, 1, 2)), scene=0)
    assert np.array_equal(whole(stack), movie[:2])
    assert "Of 3 time points, only the first 2" in stack.describe()


def test_a_channel_without_a_stack_is_left_out(movie, whole, tmp_path):
    stack = open_image(write_run(tmp_path, movie, lambda t, c, z: c or z == 2), scene=0)
    assert stack.channels == ("GFP",)
    assert np.array_equal(whole(stack), movie[:, 1:])
    assert "DAPI has one plane" in stack.describe()


@pytest.mark.parametrize("keep", [lambda *place: place != (1, 1, 3), lambda t, c, z: z < 3])
def test_a_gap_is_never_filled(movie, tmp_path, keep):
    with pytest.raises(InputError, match=r"no plane for .* slice 3"):
        open_image(write_run(tmp_path, movie, keep), scene=0)


def test_planes_in_separate_files_take_their_size_from_the_metadata_file(movie, tmp_path):
    for z, plane in enumerate(movie[0, 0]):
        tifffile.imwrite(tmp_path / f"img_000000000_GFP_{z:03}.tif", plane, imagej=True)
    (tmp_path / "metadata.txt").write_text(json.dumps({"Summary": SUMMARY | {"PixelSize_um": 0.2}})[:-2])
    assert open_image(tmp_path).voxel_size == (1.5, 0.2, 0.2)


@pytest.mark.parametrize("name", ["", "NDTiff.index", "labeled_positions_NDTiffStack.tif"])
def test_real_ndtiff_positions_are_scenes(misread, name):
    expected = tifffile.imread(misread / "ndtiff/labeled_positions_NDTiffStack.tif")
    assert info(misread / "ndtiff" / name)["scenes"] == ["Pos2", "Pos0", "Pos1"]
    for scene, plane in enumerate(expected):
        stack = open_image(misread / "ndtiff" / name, scene=scene)
        assert (stack.voxel_size, stack.shape) == ((None, 1, 1), (1, 512, 512))
        assert np.array_equal(stack.read()[0], plane)


def test_ndtiff_stacks_in_several_files(movie, whole, tmp_path):
    index = b""
    for t in range(3):
        name, body = (
            f"a_NDTiffStack_{t}.tif",
            b"II*\0" + struct.pack("<6I", 0, 483729, 3, 3, 2355492, 2) + b"{}",
        )
        for z, c in np.ndindex(5, 2):
            axes = json.dumps({"z": z - 2, "time": t, "channel": ["GFP", "DAPI"][c]}).encode()
            about = json.dumps({"PixelSizeUm": 0.2, "ZPosition_um_Intended": 30 + 0.5 * z}).encode()
            index += struct.pack("<I", len(axes)) + axes + struct.pack("<I", len(name)) + name.encode()
            index += struct.pack("<8I", len(body), 16, 12, 4, 0, len(body) + 384, len(about), 0)
            body += movie[t, c, z].tobytes() + about
        (tmp_path / name).write_bytes(body)
    (tmp_path / "NDTiff.index").write_bytes(index)
    stack = open_image(tmp_path)
    assert (stack.voxel_size, stack.channels) == ((0.5, 0.2, 0.2), ("GFP", "DAPI"))
    assert np.array_equal(whole(stack), movie)
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=name):
        open_image(tmp_path)

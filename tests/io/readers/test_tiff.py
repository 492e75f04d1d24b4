import json
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
import tifffile

from cellweave import InputError, info, open_image
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.images import read_labels


def pixels(stack):
    return np.stack([stack.read(channel) for channel in range(len(stack.channels))])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.tif"


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TCZYX", {"ome": True}),
        ("ZCYX", {"imagej": True}),
        ("ZYXC", {"planarconfig": "contig"}),
        ("CZYX", {}),
    ],
)
def test_any_axis_order_gives_the_same_stack(mosaic, path, axes, options):
    order = ["TCZYX".index(axis) for axis in axes]
    array = (
        mosaic.image[None]
        .transpose(order + [0] * (0 not in order))
        .reshape([(1, 2, 12, 40, 56)[i] for i in order])
    )
    tifffile.imwrite(path, array, photometric="minisblack", metadata={"axes": axes}, **options)
    stack = pickle.loads(pickle.dumps(open_image(path)))
    assert np.array_equal(pixels(stack), mosaic.image)
    assert np.array_equal(stack.read(1, np.s_[2:5, 30:99, :7]), mosaic.image[1, 2:5, 30:, :7])


@pytest.mark.parametrize(
    ("planes", "options", "hint"),
    [
        (3, {"photometric": "rgb", "planarconfig": "separate"}, "error"),
        (5, {}, "read as z"),
        (5, {"imagej": True}, "5 channels"),
    ],
)
def test_bare_stacks_name_the_axes_option(cli, path, planes, options, hint):
    array = np.arange(planes * 64 * 64, dtype=np.uint16).reshape(planes, 64, 64)
    tifffile.imwrite(path, array, **options)
    run = cli("info", path)
    assert "--axes" in run.output
    assert hint in run.output.lower()
    assert np.array_equal(pixels(open_image(path, axes="zyx")), array[None])
    assert np.array_equal(read_labels(path), array)


def test_planes_appended_one_by_one_are_a_stack(mosaic, path):
    for plane in mosaic.image[0]:
        tifffile.imwrite(path, plane, append=True)
    assert np.array_equal(open_image(path).read(), mosaic.image[0])


def test_rgb_planes_give_three_channels(path):
    array = np.random.default_rng(0).integers(0, 256, (6, 20, 30, 3), np.uint8)
    tifffile.imwrite(path, array, photometric="rgb")
    stack = open_image(path)
    assert stack.channels == ("red", "green", "blue")
    assert np.array_equal(stack.read("Blue"), array[..., 2])


def test_a_movie_is_not_a_stack(mosaic, path):
    tifffile.imwrite(path, mosaic.image[0], imagej=True, metadata={"axes": "TYX"})
    stack = open_image(path)
    assert (stack.n_times, stack.shape) == (12, (1, 40, 56))
    assert np.array_equal(stack.at(7).read()[0], mosaic.image[0, 7])


def test_channels_by_name_and_number(mosaic, path):
    write_ome_tiff(
        path, np.tile(mosaic.image, (2, 1, 1, 1)), "CZYX", mosaic.voxel_size, ["DAPI", "488", "a,b", "dapi"]
    )
    stack = open_image(path)
    assert stack.indices("488, 0") == [1, 0]
    assert stack.indices("A,B") == stack.indices(2) == [2]
    with pytest.raises(InputError, match=r"no channel 'GFP'.*0 \(DAPI\), 1 \(488\)"):
        stack.index("GFP")
    with pytest.raises(InputError, match="several channels named 'Dapi'"):
        stack.index("Dapi")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {
                "ome": True,
                "metadata": {
                    "PhysicalSizeZ": 0.002,
                    "PhysicalSizeZUnit": "mm",
                    "PhysicalSizeY": 260,
                    "PhysicalSizeYUnit": "nm",
                    "PhysicalSizeX": 0.3,
                },
            },
            (2, 0.26, 0.3),
        ),
        (
            {"imagej": True, "resolution": (1 / 250, 1 / 500), "metadata": {"unit": "nm", "spacing": 900}},
            (0.9, 0.5, 0.25),
        ),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "microns"}}, (None, 0.25, 0.25)),
        (
            {"imagej": True, "resolution": (1, 1), "metadata": {"unit": "pixel", "spacing": 2}},
            (None, None, None),
        ),
        (
            {"resolution": (40_000, 40_000), "resolutionunit": "centimeter", "metadata": {}},
            (None, 0.25, 0.25),
        ),
        ({"resolution": (72, 72), "resolutionunit": "inch", "metadata": {}}, (None, None, None)),
    ],
)
def test_voxel_size_in_any_unit(mosaic, path, options, expected):
    tifffile.imwrite(path, mosaic.cells, **options | {"metadata": options["metadata"] | {"axes": "ZYX"}})
    assert open_image(path).voxel_size == expected


def test_a_missing_size_is_asked_for(mosaic, path):
    write_ome_tiff(path, mosaic.cells, "ZYX", (None, 0.5, 0.25))
    with pytest.raises(InputError, match=r"along z\. .*voxel_size=.Z,0.5,0.25"):
        _ = open_image(path).spacing
    assert open_image(path, voxel_size="3,2,1").spacing == (3, 2, 1)
    write_ome_tiff(path, mosaic.image[:, 0], "CYX", (None, 0.5, 0.5))
    assert open_image(path).spacing == (0.5, 0.5, 0.5)


def test_scenes(cli, mosaic, path):
    with tifffile.TiffWriter(path, ome=True) as tif:
        for name, volume in zip(["left", "right"], mosaic.image, strict=True):
            tif.write(volume, metadata={"axes": "ZYX", "Name": name})
    assert json.loads(cli("info", path, "--json").stdout)["scenes"] == ["left", "right"]
    with pytest.raises(InputError, match=r"`scene`: 0 \(left\), 1 \(right\)"):
        open_image(path)
    assert np.array_equal(open_image(path, scene="RIGHT").read(), mosaic.image[1])


def test_ome_tiff_in_several_files(mosaic, tmp_path):
    planes = "".join(
        f'<TiffData FirstC="{c}" PlaneCount="12">'
        f'<UUID FileName="part{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(2)
    )
    for c in range(2):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{c}">'
            '<Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint16" '
            'SizeX="56" SizeY="40" SizeZ="12" SizeC="2" SizeT="1">'
            f'<Channel Name="DAPI"/><Channel Name="CD45"/>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"part{c}.ome.tif", mosaic.image[c], description=xml, metadata=None)
    for path in (tmp_path, tmp_path / "part1.ome.tif"):
        assert np.array_equal(pixels(open_image(path)), mosaic.image)
    (tmp_path / "part1.ome.tif").unlink()
    with pytest.raises(InputError, match="planes are missing"):
        open_image(tmp_path)


@pytest.mark.parametrize("layout", ["one directory", "pyramid"])
def test_layouts_of_large_files(mosaic, path, layout):
    with tifffile.TiffWriter(path, imagej=layout != "pyramid", ome=layout == "pyramid", byteorder=">") as tif:
        if layout == "pyramid":
            tif.write(mosaic.image, tile=(16, 16), subifds=1, compression="zstd", metadata={"axes": "CZYX"})
            tif.write(mosaic.image[..., ::2, ::2], tile=(16, 16), subfiletype=1)
        else:
            tif.write(mosaic.image.swapaxes(0, 1), truncate=True, metadata={"axes": "ZCYX"})
    assert np.array_equal(open_image(path).read(1, np.s_[3:, 9:20]), mosaic.image[1, 3:, 9:20])


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.9])
@pytest.mark.parametrize(
    "options",
    [{}, {"imagej": True}, {"ome": True}, {"compression": "zlib"}, {"ome": True, "compression": "zlib"}],
)
def test_a_truncated_file_is_one_message(cli, mosaic, path, options, kept, caplog):
    tifffile.imwrite(path, mosaic.image[0], metadata={"axes": "ZYX"}, **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    run = cli("info", path)
    assert run.exit_code == 2
    assert "truncated or damaged" in run.stderr
    assert run.stderr.count("\n") == 1
    assert not caplog.records


def test_damage_within_a_plane_is_reported_on_reading(mosaic, path):
    write_ome_tiff(path, mosaic.image[0], "ZYX", mosaic.voxel_size)
    content = path.read_bytes()
    path.write_bytes(content[:1000] + bytes(200) + content[1200:])
    with pytest.raises(InputError, match="damaged"):
        open_image(path).read()


@pytest.mark.parametrize("claim", ["width", "ome", "imagej", "shaped"])
def test_an_absurd_size_is_refused_before_memory_is_taken(mosaic, path, claim):
    tifffile.imwrite(
        path, mosaic.cells, ome=claim == "ome", imagej=claim == "imagej", metadata={"axes": "ZYX"}
    )
    with tifffile.TiffFile(path, mode="r+") as tif:
        page = tif.pages.first
        if claim == "width":
            tif.filehandle.seek(page.tags["ImageWidth"].valueoffset)
            tif.filehandle.write(struct.pack("<I", 2**31))
        else:
            text = page.description.replace('SizeZ="12"', 'SizeZ="900000000"')
            page.tags["ImageDescription"].overwrite(
                text.replace("=12", "=900000000").replace("[12", "[900000000")
            )
    tracemalloc.start()
    with pytest.raises(InputError, match="damaged"):
        open_image(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_info_reads_no_pixels_of_a_huge_file(path):
    tifffile.imwrite(
        path, shape=(1000, 2, 1024, 1024), dtype=np.uint16, imagej=True, metadata={"axes": "ZCYX"}
    )
    tracemalloc.start()
    shape = info(path)["shape"]
    corner = open_image(path).read(1, np.s_[999:, :5, :5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (shape, corner.size) == ([1000, 2, 1024, 1024], 25)
    assert peak < 100e6


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.tif"], "does not exist"),
        (["notes.tif"], "Zeiss CZI, Leica LIF"),
        (["image.tif", "--axes", "ZCYX"], "12 × 40 × 56"),
        (["image.tif", "--axes", "ZZX"], "only once"),
        (["image.tif", "--voxel-size", "1,0,1"], "three positive numbers"),
        (["image.tif", "--voxel-size", "nan,1,1"], "three positive numbers"),
        (["image.tif", "--scene", "4"], "no scene '4'"),
    ],
)
def test_bad_input_exits_with_2(cli, mosaic, path, monkeypatch, arguments, words):
    monkeypatch.chdir(path.parent)
    tifffile.imwrite(path, mosaic.cells)
    path.with_name("notes.tif").write_text("not an image")
    run = cli("info", *arguments)
    assert (run.exit_code, run.stdout) == (2, "")
    assert words in run.stderr


def test_nan_pixels_are_refused(path):
    tifffile.imwrite(path, np.array([[1, np.nan]] * 2, np.float32))
    with pytest.raises(InputError, match="NaN"):
        open_image(path).read()


@pytest.mark.parametrize("value", [-1, 0.5, 2**32])
def test_labels_must_be_whole_and_not_negative(value):
    with pytest.raises(InputError, match="not a label volume"):
        read_labels(np.full((2, 2, 2), value))


def test_imagej_sizes_that_are_negative_or_in_centimetres(mosaic, path):
    metadata = {"axes": "ZYX", "unit": "um", "spacing": -2}
    options = {"resolution": (40_000, 40_000), "resolutionunit": "centimeter", "metadata": metadata}
    tifffile.imwrite(path, mosaic.cells, imagej=True, **options)
    assert open_image(path).voxel_size == (2, 0.25, 0.25)


def test_shared_imagej_files(misread):
    assert open_image(misread / "negative-spacing.tif").voxel_size == (2, 0.25, 0.25)
    with pytest.raises(InputError, match=r"axes=.ZYX.; .* axes=.TYX"):
        open_image(misread / "z-as-frames.tif")
    assert open_image(misread / "z-as-frames.tif", axes="ZYX").shape == (5, 64, 64)


def test_a_thumbnail_is_no_scene(mosaic, path):
    with tifffile.TiffWriter(path) as tif:
        tif.write(mosaic.cells, metadata=None)
        tif.write(np.zeros((7, 7, 3), np.uint8), subfiletype=1, metadata=None)
    assert np.array_equal(open_image(path).read(), mosaic.cells)


@pytest.mark.parametrize(
    ("size", "words"),
    [
        ("1000,0.5,0.5", "z to x is 2000"),
        ("1e-9,0.5,0.5", "z to x is 2e-09"),
        ("1,500,0.5", "y to x is 1000"),
    ],
)
def test_an_absurd_ratio_of_voxel_sizes_is_refused(cli, mosaic, path, size, words):
    write_ome_tiff(path, mosaic.image[0], "ZYX", mosaic.voxel_size)
    run = cli("segment", path, "--nucleus", 0, "--voxel-size", size, "--out", path.parent / "out")
    assert run.exit_code == 2
    assert words in run.stderr
    assert open_image(mosaic.image[0, 0], voxel_size="1000,0.5,0.5").spacing[1:] == (0.5, 0.5)

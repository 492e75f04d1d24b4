import shutil
import tracemalloc

import numpy as np
import pytest
import tifffile

from cellweave import InputError, info, open_image
from cellweave.io.readers.formats import list_contents


def header(*images, uuid=""):
    root = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{uuid}">'
    return f"<?xml version='1.0'?>{root}{''.join(images)}</OME>"


def image(name, data, size=(1, 1, 5, 12, 16), pixel=0.5):
    sizes = " ".join(f'Size{axis}="{length}"' for axis, length in zip("TCZYX", size, strict=True))
    return (
        f'<Image Name="{name}"><Pixels DimensionOrder="XYZCT" Type="uint16" {sizes} PhysicalSizeX="{pixel}">'
        f"{data}</Pixels></Image>"
    )


def link(file, where='PlaneCount="5"'):
    return f'<TiffData {where}><UUID FileName="{file}">urn:uuid:{file}</UUID></TiffData>'


def write(path, planes, xml, **options):
    tifffile.imwrite(path, planes, description=xml, metadata=None, **options)


def test_any_file_of_a_companion_set_opens_the_image(misread, whole):
    folder = misread / "ome-companion"
    files = sorted(folder.iterdir())
    expected = [tifffile.imread(file, is_ome=False) for file in files[:5]]
    for path in (folder, *files):
        stack = open_image(path)
        assert np.array_equal(whole(stack)[0, 0], expected)
        assert stack.source.files == list_contents(path).files == tuple(file.resolve() for file in files)


@pytest.mark.parametrize("lost", ["multifile.companion.ome", "multifile-Z5.ome.tiff"])
def test_a_lost_file_is_named(misread, tmp_path, lost):
    shutil.copytree(misread / "ome-companion", tmp_path / "set", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(InputError, match=lost):
        open_image(tmp_path / "set/multifile-Z1.ome.tiff")


def test_a_file_that_its_companion_does_not_list_is_read_alone_if_asked(misread, tmp_path):
    shutil.copytree(misread / "ome-companion", tmp_path / "set", copy_function=shutil.copyfile)
    (tmp_path / "set").chmod(0o755)
    path = shutil.copyfile(tmp_path / "set/multifile-Z2.ome.tiff", tmp_path / "set/edited.ome.tiff")
    with pytest.raises(InputError, match=r"does not list it.*`axes`"):
        open_image(path)
    assert open_image(path, axes="YX").shape == (1, 24, 18)


@pytest.mark.parametrize("name", ["", "acq_p000.ome.tiff", "acq_p002.ome.tiff"])
def test_each_position_has_the_pixels_of_its_own_file(misread, whole, name):
    path = misread / "file-per-position" / name
    assert (list_contents(path).scenes, len(list_contents(path).files)) == (("A", "B", "C"), 3)
    for number, (scene, value) in enumerate({"A": 100, "B": 200, "C": 300}.items()):
        stack = open_image(path, scene=scene)
        assert (whole(stack) == value).all()
        assert [file.name for file in stack.source.files] == [f"acq_p00{number}.ome.tiff"]


def test_a_position_copied_alone_has_its_own_metadata(misread):
    found = info(misread / "position-alone/exp_p1.ome.tif")
    assert (found["voxel_size_um"], found["channels"]) == ([0.8, 0.2, 0.2], ["zoom-0", "zoom-1"])
    assert "1 image more" in found["notes"][0]


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (16, 16)}, {"byteorder": ">"}])
def test_a_file_per_stack_with_the_header_in_the_first(movie, whole, tmp_path, options):
    places = list(np.ndindex(3, 2))
    data = "".join(link(f"t{t}c{c}.tif", f'FirstT="{t}" FirstC="{c}"') for t, c in places)
    for t, c in places:
        body = '<BinaryOnly MetadataFile="t0c0.tif"/>' if t or c else image("a", data, movie.shape)
        write(tmp_path / f"t{t}c{c}.tif", movie[t, c], header(body, uuid=f"urn:uuid:t{t}c{c}.tif"), **options)
    assert np.array_equal(whole(open_image(tmp_path / "t2c1.tif")), movie)
    assert np.array_equal(whole(open_image(tmp_path)), movie)
    tifffile.imwrite(tmp_path / "unrelated.tif", movie[0, 0])
    with pytest.raises(InputError, match=r"holds 2 images.*unrelated"):
        open_image(tmp_path)
    cut = tmp_path / "t1c0.tif"
    cut.write_bytes(cut.read_bytes()[:900])
    with pytest.raises(InputError, match="damaged"):
        whole(open_image(tmp_path / "t0c0.tif"))


@pytest.mark.parametrize("uuid", ["", "urn:uuid:old.tif"])
def test_a_renamed_file_does_not_read_the_one_that_took_its_name(movie, tmp_path, uuid):
    for c, name in enumerate(["new.tif", "old.tif"]):
        write(tmp_path / name, movie[0, c], header(image("a", link("old.tif")), uuid=uuid))
    assert np.array_equal(open_image(tmp_path / "new.tif").read(), movie[0, 0])


def test_an_image_without_pixels_lends_no_metadata(movie, tmp_path):
    xml = header(image("map", "<MetadataOnly/>", pixel=9), image("cells", '<TiffData PlaneCount="5"/>'))
    write(tmp_path / "a.tif", movie[0, 0], xml)
    assert open_image(tmp_path / "a.tif").voxel_size[2] == 0.5


def test_a_header_of_another_size_is_not_used(movie, tmp_path):
    write(tmp_path / "crop.tif", movie[0, 0, :, :8], header(image("a", "<TiffData/>")))
    found = info(tmp_path / "crop.tif")
    assert (found["shape"], found["voxel_size_um"]) == ([5, 8, 16], [None] * 3)
    assert "does not fit" in found["notes"][0]


@pytest.mark.parametrize("data", ["", "<TiffData/>", link("b.tif", 'PlaneCount="1000000"') + link("a.tif")])
@pytest.mark.parametrize(
    "size", [(1, 1, 10**6, 1000, 1000), (100, 10, 1000, 1000, 1000), (1, 1, *[10**4] * 3)]
)
def test_a_header_of_a_trillion_voxels_is_refused_at_once(tmp_path, data, size):
    for name in ("a.tif", "b.tif"):
        write(tmp_path / name, np.zeros((1000, 1000), np.uint8), header(image("a", data, size)))
    tracemalloc.start()
    with pytest.raises(InputError, match="header claims"):
        info(tmp_path / "a.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6

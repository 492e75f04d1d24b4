"""Zeiss, Leica and Nikon files of the less common kinds."""

import struct
from pathlib import Path

import czifile
import imagecodecs
import numpy as np
import pytest
import tifffile

from cellweave import InputError, info, open_image

CZI = Path(__file__).parents[1] / "czi"


def test_lsm_has_a_size_and_no_thumbnail_scene(misread, whole):
    stack = open_image(misread / "stack.lsm")
    assert (stack.voxel_size, stack.source.scenes) == ((1, 0.2, 0.2), ())
    assert np.array_equal(whole(stack)[0], tifffile.imread(misread / "stack.lsm").swapaxes(0, 1))


def test_lsm_positions_are_scenes(movie, whole, tmp_path):
    movie = np.concatenate([movie, movie[:, :1] + 1], axis=1)  # Zeiss tags two channels in a way of its own
    record = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    record["MagicNumber"], record["StructureSize"] = 0x0400494C, record.nbytes
    for axis, length in zip(["P", "Channels", *"ZYX"], movie.shape, strict=True):
        record[f"Dimension{axis}"] = length
    options = {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.lsm") as tif:
        for p, z in np.ndindex(3, 5):
            tif.write(movie[p, :, z], extratags=[(34412, 1, record.nbytes, record.tobytes())], **options)
            tif.write(movie[p, :, z, :4, :4], subfiletype=1, **options)
    assert info(tmp_path / "a.lsm")["scenes"] == ["P0", "P1", "P2"]
    assert np.array_equal(whole(open_image(tmp_path / "a.lsm", scene=2)), movie[2:])


def test_airyscan_subblocks_are_stretched_as_czifile_does(misread, whole):
    expected = czifile.imread(misread / "subsampled.czi")
    assert np.array_equal(whole(open_image(misread / "subsampled.czi", scene=0))[0], expected)


@pytest.mark.parametrize("compression", ["plain", "zstd0", "zstd1", "hilo"])
def test_czi_mosaics_and_scenes(movie, whole, compression):
    stack = open_image(CZI / f"mosaic-{compression}.czi", scene=1)
    assert (stack.channels, stack.voxel_size) == (("DAPI", "CD45"), (1, 0.5, 0.25))
    assert np.array_equal(whole(stack)[0], movie[1, :, :3])


@pytest.mark.parametrize("case", ["gap", "stopped", "flat-channel"])
def test_absent_czi_planes_are_not_zeros(movie, whole, case):
    if case == "gap":
        with pytest.raises(InputError, match=r"no plane for time point 0, .* slice 2"):
            open_image(CZI / f"{case}.czi")
    else:
        stack = open_image(CZI / f"{case}.czi")
        assert np.array_equal(whole(stack), movie[:2] if case == "stopped" else movie[:, 1:])
        assert stack.notes


def write_lif(path, array, axes):
    steps = {"X": 0.25e-6, "Y": 0.5e-6, "Z": -2e-6, "T": 1}
    array = np.ascontiguousarray(array)
    strides = dict(zip(axes, array.strides, strict=True))
    channels = "".join(
        '<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" '
        f'Max="65535" Unit="" LUTName="{name}" IsLUTInverted="0" BytesInc="{c * strides["C"]}" BitInc="0"/>'
        for c, name in enumerate(["Green", "Red"])
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{"XYZT".index(axis) + 1}" NumberOfElements="{length}" Origin="0" '
        f'Length="{steps[axis] * (length - 1)}" Unit="m" BytesInc="{strides[axis]}" BitInc="0"/>'
        for axis, length in zip(axes, array.shape, strict=True)
        if axis != "C"
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children><Element Name="scan">'
        f"<Data><Image><ImageDescription><Channels>{channels}</Channels>"
        f"<Dimensions>{dimensions}</Dimensions>"
        f'</ImageDescription></Image></Data><Memory Size="{array.nbytes}" MemoryBlockID="M"/></Element>'
        "</Children></Element></LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    path.write_bytes(
        head + struct.pack("<IIBQBI", 0x70, 16, 0x2A, array.nbytes, 0x2A, 1) + b"M\0" + array.tobytes()
    )


@pytest.mark.parametrize("axes", ["TYCZX", "TCYZX", "TYZCX"])
def test_leica_xzy_scans(movie, whole, tmp_path, axes):
    write_lif(tmp_path / "a.lif", movie.transpose(list(map("TCZYX".index, axes))), axes)
    stack = open_image(tmp_path / "a.lif")
    assert stack.voxel_size == (2, 0.5, 0.25)
    assert np.array_equal(whole(stack), movie)


def test_a_leica_xz_scan_is_a_plane_with_rows_along_z(movie, whole, tmp_path):
    write_lif(tmp_path / "a.lif", movie[:, :, :, 0], "TCZX")
    stack = open_image(tmp_path / "a.lif")
    assert stack.voxel_size == (None, 2, 0.25)
    assert np.array_equal(whole(stack)[:, :, 0], movie[:, :, :, 0])
    assert "XZ scan" in stack.describe()


def write_legacy_nd2(path, movie, frames):
    """JPEG 2000 boxes, with XML for the metadata and a map of them all at the end."""

    def xml(**values):
        def element(key, value):
            if isinstance(value, dict):
                return f"<{key}>{''.join(element(*item) for item in value.items())}</{key}>"
            kind = {int: "lx_int32", float: "double", bool: "bool", str: "CLxStringW"}[type(value)]
            return f'<{key} runtype="{kind}" value="{str(value).lower() if kind == "bool" else value}"/>'

        return f'<?xml version="1.0"?>{element("variant", values)}'.encode()

    planes = {
        f"_{c:02}": {"OpticalConfigName": name, "Color": 255, "CompCount": 1} for c, name in enumerate("AB")
    }
    about = xml(Calibration=0.3, Calibrated=True, PicturePlanes={"Count": 2, "CompCount": 2, "Plane": planes})
    period = {"Count": 3, "Start": 0, "Period": 1, "Duration": 3}
    stack = {"Count": 5, "ZHome": 0, "ZStep": 1.5, "ZLow": 0, "ZHigh": 6}
    loops = xml(
        LoopNo00={"Type": 8, "LoopPars": {"Period": {"_00": period}}}, LoopNo01={"Type": 4, "LoopPars": stack}
    )
    boxes = [(b"jP  ", b"\r\n\x87\n"), (b"jp2h", struct.pack(">I4siihBB", 22, b"ihdr", 12, 16, 1, 15, 7))]
    for t, z in list(np.ndindex(3, 5))[:frames]:
        boxes += [(b"LUNK", imagecodecs.jpeg2k_encode(plane, level=0)) for plane in movie[t, :, z]]
        boxes += [(b"VCAL", xml()), (b"VIMD", about)]
    body, index = b"", b""
    for kind, data in [*boxes, (b"AIM1", loops)]:
        index += struct.pack("<4s4sI4x", kind, kind, len(body))
        body += struct.pack(">I4s", len(data) + 8, kind) + data
    index = struct.pack(">I", len(boxes) + 1) + index
    path.write_bytes(
        body + index + struct.pack("<32sQ", b"LABORATORY IMAGING ND BOX MAP 00", len(index) + 40)
    )


@pytest.mark.parametrize(("frames", "times"), [(15, 3), (12, 2)])
def test_legacy_nd2_whole_or_stopped(movie, whole, tmp_path, frames, times):
    write_legacy_nd2(tmp_path / "a.nd2", movie, frames)
    stack = open_image(tmp_path / "a.nd2")
    assert (stack.voxel_size, stack.channels, bool(stack.notes)) == ((1.5, 0.3, 0.3), ("A", "B"), times < 3)
    assert np.array_equal(whole(stack), movie[:times])

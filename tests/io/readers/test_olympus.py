import io
import struct

import numpy as np
import pytest
import tifffile

from cellweave import InputError, open_image

SETTINGS = """[ProfileSaveInfo]
Name="FileSave"
Version="1.0"
[Axis 2 Parameters Common]
AxisCode="C"
MaxSize=2
[Axis 3 Parameters Common]
AxisCode="Z"
Interval=1500.0
MaxSize=5
PixUnit="nm"
[Axis 4 Parameters Common]
AxisCode="T"
MaxSize=3
[Channel 1 Parameters]
CH Name="CH1"
DyeName="DAPI"
[Channel 2 Parameters]
CH Name="CH3"
DyeName="(null)"
[Reference Image Parameter]
HeightConvertValue=0,414.0
HeightUnit="um"
WidthConvertValue=0.207
WidthUnit="um"
"""


def utf16(text):
    return ("\ufeff" + text).encode("utf-16-le")


def oif_planes(movie):
    planes = {f"s_C{c + 1:03}Z{z + 1:03}T{t + 1:03}.tif": movie[t, c, z] for t, c, z in np.ndindex(3, 2, 5)}
    for name, plane in (planes | {"s_C001-R001.tif": movie[0, 0, 0, :4]}).items():
        tifffile.imwrite(content := io.BytesIO(), plane)
        yield name, content.getvalue()


def write_compound_file(path, streams):
    """A version 4 compound document with a sector for each stream, and no mini stream."""
    end, free, count = 0xFFFFFFFE, 0xFFFFFFFF, len(streams)

    def entry(name, kind, sibling, child, sector, size):
        fields = name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, free, sibling, child, sector, size
        return struct.pack("<64sHBBIII36xIQ", *fields)

    directory = entry("Root Entry", 5, free, 1, end, 0)
    for i, (name, data) in enumerate(streams.items(), 1):
        directory += entry(name, 2, i + 1 if i < count else free, free, 2 + i, len(data))
    header = struct.pack("<16x5H6x9I", 0x3E, 4, 0xFFFE, 12, 6, 2, 1, 1, 0, 0, end, 0, end, 0)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + header + struct.pack("<109I", 0, *[free] * 108)
    table = struct.pack("<1024I", 0xFFFFFFFD, 2, *[end] * 1022)
    sectors = [header, table, directory[:4096], directory[4096:], *streams.values()]
    path.write_bytes(b"".join(sector.ljust(4096, b"\0") for sector in sectors))


def check(stack, whole, movie):
    assert (stack.voxel_size, stack.channels) == ((1.5, 0.414, 0.207), ("DAPI", "CH3"))
    assert np.array_equal(whole(stack), movie)


def test_oif(movie, whole, tmp_path):
    path, folder = tmp_path / "cell [2].oif", tmp_path / "cell [2].oif.files"
    path.write_bytes(utf16(SETTINGS))
    with pytest.raises(InputError, match=r"folder cell \[2\]\.oif\.files"):
        open_image(path)
    folder.mkdir()
    for name, content in oif_planes(movie):
        (folder / name).write_bytes(content)
    check(open_image(path), whole, movie)
    assert set(open_image(path).source.files) == {path, *folder.iterdir()}
    (folder / "s_C002Z005T001.tif").unlink()
    with pytest.raises(InputError, match="time point 1, channel CH3, slice 5"):
        open_image(path)


def test_oib(movie, whole, tmp_path):
    files = {"cell.oif": utf16(SETTINGS)} | {f"Storage00001/{name}": data for name, data in oif_planes(movie)}
    listing = "".join(f"Stream{i:05}={name}\n" for i, name in enumerate(files))
    streams = {f"Stream{i:05}": data for i, data in enumerate(files.values())}
    streams["OibInfo.txt"] = utf16(f"[OibSaveInfo]\nMainFileName=Stream00000\n{listing}")
    write_compound_file(tmp_path / "cell.oib", streams)
    check(open_image(tmp_path / "cell.oib"), whole, movie)


def write_oir(path, movie, times):
    """Blocks of metadata (0), frame properties (1), identifiers (3) and pixels (4), and then their index."""
    about = (
        '<?xml version="1.0"?><lsmimage:image xmlns:lsmimage="x"><length><x>0.207</x><y>0.414</y></length>'
        '<channel id="ff" order="1"><name>DAPI</name></channel>'
        '<channel id="aa" order="2"><name>CH3</name></channel>'
        '<axis enable="true"><axis>ZSTACK</axis><step>1.5</step><maxSize>5</maxSize></axis></lsmimage:image>'
    )
    frame = '<?xml version="1.0"?><frame><width>16</width><height>12</height><depth>2</depth></frame>'
    blocks = [(0, about.encode()), (1, frame.encode())]
    for t, c, z, half in np.ndindex(3, 2, 5, 2):
        if t in times:
            name = f"z{z + 1:03}t{t + 1:03}_0_1_{['ff', 'aa'][c]}_{half}".encode()
            blocks.append((3, struct.pack("<III", 0, 0, len(name)) + name))
            blocks.append((4, movie[t, c, z, 6 * half : 6 * half + 6].tobytes()))
    body, index = b"", b"\xff" * 4
    for kind, data in blocks:
        index += struct.pack("<Q", 96 + len(body))
        body += struct.pack("<II", len(data), kind) + data
    head = struct.pack("<32sQQ48x", b"OLYMPUSRAWFORMAT", 96 + len(body) + len(index), 96 + len(body))
    path.write_bytes(head + body + index)


def test_oir_with_a_continuation_file(movie, whole, tmp_path):
    write_oir(tmp_path / "cell.oir", movie, [0, 1])
    write_oir(tmp_path / "cell_00001", movie, [2])
    check(open_image(tmp_path / "cell.oir"), whole, movie)
    assert len(open_image(tmp_path / "cell.oir").source.files) == 2

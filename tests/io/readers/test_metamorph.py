import struct

import numpy as np
import pytest
import tifffile

from cellweave import InputError, open_image
from cellweave.io.readers.formats import list_contents


def write_metaseries(path, volume, state="on"):
    with tifffile.TiffWriter(path) as tif:
        for z, plane in enumerate(volume):
            properties = [
                ("spatial-calibration-state", "bool", state),
                ("spatial-calibration-x", "float", 0.11),
                ("spatial-calibration-y", "float", 0.11),
                ("spatial-calibration-units", "string", "um"),
                ("z-position", "float", 80 - 0.75 * z),
            ]
            text = "".join('<prop id="{}" type="{}" value="{}"/>'.format(*row) for row in properties)
            description = f"<MetaData><PlaneInfo>{text}</PlaneInfo></MetaData>"
            tif.write(plane, description=description, software="MetaSeries", metadata=None)


def write_stk(path, volume):
    """One directory, with the planes one after another and the calibration in MetaMorph's UIC tags."""
    planes, rows, columns = volume.shape
    data = 8 + 2 + 10 * 12 + 4
    values = data + volume.nbytes
    calibration = struct.pack("<3I", 11, 100, 3) + b"um\0\0"
    uic1 = struct.pack("<8I", 3, 1, 4, values, 5, values, 6, values + 8)
    uic2 = struct.pack("<6I", 3, 4, 2460000, 0, 2460000, 0) * planes
    plain = {256: columns, 257: rows, 258: 16, 259: 1, 262: 1, 273: data, 278: rows, 279: volume[0].nbytes}
    tags = [(code, 4, 1, value) for code, value in plain.items()]
    tags += [(33628, 4, 4, values + 16), (33629, 5, planes, values + 48)]
    directory = struct.pack("<H", 10) + b"".join(struct.pack("<HHII", *tag) for tag in tags) + bytes(4)
    path.write_bytes(b"II*\0\x08\0\0\0" + directory + volume.tobytes() + calibration + uic1 + uic2)


@pytest.mark.parametrize("write", [write_metaseries, write_stk])
def test_one_stack(movie, whole, tmp_path, write):
    write(tmp_path / "a.stk", movie[0, 0])
    stack = open_image(tmp_path / "a.stk")
    assert (stack.axes, stack.voxel_size, stack.notes) == ("ZYX", (0.75, 0.11, 0.11), ())
    assert np.array_equal(whole(stack), movie[:1, :1])


def test_a_calibration_that_is_off_is_not_used(movie, tmp_path):
    write_metaseries(tmp_path / "a.tif", movie[0, 0], state="off")
    assert open_image(tmp_path / "a.tif").voxel_size == (0.75, None, None)


@pytest.mark.parametrize(("write", "ending"), [(write_metaseries, "TIF"), (write_stk, "stk")])
def test_an_nd_file_gathers_its_stacks(movie, whole, tmp_path, write, ending):
    waves = ["CSU 488", "CSU_561", "Trans"]
    lines = ['"NDInfoFile", Version 2.0', '"DoTimelapse", TRUE', '"NTimePoints", 3', '"DoStage", TRUE']
    lines += [
        '"NStagePositions", 2',
        '"Stage1", "wt"',
        '"Stage2", "ko"',
        '"DoWave", TRUE',
        '"NWavelengths", 3',
    ]
    for w, name in enumerate(waves, 1):
        lines += [f'"WaveName{w}", "{name}"', f'"WaveDoZ{w}", {str(w < 3).upper()}']
    lines += ['"DoZSeries", TRUE', '"NZSteps", 5', '"ZStepSize", 0,8', '"WaveInFileName", TRUE', '"EndFile"']
    (tmp_path / "exp1.nd").write_text("\r\n".join(lines))
    for t, c, s in np.ndindex(3, 3, 2):
        volume = movie[t, c] + s if c < 2 else movie[t, 0, :1]
        write(tmp_path / f"exp1_w{c + 1}{waves[c]}_s{s + 1}_t{t + 1}.{ending}", volume)
    tifffile.imwrite(tmp_path / "exp1_w1CSU 488_thumb_s1_t1.tif", movie[0, 0, 0, :4])
    for path in (tmp_path, tmp_path / "exp1.nd"):
        stack = open_image(path, scene="ko")
        assert (stack.channels, stack.voxel_size) == (("CSU 488", "CSU_561"), (0.8, 0.11, 0.11))
        assert np.array_equal(whole(stack), movie + 1)
        assert "Trans has one plane" in stack.describe()
        assert len(list_contents(path).files) == 20
    (tmp_path / f"exp1_w2CSU_561_s2_t2.{ending}").unlink()
    with pytest.raises(InputError, match="time point 2, channel CSU_561"):
        open_image(tmp_path / "exp1.nd", scene="ko")
    assert np.array_equal(whole(open_image(tmp_path / "exp1.nd", scene="wt")), movie)

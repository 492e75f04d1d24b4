import zipfile

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite
from skimage.measure import points_in_poly

from cellweave import InputError
from cellweave.io.sheets.outlines import fill_polygons, read_drawings

SHAPE, CORNERS = (12, 20), [[3, 2], [9, 2], [9, 7], [3, 7]]
INSIDE = np.pad(np.ones((5, 6), bool), ((2, 5), (3, 11)))


def fill(path, shape=SHAPE):
    (drawing,) = read_drawings(path)
    return drawing.fill(shape)


@given(st.integers(0, 10**6))
def test_a_pixel_is_inside_if_its_centre_is(seed):
    ring = np.random.default_rng(seed).uniform(-5, 25, (7, 2))
    centres = np.indices(SHAPE)[::-1].reshape(2, -1).T + 0.5
    np.testing.assert_array_equal(fill_polygons([ring], SHAPE).ravel(), points_in_poly(centres, ring))


def test_every_kind_of_file_gives_the_same_pixels(tmp_path):
    polygon = ImagejRoi.frompoints(CORNERS, name="my_cell_XZ")
    polygon.tofile(tmp_path / "my_cell_xz.roi")
    ImagejRoi(roitype=ROI_TYPE.RECT, left=3, top=2, right=9, bottom=7).tofile(tmp_path / "my_cell-XZ.roi")
    roiwrite(tmp_path / "RoiSet.zip", [polygon])
    tifffile.imwrite(tmp_path / "Mask of my_cell_xz.tif", INSIDE * np.uint8(255))
    grey = np.arange(240, dtype=np.uint8).reshape(SHAPE)
    tifffile.imwrite(tmp_path / "my_cell_xz.tif", grey, imagej=True, metadata={"ROI": polygon.tobytes()})
    Image.fromarray(INSIDE).convert("RGBA").save(tmp_path / "my_cell_xz_mask.png")
    for path in tmp_path.iterdir():
        (drawing,) = read_drawings(path)
        assert (drawing.stack, drawing.view) == ("my_cell", "xz")
        np.testing.assert_array_equal(drawing.fill(SHAPE), INSIDE)


@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("a.tif", INSIDE, "does not say which stack and view"),
        ("a_xy.tif", INSIDE.repeat(3, 0), "without resizing"),
        ("a_xy.tif", ~INSIDE, "0 outside the cell"),
        ("a_xy.tif", INSIDE.cumsum(1), "not a mask"),
        ("a_xy.roi", INSIDE, "damaged"),
    ],
)
def test_wrong_files_are_refused(tmp_path, name, pixels, message):
    tifffile.imwrite(tmp_path / name, pixels.astype(np.uint8))
    with pytest.raises(InputError, match=message):
        fill(tmp_path / name)


def test_rois_that_imagej_saved(shared, tmp_path):
    def saved(name):
        (tmp_path / "a_xy.roi").write_bytes((shared / "data/formats/imagej-roi" / f"{name}.roi").read_bytes())
        return fill(tmp_path / "a_xy.roi", (128, 200)), ImagejRoi.fromfile(tmp_path / "a_xy.roi")

    for name, share in [("rectangle", 1), ("oval", np.pi / 4)]:
        inside, roi = saved(name)
        assert inside.sum() == pytest.approx(share * (roi.right - roi.left) * (roi.bottom - roi.top), rel=0.1)
    frame, roi = saved("composite-rect-in-rect")
    assert frame[roi.top, roi.left]
    assert not frame[(roi.top + roi.bottom) // 2, (roi.left + roi.right) // 2]
    with pytest.raises(InputError, match="not an area"):
        saved("polyline")


def test_rois_that_were_renamed_and_zipped_on_a_mac(tmp_path):
    roi = ImagejRoi.frompoints([[1, 1], [4, 1], [4, 3], [1, 3]], name="0002-0002")
    with zipfile.ZipFile(tmp_path / "Archive.ZIP", "w") as archive:
        archive.writestr("Zoë/", b"")
        archive.writestr("Zoë/cell 1_XY.roi", roi.tobytes())
        archive.writestr("__MACOSX/Zoë/._cell 1_XY.roi", b"\0\5\x16\7")
    [drawing] = read_drawings(tmp_path / "Archive.ZIP")
    assert (drawing.stack, drawing.view, drawing.fill((5, 5)).sum()) == ("cell 1", "xy", 6)

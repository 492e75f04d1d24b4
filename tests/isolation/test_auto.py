import numpy as np
import pytest
from scipy import ndimage

import cellweave
from cellweave.isolation.auto import find_cell
from cellweave.simulate.single_cell import FAULTS, KINDS, single_cell, widefield
from cellweave.study.statistics import dice

Z, Y, X = np.indices((16, 96, 96))


def ellipsoid(y, x, semi_axes):
    return (
        sum((offset / radius) ** 2 for offset, radius in zip((Z - 8, Y - y, X - x), semi_axes, strict=True))
        <= 1
    )


def imaged(dye):
    noise = np.random.default_rng(0).normal(10, 3, Z.shape)
    return (ndimage.gaussian_filter(dye.astype(float), (0.5, 0.8, 0.8)) + noise).astype(np.float32)


CELL, SMALL = ellipsoid(48, 48, (5, 18, 26)), ellipsoid(48, 48, (4, 9, 11))
NUCLEUS, LAMELLA = ellipsoid(48, 48, (2, 5, 6)), ellipsoid(48, 48, (1.5, 32, 40))
CASES = {
    "bright nucleus": (imaged(40 * CELL + 120 * NUCLEUS), CELL),
    "dim lamella": (imaged(np.maximum(150 * SMALL, 30 * LAMELLA)), SMALL | LAMELLA),
    "hollow": (imaged(100 * (CELL & ~ndimage.binary_erosion(CELL))), CELL),
    "hot pixels": (imaged(60 * CELL) + 60_000 * ((Z + 7 * Y + 31 * X) % 997 == 0), CELL),
    "bright coverslip": (imaged(80 * CELL + 50 * (Z == 3)), CELL),
    "fills the field": (imaged(80 * ellipsoid(48, 48, (12, 44, 45))), ellipsoid(48, 48, (12, 44, 45))),
    "no noise": (CELL.astype(np.uint8), CELL),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_keeps_the_cell_despite_each_fault(fault):
    rng = np.random.default_rng(3)
    for kind in KINDS:
        cell = single_cell(kind, [fault], rng, (20, 112, 112))
        found = find_cell(cell.actin, cell.nucleus)
        assert dice(found.mask.array(), cell.truth) > 0.8
        assert "at_edge" in found.flags or fault != "at the edge"


@pytest.mark.parametrize("case", CASES)
def test_uneven_stains_and_artefacts(case):
    image, truth = CASES[case]
    found = find_cell(image)
    assert dice(found.mask.array(), truth) > 0.9
    assert not found.flags


def test_the_nucleus_tells_the_cell_from_larger_central_debris():
    cell = ellipsoid(16, 18, (3, 8, 9))
    image = imaged(80 * cell + 120 * ellipsoid(55, 55, (5, 15, 16)))
    alone, guided = find_cell(image), find_cell(image, imaged(90 * ellipsoid(16, 18, (2, 4, 4))))
    assert alone.flags == ("rival_object",)
    assert dice(guided.mask.array(), cell) > 0.9
    assert not guided.flags
    assert guided.confidence > alone.confidence


def test_touching_debris_is_cut_off_given_a_nucleus():
    found = find_cell(imaged(90 * (SMALL | ellipsoid(48, 71, (5, 13, 13)))), imaged(90 * NUCLEUS))
    assert dice(found.mask.array(), SMALL) > 0.9


def test_doubts():
    assert "no_nucleus" in find_cell(imaged(80 * CELL), imaged(0 * CELL)).flags
    assert "two_bodies" in find_cell(imaged(90 * (SMALL | ellipsoid(48, 70, (5, 12, 13))))).flags
    haze = 200 / (1 + np.hypot(2 * (Z - 8), np.hypot(Y - 48, X - 48)) / 4)
    assert "vague_outline" in find_cell(imaged(haze)).flags
    assert "faint" in find_cell(imaged(1.0 * CELL)).flags


@pytest.mark.parametrize("image", [imaged(0 * X), imaged(X), np.full((3, 9, 9), 7), np.ones((1, 1, 1))])
def test_background_alone_has_no_cell(image):
    assert find_cell(image).voxels == 0


@pytest.mark.parametrize(
    ("path", "voxels"),
    [
        ("single-object/nucleus_confocal_widefield.image.ome.tif", 9_000),
        ("formats/imagej-hyperstack/xyz_8bit__nucleus.tif", 76_000),
    ],
)
def test_real_nuclei_come_out_solid(shared, path, voxels):
    result = cellweave.isolate(shared / "data" / path, channel=0)
    middle = result.cells[round(result.table["z"][0])] > 0
    assert result.table["voxels"][0] == pytest.approx(voxels, rel=0.15)
    assert ndimage.binary_fill_holes(middle).sum() < 1.01 * middle.sum()
    assert not result.run["details"][0]["doubts"]


def with_offset(dye):
    return np.rint(imaged(dye) + 100).astype(np.uint16)


@pytest.mark.parametrize("recipe", ["auto", "A12"])
@pytest.mark.parametrize("padding", [(0, 20, 20), (3, 0, 0), (1, 2, 70)])
def test_padding_changes_nothing(recipe, padding):
    image, widths = with_offset(80 * CELL), [(width, width) for width in padding]
    plain, padded = (
        cellweave.isolate(volume, axes="ZYX", recipe=recipe) for volume in (image, np.pad(image, widths))
    )
    assert dice(plain.cells > 0, CELL) > 0.75
    np.testing.assert_array_equal(padded.cells, np.pad(plain.cells, widths))
    assert padded.run["details"][0]["doubts"] == plain.run["details"][0]["doubts"]


@pytest.mark.parametrize(
    "blank",
    [np.hypot(Y - 48, X - 48) > 40, X < Z, Z == 8, (Y < 15) & (X < 30), (Z + 7 * Y + 31 * X) % 499 == 0],
    ids=["masked", "drift", "lost plane", "corner", "dead pixels"],
)
def test_regions_without_data_change_little(blank):
    stains = np.stack([with_offset(80 * CELL + 0.3 * X), with_offset(90 * NUCLEUS)])
    result = cellweave.isolate(stains * ~blank, axes="CZYX", channel=0, nucleus=1)
    assert dice(result.cells > 0, CELL) > 0.95
    assert dice(result.nuclei > 0, NUCLEUS) > 0.8
    assert not result.run["details"][0]["doubts"]


@pytest.mark.parametrize("blank", [X > 60, X + Y > 110])
def test_a_cell_that_reaches_a_region_without_data_is_at_the_edge(blank):
    assert cellweave.isolate(with_offset(80 * CELL) * ~blank, axes="ZYX").table["at_edge"].tolist() == [True]


def test_a_nucleus_that_the_stain_leaves_dark_is_part_of_its_cell():
    cell, nucleus = ellipsoid(48, 48, (5, 14, 24)), ellipsoid(41, 48, (5, 9, 11))  # it bulges out
    stains = np.stack([imaged(90 * (cell & ~nucleus)), imaged(90 * nucleus)])
    result = cellweave.isolate(stains, axes="CZYX", channel=0, nucleus=1, voxel_size=(1, 1, 1))
    assert dice(result.cells > 0, cell | nucleus) > 0.95
    assert result.table["nucleus_volume_um3"][0] == pytest.approx(nucleus.sum(), rel=0.1)
    assert not result.run["details"][0]["doubts"]


def test_two_nuclei_are_flagged_and_a_neighbour_at_the_edge_is_cut_off():
    pair = ellipsoid(48, 38, (2, 5, 5)) | ellipsoid(48, 58, (2, 5, 5))
    found = find_cell(imaged(80 * CELL), imaged(90 * pair))
    assert found.flags == ("several_nuclei",)
    assert dice(found.nucleus.array(), pair) > 0.8
    neighbour = ellipsoid(48, 90, (5, 18, 26))
    found = find_cell(imaged(80 * (CELL | neighbour)), imaged(90 * (NUCLEUS | ellipsoid(48, 92, (2, 5, 6)))))
    assert dice(found.mask.array(), CELL) > 0.9
    assert dice(found.nucleus.array(), NUCLEUS) > 0.8


@pytest.mark.parametrize(("spread", "photons"), [(0.3, 1000), (1, 1000), (2.2, 300)])
def test_a_widefield_ball_is_near_its_volume_or_flagged(spread, photons):
    ball = np.pad(ellipsoid(48, 48, (7, 10, 10)), [(12, 12), (0, 0), (0, 0)])
    found = find_cell(np.random.default_rng(0).poisson(100 + photons * widefield(ball, spread)))
    assert "out_of_focus" in found.flags or found.voxels == pytest.approx(ball.sum(), rel=0.25)


def test_a_real_widefield_nucleus_is_flagged(shared):
    result = cellweave.isolate(
        shared / "data/single-object/nucleus_confocal_widefield.image.ome.tif", channel=1
    )
    assert result.table["out_of_focus"].tolist() == [True]


def test_a_real_cell_holds_its_dark_nucleus(shared):
    path = shared / "data/single-object/cell_nucleus_cytoplasm.tif"
    result = cellweave.isolate(path, axes="ZCYX", channel=1, nucleus=0, voxel_size=(1, 1, 1))
    (row,) = result.table.itertuples()
    assert result.nuclei[22:33, 18:29, 30:41].all() and result.cells[result.nuclei > 0].all()
    assert 0.4 < row.nucleus_volume_um3 / row.volume_um3 < 0.7
    assert (
        ndimage.label(ndimage.binary_erosion(result.nuclei, iterations=5))[1] == 1
    )  # not its neighbour's too

"""Images on which a wrong contrast or a wrong scale once lost everything."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import cellweave
from cellweave.composition.seeding import one_cell_per_nucleus
from cellweave.models.contrast import contrast_range
from cellweave.objects import Objects
from cellweave.quality.reference import accuracy
from cellweave.simulate.bodies import Bodies, grow_bodies

RIM = ((0, 0), (4, 4), (4, 4))


def camera(labels, brightness=400):
    light = ndimage.gaussian_filter((labels > 0) * 1.0, 0.8) * brightness + 40
    return (np.random.default_rng(0).poisson(light) + 1700).astype(np.uint16)


def nuclei(image, spacing=(1, 1, 1), **options):
    return cellweave.segment(image, nucleus=0, voxel_size=spacing, **options).nuclei


def balls(shape, centres, radii):
    labels, points = np.zeros(shape, np.uint16), np.ogrid[tuple(map(slice, shape))]
    for label, (centre, radius) in enumerate(zip(centres, radii, strict=True), 1):
        labels[sum((at - to) ** 2 for at, to in zip(points, centre, strict=True)) < radius**2] = label
    return labels


def with_speck(image, truth):
    room = ndimage.distance_transform_edt(np.pad(truth == 0, 1))[1:-1, 1:-1, 1:-1]
    distance = np.linalg.norm(
        np.indices(truth.shape).T - np.unravel_index(room.argmax(), room.shape), axis=-1
    ).T
    return np.where(distance < np.percentile(distance, 0.4), 30.0 * np.percentile(image, 99.8), image), truth


DISTURBANCES = {
    "shifted": lambda *pair: [ndimage.shift(volume, (0, 2, 2), order=0) for volume in pair],
    "shifted by a fraction": lambda image, truth: (ndimage.shift(image, (0, 0.4, -0.3), order=1), truth),
    "padded": lambda *pair: [np.pad(volume, RIM) for volume in pair],
    "masked": lambda image, truth: (image * (ndimage.distance_transform_edt(truth == 0) < 12), truth),
    "blank plane": lambda *pair: [np.concatenate([volume[:-1], 0 * volume[-1:]]) for volume in pair],
    "cropped": lambda *pair: [volume[:, 2:-2, 2:-2] for volume in pair],
    "flipped": lambda *pair: [volume[::-1, :, ::-1] for volume in pair],
    "speck": with_speck,
}


@pytest.fixture(scope="module")
def embryo():
    """A clump of small nuclei in empty space, under a camera with an offset."""
    room = balls((48, 96, 96), [(24, 48, 48)], [30]) > 0
    room[:7] = room[-7:] = False
    truth = grow_bodies(room.shape, Bodies(9, crowding=8, overlap=-0.1), np.random.default_rng(0), room)
    return camera(truth), truth


def test_a_clump_is_not_taken_for_one_nucleus(embryo):
    image, truth = embryo
    assert accuracy(truth, nuclei(image)).ap50 > 0.95
    assert nuclei(image[20:28].max(axis=0)).max() > 0.6 * len(np.unique(truth[20:28]))


@pytest.mark.parametrize("name", DISTURBANCES)
def test_a_disturbance_changes_little(embryo, name):
    image, truth = DISTURBANCES[name](*embryo)
    assert accuracy(truth, nuclei(image)).ap50 > 0.92


@pytest.mark.parametrize("name", ["padded", "masked", "speck"])
def test_other_models_get_the_same_contrast(embryo, name):
    def threshold(plane):
        return ndimage.label(plane > 0.45)[0]

    image, truth = DISTURBANCES[name](*embryo)
    found = nuclei(image, model=threshold, diameter=9) > 0
    assert (found & (truth > 0)).sum() > 0.75 * (truth > 0).sum()
    assert found.sum() < 1.5 * (truth > 0).sum()


@pytest.mark.parametrize("inverted", [False, True])
def test_dark_objects_on_light_are_named_as_the_cause(cli, tmp_path, embryo, inverted):
    tifffile.imwrite(
        path := tmp_path / "image.ome.tif",
        3000 - embryo[0] if inverted else embryo[0],
        metadata={"axes": "ZYX"},
    )
    run = cli("segment", path, "--nucleus", 0, "--voxel-size", "1,1,1", "--out", tmp_path / "out")
    assert ("Invert the image" in run.stdout) == inverted


def test_a_few_objects_are_no_speck():
    image = camera(balls((30, 200, 200), [(15, 60, 60)], [8]), 3000)
    for field in (image, ndimage.gaussian_filter(image * 1.0, 1)):
        assert contrast_range(field).bright > 1740 + 500  # far above the background


@pytest.mark.parametrize(
    ("stem", "spacing"),
    [("embryo-nuclei/test_Emb1_t501", (2, 0.8, 0.8)), ("ovule-nuclei/test_1135", (0.2837, 0.1268, 0.1268))],
)
def test_real_stacks_stand_disturbances(shared, stem, spacing):
    clean = [tifffile.imread(shared / f"data/stacks/{stem}.{part}.ome.tif") for part in ("image", "labels")]
    expected = int(nuclei(clean[0], spacing).max())
    for name in ("shifted", "blank plane", "speck"):
        assert int(nuclei(DISTURBANCES[name](*clean)[0], spacing).max()) == pytest.approx(
            expected, rel=0.15
        ), name


@pytest.mark.parametrize("seed", range(3))
def test_three_nuclei_in_a_wide_field(seed):
    centres = np.random.default_rng(seed).uniform(12, [28, 88, 288], (3, 3)) + [
        [0, y, 0] for y in (0, 100, 200)
    ]
    truth = balls((40, 300, 300), centres, [7] * 3)
    assert accuracy(truth, nuclei(camera(truth, 100))).ap50 == 1


@pytest.mark.parametrize("depth", [1, 72])
def test_three_giants_among_forty_small_nuclei(depth):
    rng = np.random.default_rng(0)
    small = [
        (rng.uniform(0.2, 0.8) * (depth - 1), y, x) for y in (90, 110, 130, 150) for x in range(15, 230, 22)
    ]
    giants = [(depth // 2, 40, x) for x in (40, 120, 200)]
    truth = balls((depth, 168, 240), small + giants, [5] * 40 + [32] * 3)
    assert accuracy(truth, nuclei(camera(truth))).ap50 == 1


@pytest.mark.parametrize("role", ["nucleus", "membrane", "cytoplasm"])
@pytest.mark.parametrize("shape", [(1, 300, 300), (20, 128, 128)])
def test_smooth_noise_and_uneven_light_hold_nothing(shape, role):
    rng = np.random.default_rng(0)
    rows, columns = np.indices(shape)[1:] / shape[1] - 0.5
    for field in (
        ndimage.gaussian_filter(rng.poisson(20, shape) * 1.0, 1),
        rng.poisson(500 * np.exp(-2 * (rows**2 + columns**2))),
    ):
        assert cellweave.segment(field, voxel_size=(1, 1, 1), **{role: 0}).table.empty


@pytest.mark.parametrize("role", ["nucleus", "membrane", "cytoplasm"])
def test_bent_rods_come_out_in_one_piece(role):
    rods = Bodies(
        9, 8, shortest=0.6, taper=0, bend=0.15, tilt=0.15, crowding=3, overlap=-0.2, irregularity=0.02
    )
    truth = grow_bodies((32, 128, 128), rods, np.random.default_rng(0))
    dye = truth * (ndimage.distance_transform_edt(truth > 0) < 2) if role == "membrane" else truth
    assert (
        accuracy(truth, cellweave.segment(camera(dye), voxel_size=(1, 1, 1), **{role: 0}).objects).ap50 > 0.7
    )


def test_nuclei_stained_at_the_envelope_are_whole():
    truth = balls(
        (1, 150, 150), [(0, y, x) for y in range(20, 140, 36) for x in range(20, 140, 36)], [16] * 16
    )
    found = nuclei(camera(truth * (ndimage.distance_transform_edt(truth[0] > 0) < 2.5)))
    assert accuracy(truth, found).mean_ap > 0.8


def test_seeds_join_and_cut_cells():
    cells = np.array([[[1, 1, 2, 2, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 6, 6]]], np.uint16)
    seeds = np.array([[[1, 1, 1, 0, 2, 0, 0, 0, 0, 3, 0, 4, 0, 0, 0, 0]]], np.uint16)
    found = one_cell_per_nucleus(
        Objects(cells, np.array([0, 0.9, 0.9, 0.9, 0.1, 0.2, 0.8])), seeds, (1, 1, 1), 0.4
    )
    assert found.labels.ravel().tolist() == [1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 0, 0, 5, 5]
    assert found.confidence.tolist() == [0, 0.9, 0.5, 0.5, 0.1, 0.8]

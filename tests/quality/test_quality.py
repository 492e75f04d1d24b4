import numpy as np
import pytest
from scipy.stats import spearmanr

from cellweave.io.images import open_image
from cellweave.labels.counts import renumber, sizes
from cellweave.models.builtin.layout import kinds_shown
from cellweave.models.contrast import normalise
from cellweave.models.stained import StainedVolume
from cellweave.models.surveying import survey_image
from cellweave.pipeline.guessing_roles import guess_roles
from cellweave.quality.estimate.score import quality
from cellweave.quality.reference import accuracy
from cellweave.simulate import faults
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

SPACING = (2, 1, 1)


def surveyed(role, image, spacing=SPACING):
    return survey_image(StainedVolume({role: normalise(image)}, spacing), kinds_shown([role])[0])


@pytest.fixture(scope="module")
def specimen():
    return simulate((56, 96, 96), Tissue(diameter=20, outline="ball"), Stains(), Microscope(), 3)


@pytest.fixture(scope="module", params=["nucleus", "membrane", "cytoplasm"])
def case(request, specimen):
    number = ["nucleus", "membrane", "cytoplasm"].index(request.param)
    truth = renumber(specimen.cells if number else specimen.nuclei)[0]
    return surveyed(request.param, specimen.image[number]), truth


def test_quality_follows_accuracy(case, request):
    least = 0.85 if "cytoplasm" in request.node.name else 0.9  # the network itself is unsure of that image
    survey, truth = case
    rng = np.random.default_rng(0)
    ladder = [
        fault(truth, share, rng)
        for fault in (faults.merge, faults.split, faults.delete)
        for share in (0.2, 0.7)
    ]
    ladder += [faults.shift(truth, (0, 1, pixels)) for pixels in (1, 4)]
    ladder += [truth, faults.shrink(truth, 1, 2, 2, rng), faults.swell(truth, 1, 4, 2, rng)]
    scores = [quality(labels, survey).score for labels in ladder]
    assert spearmanr(scores, [accuracy(truth, labels).mean_ap for labels in ladder]).statistic > least


def test_nonsense_gets_under_half_of_the_truth(case):
    survey, truth = case
    voxels = sizes(truth)
    good = quality(truth, survey).score
    assert good > 0.45
    for labels in (
        faults.cubes(truth.shape, (8, 16, 16)),
        faults.voronoi(truth.shape, SPACING, truth.max(), np.random.default_rng(0)),
        np.ones_like(truth),
        np.zeros_like(truth),
        truth * (voxels >= np.quantile(voxels[1:], 0.9))[truth],
    ):
        assert quality(labels, survey).score < good / 2


def test_good_labels_of_another_image_are_not_good(specimen):
    image = specimen.image[1]
    for other in (image[:, ::-1], np.random.default_rng(0).poisson(20, image.shape), 0 * image + 7):
        assert quality(specimen.cells, surveyed("membrane", other)).score < 0.15


def test_units_and_ids_do_not_matter(specimen):
    image, truth = specimen.image[0], specimen.nuclei
    other_ids = (4_000_000_000 - truth.astype(np.uint32)) * (truth > 0)
    assert quality(other_ids, surveyed("nucleus", 5000 * image + 100, (20, 10, 10))).score == pytest.approx(
        quality(truth, surveyed("nucleus", image)).score, abs=0.005
    )


def test_the_parts_name_the_fault(case):
    survey, truth = case
    rng = np.random.default_rng(0)
    before = quality(truth, survey).lost
    for name, labels in {
        "merged": faults.merge(truth, 0.7, rng),
        "split": faults.split(truth, 0.5, rng),
        "missed": faults.delete(truth, 0.5, rng),
        "loose outlines": faults.shift(truth, (0, 1, 2)),
    }.items():
        judged = quality(labels, survey)
        assert max(before, key=lambda fault: judged.lost[fault] - before[fault]) == name
        assert judged.score + sum(judged.lost.values()) == pytest.approx(1)


def test_the_membrane_is_found_among_useless_channels(specimen):
    noise = np.random.default_rng(0).poisson(5, (4, *specimen.cells.shape)).astype(np.float32)
    stack = open_image(np.insert(noise, 3, specimen.image[1], axis=0), axes="CZYX", voxel_size=SPACING)
    assert guess_roles(stack, specimen.cells)[0] == {"membrane": [3]}


@pytest.mark.parametrize("box", [np.s_[14:15], np.s_[13:15], np.s_[:, 40:41], np.s_[14:15, 48:49, 48:49]])
def test_thin_volumes_have_a_score(specimen, box):
    assert 0 <= quality(specimen.cells[box], surveyed("membrane", specimen.image[1][box])).score <= 1


def test_a_plane_is_judged_too(specimen):
    survey, truth = surveyed("membrane", specimen.image[1, 14:15]), specimen.cells[14:15]
    assert quality(truth, survey).score > 2 * quality(faults.shift(truth, (0, 4, 4)), survey).score

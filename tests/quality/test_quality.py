import numpy as np
import pytest
from scipy.stats import spearmanr

from cellweave.labels.counts import renumber, sizes
from cellweave.quality.estimate.roles import guess_roles
from cellweave.quality.estimate.score import quality
from cellweave.quality.reference import accuracy
from cellweave.simulate import faults
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

SPACING = (2, 1, 1)


@pytest.fixture(scope="module")
def specimen():
    return simulate((56, 96, 96), Tissue(diameter=20, outline="ball"), Stains(), Microscope(), 3)


@pytest.fixture(scope="module", params=["nucleus", "membrane", "cytoplasm"])
def case(request, specimen):
    number = ["nucleus", "membrane", "cytoplasm"].index(request.param)
    return {request.param: specimen.image[number]}, renumber(specimen.cells if number else specimen.nuclei)[0]


def test_quality_follows_accuracy(case):
    channels, truth = case
    rng = np.random.default_rng(0)
    ladder = [
        fault(truth, share, rng)
        for fault in (faults.merge, faults.split, faults.delete)
        for share in (0.2, 0.7)
    ]
    ladder += [faults.shift(truth, (0, 1, pixels)) for pixels in (1, 4)]
    ladder += [truth, faults.shrink(truth, 1, 2, 2, rng), faults.swell(truth, 1, 4, 2, rng)]
    scores = [quality(channels, labels, SPACING).score for labels in ladder]
    assert spearmanr(scores, [accuracy(truth, labels).mean_ap for labels in ladder]).statistic > 0.9


def test_nonsense_gets_under_half_of_the_truth(case):
    channels, truth = case
    voxels = sizes(truth)
    good = quality(channels, truth, SPACING).score
    assert good > 0.5
    for labels in (
        faults.cubes(truth.shape, (8, 16, 16)),
        faults.voronoi(truth.shape, SPACING, truth.max(), np.random.default_rng(0)),
        np.ones_like(truth),
        np.zeros_like(truth),
        truth * (voxels >= np.quantile(voxels[1:], 0.9))[truth],
    ):
        assert quality(channels, labels, SPACING).score < good / 2


def test_good_labels_of_another_image_are_not_good(case):
    channels, truth = case
    ((role, image),) = channels.items()
    for other in (image[:, ::-1], np.random.default_rng(0).poisson(20, image.shape), 0 * image + 7):
        assert quality({role: other}, truth, SPACING).score < 0.15


def test_units_and_ids_do_not_matter(case):
    channels, truth = case
    brighter = {role: 5000 * image + 100 for role, image in channels.items()}
    other_ids = (4_000_000_000 - truth.astype(np.uint32)) * (truth > 0)
    assert quality(brighter, other_ids, (20, 10, 10)).score == pytest.approx(
        quality(channels, truth, SPACING).score, abs=0.002
    )


def test_the_parts_name_the_fault(case):
    channels, truth = case
    rng = np.random.default_rng(0)
    before = quality(channels, truth, SPACING).lost
    for name, labels in {
        "merged": faults.merge(truth, 0.7, rng),
        "split": faults.split(truth, 0.5, rng),
        "missed": faults.delete(truth, 0.5, rng),
        "loose outlines": faults.shift(truth, (0, 1, 2)),
    }.items():
        judged = quality(channels, labels, SPACING)
        assert max(before, key=lambda fault: judged.lost[fault] - before[fault]) == name
        assert judged.score + sum(judged.lost.values()) == pytest.approx(1)


def test_the_membrane_is_found_among_useless_channels(specimen):
    noise = list(np.random.default_rng(0).poisson(5, (6, *specimen.cells.shape)))
    assert guess_roles([*noise[:4], specimen.image[1], *noise[4:]], specimen.cells, SPACING) == {
        "membrane": [4]
    }


@pytest.mark.parametrize("box", [np.s_[14:15], np.s_[13:15], np.s_[:, 40:41], np.s_[14:15, 48:49, 48:49]])
def test_thin_volumes_have_a_score(specimen, box):
    assert 0 <= quality({"membrane": specimen.image[1][box]}, specimen.cells[box], SPACING).score <= 1


def test_a_plane_is_judged_too(specimen):
    channels, truth = {"membrane": specimen.image[1, 14:15]}, specimen.cells[14:15]
    assert (
        quality(channels, truth, SPACING).score
        > 2 * quality(channels, faults.shift(truth, (0, 4, 4)), SPACING).score
    )

import itertools

import numpy as np
import pytest

from cellweave.learning.annotations import from_labels, from_review, sample
from cellweave.learning.examples import Truth
from cellweave.learning.holding import average_precision, hold_back
from cellweave.learning.sections import Section, labelled_slices, solids
from cellweave.learning.targets import make_example
from cellweave.models.builtin.model import load_model
from cellweave.models.stained import StainedVolume

WIDTHS = {"nuclei": 16.0}


def balls(counts=(2, 2, 3)):
    """Balls 16 voxels wide, one in each cube of 24."""
    ball = np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0) < 8
    labels = np.kron(np.arange(1, np.prod(counts) + 1, dtype=np.uint16).reshape(counts), ball)
    return labels, StainedVolume({"nucleus": (labels > 0).astype(np.float32)}, (1, 1, 1))


@pytest.mark.parametrize(
    "drawn", [[(0, 12)], [(1, 8), (1, 36)], [(2, 12), (2, 13)], [(0, 12), (1, 36), (2, 60)]], ids=str
)
def test_slices_are_found_along_any_axis_even_if_they_cross_or_are_neighbours(drawn):
    whole, sections = balls()[0], list(itertools.starmap(Section, drawn))
    labels = np.zeros_like(whole)
    for section in sections:
        labels[section.region] = whole[section.region]
    assert labelled_slices(labels, (1, 1, 1)) == sections
    assert labelled_slices(whole * (whole < 3), (1, 1, 1)) == labelled_slices(whole, (1, 1, 1)) == []


def test_objects_outlined_once_each_are_slices_and_are_left_out_among_whole_ones():
    whole, stained = balls()
    once = whole * (np.arange(48)[:, None, None] == 6 + whole) * (whole < 7)
    assert labelled_slices(once, (2, 1, 1)) == [Section(0, index) for index in range(7, 13)]
    (source,) = from_labels(stained, WIDTHS, "nuclei", np.where(whole > 2, whole, once), None)
    (annotation,) = source
    assert np.array_equal(annotation.labels > 0, whole > 2)
    assert not list(from_review(stained, WIDTHS, "nuclei", 0 * whole, 0 * whole))


def test_a_slice_through_a_cap_is_taught_as_shallow_as_it_is():
    labels = balls((1, 1, 1))[0]
    true, flat = Truth(labels).depth[6].max(), Truth(labels[6:7]).depth.max()
    taught = Truth(solids(labels[6], slice(6, 7), labels)).depth[6].max()
    assert abs(int(taught) - int(true)) < 0.3 * (flat - true)


def test_only_labelled_objects_their_rims_and_deletions_are_taught():
    labels, stained = balls()
    (annotation,) = from_review(stained, WIDTHS, "nuclei", labels * (labels == 1), labels * (labels == 12))
    truth = make_example(load_model(), annotation, labels).truth["nuclei"]
    known = truth.known > 0
    assert known[labels == 1].all() and known[12, 12, 22] and not truth.labels[12, 12, 22]
    assert known[labels == 12].all() and not truth.labels[labels == 12].any()
    assert not known[(labels > 2) & (labels < 12) & ~np.isin(labels, (4, 7))].any() and not known[24, 24, 48]


def test_every_object_of_a_large_image_is_either_taught_or_held_back_once():
    labels, stained = balls((3, 7, 7))
    sources = from_labels(stained, WIDTHS, "nuclei", labels, False)
    rest, checks = zip(*hold_back(sample(sources, np.inf)), strict=True)
    held = sum(check.objects for check in checks)
    taught = sum(len(np.unique(one.labels[one.labels > 0])) for one in rest)
    assert len(rest) > 1 and (held, taught) == (37, 110)
    assert not any((one.labels > 0)[check.ground].any() for one, check in zip(rest, checks, strict=True))
    assert average_precision(check.counts(check.truth) for check in checks) == 1
    assert average_precision(check.counts(0 * check.truth) for check in checks) == 0

import weakref

import numpy as np
import pytest
from scipy import ndimage

import cellweave
from cellweave.labels.grouping import group_labels
from cellweave.models.builtin import joining, sums
from cellweave.models.builtin.model import load_model
from cellweave.pipeline.channels import read_stained


@pytest.mark.parametrize("flat", [False, True])
def test_remembered_chances_join_as_fresh_ones_do(flat, monkeypatch):
    monkeypatch.setattr(joining, "_PAIRS_AT_ONCE", 50)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 40, 40, 8)), (1.5, 1.5, 1.5, 0))
    maps = (noise / noise.std() * 20 + [220, 40, 150, 90, 127, 127, 127, 128]).clip(0, 255).astype(np.uint8)
    model, evidence = load_model(), joining.survey(maps, "cells", 1 if flat else 3, flat)[1]
    expected = group_labels(
        evidence.bodies[:, sums.VOXELS],
        evidence.pairs,
        evidence.contacts,
        lambda *state: model.join_probability(evidence.pair_features(*state)),
        joining.JOIN_LEVELS,
    )[0]
    assert 2 < len(np.unique(expected)) < 0.8 * len(expected)
    assert np.array_equal(joining.join(model, evidence)[0], expected)


def test_a_large_image_that_is_read_again_in_slabs_gives_the_same_labels(phantom, monkeypatch):
    image = cellweave.open_image(phantom.image, axes="CZYX", voxel_size=phantom.voxel_size)
    options = {"nucleus": 0, "membrane": [0, 1], "diameter": 12, "nucleus_diameter": 8}
    expected = cellweave.segment(image, **options)
    monkeypatch.setattr("cellweave.pipeline.normalise._LARGE", 0)
    monkeypatch.setattr("cellweave.models.stained._SLAB_VOXELS", 50_000)
    read, is_held = [], []

    def read_and_watch(*arguments):
        read.append(weakref.ref(stained := read_stained(*arguments)))
        return stained

    def watch(step, done):
        if step == "Segmenting" and done:
            is_held.append(read[0]() is not None)

    monkeypatch.setattr("cellweave.pipeline.normalise.read_stained", read_and_watch)
    with cellweave.watch_progress(watch):
        result = cellweave.segment(image, **options)
    assert set(is_held) == {False}
    assert len(expected.table) >= 10
    assert np.array_equal(result.cells, expected.cells)
    assert np.array_equal(result.nuclei, expected.nuclei)

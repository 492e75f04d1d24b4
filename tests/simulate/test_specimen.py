import numpy as np
import pytest
from skimage.segmentation import clear_border

from cellweave.labels.depth import typical_width
from cellweave.simulate import families
from cellweave.simulate.bodies import Bodies, grow_bodies
from cellweave.simulate.optics import Microscope
from cellweave.simulate.sampling import SHARES, draw
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue, grow_cells


@pytest.mark.parametrize("shape", [(32, 48, 48), (1, 80, 80)])
@pytest.mark.parametrize("family", SHARES)
def test_each_family_is_repeatable_and_labels_what_its_channels_show(family, shape):
    for seed in range(3):
        sample, again = (draw(family, shape, 14, np.random.default_rng(seed)) for _ in range(2))
        for role, image in sample.channels.items():
            assert np.isfinite(image).all()
            assert np.array_equal(image, again.channels[role])
            labels = sample.labels["nuclei" if role == "nucleus" else "cells"]
            assert labels.shape == shape
            assert labels.any() == (family is not families.empty)


@pytest.mark.parametrize("seed", range(4))
def test_nuclei_lie_in_their_cells(seed):
    rng = np.random.default_rng(seed)
    specimen = simulate((40, 48, 48), Tissue.random(16, rng), Stains.random(rng), Microscope(), seed)
    assert specimen.image.shape == (3, *specimen.cells.shape)
    assert np.array_equal(specimen.nuclei, specimen.cells * (specimen.nuclei > 0))


def test_rods_have_the_width_and_length_asked_for():
    bodies = Bodies(10, 6, shortest=1, taper=0, bend=0, inequality=0, irregularity=0, lumps=0, overlap=0)
    rods = clear_border(grow_bodies((1, 300, 300), bodies, np.random.default_rng(0))[0])
    areas = np.bincount(rods.ravel())[1:]
    assert areas[areas > 0] == pytest.approx(50 * 10 + np.pi * 25, rel=0.1)


@pytest.mark.parametrize("walled", [False, True])
def test_cells_are_about_as_wide_as_asked(walled):
    cells = grow_cells((64, 64, 64), Tissue(diameter=16, walled=walled), np.random.default_rng(0))
    assert typical_width(cells) == pytest.approx(16, rel=0.3)

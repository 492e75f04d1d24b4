import numpy as np
import pytest

from cellweave.labels.depth import typical_width
from cellweave.simulate.specimen import random_specimen
from cellweave.simulate.tissue import Tissue, grow_cells


@pytest.mark.parametrize("seed", range(8))
def test_a_specimen_is_repeatable_and_its_nuclei_lie_in_their_cells(seed):
    specimen = random_specimen((40, 48, 48), 16, seed)
    assert np.array_equal(specimen.image, random_specimen((40, 48, 48), 16, seed).image)
    assert np.isfinite(specimen.image).all()
    assert specimen.image.shape == (3, *specimen.cells.shape)
    assert np.array_equal(specimen.nuclei, specimen.cells * (specimen.nuclei > 0))


@pytest.mark.parametrize("walled", [False, True])
def test_cells_are_about_as_wide_as_asked(walled):
    cells = grow_cells((64, 64, 64), Tissue(diameter=16, walled=walled), np.random.default_rng(0))
    assert typical_width(cells) == pytest.approx(16, rel=0.3)

import numpy as np
import pytest

from cellweave.objects import Objects
from cellweave.pipeline.assemble import assemble


@pytest.fixture
def found():
    """Cell 1's nucleus bulges into cell 2, which has none; cell 3 has two; one nucleus is in no cell."""
    cells, nuclei = np.zeros((2, 7, 9, 44), np.uint16)
    cells[1:6, 1:8, 0:10], cells[1:6, 1:8, 10:20], cells[1:6, 1:8, 20:32] = 1, 2, 3
    for name, start in enumerate([36, 6, 21, 27], 1):
        nuclei[2:5, 3:6, start : start + 5] = name
    return {"cells": Objects(cells, np.array([0, 0.9, 0.8, 0.7])), "nuclei": Objects(nuclei, np.ones(5))}


def test_nuclei_take_their_cells_labels_and_odd_cases_are_flagged(found):
    paired = assemble(found)
    assert paired.nuclei[3, 4, [6, 9, 10, 21, 27, 36]].tolist() == [1, 1, 0, 3, 3, 4]
    assert np.array_equal(paired.nuclei, paired.cells * (paired.nuclei > 0))
    flagged = {name: np.flatnonzero(column).tolist() for name, column in paired.columns.items()}
    assert flagged == {
        "confidence": [0, 1, 2],
        "no_nucleus": [1],
        "several_nuclei": [2],
        "stray_nucleus": [3],
    }
    assert paired.details == {"nuclei_trimmed_to_their_cell": 1}


def test_dropping_flagged_cells_is_counted_and_labels_stay_consecutive(found):
    paired = assemble(found, ["touches_border", "no_nucleus", "stray_nucleus"])
    assert np.array_equal(paired.cells, found["cells"].labels == 3)
    assert np.unique(paired.nuclei).tolist() == [0, 1]
    assert paired.columns["confidence"].tolist() == [0.7]
    assert list(paired.removed.values()) == [1, 1, 1]

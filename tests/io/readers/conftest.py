import pickle

import numpy as np
import pytest


@pytest.fixture
def whole():
    """Read a stack as TCZYX through a pickled copy, as a worker does, and check a part of it against that."""

    def read(stack):
        stack = pickle.loads(pickle.dumps(stack))
        times, channels = range(stack.n_times), range(len(stack.channels))
        values = np.array([[stack.at(t).read(c) for c in channels] for t in times])
        part = np.s_[-2:, 3:9, 5:]
        assert np.array_equal(stack.at(times[-1]).read(channels[-1], part), values[-1, -1][part])
        return values

    return read


@pytest.fixture
def movie():
    """TCZYX, with a different value in every voxel."""
    return np.arange(3 * 2 * 5 * 12 * 16, dtype=np.uint16).reshape(3, 2, 5, 12, 16) + 40_000


@pytest.fixture
def misread(shared):
    return shared / "data/formats/misread"

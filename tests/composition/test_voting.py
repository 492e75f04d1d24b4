import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cellweave.composition import voting

FACES = [4, 10, 12, 14, 16, 22]


@given(st.tuples(*[st.integers(1, 7)] * 3), st.integers(0, 99), st.sampled_from([0.1, 1]))
def test_a_round_of_smoothing_matches_a_plain_count(shape, seed, share_due):
    rng = np.random.default_rng(seed)
    labels, strength = rng.integers(2, size=shape, dtype="u4"), rng.integers(4, size=shape, dtype="u1")
    kernel, is_due = rng.integers(1, 65, 27, dtype="i4"), rng.random(shape) < share_due
    framed, votes, expected = np.pad(labels, 1, "edge"), np.pad(strength, 1, "edge"), labels.copy()
    for voxel in np.argwhere(is_due & (strength < voting.UNANIMOUS)):
        near, own = tuple(slice(at, at + 3) for at in voxel), labels[*voxel]
        totals = np.bincount(framed[near].ravel(), kernel * votes[near].ravel(), 2) * [0.55, 1]
        if (framed[near].ravel()[FACES] != own).any() and totals.max() > totals[own]:
            expected[*voxel] = totals.argmax()
    state, found = strength | is_due * np.uint8(voting._RECHECK), labels.copy()
    for z in range(len(labels)):
        np.put(found[z], *voting._outvoted(labels, state, z, kernel))
    assert np.array_equal(found, expected)
    assert np.array_equal(state, strength)

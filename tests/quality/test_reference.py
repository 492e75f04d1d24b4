import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cellweave.quality.reference import accuracy, best_ious


def line(*runs):
    return np.concatenate([np.full(length, label, np.uint32) for label, length in runs]).reshape(1, 1, -1)


def test_each_kind_of_error_is_counted():
    truth = line((1, 10), (2, 10), (3, 10), (4, 10), (5, 10), (0, 10))
    found = line((4_000_000_000, 8), (0, 2), (7, 5), (8, 5), (9, 20), (0, 15), (3, 5))
    result = accuracy(truth, found)
    assert (result.tp, result.fp, result.fn, result.splits, result.merges) == (1, 4, 4, 1, 1)
    assert result.ap50 == pytest.approx(1 / 9)
    assert result.mean_ap == pytest.approx(6 / 90)  # an IoU of 0.8 is not above 0.8
    assert result.thresholds[0].f1 == pytest.approx(0.2)
    assert result.mean_dice == pytest.approx((16 / 18 + 10 / 15 + 20 / 30) / 5)


def test_empty_volumes_give_no_nan():
    result = accuracy(line((0, 4)), line((0, 4)))
    assert (result.ap50, result.mean_dice, result.thresholds[0].f1) == (0, None, None)
    assert accuracy(line((1, 4)), line((0, 4))).mean_dice == 0


@given(arrays(np.uint16, (2, 2, 3, 4), elements=st.sampled_from([0, 2, 5, 900])))
def test_matches_agree_with_a_loop_over_pairs(volumes):
    truth, found = volumes
    true_ids, found_ids = (np.unique(volume[volume > 0]) for volume in volumes)
    best = [
        max(
            (((truth == a) & (found == b)).sum() / ((truth == a) | (found == b)).sum() for a in true_ids),
            default=0,
        )
        for b in found_ids
    ]
    assert best_ious(truth, found) == pytest.approx(best)
    for row in accuracy(truth, found).thresholds:
        hits = sum(iou > row.iou for iou in best)
        assert (row.tp, row.fp, row.fn) == (hits, len(found_ids) - hits, len(true_ids) - hits)

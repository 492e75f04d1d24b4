"""Joining touching labels into groups, the surest joins first."""

from collections.abc import Callable, Iterable

import numpy as np

from cellweave.labels.pairs import add_up_pairs

Score = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def group_labels(
    sizes: np.ndarray, pairs: np.ndarray, evidence: np.ndarray, score: Score, levels: Iterable[float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each label's group, named after a member, and the pairs of groups left, with their evidence.

    At each level in turn, groups move into their best larger neighbour while its score is above the level.
    `evidence` has a row per pair, and the rows of two groups' members add up. `score` takes the pairs of
    groups, their evidence, and each label's group.
    """
    count = len(sizes)
    group, sizes = np.arange(count), sizes.astype(float)
    for level in levels:
        while len(chosen := np.flatnonzero((scores := score(pairs, evidence, group)) > level)):
            a, b = pairs[chosen[np.argsort(scores[chosen], kind="stable")]].T
            swap = sizes[a] > sizes[b]
            target = np.arange(count)
            target[np.where(swap, b, a)] = np.where(swap, a, b)  # the last, and so best, assignment stays
            # A group that joins another is not joined itself in this round, as its scores have changed.
            target = np.where(target[target] == target, target, np.arange(count))
            group, sizes, pairs = (
                target[group],
                np.bincount(target, sizes, count),
                np.sort(target[pairs], axis=1),
            )
            apart = pairs[:, 0] != pairs[:, 1]
            pairs, evidence = add_up_pairs(pairs[apart], evidence[apart])
    return group, pairs, evidence

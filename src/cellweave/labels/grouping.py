"""Agglomerative merging of touching labels, the pairs with the highest scores first."""

from collections.abc import Callable, Iterable

import numpy as np

from cellweave.labels.pairs import add_up_pairs

Score = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def group_labels(
    sizes: np.ndarray, pairs: np.ndarray, evidence: np.ndarray, score: Score, levels: Iterable[float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each label's group, the pairs of groups that still touch, and their evidence.

    `levels` are thresholds, used in turn: while any pair scores above the threshold, groups join the larger
    neighbour with which they score best, and take its label. `evidence` has a row of sums per pair, and rows
    are added when groups join. `score` takes the pairs of groups, their evidence, and each label's group.
    """
    count = len(sizes)
    group, sizes = np.arange(count), sizes.astype(float)
    scores = score(pairs, evidence, group)
    for level in levels:
        while len(chosen := np.flatnonzero(scores > level)):
            a, b = pairs.take(chosen[np.argsort(scores[chosen], kind="stable")], axis=0).T
            swap = sizes[a] > sizes[b]
            target = np.arange(count)
            target[np.where(swap, b, a)] = np.where(swap, a, b)  # the last, which is the best, wins
            # If a group's target is itself joining another, it waits a round, as their score will change.
            target = np.where(target[target] == target, target, np.arange(count))
            group, sizes, (a, b) = target[group], np.bincount(target, sizes, count), target[pairs].T
            apart = np.flatnonzero(a != b)
            pairs = np.column_stack([np.minimum(a, b)[apart], np.maximum(a, b)[apart]])
            pairs, evidence = add_up_pairs(pairs, evidence.take(apart, axis=0))
            scores = score(pairs, evidence, group)
    return group, pairs, evidence

"""Guessing each channel's role (nucleus, membrane or cytoplasm), to score labels when none is given."""

from collections.abc import Iterable

import numpy as np

from cellweave.labels.counts import renumber
from cellweave.quality.estimate.rays import ROLES
from cellweave.quality.estimate.score import Quality, Survey

_SAMPLE = 150
_LEAST_GAIN = 1.02


def guess_roles(
    channels: Iterable[np.ndarray], labels: np.ndarray, spacing: tuple[float, float, float]
) -> dict[str, list[int]]:
    """Return the roles for the channels that give the labels the highest `quality`.

    The best single channel comes first, and each of the others is added in the role where it helps, if any.
    """
    labels = renumber(labels)[0]
    if not labels.any():
        return {ROLES[0]: [0]}
    survey = Survey(labels, spacing, _SAMPLE)
    soft = [survey.layout.soften(channel) for channel in channels]

    def scored(roles: dict[str, list[int]]) -> tuple[float, dict[str, list[int]]]:
        mixed = {
            role: np.sqrt(sum(soft[i] ** 2 for i in numbers) / len(numbers))
            for role, numbers in roles.items()
        }
        return Quality.of([survey.tally(mixed)]).score, roles

    def best_with(roles: dict[str, list[int]], number: int) -> tuple[float, dict[str, list[int]]]:
        return max(
            (scored(roles | {role: [*roles.get(role, []), number]}) for role in ROLES), key=lambda t: t[0]
        )

    alone = [best_with({}, number) for number in range(len(soft))]
    first, *others = sorted(range(len(soft)), key=lambda number: -alone[number][0])
    best = alone[first]
    for number in others:
        if (trial := best_with(best[1], number))[0] > _LEAST_GAIN * best[0]:
            best = trial
    return {role: sorted(best[1][role]) for role in ROLES if role in best[1]}

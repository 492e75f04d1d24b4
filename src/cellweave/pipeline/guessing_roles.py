"""Guessing each channel's role (nucleus, membrane or cytoplasm), to score labels when none is given."""

from collections.abc import Sequence

import numpy as np

from cellweave.labels.depth import typical_width
from cellweave.models.builtin.layout import ROLES, WIDTH, kinds_shown
from cellweave.models.builtin.model import load_model
from cellweave.models.contrast import normalise
from cellweave.models.stained import StainedVolume, combine
from cellweave.models.surveying import take_survey
from cellweave.quality.estimate.features import sections_of
from cellweave.stack import Region, Stack

Roles = dict[str, list[int]]

_SAMPLE = (3, 8, 8)  # object widths
_AREA = 200  # of each trial's survey
_LEAST_GAIN = 1.03


def guess_roles(
    stack: Stack, labels: np.ndarray, region: Region = (), allowed: Sequence[str] = ROLES
) -> tuple[Roles, float]:
    """Return the roles in which the network sees most nearly these labels of a region, and how nearly.

    The best single channel comes first, and each of the others is added in the role where it helps, if any.
    """
    if not labels.any():
        return {allowed[0]: [0]}, 0
    box, width = _busy_box(labels, stack.spacing)
    model, numbers = load_model(), range(len(stack.channels))
    images = [normalise(stack.read(number, region)[box]) for number in numbers]

    def tried(roles: Roles) -> tuple[Roles, float]:
        stained = StainedVolume(
            {role: combine(images[n] for n in roles[role]) for role in roles}, stack.spacing
        )
        survey = take_survey(model, stained, kinds_shown(roles)[0], width, _AREA, zooms=[1])
        sections = sections_of(labels[box], survey)
        agreed = sections.weights @ (sections.features["support 0"] * sections.features["overlap 0"])
        return roles, float(agreed / (sections.weights.sum() + sections.unlabelled[0] + 1))

    def best_with(roles: Roles, number: int) -> tuple[Roles, float]:
        trials = (tried(roles | {role: sorted([*roles.get(role, []), number])}) for role in allowed)
        return max(trials, key=lambda trial: trial[1])

    alone = [best_with({}, number) for number in numbers]
    first, *others = sorted(numbers, key=lambda number: -alone[number][1])
    best, agreement = alone[first]
    for number in others:
        if (trial := best_with(best, number))[1] > _LEAST_GAIN * agreement:
            best, agreement = trial
    return {role: best[role] for role in ROLES if role in best}, agreement


def _busy_box(labels: np.ndarray, spacing: tuple[float, float, float]) -> tuple[Region, float]:
    """Return a box around a labelled voxel of the fullest plane, and the objects' width there in µm."""
    z = int(np.argmax([np.count_nonzero(plane) for plane in labels]))
    width = float(np.nan_to_num(typical_width(labels[z, None]), nan=WIDTH)) * spacing[2]
    places = np.argwhere(labels[z])
    centre = places[np.abs(places - places.mean(axis=0)).sum(axis=1).argmin()]
    extent = np.minimum(np.ceil(np.divide(_SAMPLE, spacing) * width), labels.shape).astype(int)
    start = (np.append(z, centre) - extent // 2).clip(0, labels.shape - extent)
    return tuple(map(slice, start, start + extent)), width

"""Spoiling labels in known ways, so that `quality` meets faults that the built-in model does not make."""

import numpy as np
from skimage.filters import threshold_otsu

from cellweave.labels.basins import INSIDE, OPEN_X, OPEN_Y, OPEN_Z, find_basins
from cellweave.labels.counts import relabel, renumber, sizes
from cellweave.labels.pieces import split_pieces
from cellweave.models.builtin.layout import ROLES
from cellweave.resample import nearest, resample
from cellweave.simulate import faults
from cellweave.simulate.fields import log_uniform, smooth_noise

N, M, C = ROLES


def warp(labels, grain, reach, steps, rng):
    """Bend labels by about `reach` pixels."""
    for axis in range(len(labels) == 1, 3):
        at = np.indices(labels.shape, sparse=True)[axis] + 0.5
        at = at + smooth_noise(labels.shape, grain, rng) * np.float32(reach / steps[axis])
        labels = np.take_along_axis(labels, at.astype(np.intp).clip(0, labels.shape[axis] - 1), axis)
    return labels


def spoil(lesson, truth, rng):
    """Return labels with one or two faults. Many of the faults follow the image, as real ones do."""
    channels, steps = lesson.stained.channels, np.divide(lesson.stained.spacing, lesson.stained.spacing[2])
    radius, flat = lesson.width / lesson.stained.spacing[2] / 2, len(truth) == 1
    typical, z_step = np.median(sizes(lesson.labels)[1:]) + 1, rng.choice([1, steps[0]], p=[0.3, 0.7])

    def share():
        return 1 if rng.random() < 0.3 else rng.uniform(0.1, 0.9)

    def pixels():
        return max(round(radius * log_uniform(0.05, 0.4, rng)), 1)

    def shifted(labels):
        offset = (rng.normal(0, pixels(), 3) / [z_step, 1, 1] * (rng.random(3) < 0.7)).round().astype(int)
        offset[0] *= not flat
        return faults.shift(labels, offset) if rng.random() < 0.6 else np.roll(labels, offset, (0, 1, 2))

    def warped(labels):
        grain, reach = radius * log_uniform(0.3, 2, rng), radius * log_uniform(0.04, 0.25, rng)
        return warp(labels, grain, reach, steps, rng)

    def invented(labels):
        extra = faults.delete(np.flip(truth, rng.integers(1, 3)), rng.uniform(0, 0.8), rng)
        return np.where((labels > 0) | (extra == 0), labels, extra + np.uint32(labels.max()))

    def followed(_):
        role = next(role for role in (M, C, N) if role in channels)
        blur = radius * log_uniform(0.08, 0.6, rng) / steps
        light = resample(channels[role], truth.shape, blur.tolist())
        height = (light - light.min()) / (np.ptp(light) + 1e-9)
        if role == M:
            height, inside = 1 - height, faults.swell(truth, 1, 1, 1, rng) > -(rng.random() < 0.3)
        else:
            fine = resample(channels[role], truth.shape, (blur / rng.uniform(1, 3)).tolist())
            inside = fine > fine.min() + (threshold_otsu(fine[:, ::2, ::2]) - fine.min()) * rng.uniform(
                0.6, 1.3
            )
            if rng.random() < 0.3:
                pieces = inside.astype(np.uint32)
                split_pieces(pieces)
                return pieces
        links = inside * np.uint8(INSIDE | OPEN_X | OPEN_Y | OPEN_Z)
        return find_basins((height * 60000 + 1).astype(np.uint16) * inside, links)[0]

    def blind(_):
        side = radius * log_uniform(0.7, 12, rng) ** rng.uniform(0.5, 1)
        coarse = np.maximum(np.array(truth.shape) // 3, 1)
        count = int(truth.size / typical * log_uniform(0.1, 3, rng)) + 1
        options = [
            lambda: faults.cubes(truth.shape, side / steps),
            lambda: warped(nearest(faults.voronoi(coarse, steps, count, rng), truth.shape)),
            lambda: truth[:, ::-1, ::-1],
            lambda: (truth >= rng.integers(2)).astype(np.uint16),
        ]
        labels = options[rng.choice(4, p=[0.3, 0.3, 0.25, 0.15])]()
        return labels * (truth > 0) if rng.random() < 0.25 else labels

    def merged(labels):
        for _ in range(rng.choice([1, 2, 3], p=[0.7, 0.2, 0.1])):
            labels = faults.merge(labels, share(), rng)
        return labels

    def only_large(labels):
        return without_crumbs(labels, np.quantile(sizes(labels), rng.uniform(0.1, 0.9)))

    chances = {
        only_large: 2,
        merged: 4,
        lambda labels: faults.split(labels, share(), rng): 4,
        lambda labels: faults.delete(labels, rng.uniform(0.05, 0.92), rng): 4,
        lambda labels: faults.shrink(labels, share(), pixels(), z_step, rng): 3,
        lambda labels: faults.swell(labels, share(), pixels(), z_step, rng): 3,
        shifted: 3,
        warped: 1.5,
        invented: 0.7,
        followed: 2.5,
        blind: 1.2,
    }
    labels, odds = truth, np.array(list(chances.values()))
    for number in rng.choice(len(odds), rng.choice([1, 2], p=[0.75, 0.25]), False, odds / odds.sum()):
        labels = renumber(np.ascontiguousarray(list(chances)[number](labels)))[0]
    if rng.random() < 0.5:
        labels = renumber(without_crumbs(labels, typical / 30))[0]
    return labels


def without_crumbs(labels, least):
    voxels = sizes(labels)
    return relabel(labels, np.arange(len(voxels)) * (voxels >= least))

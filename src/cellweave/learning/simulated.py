"""Training examples from the simulator."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cellweave.learning.examples import Example, Truth
from cellweave.models.builtin.maps import view_axes
from cellweave.models.contrast import normalise, to_bytes
from cellweave.resample import nearest, resample
from cellweave.simulate import families
from cellweave.simulate.fields import log_uniform
from cellweave.simulate.sampling import Sample, draw, middle_plane, project, random_family

_STACKS = {
    (96, 96, 96): 0.3,
    (72, 104, 104): 0.3,
    (40, 128, 128): 0.25,
    (16, 160, 160): 0.07,
    (5, 192, 192): 0.08,
}


def simulated_stack(rng: Generator) -> Example:
    shape = list(_STACKS)[rng.choice(len(_STACKS), p=list(_STACKS.values()))]
    # Some sides end inside a stride, so that the network meets padding.
    shape = np.subtract(shape, rng.integers(4, size=3) * (rng.random() < 0.5)).tolist()
    # Objects are often flat, or stretched along z by a mismatch of refractive index.
    depth = round(shape[0] / log_uniform(0.7, 1.8, rng)) if rng.random() < 0.45 else shape[0]
    sample = draw(random_family(False, rng), (max(depth, 2), *shape[1:]), _width(rng), rng)
    return as_example(replace(sample, labels={kind: nearest(v, shape) for kind, v in sample.labels.items()}))


def simulated_plane(rng: Generator) -> Example:
    """Return a 2D image: mostly of a flat specimen, and now and then a section or a projection of a stack."""
    width, way = _width(rng), rng.random()
    if way < 0.02:
        family = families.embryo if rng.random() < 0.5 else families.section
        return as_example(project(draw(family, (int(min(1.3 * width, 30)), 128, 128), width, rng)))
    if way < 0.07:
        return as_example(middle_plane(draw(random_family(False, rng), (15, 128, 128), width, rng)))
    side = 176 if width < 40 else 288
    return as_example(draw(random_family(True, rng), (1, side, side), width, rng))


def as_example(sample: Sample) -> Example:
    truth = {kind: Truth(labels) for kind, labels in sample.labels.items()}
    shape = next(iter(sample.labels.values())).shape
    image = {role: to_bytes(resample(normalise(light), shape)) for role, light in sample.channels.items()}
    alone = [[role] for role in image if role == "nucleus" or not sample.needs_nuclei]
    return Example(image, truth, [list(image)] * 4 + alone, sorted(set(view_axes(shape))))


def _width(rng: Generator) -> float:
    return log_uniform(*[(13, 30), (7, 13), (30, 90)][rng.choice(3, p=[0.8, 0.09, 0.11])], rng)

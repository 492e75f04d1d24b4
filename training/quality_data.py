"""The images on which `quality` is fitted, each with several segmentations of known accuracy."""

from dataclasses import dataclass, replace
from pathlib import Path

import data
import numpy as np
from spoiling import spoil, warp

from cellweave.labels.counts import renumber, sizes
from cellweave.labels.pairs import overlaps
from cellweave.learning.lessons import Lesson
from cellweave.models.builtin.layout import ROLES, kinds_shown
from cellweave.models.builtin.segmenting import find
from cellweave.models.contrast import normalise
from cellweave.models.stained import StainedVolume
from cellweave.models.surveying import AREA, take_survey
from cellweave.objects import Objects
from cellweave.quality.estimate.features import Sections, sections_of
from cellweave.quality.reference import Accuracy, accuracy
from cellweave.resample import nearest, resample
from cellweave.simulate.fields import log_uniform, smooth_noise
from cellweave.simulate.sampling import draw, random_family

UNSEEN = 2 * 10**6  # in the seeds, so that neither the network nor its classifiers have met these specimens
HELD = 0.25  # a true object is missed if less of it than this is labelled
DISTURBED = 0.25  # of the images
COUNTS = {
    "simulated planes": 200,
    "simulated stacks": 70,
    "stacks/embryo-nuclei": 8,
    "stacks/organoid-nuclei": 6,
    "stacks/worm-membrane": 3,
    "planes/codex": 12,
    "planes/dsb2018": 60,
    "planes/organ-nuclei": 60,
    "planes/tumour-nuclei": 36,
    "planes/fly-epithelium": 6,
}


@dataclass(frozen=True)
class Example:
    """One segmentation of an image, with what is true of it."""

    group: str  # the real data set, or the simulator's family
    is_simulated: bool
    name: str  # how the labels were made
    sections: Sections
    certainty: float  # of the survey
    confidence: np.ndarray  # the network's own, by label
    targets: np.ndarray  # of each section's object: its best IoU, the true objects that it holds, its fault
    missed: float  # true objects in the survey's windows
    accuracy: Accuracy


def simulated(flat, rng):
    family = random_family(flat, rng)
    width = log_uniform(11, 70, rng) if flat else log_uniform(14, 30, rng)
    shape = (1, *[int(min(9 * width, 340))] * 2) if flat else (int(rng.uniform(24, 72)), 88, 88)
    sample = draw(family, shape, width, rng)
    roles = list(sample.channels)
    alone = [role for role in roles if role == "nucleus" or not sample.needs_nuclei]
    roles = [str(rng.choice(alone))] if alone and rng.random() < 0.4 else roles
    kind, grid = kinds_shown(roles)[0], sample.channels[roles[0]].shape
    channels = {role: normalise(sample.channels[role]) for role in roles}
    stained = StainedVolume(channels, tuple(np.divide(shape, grid).tolist()))
    return family.__name__, Lesson(stained, kind, renumber(nearest(sample.labels[kind], grid))[0])


def cropped(lesson, rng):
    """Return a part of a real image, around some object."""
    shape = np.array(lesson.labels.shape)
    widths = [1, 11, 11] if shape[0] == 1 else [4.5, 5.5, 5.5]
    extent = np.minimum(np.ceil(np.divide(widths, lesson.stained.spacing) * lesson.width), shape).astype(int)
    start = (np.unravel_index(rng.choice(lesson.places), shape) - extent // 2).clip(0, shape - extent)
    window = tuple(map(slice, start, start + extent))
    labels = renumber(np.ascontiguousarray(lesson.labels[window]))[0]
    return Lesson(lesson.stained.part(window), lesson.kind, labels)


def disturbed(lesson, rng):
    """Return the image as the network has never met it: noisy, blurred, in relief, or in another role."""
    stained, kind = lesson.stained, lesson.kind
    blur = np.divide(lesson.width * log_uniform(0.05, 0.25, rng), stained.spacing).tolist()
    amount = log_uniform(0.1, 0.7, rng)

    def smooth(image):
        return resample(image, image.shape, blur)

    def blotchy(image):
        return image + amount * 0.6 * smooth_noise(image.shape, blur[2], rng)

    changes = [
        lambda image: image + rng.normal(0, amount, image.shape),
        smooth,
        blotchy,
        lambda image: image * np.exp(1.5 * (blotchy(image) - image)),
        lambda image: image - (1 - amount / 2) * smooth(image),
        lambda image: image + np.roll(image, round(4 * blur[2]), 2) * amount,
        lambda image: -image,
        None,
    ]
    if change := changes[rng.integers(len(changes))]:
        channels = {role: normalise(change(image)) for role, image in stained.channels.items()}
    else:
        role = str(rng.choice([role for role in ROLES if role != next(iter(stained.channels))]))
        channels, kind = {role: next(iter(stained.channels.values()))}, kinds_shown([role])[0]
    return Lesson(replace(stained, channels=channels), kind, lesson.labels)


def lessons(folder, seed):
    """Yield each image's group, whether it is simulated, and the image. No file named test_* is opened."""
    for number, (source, count) in enumerate(COUNTS.items()):
        real = list(data.lessons(folder, source)) if source in data.REAL else []
        order = np.random.default_rng(seed).permutation(len(real))
        for index in range(count):
            rng = np.random.default_rng([UNSEEN, seed, number, index])
            if real:
                group, lesson = Path(source).name, cropped(real[order[index % len(order)]], rng)
            else:
                group, lesson = simulated(source.endswith("planes"), rng)
            yield group, not real, disturbed(lesson, rng) if rng.random() < DISTURBED else lesson


def segmentations(model, lesson, width, rng):
    """Return the network's objects at a right and a wrong width, better labels, and spoiled ones."""
    stained, kind, truth = lesson.stained, lesson.kind, lesson.labels
    # In 3D a smaller width is costly, so that error is made less often.
    is_smaller = rng.random() < (0.45 if len(truth) == 1 else 0.05)
    wrong = width * 2 ** (rng.uniform(0.4, 1.2) * (-1 if is_smaller else 1))
    made = {
        name: find(model, stained, {kind: tried})[kind]
        for name, tried in {"default": width, "wrong width": wrong}.items()
    }
    if not truth.any():
        return made
    pixels, steps = lesson.width / stained.spacing[2], np.divide(stained.spacing, stained.spacing[2])
    # Another tool, or a second person, may have every object right, but never every voxel.
    better = renumber(warp(truth, pixels / 3, pixels * rng.uniform(0.01, 0.06), steps, rng))[0]
    bases = {"true": truth, "better": better, "default": made["default"].labels}
    others = {
        f"{name}, spoiled": spoil(lesson, labels, rng) for name, labels in bases.items() if labels.any()
    }
    others |= {"true": truth, "better": better}
    return made | {name: Objects(renumber(labels)[0], np.zeros(0)) for name, labels in others.items()}


def examples(folder, model, seed):
    for number, (group, is_simulated, lesson) in enumerate(lessons(folder, seed)):
        rng, truth = np.random.default_rng([seed, number]), lesson.labels
        width = lesson.width * 2 ** rng.normal(0, 0.15 if rng.random() < 0.85 else 0.6)  # as if it were found
        survey = take_survey(model, lesson.stained, lesson.kind, width, AREA / 3)
        true_sections = sections_of(truth, survey)
        for name, objects in segmentations(model, lesson, width, rng).items():
            sections, (targets, is_missed) = (
                sections_of(objects.labels, survey),
                faults_of(truth, objects.labels),
            )
            yield Example(
                group,
                is_simulated,
                name,
                sections,
                survey.certainty,
                objects.confidence,
                targets[sections.labels],
                true_sections.weights @ is_missed[true_sections.labels],
                accuracy(truth, objects.labels),
            )


def faults_of(truth, labels):
    """Return the targets of each label, and whether each true object is missed."""
    true, found, shared = overlaps(truth, labels)
    true_size, size = sizes(truth), sizes(labels)
    true, found, shared = (values[(true > 0) & (found > 0)] for values in (true, found, shared))
    covered = np.bincount(true, shared, len(true_size))
    is_missed = covered < HELD * true_size
    held = np.bincount(found, shared / covered[true] * ~is_missed[true], len(size))
    iou = np.zeros(len(size))
    np.maximum.at(iou, found, shared / (true_size[true] + size[found] - shared))
    within = 2 * shared > size[found]
    pieces = np.bincount(true[within], minlength=len(true_size))
    is_split = np.bincount(found, within & (pieces[true] > 1), len(size)) > 0
    is_merged = np.bincount(found, 2 * shared > true_size[true], len(size)) > 1
    is_spurious = (np.bincount(found, shared, len(size)) < size / 2) & (iou < 0.25)
    return np.column_stack([iou, held, np.select([is_merged, is_split, is_spurious], [1, 2, 3])]), is_missed

"""Examples for the estimators of `quality`: images whose true labels are spoiled in known ways."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from data import labelled
from skimage.filters import threshold_otsu

from cellweave.composition.paper import Composer
from cellweave.labels.basins import INSIDE, OPEN_X, OPEN_Y, OPEN_Z, find_basins
from cellweave.labels.counts import relabel, renumber, sizes
from cellweave.labels.pairs import overlaps
from cellweave.labels.pieces import split_pieces
from cellweave.models.builtin.segmenting import find, view_masks
from cellweave.models.contrast import normalise
from cellweave.models.stained import StainedVolume
from cellweave.quality.estimate import rays
from cellweave.quality.reference import best_ious
from cellweave.resample import nearest, resample
from cellweave.simulate import faults
from cellweave.simulate.fields import log_uniform, smooth_noise, sometimes
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

N, M, C = rays.ROLES
OBJECTS, RAYS, PROBES, PROBE_RAYS = 20, 32, 32, 16  # taken from each spoiled volume
LEVELS = 20  # features are stored as bytes, in steps of one over this
HELD = 0.25  # a true object is missed if less of it than this is covered


def simulated(seed):
    """Yield (channels, truth, spacing) for the nuclei and the cells of one specimen."""
    rng = np.random.default_rng([seed, 5])
    diameter = log_uniform(10, 56, rng)
    side, flat = int(np.clip(diameter * 3.4, 56, 96)), rng.random() < 0.08
    shape = (16, 2 * side, 2 * side) if flat else (int(side * rng.uniform(0.4, 0.9)), side, side)
    tissue, stains = Tissue.random(diameter, rng), Stains.random(rng)
    microscope = Microscope.random(diameter * np.sqrt(tissue.nucleus_size), rng)
    if plain := rng.random() < 0.15:  # as clean as a drawing
        stains = Stains(
            rng.uniform(0, 0.3), 0, 0, leak=0, broken=0, inner_glow=rng.uniform(0, 0.3), vesicles=0
        )
        microscope = replace(
            microscope, blur=0.3, axial_blur=rng.uniform(0.3, 1), haze=0, fading=1, shading=0
        )
    specimen = simulate(shape, tissue, stains, microscope, 10**7 + seed)
    window = np.s_[[specimen.image.shape[1] // 2]] if flat else np.s_[:]
    image, spacing = dict(zip(rays.ROLES, specimen.image[:, window], strict=True)), specimen.spacing
    if plain and rng.random() < 0.5:
        image[C] = (specimen.cells[window] > 0) * (0.3 + image[C]) + rng.normal(0, 0.03, image[C].shape)
    if not plain:
        image = {role: processed(channel, rng) for role, channel in image.items()}
    nuclei, cells = specimen.nuclei[window], specimen.cells[window]
    if not plain and rng.random() < 0.4:  # nobody draws exactly
        steps, error = np.divide(spacing, spacing[2]), rng.uniform(0.015, 0.045)
        width = diameter / spacing[2]
        cells = warp(cells, width / 3, error * width, steps, rng)
        nuclei = warp(nuclei, width / 4, error * width * tissue.nucleus_size, steps, rng)
    yield {N: image[N]}, nuclei, spacing
    choices = [[N, M]] * 2 + [[N, C], [N, M, C]]
    for options in [choices] if stains.unmarked else [choices, [[M]] * 4 + [[C], [M, C]]]:
        yield {role: image[role] for role in options[rng.integers(len(options))]}, cells, spacing


def processed(channel, rng):
    """Smooth, offset, saturate or bend the intensities, as cameras and software do."""
    if rng.random() < 0.3:
        channel = resample(channel, channel.shape, rng.uniform(0.3, 1) * np.array([rng.random(), 1, 1]))
    low, high = np.percentile(
        channel[:, ::3, ::3], [sometimes(0.3, 0, 40, rng), 100 - sometimes(0.3, 0, 4, rng)]
    )
    return (channel.clip(low, high) - low) ** (1 if rng.random() < 0.6 else log_uniform(0.6, 1.5, rng))


def warp(labels, grain, reach, steps, rng):
    """Bend labels by about `reach` pixels."""
    for axis in range(len(labels) == 1, 3):
        at = np.indices(labels.shape, sparse=True)[axis] + 0.5
        at = at + smooth_noise(labels.shape, grain, rng) * np.float32(reach / steps[axis])
        labels = np.take_along_axis(labels, at.astype(np.intp).clip(0, labels.shape[axis] - 1), axis)
    return labels


def real(folder, seed):
    """Yield the same for random parts of real images. No file named test_* is opened."""
    rng = np.random.default_rng([seed, 6])
    folder = Path(folder)

    def part(channels, truth, spacing, shape):
        starts = [
            rng.integers(max(have - want, 0) + 1) for have, want in zip(truth.shape, shape, strict=True)
        ]
        box = tuple(slice(start, start + want) for start, want in zip(starts, shape, strict=True))
        return {role: channel[box] for role, channel in channels.items()}, truth[box], spacing

    for image, truth in labelled(folder / "stacks/embryo-nuclei"):
        # These labels are generous and the worm's leave a seam. Neither habit may be learned as the rule.
        tight = faults.shrink(truth, 1, 1, 2.2, rng) if rng.random() < 0.5 else truth
        yield {N: processed(image.astype(np.float32), rng)}, tight, (1.75, 0.8, 0.8)
    for image, truth in labelled(folder / "stacks/worm-membrane"):
        for zoom in rng.uniform(0.3, 1, 4):
            shape = (len(image), int(zoom * image.shape[1]), int(zoom * image.shape[2]))
            spacing = (0.43, 0.18 / zoom, 0.18 / zoom)
            cells = faults.swell(truth, 1, 2, 2.4, rng) if rng.random() < 0.7 else truth
            yield part(
                {M: processed(resample(image, shape), rng)}, nearest(cells, shape), spacing, (70, 150, 170)
            )
    for image, truth in labelled(folder / "planes/codex"):
        for roles in ([N, M], [N, M, C]):
            channels = {role: image[None, rays.ROLES.index(role)] for role in roles}
            yield part(channels, truth[None], (1, 1, 1), (1, 200, 200))
    for image, truth in labelled(folder / "planes/dsb2018"):
        if image.ndim == 2 and rng.random() < 0.04:
            yield part({N: image[None]}, truth[None], (1, 1, 1), (1, 256, 256))


def spoil(channels, truth, spacing, rng):
    """Return labels with up to three faults. Many of the faults follow the image, as real ones do."""
    z_step, layout = spacing[0] / spacing[2], rays.Layout.of(truth, spacing)
    radius, flat = float(layout.radius(layout.typical)), layout.flat
    z_step = rng.choice([1, z_step], p=[0.3, 0.7])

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
        return warp(labels, grain, reach, layout.steps, rng)

    def invented(labels):
        extra = faults.delete(np.flip(truth, rng.integers(1, 3)), rng.uniform(0, 0.8), rng)
        return np.where((labels > 0) | (extra == 0), labels, extra + np.uint32(labels.max()))

    def followed(_):
        role = next(role for role in (M, C, N) if role in channels)
        blur = radius * log_uniform(0.08, 0.6, rng) / layout.steps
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
        count = int(truth.size / layout.typical * log_uniform(0.1, 3, rng)) + 1
        options = [
            lambda: faults.cubes(truth.shape, side / layout.steps),
            lambda: warped(nearest(faults.voronoi(coarse, layout.steps, count, rng), truth.shape)),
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
    for number in rng.choice(len(odds), rng.choice(4, p=[0.07, 0.58, 0.27, 0.08]), False, odds / odds.sum()):
        labels = renumber(np.ascontiguousarray(list(chances)[number](labels)))[0]
    if rng.random() < 0.5:
        labels = renumber(without_crumbs(labels, layout.typical / 30))[0]
    return labels


def without_crumbs(labels, least):
    voxels = sizes(labels)
    return relabel(labels, np.arange(len(voxels)) * (voxels >= least))


def examples(channels, truth, labels, spacing, rng, objects):
    """Return (ray features, site features, targets) for some of the objects, and for some probes."""
    layout = rays.Layout.of(labels, spacing)
    soft = {role: layout.soften(channel) for role, channel in channels.items()}
    true, found, shared = overlaps(truth, labels)
    true_size, count = sizes(truth), len(layout.sizes)
    covered = 1 - np.bincount(true[found == 0], shared[found == 0], len(true_size)) / np.maximum(true_size, 1)
    both = np.flatnonzero((true > 0) & (found > 0))
    both = both[np.argsort(shared[both])]
    true, found, shared = true[both], found[both], shared[both]
    holder = np.zeros(len(true_size), int)
    holder[true] = found  # the last, and so largest, overlap stays
    holds = np.bincount(holder[covered >= HELD], minlength=count)
    owner, owned = np.zeros(count, int), np.zeros(count)
    owner[found], owned[found] = true, shared
    mostly = owned > 0.5 * layout.sizes
    pieces = np.bincount(owner[mostly], minlength=len(true_size))
    swallowed = np.bincount(found[shared > 0.5 * true_size[true]], minlength=count)
    iou = np.append(0, best_ious(truth, labels))
    fault = np.select([swallowed > 1, mostly & (pieces[owner] > 1), ~mostly & (iou < 0.25)], [1, 2, 3])

    chosen = rng.permutation(count - 1)[:objects] + 1
    bundle = rays.through_objects(layout, chosen, RAYS)
    inside = {role: rays.read_along(bundle, image, layout) for role, image in soft.items()}
    targets = np.column_stack([iou, holds, fault])[chosen]
    places = rays.place_probes(layout, soft, 20 * PROBES)[0]
    places = places[rng.permutation(len(places))[: min(PROBES, layout.sizes[0] // 50)]]
    rows = [(*rays.features(bundle, inside, inside, layout.flat), targets), None]
    if len(places):
        bundle = rays.around_probes(layout, places, PROBE_RAYS)
        around = {role: rays.read_along(bundle, image, layout) for role, image in soft.items()}
        at = truth[*places.astype(int).T]
        # Missed objects per typical volume: a small one counts for more in each of its voxels.
        density = (at > 0) * (covered[at] < HELD) * np.minimum(layout.typical / true_size[at].clip(1), 6)
        rows[1] = (*rays.features(bundle, around, inside, layout.flat), density[:, None])
    return [row and ((row[0] * LEVELS).round().clip(-127, 127).astype(np.int8), *row[1:]) for row in rows]


def segmented(model, channels, truth, spacing, rng):
    """Return a model's labels at a right or wrong scale. Its mistakes are the plausible ones."""
    layout, kind = rays.Layout.of(truth, spacing), "nuclei" if list(channels) == [N] else "cells"
    width = 2 * float(layout.radius(layout.typical)) * spacing[2] * log_uniform(0.6, 2.2, rng)
    stained = StainedVolume({role: normalise(channel) for role, channel in channels.items()}, spacing)
    if rng.random() < 0.1 and not layout.flat:
        return Composer(*view_masks(model, stained, kind, width)).compose(rng.uniform(0, 0.6)).cells
    return renumber(find(model, stained, {kind: width})[kind].labels)[0]


def all_examples(folder, model, seed):
    """Yield the examples of one simulated specimen and, now and then, of the real images."""
    rng = np.random.default_rng([seed, 7])
    for channels, truth, spacing in chain(simulated(seed), real(folder, seed) if seed % 50 == 0 else ()):
        truth = renumber(np.ascontiguousarray(truth))[0]
        if not truth.any():
            continue
        versions = [(truth, OBJECTS), *((spoil(channels, truth, spacing, rng), OBJECTS) for _ in range(5))]
        if rng.random() < 0.7 and (found := segmented(model, channels, truth, spacing, rng)).any():
            versions += [(found, 4 * OBJECTS), (spoil(channels, found, spacing, rng), OBJECTS // 2)]
        for labels, objects in versions:
            if labels.any():
                yield examples(channels, truth, labels, spacing, rng, objects)

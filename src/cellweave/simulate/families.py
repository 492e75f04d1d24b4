"""The families of specimens that the built-in model learns from, each drawn at random from wide ranges.

A family takes a grid of cubic voxels and its objects' width. A grid of one plane gives a 2D image.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from cellweave.labels.depth import border_distance
from cellweave.resample import resample
from cellweave.simulate.bodies import Bodies, grow_bodies, grow_spread_cells
from cellweave.simulate.fields import log_uniform, smooth_noise, sometimes, texture
from cellweave.simulate.regions import ball, extrude, patches
from cellweave.simulate.slides import C, M, N, Shape, Slide, nuclei_alone, pick, stain_slide, with_nuclei
from cellweave.simulate.stains import Stains
from cellweave.simulate.surroundings import autofluorescence, neuropil
from cellweave.simulate.tissue import Tissue, fuse, grow_cells


def tissue(shape: Shape, width: float, rng: Generator) -> Slide:
    """Foams and walled tissues, with lumens and empty space."""
    plan = Tissue.random(width * rng.uniform(1, 1.3), rng)
    if shape[0] == 1:
        plan = replace(plan, diameter=1.25 * plan.diameter, outline=pick(["full", "full", "patches"], rng))
    return with_nuclei(grow_cells(shape, plan, rng), plan, Stains.random(rng), rng)


def unequal(shape: Shape, width: float, rng: Generator) -> Slide:
    """Giant cells among small ones, up to six times as wide."""
    plan = replace(Tissue.random(width, rng), outline="full", reach=1.2, occupancy=1)
    cells = grow_cells(shape, plan, rng)
    giants = grow_cells(shape, replace(plan, diameter=plan.diameter * log_uniform(1.8, 6, rng)), rng)
    giants *= rng.random(giants.max() + 1)[giants] < rng.uniform(0.2, 0.7)
    home = np.zeros(cells.max() + 1, np.int32)
    order = rng.permutation(cells.size)[: cells.size // 8]
    home[cells.ravel()[order]] = giants.ravel()[order]
    cells = np.where((home[cells] > 0) & (cells > 0), home[cells] + cells.max(), cells)
    stains = replace(Stains.random(rng), faint_walls=0, broken=rng.uniform(0.05, 0.45))
    return with_nuclei(cells, plan, stains, rng, [[M], [M], [M], [N, M], [C]])


def epithelium(shape: Shape, width: float, rng: Generator) -> Slide:
    """One layer of cells, with straight or lobed walls."""
    lobes = rng.uniform(0.05, 0.17) if rng.random() < 0.4 else rng.uniform(0, 0.03)
    bodies = Bodies(
        width * (0.85 + 3 * lobes),
        1 + sometimes(0.5, 0, 1.7, rng) ** 2,
        disorder=log_uniform(0.1, 3, rng),
        inequality=rng.uniform(0.02, 0.3),
        giants=sometimes(0.2, 0, 0.03, rng),
        irregularity=0.04,
        lumps=lobes * 1.4,
        crowding=log_uniform(1.5, 12, rng),
        reach=4,
    )
    plan = Tissue(width, nucleus_size=rng.uniform(0.4, 0.95), dividing=sometimes(0.5, 0, 0.1, rng))
    cells = grow_bodies((1, *shape[1:]), bodies, rng)
    if rng.random() < 0.2:  # the edge of a colony
        region = smooth_noise(cells.shape, 3 * width, rng) > -0.5
        cells *= (2 * np.bincount(cells.ravel(), region.ravel()) > np.bincount(cells.ravel()))[cells]
    stains = replace(Stains.random(rng), unmarked=0, inner_glow=sometimes(0.8, 0, 0.8, rng) ** 2)
    if shape[0] > 1 and rng.random() < 0.45:  # junctions are a thin belt, open above and below
        cells = extrude(cells, shape[0], np.full(cells.shape, width * rng.uniform(0.2, 0.6)), width, rng)
        stains = replace(stains, flat_walls=0, cortex=0, inner_glow=stains.inner_glow / 5)
        return stain_slide(cells, 0 * cells, width, 1, stains, [M], rng)
    if shape[0] > 1:
        cells = extrude(cells, shape[0], np.full(cells.shape, width * rng.uniform(0.6, 2)), width, rng)
    return with_nuclei(cells, plan, stains, rng, [[M]] * 5 + [[N, M], [N, M], [N, C]])


def leaf(shape: Shape, width: float, rng: Generator) -> Slide:
    """Lobed and branched cells among small round ones. Every wall shows, so a neck is no wall."""
    bodies = Bodies(
        width * rng.uniform(0.5, 0.9), inequality=0.2, lumps=rng.uniform(0, 0.12), crowding=5, reach=4
    )
    cells = fuse(grow_bodies((1, *shape[1:]), bodies, rng), rng.uniform(0.5, 2), rng)
    cells = fuse(cells, sometimes(0.5, 0, 0.6, rng), rng)
    if shape[0] > 1:
        cells = extrude(cells, shape[0], np.full(cells.shape, width * rng.uniform(0.8, 2)), width, rng)
    clear: dict[str, Any] = {
        "faint_walls": 0,
        "broken": rng.uniform(0, 0.35),
        "spread": rng.uniform(0.03, 0.25),
        "unmarked": 0,
    }
    stains = replace(Stains.random(rng), inner_glow=sometimes(0.8, 0, 0.8, rng) ** 2, **clear)
    return replace(
        stain_slide(cells, 0 * cells, width, 1, stains, [M], rng), optics={"veil": 0, "scattering": 0}
    )


def organoid(shape: Shape, width: float, rng: Generator) -> Slide:
    """A small ball or cyst of cells in empty space, often in thick slices that were restored."""
    plan = Tissue.random(width * rng.uniform(1.1, 1.6), rng)
    outline: Any = rng.choice(["ball", "shell"])
    plan = replace(plan, walled=False, outline=outline, extent=rng.uniform(0.6, 1), reach=1.2, occupancy=1)
    slide = with_nuclei(cells := grow_cells(shape, plan, rng), plan, Stains.random(rng), rng)
    lumen = np.stack([ndimage.binary_fill_holes(plane) for plane in cells > 0]) & (cells == 0)
    for dye in slide.dyes.values():  # what dead cells shed glows there
        glow = texture(shape, log_uniform(1, width / 2, rng), rng.uniform(0.1, 0.6), rng)
        dye += resample(lumen, shape, (2, 2, 2)) * glow * np.float32(sometimes(0.5, 0.1, 0.8, rng))
    return replace(slide, optics={"z_step": width * rng.uniform(0.08, 0.3)}, restored=rng.random() < 0.5)


def spread(shape: Shape, width: float, rng: Generator) -> Slide:
    """Cells on glass, alone or confluent, with fibres, ruffles and processes."""
    bodies = Bodies(
        width * rng.uniform(0.85, 1.35),
        log_uniform(0.8, 6, rng),
        bend=rng.uniform(0, 0.25),
        inequality=rng.uniform(0.05, 0.3),
        irregularity=rng.uniform(0.08, 0.3),
        lumps=rng.uniform(0.01, 0.1),
        crowding=log_uniform(0.07, 5, rng),
        overlap=rng.uniform(-0.5, 0.1),
        reach=1 + sometimes(0.35, 0, 0.8, rng),
    )
    cells, nuclei = grow_spread_cells((1, *shape[1:]), bodies, rng.uniform(1.5, 6), rng)
    if shape[0] > 1:
        dome = np.exp(-ndimage.distance_transform_edt(nuclei == 0) / (width * log_uniform(0.3, 3, rng)))
        height = 3 + resample(dome, dome.shape, (0, 2, 2)) * width * rng.uniform(0.5, 1.1)
        cells = extrude(cells, shape[0], height, width, rng)
        middle = (np.indices(shape)[0] * (cells > 0)).sum(0) / np.maximum((cells > 0).sum(0), 1)
        half = np.sqrt(np.minimum(border_distance(nuclei) / (width / 4), 1)) * (height / 2 - 1)
        nuclei = nuclei * (np.abs(np.arange(shape[0])[:, None, None] - middle) < half) * (cells > 0)
    stains = replace(
        Stains.random(rng),
        unmarked=0,
        thinning=sometimes(0.75, 0.2, 0.95, rng),
        wall_width=0,
        ruffles=sometimes(0.5, 0.1, 1.2, rng),
        fibres=sometimes(0.5, 0.2, 1, rng),
        inner_glow=rng.uniform(0.1, 1),
    )
    roles = pick([[C], [C], [C], [N, C], [N, C], [N, C], [M], [N, M]], rng)
    slide = stain_slide(cells, nuclei, width * 1.3, width / 2, stains, roles, rng)
    return replace(slide, optics={"blur": rng.uniform(0.35, 0.9), "scattering": 0})


def somata(shape: Shape, width: float, rng: Generator) -> Slide:
    """Cell bodies, little brighter than the neuropil around them."""
    bodies = Bodies(
        width,
        rng.uniform(0.2, 1.2),
        inequality=rng.uniform(0.05, 0.22),
        lumps=rng.uniform(0.01, 0.05),
        crowding=log_uniform(0.03, 1.5, rng),
        overlap=rng.uniform(-0.1, 0.15),
    )
    cells, nuclei = grow_spread_cells(shape, bodies, rng.uniform(0, 2), rng)
    levels = np.exp(rng.normal(0, rng.uniform(0.2, 0.6), cells.max() + 1)) * log_uniform(0.7, 5, rng)
    ground = neuropil(shape, width, rng)
    body = (1 + levels[cells]) * texture(shape, rng.uniform(1, 3), rng.uniform(0.05, 0.25), rng)
    hollow = sometimes(0.75, 0.3, 1.2, rng) * (rng.random(nuclei.max() + 1) < rng.uniform(0.6, 1.2))
    body -= (nuclei > 0) * hollow[nuclei] * levels[cells].clip(None, body / 1.2)
    body[border_distance(cells) == 1] *= rng.uniform(0.7, 1)
    optics = {
        "veil": 0,
        "haze": rng.uniform(0, 0.4),
        "shading": rng.uniform(0, 0.2),
        "photons": log_uniform(40, 3000, rng),
    }
    return Slide({C: np.where(cells > 0, body, ground).astype(np.float32)}, {"cells": cells}, optics=optics)


def rods(shape: Shape, width: float, rng: Generator) -> Slide:
    """Bacteria and yeasts, from cocci to filaments, alone or in a biofilm."""
    bodies = Bodies(
        width * 0.72,
        rng.uniform(1.5, 4) if rng.random() < 0.4 else rng.uniform(4, 14),
        shortest=0.35,
        taper=0,
        bend=rng.uniform(0, 0.2),
        disorder=log_uniform(0.08, 3, rng),
        tilt=float(rng.choice([0.15, 1])),
        inequality=rng.uniform(0.02, 0.1),
        irregularity=0.03,
        lumps=0.01,
        crowding=log_uniform(1, 50, rng),
        overlap=rng.uniform(0, 0.2),
    )
    room = patches(shape, width, rng)
    if shape[0] > 1 and rng.random() < 0.4:  # a film, a few cells thick
        room = np.broadcast_to(
            np.abs(np.arange(shape[0]) - rng.uniform(0, shape[0]))[:, None, None] < width, shape
        )
    cells = grow_bodies(shape, bodies, rng, room)
    stains = replace(
        Stains.random(rng),
        unmarked=0,
        outer_wall=1,
        inner_glow=rng.uniform(0, 1.3),
        crosstalk=0,
        faint_walls=0,
        spread=rng.uniform(0.05, 0.35),
    )
    slide = stain_slide(cells, 0 * cells, width * 0.8, 1, stains, pick([[M], [M], [C]], rng), rng)
    for dye in slide.dyes.values():  # patchy dyes, and the grain that deconvolution leaves everywhere
        dye += np.float32(sometimes(0.5, 0, 0.12, rng) * dye[cells > 0].mean())
        dye *= texture(shape, width * rng.uniform(0.06, 0.18), sometimes(0.7, 0.2, 0.9, rng), rng)
    # Bacteria are near the limit of resolution, so even a membrane dye often seems to fill them.
    optics = {
        "blur": width * log_uniform(0.035, 0.12, rng),
        "pixel": max(width / rng.uniform(7, 16), 1),
        "scattering": 0,
    }
    optics |= {"axial_blur": optics["blur"] * rng.uniform(1, 2), "z_step": rng.uniform(1, 1 + width / 8)}
    return replace(slide, optics=optics, restored=rng.random() < 0.4)


def section(shape: Shape, width: float, rng: Generator) -> Slide:
    """Nuclei in tissue: long, bent or unequal, on a glowing ground."""
    length = 1.3 + sometimes(0.6, 0, 2.3, rng) ** 2
    bodies = Bodies(
        width * length**-0.2,
        length,
        taper=rng.uniform(0.3, 1),
        bend=rng.uniform(0, 0.45),
        disorder=log_uniform(0.1, 4, rng),
        tilt=float(rng.choice([0.3, 1])),
        inequality=rng.uniform(0.05, 0.4),
        giants=sometimes(0.2, 0, 0.08, rng),
        irregularity=rng.uniform(0.03, 0.2),
        lumps=rng.uniform(0.005, 0.07),
        crowding=log_uniform(0.03, 6, rng),
        overlap=rng.uniform(0, 0.3),
    )
    slide = nuclei_alone(grow_bodies(shape, bodies, rng, patches(shape, width, rng)), width, rng)
    if rng.random() < 0.6:
        slide.dyes[N] += autofluorescence(shape, width, rng) * np.float32(log_uniform(0.04, 0.6, rng))
    return slide


def crowded(shape: Shape, width: float, rng: Generator) -> Slide:
    """Nuclei that press against each other, often with bright rims or stained only at the envelope."""
    bodies = Bodies(
        width * 0.9,
        rng.uniform(1.1, 2.3),
        disorder=log_uniform(0.1, 4, rng),
        inequality=rng.uniform(0.03, 0.25),
        irregularity=rng.uniform(0.02, 0.14),
        lumps=rng.uniform(0.005, 0.05),
        crowding=log_uniform(3, 25, rng),
        overlap=rng.uniform(0, 0.15),
        reach=rng.uniform(1, 1.35),
    )
    nuclei = grow_bodies(shape, bodies, rng, patches(shape, width, rng))
    style = pick(
        [{}, {"rim": rng.uniform(0.3, 1.2), "interior": 1}, {"rim": 1, "interior": rng.random() / 3}], rng
    )
    return nuclei_alone(nuclei, width, rng, seams=rng.uniform(0.2, 0.8), **style)


def embryo(shape: Shape, width: float, rng: Generator) -> Slide:
    """A clump of nuclei in empty space, some of them dividing."""
    bodies = Bodies(
        width * 0.85,
        rng.uniform(1, 1.8),
        inequality=rng.uniform(0.05, 0.28),
        irregularity=rng.uniform(0.02, 0.15),
        lumps=rng.uniform(0.005, 0.04),
        crowding=log_uniform(0.8, 20, rng),
        overlap=rng.uniform(-0.3, 0.15),
    )
    room = ball(shape, width, rng.uniform(0.22, 0.48), rng)
    slide = nuclei_alone(grow_bodies(shape, bodies, rng, room), width, rng)
    glow = resample(room, shape, (width / 4,) * 3) * texture(shape, width / rng.uniform(1, 6), 0.25, rng)
    slide.dyes[N] += glow * np.float32(sometimes(0.6, 0.1, 0.7, rng) ** 2)
    return replace(slide, masked=0.15)


def hazy(shape: Shape, width: float, rng: Generator) -> Slide:
    """An organoid whose nuclei are two to four slices thick, in heavy haze."""
    z_step = width * rng.uniform(0.2, 0.48)
    optics = {
        "z_step": z_step,
        "axial_blur": z_step * rng.uniform(0.4, 0.8),
        "cone": log_uniform(0.3, 3, rng),
    }
    slide = embryo(shape, width, rng)
    return replace(slide, optics=optics, masked=0.4, restored=rng.random() < 0.4)


def sparse(shape: Shape, width: float, rng: Generator) -> Slide:
    """A few nuclei or round cells in a wide field."""
    bodies = Bodies(
        width,
        rng.uniform(1, 1.8),
        inequality=rng.uniform(0.05, 0.35),
        irregularity=rng.uniform(0.02, 0.2),
        lumps=rng.uniform(0.005, 0.08),
        crowding=log_uniform(0.005, 0.15, rng),
        overlap=0.15,
    )
    labels = grow_bodies(shape, bodies, rng)
    if rng.random() < 0.6:
        return nuclei_alone(labels, width, rng)
    stains = replace(Stains.random(rng), unmarked=0, outer_wall=1)
    nuclei = labels * (border_distance(labels) > width * rng.uniform(0.1, 0.25))
    return stain_slide(labels, nuclei, width, width * 0.6, stains, pick([[C], [C], [M], [N, C]], rng), rng)


def mitotic(shape: Shape, width: float, rng: Generator) -> Slide:
    """Plates and rosettes of chromosomes, each of which is one object, among a few resting nuclei."""
    crowding = log_uniform(0.02, 0.8, rng)
    bodies = Bodies(
        width * 0.85,
        rng.uniform(1.5, 3.5),
        shortest=0.3,
        lumps=rng.uniform(0.04, 0.12),
        crowding=crowding,
        overlap=-0.2,
    )
    nuclei = grow_bodies(shape, bodies, rng)
    dividing = (rng.random(nuclei.max() + 1) < rng.uniform(0.5, 1.3))[nuclei] & (nuclei > 0)
    dye = nuclei_alone(nuclei, width, rng, rim=0, interior=1).dyes[N]
    ropes = np.abs(smooth_noise(shape, width / rng.uniform(5, 10), rng)) < rng.uniform(0.5, 1.1)
    dye[dividing] = (rng.uniform(0.05, 0.5) + ropes[dividing]) * rng.uniform(1, 2)
    return Slide({N: dye}, {"nuclei": nuclei})


def empty(shape: Shape, width: float, rng: Generator) -> Slide:
    """A field with nothing in it but noise and uneven light."""
    none = np.zeros(shape, np.int32)
    roles = pick([[N], [N], [M], [C], [N, M]], rng)
    rows, columns = (
        np.linspace(-0.5, 0.5, side, dtype=np.float32) + rng.normal(0, 0.1) for side in shape[1:]
    )
    vignette = np.exp(-sometimes(0.4, 0.2, 4, rng) * np.add.outer(rows**2, columns**2)).astype(np.float32)
    dyes = {
        role: vignette * texture(shape, max(shape) / 2, sometimes(0.5, 0, 0.3, rng), rng) for role in roles
    }
    optics = {"shading": sometimes(0.5, 0, 0.2, rng), "photons": log_uniform(0.1, 500, rng), "veil": 0}
    optics |= {"pixel": 1 + sometimes(0.6, 0, 3, rng)}
    return Slide(dyes, {"cells": none, "nuclei": none}, optics=optics, restored=rng.random() < 0.5, masked=0)

"""Drawing a labelled image from one of the families, under a random microscope."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from cellweave.labels.pieces import keep_largest_pieces
from cellweave.resample import nearest
from cellweave.simulate import families
from cellweave.simulate.fields import log_uniform, sometimes
from cellweave.simulate.optics import Microscope, photograph
from cellweave.simulate.processing import mask_around, process
from cellweave.simulate.slides import Family

SHARES: dict[Family, tuple[float, float]] = {
    families.tissue: (28, 10),
    families.unequal: (5, 6),
    families.epithelium: (6, 11),
    families.leaf: (2, 9),
    families.organoid: (8, 0),
    families.spread: (4, 20),
    families.somata: (3, 8),
    families.rods: (11, 6),
    families.section: (10, 14),
    families.crowded: (9, 8),
    families.embryo: (9, 3),
    families.hazy: (5, 0),
    families.sparse: (4, 3),
    families.mitotic: (4, 3),
    families.empty: (4, 5),
}
"""How often each family is drawn, about in percent: as a stack, and as a 2D image."""


@dataclass(frozen=True)
class Sample:
    """Channels on the microscope's grid, and labels on the specimen's cubic one. Both cover one space."""

    channels: dict[str, np.ndarray]
    labels: dict[str, np.ndarray]
    needs_nuclei: bool = False


def random_family(flat: bool, rng: Generator) -> Family:
    shares = np.array([pair[flat] for pair in SHARES.values()])
    return list(SHARES)[rng.choice(len(shares), p=shares / shares.sum())]


def draw(family: Family, shape: tuple[int, ...], width: float, rng: Generator) -> Sample:
    """Grow, stain and image a specimen whose objects are about `width` voxels wide."""
    slide = family(shape, width, rng)
    microscope = replace(Microscope.random(width * 0.85, rng), cone=sometimes(0.12, 0.1, 1, rng))
    if shape[0] == 1:
        microscope = replace(microscope, cone=0, ghosts=sometimes(0.25, 0.05, 0.45, rng))
    microscope = replace(microscope, photons=microscope.photons * (1 + 3 * slide.optics.get("cone", 0)))
    microscope = replace(microscope, **slide.optics)
    microscope = replace(microscope, z_step=max(microscope.z_step, microscope.pixel))
    channels = {}
    for role, dye in slide.dyes.items():
        exposure = replace(microscope, photons=microscope.photons * log_uniform(0.6, 1.6, rng))
        channels[role] = process(
            photograph(dye, exposure, rng), width / microscope.pixel, slide.restored, rng
        )
    if rng.random() < slide.masked:
        kept = mask_around(np.maximum.reduce(list(slide.labels.values())), microscope.grid(shape), width, rng)
        channels = {role: image * kept for role, image in channels.items()}
    sample = Sample(channels, slide.labels, slide.needs_nuclei)
    return _with_margins(sample, rng) if rng.random() < 0.1 else sample


def _with_margins(sample: Sample, rng: Generator) -> Sample:
    """Blank some sides, as registration and padding do. That cuts objects like the image's border."""
    margins = rng.uniform(0, 0.12, (3, 2)) * (rng.random((3, 2)) < 0.6)

    def blanked(volume: np.ndarray) -> np.ndarray:
        widths = (margins * np.array(volume.shape)[:, None]).round().astype(int)
        inner = (slice(low, side - high) for side, (low, high) in zip(volume.shape, widths, strict=True))
        return np.pad(volume[*inner], widths)

    channels, labels = (
        {name: blanked(v) for name, v in part.items()} for part in (sample.channels, sample.labels)
    )
    return replace(sample, channels=channels, labels=labels)


def project(sample: Sample) -> Sample:
    """Return the maximum projection of a stack of nuclei, in which the brighter hides the dimmer."""
    image, labels = sample.channels["nucleus"], sample.labels["nuclei"]
    brightness = np.bincount(labels.ravel(), nearest(image, labels.shape).ravel()) / np.maximum(
        np.bincount(labels.ravel()), 1
    )
    brightness[0] = -np.inf
    order = np.argsort(brightness)
    front = np.argsort(order).astype(np.uint32)[labels].max(axis=0, keepdims=True)
    return Sample({"nucleus": image.max(axis=0, keepdims=True)}, {"nuclei": keep_largest_pieces(front)[0]})


def middle_plane(sample: Sample) -> Sample:
    """Return one optical section of a stack, as a 2D image."""
    depth = len(next(iter(sample.channels.values())))
    channels = {role: image[depth // 2, None] for role, image in sample.channels.items()}
    labels = {
        kind: keep_largest_pieces(
            volume[int((depth // 2 + 0.5) * len(volume) / depth), None].astype(np.uint32)
        )[0]
        for kind, volume in sample.labels.items()
    }
    return Sample(channels, labels, sample.needs_nuclei)

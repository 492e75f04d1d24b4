"""The objects of a stack that could be the cell, seen on a coarse grid."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import ndimage

from cellweave.isolation.background import Background, fit_background, spread
from cellweave.isolation.components import Components
from cellweave.isolation.masks import Mask
from cellweave.resample import nearest, resample

_MOST_PIXELS, _MOST_SLICES = 160, 64
_MOST_OBJECTS = 12
SHARP = 0.8
_SIGNIFICANT = 4  # times the noise


@dataclass(frozen=True)
class Overview:
    """A channel on a coarse grid, smoothed, less its background."""

    image: np.ndarray
    background: Background
    clear: np.ndarray
    """Which voxels show only background."""
    noise: float

    @classmethod
    def of(cls, volume: np.ndarray, faint: bool) -> Overview:
        depth, height, width = volume.shape
        factor = max(np.sqrt(height * width) / _MOST_PIXELS, 1)
        plane = (1, max(round(height / factor), 1), max(round(width / factor), 1))
        blur = (0, max(1.2, 0.6 * factor), max(1.2, 0.6 * factor))
        image = np.concatenate([resample(volume[z : z + 1], plane, blur) for z in range(depth)])
        image = resample(
            image, (min(depth, _MOST_SLICES), *plane[1:]), (0.5 * max(depth / _MOST_SLICES, 1), 0, 0)
        )
        if faint:
            image = resample(image, image.shape, (1, 2, 2))
        background, clear = fit_background(image)
        image -= background.on(image.shape)
        return cls(image, background, clear, spread(image[clear]))


@dataclass(frozen=True)
class Candidate:
    """An object on the coarse grid, cut at a little under half its own brightness."""

    mask: np.ndarray
    brightness: float
    sharpness: float
    """The share of it that is above 0.6 of its brightness: low for a patch of glow."""

    @property
    def is_cut(self) -> bool:
        """Whether it touches a side of the field."""
        return Mask.above(self.mask).on_faces().count() > 0

    def lies_in(self, mask: Mask) -> bool:
        """Say whether most of it is covered by a mask of the whole stack."""
        return bool(nearest(mask.array(), self.mask.shape)[self.mask].mean() > 0.5)


@dataclass(frozen=True)
class Choice:
    """The object taken for the cell."""

    cell: Candidate
    rivals: list[Candidate]


def survey(volume: np.ndarray) -> tuple[Overview, list[Candidate]]:
    """Find the objects of a channel, with more smoothing if the largest is not well clear of the noise."""
    overview = Overview.of(volume, faint=False)
    objects = _find_objects(overview)
    if objects and objects[0].brightness > 1.5 * _SIGNIFICANT * overview.noise:
        return overview, objects
    smoother = Overview.of(volume, faint=True)
    # Smoothing turns noise into specks, and into patches along the edges, where it has less to average.
    large = [found for found in _find_objects(smoother) if found.mask.sum() > 500 and not found.is_cut]
    return (smoother, large) if large else (overview, objects)


def _find_objects(overview: Overview) -> list[Candidate]:
    """Return the largest objects that stand out from the noise, however they differ in brightness."""
    image = overview.image
    floor = max(_SIGNIFICANT * overview.noise, 0.03 * np.quantile(image, 0.999), 1e-3 * image.max())
    found: list[Candidate] = []
    for patch in _largest_parts(image > floor):
        bright = _cut_out(image, patch)
        taken = reduce(np.logical_or, [part.mask for part in bright] or [patch])
        rest = patch & ~Mask.above(taken).dilated().dilated().array()
        if rest.sum() > 0.1 * patch.sum():
            # A dim object beside a bright one has an edge of its own. The bright one's haze has none.
            bright += [
                part
                for part in _cut_out(image, rest)
                if part.sharpness > SHARP and 0.4 * part.brightness > floor
            ]
        found = sorted(found + bright, key=lambda candidate: -np.count_nonzero(candidate.mask))[
            :_MOST_OBJECTS
        ]
    return found


def _cut_out(image: np.ndarray, patch: np.ndarray) -> list[Candidate]:
    level = brightness(image, patch)
    for _ in range(3):
        level = brightness(image, patch & (image > level / 2))
    found = []
    for part in _largest_parts(patch & (image > 0.4 * level)):
        own = brightness(image, part)
        found.append(Candidate(part, own, float((image[part] > 0.6 * own).mean())))
    return found


def brightness(image: np.ndarray, mask: np.ndarray) -> float:
    """Return the median of the innermost part of an object, which neither blur nor bright spots move."""
    box = Mask.above(mask).box(2)
    inside = mask[box]
    step = int((np.count_nonzero(inside) / 200_000) ** 0.5) + 1
    inside, image = inside[:, ::step, ::step], image[box][:, ::step, ::step]
    depth = resample(inside, inside.shape, (1, 2, 2))[inside]
    return float(np.median(image[inside][depth >= np.quantile(depth, 0.6) - 1e-4]))


def choose(objects: list[Candidate], nuclei: list[Candidate] | None) -> Choice:
    """Choose the object that the microscope was aimed at: of those with a nucleus, if any has one."""
    holders = [candidate for candidate in objects if nuclei and _holds_nucleus(candidate, nuclei)]
    objects = holders or objects
    size, light, aim = np.array([_looks(candidate) for candidate in objects]).T
    size /= size.max()
    # Specks are ruled out by their size; among sizeable objects, place counts for more.
    weight = size**2.5 / (size**2 + 0.2**2) * light
    best = int((weight * aim).argmax())
    rivals = [objects[i] for i in np.flatnonzero(weight > 0.25 * weight[best]) if i != best]
    return Choice(objects[best], rivals)


def _looks(candidate: Candidate) -> tuple[float, float, float]:
    """Return an object's size, how distinct it is, and how well the field is aimed at it."""
    footprint = candidate.mask.max(axis=0)
    at = np.argwhere(footprint)
    off_centre = np.linalg.norm(((at + 0.5) / footprint.shape).mean(axis=0) - 0.5)
    return (
        np.sqrt(len(at)) * np.cbrt(candidate.mask.sum()),
        np.cbrt(candidate.brightness) * candidate.sharpness,
        (0.1 + np.exp(-((off_centre / 0.22) ** 2))) / (1 + 0.5 * candidate.is_cut),
    )


def _holds_nucleus(candidate: Candidate, nuclei: list[Candidate]) -> bool:
    # The cell's stain is often dark where its nucleus is.
    body = ndimage.binary_fill_holes(candidate.mask, axes=(1, 2))
    most = max(nucleus.brightness * nucleus.mask.sum() for nucleus in nuclei)
    return any(nucleus.brightness * (nucleus.mask & body).sum() > 0.15 * most for nucleus in nuclei)


def _largest_parts(mask: np.ndarray) -> list[np.ndarray]:
    parts = Components(Mask.above(mask))
    order = np.argsort(-parts.sizes, kind="stable")[:_MOST_OBJECTS]
    return [parts.one(i).array() for i in order if parts.sizes[i] >= max(0.01 * parts.sizes.max(), 8)]

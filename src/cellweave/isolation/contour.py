"""Outlining a chosen object at full resolution."""

from dataclasses import dataclass

import numba
import numpy as np

from cellweave.isolation.background import spread
from cellweave.isolation.candidates import SHARP, Candidate, Overview, brightness
from cellweave.isolation.components import Components, connected_to, filled
from cellweave.isolation.masks import Mask
from cellweave.resample import resample

Box = tuple[slice, ...]

# Sigmas along z and across. Z comes last and least: slices are far apart, and a cell may fill only two.
_BLURS = [(0, 0), (0, 0.5), (0, 0.7), (0.35, 0.9), (0.45, 1.2), (0.6, 1.6), (0.8, 2.2)]
_CLEAR = 8  # the contrast to noise at which smoothing stops
_DARK = 0.15  # of the cell's brightness


@dataclass(frozen=True)
class Contour:
    """A cell's mask, and how well the image defines it."""

    mask: Mask
    counts: tuple[tuple[str, int], ...]
    threshold: float
    """Its mean over the cell, background included."""
    contrast: float
    """Brightness over noise, after smoothing."""
    steadiness: float
    """The Dice overlap of the outlines at 0.4 and 0.6 of the brightness."""


def outline(volume: np.ndarray, overview: Overview, cell: Candidate, processes: bool = True) -> Contour:
    """Outline `cell` within a box, which is widened for as long as a process leads out of it.

    Without `processes`, as for a nucleus, nothing dimmer than half its brightness is followed.
    """
    coarse = cell.mask.shape
    box = tuple(
        slice(part.start * side // few, -(-part.stop * side // few))
        for part, side, few in zip(Mask.above(cell.mask).box(10), volume.shape, coarse, strict=True)
    )
    while True:
        found = _outline_within(box, volume, overview, cell, processes)
        if not found.mask.count() or _union(box, found.mask.box(2)) == box:
            return found
        box = _union(box, found.mask.box(max(volume.shape) // 6 + 4))


def _union(one: Box, other: Box) -> Box:
    return tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(one, other, strict=True))


def _outline_within(
    box: Box, volume: np.ndarray, overview: Overview, cell: Candidate, processes: bool
) -> Contour:
    seed, clear = cell.mask, overview.clear
    for axis in (0, 2, 1):
        at = (np.arange(box[axis].start, box[axis].stop) + 0.5) * seed.shape[axis] / volume.shape[axis]
        seed, clear = seed.take(at.astype(int), axis), clear.take(at.astype(int), axis)
    image = overview.background.on(volume.shape, box)
    base = float(image[seed].mean())
    np.subtract(volume[box], image, out=image, casting="unsafe")
    (axial, lateral), noise = _choose_blur(image, seed, clear, cell.brightness)
    image = resample(image, image.shape, (axial, lateral, lateral))
    level = brightness(image, seed)
    if level > 0:
        level = brightness(image, seed & (image > level / 2))
    bright, anchor = Mask.above(image, level / 2), Mask.above(seed)
    if processes:
        bright = _with_processes(image, bright, level, noise, lateral)
    joined = _joined_to(bright, anchor)
    if processes and (dim := _dim_parts(image, joined, max(0.5 * _DARK * level, 4 * noise))):
        bright |= dim
        joined = _joined_to(bright, anchor)
    mask = _solid(joined, ~Mask.above(image, _DARK * level))
    near = mask.dilated().dilated()
    tight, loose = ((Mask.above(image, share * level) & near).count() for share in (0.6, 0.4))
    whole = np.zeros(volume.shape, bool)
    whole[box] = mask.array()
    return Contour(
        Mask.above(whole),
        (("T", bright.count()), ("C", joined.count()), ("F", mask.count())),
        base + level / 2,
        level / noise if noise else np.inf,
        2 * tight / max(tight + loose, 1),
    )


def _with_processes(image: np.ndarray, body: Mask, level: float, noise: float, blur: float) -> Mask:
    glare = body.dilated().dilated()
    # Where haze surrounds the body, the specks of noise on it would pass for processes.
    around = image[(glare.dilated() - glare).array()]
    haze = float(np.quantile(around, 0.75)) if around.size else 0
    floor = max(_DARK * level, 3.5 * noise + (haze if haze > max(1.5 * noise, 0.08 * level) else 0))
    bright = Mask.above(_cut(image, level / 2, floor, 3 + round(2 * blur)))
    # The glare of the body hides the root of a dim process.
    return bright | glare & Mask.above(image, floor) & (bright - glare).dilated().dilated()


def _choose_blur(
    image: np.ndarray, seed: np.ndarray, clear: np.ndarray, level: float
) -> tuple[tuple[float, float], float]:
    """Return the least smoothing that lifts the cell clear of the noise, and the noise that it leaves."""
    middle = int(seed.sum(axis=(1, 2)).argmax())
    image, seed, clear = (array[max(middle - 3, 0) : middle + 4] for array in (image, seed, clear))
    # Photon noise is stronger in the cell than around it. Neighbours differ by 0.95 sigma in the median.
    steps = np.abs(np.diff(image))[seed[..., 1:]]
    inside = float(np.median(steps)) / 0.95 if steps.size else 0
    for axial, lateral in _BLURS:
        blur = axial, lateral, lateral
        noise = spread(resample(image, image.shape, blur)[clear])
        passed = np.prod([min(1, (2 * np.sqrt(np.pi) * sigma) ** -0.5) for sigma in blur if sigma])
        if level >= _CLEAR * max(noise, 0.6 * inside * passed):
            break
    return (axial, lateral), noise


def _joined_to(bright: Mask, seed: Mask) -> Mask:
    """Keep what lies on the seed or is joined to it, if only by a corner, as a slanting process is."""
    on_seed = Components(bright & seed)
    core = on_seed.select(on_seed.sizes >= 0.1 * on_seed.sizes.max(initial=0))
    # Grown into cubes two voxels a side, voxels that touch in any way overlap.
    cubes = bright.array()
    cubes[1:] |= cubes[:-1]
    cubes[:, 1:] |= cubes[:, :-1]
    cubes[..., 1:] |= cubes[..., :-1]
    return connected_to(Mask.above(cubes), core) & bright


def _dim_parts(image: np.ndarray, cell: Mask, floor: float) -> Mask | None:
    """Return broad parts of the cell, such as a lamella, that are dim but have an edge of their own."""
    glare = cell.dilated().dilated()
    rest = connected_to(Mask.above(image, floor), cell) - glare
    if rest.count() <= 0.15 * cell.count():
        return None
    level = brightness(image, rest.array())
    tight, half, loose = (Mask.above(image, share * level) for share in (0.6, 0.5, 0.4))
    if (tight & rest).count() < SHARP * (connected_to(loose, cell) - glare).count():
        return None
    return half & (half - glare).dilated().dilated()


def _solid(mask: Mask, dark: Mask) -> Mask:
    """Fill cavities, even leaky ones, and the holes in a slice that are nowhere dark, such as nucleoli."""

    def as_one_slice(part: Mask) -> Mask:
        return Mask(part.words.reshape(1, -1, part.words.shape[2]), part.width)

    outside = ~mask
    open_to = connected_to(as_one_slice(outside), as_one_slice(outside.on_faces() | dark.eroded()))
    holes = outside - Mask(open_to.words.reshape(mask.words.shape), mask.width)
    sealed = mask.dilated()
    return filled(mask | holes | (filled(sealed) - sealed).dilated())


@numba.njit(cache=True, nogil=True)
def _cut(image: np.ndarray, threshold: float, floor: float, reach: int) -> np.ndarray:
    """Return what is above `threshold`, and thin structures above `floor` at half their own height.

    Blur dims a process, but leaves it brighter than the mean around it. Haze is not.
    """
    out = image > threshold
    for z in range(image.shape[0]):
        for y in range(image.shape[1]):
            for x in range(image.shape[2]):
                value = image[z, y, x]
                if value <= floor or value > threshold:
                    continue
                near = image[max(z - 1, 0) : z + 2, max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3]
                if value > 0.55 * near.max():
                    rows, columns = max(y - reach, 0), max(x - reach, 0)
                    around = image[max(z - 2, 0) : z + 3, rows : y + reach + 1, columns : x + reach + 1]
                    out[z, y, x] = around.mean() < 0.75 * value
    return out

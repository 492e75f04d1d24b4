"""Finding how wide the objects are, by segmenting a sample of the image at a ladder of scales.

At a wrong scale the network finds few objects, or doubts them. At a nearly right one, it tells their width.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cellweave.models.builtin import layout
from cellweave.models.builtin.joining import find_candidates
from cellweave.models.builtin.maps import Channels, predict, predict_planes, view_axes
from cellweave.models.builtin.model import Model
from cellweave.models.stained import StainedVolume
from cellweave.threads import in_threads

_LADDER = 5.0 * 2 ** np.arange(7)  # widths to try, in pixels of the image
_TILES = 6
_TILE = np.array([27, 112, 112])  # in the network's voxels; three of its planes are segmented
_FLAT_TILE = np.array([1, 176, 176])
_BLOCKS, _BLOCK = 4, np.array([56, 104, 104])  # for telling two scales apart in 3D
_APART, _CLOSE = 1.4, 0.5  # octaves between two such scales, and the ratio of their certainties
_ALIKE = 1.2  # a model keeps to the width that it was taught, for objects within this factor of those
_NARROW = 10  # pixels to either side
_FEW = 10  # objects in the sample, at which a scale gets half the credit: a whole embryo is only one
_NOTHING = 0.02  # the certainty of a fraction of one object
_GRAIN = 6  # pixels of the image, below which objects may be grains of noise
_CRUMB = 100  # pixels, below which a candidate counts as part of one
_REACH = 1.3  # octaves from the width tried, beyond which the network's word hardly counts


@dataclass(frozen=True)
class Look:
    """What the network makes of the sample when objects `tried` µm wide are brought to its usual width."""

    tried: float
    seen: float  # the width of the sure objects
    certainty: float  # about the share of the candidates that are right, and less if they are few

    @classmethod
    def of(cls, tried: float, confidence: np.ndarray, area: np.ndarray, width: np.ndarray) -> Look:
        counts = np.minimum(area / _CRUMB, 1)
        right = counts * confidence**1.5 * np.exp(-((np.log2(width / tried) / _REACH) ** 4))
        seen = tried
        if right.any():  # neither the smallest objects nor a few giants set the width
            middle = np.linspace(0.4, 0.9, 21)
            seen = np.exp(np.quantile(np.log(width), middle, method="inverted_cdf", weights=right).mean())
        return cls(tried, float(seen), float(right.sum() / (counts.sum() + _FEW)))


@dataclass(frozen=True)
class Scale:
    """The typical width of one kind of object in µm, and the looks that led to it."""

    width: float
    looks: Sequence[Look] = ()


def choose_scales(
    model: Model, stained: StainedVolume, given: Mapping[str, float | None]
) -> dict[str, Scale]:
    """Return the scale of each kind of object: the width given for it in µm, or else the one found."""
    missing = [kind for kind, width in given.items() if not width]
    found = find_scales(model, stained, missing) if missing else {}
    return {kind: Scale(width) if width else found[kind] for kind, width in given.items()}


def find_scales(model: Model, stained: StainedVolume, kinds: Sequence[str]) -> dict[str, Scale]:
    """Return the scale of each kind of object."""
    points = _bright_points(stained)
    field = min(np.multiply(stained.shape, stained.spacing)[1:])
    ladder = [width for width in _LADDER * stained.spacing[2] if width < field] or [field]
    rungs = [_look(model, stained, kinds, points, width) for width in ladder]
    scales = {}
    for kind in kinds:
        looks = [rung[kind] for rung in rungs]
        best, *others = sorted(looks, key=partial(_merit, stained), reverse=True)
        if taught := _taught_width(model, stained, kind, points, best):
            scales[kind] = Scale(taught, looks)
            continue
        if best.certainty < _NOTHING or not stained.shows(kind):
            scales[kind] = Scale(layout.WIDTH * stained.spacing[2], looks)
            continue
        rival = next((look for look in others if abs(np.log2(look.seen / best.seen)) > _APART), None)
        if rival and stained.shape[0] > 1 and rival.certainty > _CLOSE * best.certainty:
            # Gaps between rods, or a clump, can pass for cells in a plane, but seldom in all three views.
            pair = [_look_in_3d(model, stained, kind, points, look.seen) for look in (best, rival)]
            best = max(pair, key=partial(_merit, stained))
        width = _look(model, stained, [kind], points, best.seen)[kind].seen
        scales[kind] = Scale(float(np.clip(width, 0.6 * ladder[0], 1.5 * ladder[-1])), looks)
    return scales


def seems_inverted(model: Model, stained: StainedVolume, kind: str, scale: Scale) -> bool:
    """Tell whether the image is mostly bright, and its negative shows far surer objects."""
    if any(np.median(image[::2, ::4, ::4]) < 0.55 for image in stained.channels.values()):
        return False
    negative = replace(stained, channels={role: 1 - image for role, image in stained.channels.items()})
    own, inverted = (
        max(look.certainty for look in found.looks)
        for found in (scale, find_scales(model, negative, [kind])[kind])
    )
    return inverted > 1.5 * own + 0.1


def _taught_width(
    model: Model, stained: StainedVolume, kind: str, points: np.ndarray, best: Look
) -> float | None:
    """Return the width at which `train` taught a model this kind, unless the image's objects have another."""
    widths, pixel = model.record.get("widths", {}).get(kind), stained.spacing[2]
    if not widths or not _LADDER[0] / 2 < widths["taught"] / pixel < 2 * _LADDER[-1]:
        return None
    look = _look(model, stained, [kind], points, widths["taught"])[kind]
    # The network goes on seeing much the width that was found before it was taught.
    is_alike = min(widths.values()) / _ALIKE < look.seen < max(widths.values()) * _ALIKE
    return look.tried if is_alike and look.certainty > _CLOSE * best.certainty else None


def _merit(stained: StainedVolume, look: Look) -> float:
    return look.certainty * min(look.seen / (_GRAIN * stained.spacing[2]), 1)


def _bright_points(stained: StainedVolume) -> np.ndarray:
    """Return some voxels in random order: by turns any bright one, and one in something bright and narrow.

    By brightness alone, a few large objects would hide any number of small ones.
    """
    rng = np.random.default_rng(0)
    points = rng.integers(stained.shape, size=(80_000, 3))
    rows = (points + np.multiply.outer([0, -_NARROW, _NARROW], [0, 0, 1])[:, None]).clip(
        0, np.subtract(stained.shape, 1)
    )
    weights = np.zeros((2, len(points)))
    for image in stained.channels.values():
        own, left, right = np.minimum(image[*rows.reshape(-1, 3).T], 1).reshape(3, -1)
        weights += np.maximum([own - np.median(own), own - np.maximum(left, right)], 1e-3) ** 4
    chosen = [rng.choice(len(points), 150, p=weight / weight.sum()) for weight in weights]
    return points[np.ravel(chosen, "F")]


def _tiles(
    stained: StainedVolume, points: np.ndarray, pixel: float, size: np.ndarray
) -> list[tuple[slice, ...]]:
    """Return windows around points that no earlier window holds."""
    covered = pixel / np.array(stained.spacing)
    extent = np.minimum(np.ceil(size * covered).astype(int), stained.shape)
    steps = np.maximum(covered // 2, 1).astype(int).tolist()
    windows: list[tuple[slice, ...]] = []
    while len(points) and len(windows) < _TILES:
        start = (points[0] - extent // 2).clip(0, stained.shape - extent)
        windows.append(tuple(map(slice, start, start + extent, steps)))
        points = points[((points < start) | (points >= start + extent)).any(axis=1)]
        # Points near this window go last, or one large bright object would take all the windows.
        is_near = (np.abs(points - start - extent // 2) * stained.spacing).max(axis=1) < size[2] * pixel
        points = points[np.argsort(is_near, kind="stable")]
    return windows


def _look(
    model: Model, stained: StainedVolume, kinds: Sequence[str], points: np.ndarray, width: float
) -> dict[str, Look]:
    pixel = width / layout.WIDTH

    def predict_tile(window: tuple[slice, ...]) -> dict[str, np.ndarray]:
        tile = stained.part(window).at(pixel)
        return predict_planes(model, tile, kinds, _busy_planes(tile))

    windows = _tiles(stained, points, pixel, _TILE if stained.shape[0] > 1 else _FLAT_TILE)
    tiles = in_threads(predict_tile, windows)

    def look_at(kind: str) -> Look:
        found = find_candidates(model, np.concatenate([maps[kind] for maps in tiles]), kind, 1, flat=True)
        return Look.of(width, found.confidence, found.voxels, found.width * pixel)

    return dict(zip(kinds, in_threads(look_at, kinds), strict=True))


def _look_in_3d(model: Model, stained: StainedVolume, kind: str, points: np.ndarray, width: float) -> Look:
    pixel, found = width / layout.WIDTH, []
    for window in _tiles(stained, points, pixel, _BLOCK)[:_BLOCKS]:
        block = stained.part(window).at(pixel)
        axes = view_axes(next(iter(block.values())).shape)
        one = find_candidates(model, predict(model, block, [kind], axes)[kind], kind, len(set(axes)), False)
        found.append(np.stack([one.confidence, one.voxels ** (2 / 3), one.width * pixel]))
    return Look.of(width, *np.hstack(found))


def _busy_planes(tile: Channels) -> np.ndarray:
    """Return the plane that varies most in each third of a tile."""
    spread = np.sum([image[:, ::2, ::2].std(axis=(1, 2)) for image in tile.values()], axis=0)
    thirds = np.array_split(np.arange(len(spread)), min(len(spread) // 4 + 1, 3))
    return np.array([planes[np.argmax(spread[planes])] for planes in thirds])

"""Finding how wide the objects are, from a sample of the image.

The network tells the width of what it sees, and is right if the scale is within about a factor of two.
It is also surest of where the centres are at such a scale, which tells which of its answers to believe.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cellweave.models import layout
from cellweave.models.maps import decode, gather
from cellweave.models.model import Model
from cellweave.models.scene import Scene
from cellweave.threads import in_threads

_LADDER = 5.0 * 2 ** np.arange(6)  # widths to try, in pixels of the image
_BLOCKS = 4
_BLOCK = np.array([21, 112, 112])  # in the network's voxels
_LEAST_OUTLINE = 3  # sampled pixels, for a look to count: an even field is no object


@dataclass(frozen=True)
class Look:
    """What the network makes of the sample when objects `tried` µm wide are brought to its usual width."""

    tried: float
    seen: float
    certainty: float


@dataclass(frozen=True)
class Scale:
    """The typical width of one kind of object in µm, and the looks that led to it."""

    width: float
    looks: Sequence[Look] = ()


def choose_scales(model: Model, scene: Scene, given: Mapping[str, float | None]) -> dict[str, Scale]:
    """Return the scale of each kind of object: the width given for it in µm, or else the one found."""
    missing = [kind for kind, width in given.items() if not width]
    found = find_scales(model, scene, missing) if missing else {}
    return {kind: Scale(width) if width else found[kind] for kind, width in given.items()}


def find_scales(model: Model, scene: Scene, kinds: Sequence[str]) -> dict[str, Scale]:
    """Return the scale of each kind of object."""
    points = _bright_points(scene)
    field = min(np.multiply(scene.shape, scene.spacing)[1:])
    ladder = [width for width in _LADDER * scene.spacing[2] if width < field] or [field]
    rungs = [_look(model, scene, points, width) for width in ladder]
    scales = {}
    for kind in kinds:
        looks = [rung[kind] for rung in rungs]
        surest = max(look.certainty for look in looks)
        if not (surest and scene.shows(kind)):
            scales[kind] = Scale(layout.WIDTH * scene.spacing[2], looks)
            continue
        # Seen from far enough, a whole embryo is one sure blob, so the finest good look wins.
        width = next(look for look in looks if look.certainty >= 0.9 * surest).seen
        for _ in range(4):
            look = _look(model, scene, points, width)[kind]
            width = float(np.clip(look.seen, 0.6 * ladder[0], 1.5 * ladder[-1]))
            if abs(np.log(width / look.tried)) < 0.1:
                break
        scales[kind] = Scale(width, looks)
    return scales


def _bright_points(scene: Scene) -> np.ndarray:
    """Return a few voxels, drawn where the image is bright."""
    rng = np.random.default_rng(0)
    points = rng.integers(scene.shape, size=(20000, 3))
    weight = np.sum([image[*points.T].clip(0.01, 1) ** 2 for image in scene.channels.values()], 0, float)
    return rng.choice(points, _BLOCKS, p=weight / weight.sum())


def _look(model: Model, scene: Scene, points: np.ndarray, width: float) -> dict[str, Look]:
    pixel = width / layout.WIDTH
    covered = pixel / np.array(scene.spacing)
    extent = np.minimum(np.ceil(_BLOCK * covered).astype(int), scene.shape)
    steps = np.maximum(covered // 2, 1).astype(int).tolist()

    def sample(point: np.ndarray) -> np.ndarray:
        start = (point - extent // 2).clip(0, scene.shape - extent)
        block = scene.part(tuple(map(slice, start, start + extent, steps))).at(pixel)
        depth, rows, columns = next(iter(block.values())).shape
        output = model.run(
            gather(block, np.unique(np.linspace(0, depth - 1, 5)[1:-1].round().astype(int)), 0)
        )
        return output[:, : (rows + 1) // 2, : (columns + 1) // 2, ::4].reshape(
            -1, len(layout.KINDS), len(layout.MAPS)
        )

    count = max(round(np.prod(scene.shape / extent)), 1)
    levels = np.concatenate(in_threads(sample, points[:count]))
    looks = {}
    for number, kind in enumerate(layout.KINDS):
        maps = {
            name: decode(np.arange(256), name)[levels[:, number, i]] for i, name in enumerate(layout.MAPS)
        }
        inside = maps["inside"]
        octaves = np.average(maps["width"], weights=inside * maps["depth"])
        certainty = np.average(np.hypot(maps["rows"], maps["columns"]), weights=inside)
        outlined = np.count_nonzero(maps["edge"] > 0.15) >= _LEAST_OUTLINE
        looks[kind] = Look(width, width * 2 ** float(octaves), float(certainty) if outlined else 0)
    return looks

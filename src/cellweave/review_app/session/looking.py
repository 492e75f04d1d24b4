"""The model's second look at a small part of the image."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from cellweave.errors import InputError
from cellweave.models.builtin.layout import kinds_shown
from cellweave.models.builtin.model import BUILTIN, Model, load_model
from cellweave.models.builtin.segmenting import find, working_pixels
from cellweave.models.stained import StainedVolume, combine, marker_ranges
from cellweave.objects import Objects
from cellweave.review_app.session.measuring import MOST_VOXELS
from cellweave.review_app.session.result import Points, Reviewed, Start
from cellweave.stack import Region

# In the network's voxels:
_SIDE, _FLAT_SIDE = 48, 144  # the least box, which holds two or three objects in 3D
_MARGIN, _MOST_VOXELS = 6, 96**3
_CONTRAST_REACH = (0, 256, 256)


@dataclass(frozen=True)
class Look:
    """Every candidate that the model sees in a box, however unlikely."""

    box: Region
    seen: Objects
    is_cut: np.ndarray
    """For each label, whether it reaches a side of the box beyond which the image goes on."""


def look_at(result: Reviewed, time: int, points: Points, scale: float, own_contrast: bool) -> Look | None:
    """Segment around some voxels, as if objects were `scale` times as wide; None if they lie too far apart.

    The contrast is that of the slice through their middle or, to bring out something faint, the box's own.
    """
    kinds, shape, model = kinds_shown(result.stains), np.array(result.objects.shape), _model(result.start())
    kind = result.kind if result.kind in kinds else kinds[0]
    widths = {kind: scale * _typical_width(result, time, kind)}
    blank = StainedVolume({kinds[0]: np.broadcast_to(0, shape)}, result.spacing)  # only its grid counts
    step = working_pixels(model, blank, widths)[kind] / np.array(result.spacing)
    first, last = np.min(points, axis=0), np.max(points, axis=0)
    sides = np.maximum(step * (_SIDE if shape[0] > 1 else _FLAT_SIDE), last - first + 2 * _MARGIN * step)
    sides, middle = np.clip(sides, 1, shape).astype(int), (first + last + 1) // 2
    if np.prod((sides / step)[shape > 1]) > _MOST_VOXELS or np.prod(sides) > MOST_VOXELS:
        return None
    starts = np.clip(middle - sides // 2, 0, shape - sides)
    box = tuple(map(slice, starts.tolist(), (starts + sides).tolist()))
    around, channels = box if own_contrast else result.around([middle], _CONTRAST_REACH), {}
    for role, numbers in result.stains.items():
        ranges = marker_ranges([result.pixels(time, number, around).ravel() for number in numbers])
        channels[role] = combine((result.pixels(time, number, box) for number in numbers), ranges)
    seen = find(model, StainedVolume(channels, result.spacing), widths, least=0)[kind]
    is_cut = np.zeros(len(seen.confidence), bool)
    for end, is_inner in ((0, starts > 0), (-1, starts + sides < shape)):
        for axis in np.flatnonzero(is_inner):
            is_cut[seen.labels.take(end, axis)] = True
    return Look(box, seen, is_cut)


def _typical_width(result: Reviewed, time: int, kind: str) -> float:
    """The width in µm that the run worked at, or else that of a ball of the median size."""
    if width := result.start().run["details"][time].get(f"width_of_{kind}_um"):
        return width
    if result.start().tables[0].empty:
        return 20 * result.spacing[2]
    area = result.start().typical_voxels * result.spacing[1] * result.spacing[2]
    is_flat = result.objects.shape[0] == 1
    return (4 / np.pi * area) ** (1 / 2) if is_flat else (6 / np.pi * area * result.spacing[0]) ** (1 / 3)


@lru_cache(2)
def _model(start: Start) -> Model:
    """The model that made these labels, if it is one of ours and still there, or else the built-in one."""
    for path in (start.folder / "model.onnx", Path(start.run["settings"].get("model") or BUILTIN)):
        with suppress(InputError):
            return load_model(path)
    return load_model()

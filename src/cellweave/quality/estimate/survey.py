"""A survey: some planes of an image, with what the network sees in them at several scales.

It depends on the image alone, so any number of segmentations can be scored by the same evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellweave.objects import Objects
from cellweave.stack import Region

_CORE, _FLAT_CORE, _MARGIN = 6, 12, 0.8  # a window's counted side and its margin, in object widths
_PIXELS = 24  # across an object, beyond which windows leave pixels out
_MOST_WINDOWS, _MOST_PIXELS = 16, 2e6  # of one view
_FULL = 0.15  # the share of bright voxels from which a part of the image is sampled at the full rate


@dataclass(frozen=True)
class Windows:
    """Windows of one shape, each in one plane across `axis`."""

    axis: int
    regions: list[Region]
    cores: np.ndarray  # (window, start or stop, row or column): objects centred in there are counted
    weights: np.ndarray  # how much of the image each stands for


@dataclass(frozen=True)
class Planes:
    """The evidence in some windows. Each array has a plane for each window, on the image's own grid."""

    windows: Windows
    looks: list[Objects]
    """Every candidate that the network sees, however unlikely, at each scale."""
    fields: np.ndarray
    """The last axis holds `FIELDS`."""


FIELDS = ("inside", "edge", "depth", "doubt", "body", "wall")
"""Three of the network's maps, their spread between scales, and the stains of bodies and of membranes."""


@dataclass(frozen=True)
class Survey:
    """The evidence on "cells" or "nuclei" that are about `width` µm wide."""

    kind: str
    width: float
    spacing: tuple[float, float, float]
    planes: list[Planes]
    is_blank: bool
    """Whether the channels for that kind hold nothing but noise."""

    @cached_property
    def certainty(self) -> float:
        """How sure the network is of its candidates, on average over their pixels."""
        sure = np.hstack(
            [look.confidence[look.labels[look.labels > 0]] for part in self.planes for look in part.looks]
        )
        return float(sure.sum() / max(len(sure), 1))


def choose_windows(
    shape: Sequence[int], width: np.ndarray, axis: int, area: float, points: np.ndarray, is_bright: np.ndarray
) -> Windows:
    """Spread windows evenly over the parts of a volume that hold something bright.

    `width` is an object's in voxels along each axis, `area` the windows' total in squared widths, and
    `points` are random voxels.
    """
    sides, across = np.array(shape), np.arange(3) != axis
    core = np.where(across, _CORE if shape[0] > 1 else _FLAT_CORE, 1) * width
    counts = np.ceil((sides - 2 * _MARGIN * width * across) / core).clip(1, sides).astype(int)
    core = sides / counts
    extent = np.minimum(np.ceil(core + 2 * _MARGIN * width), sides).astype(int)
    steps = np.maximum(width // _PIXELS, 1).astype(int)
    most = min(_MOST_WINDOWS, _MOST_PIXELS / np.prod((extent / steps)[across]))
    wanted = max(int(min(area / np.prod((extent / width)[across]), most)), 1)

    boxes, box = np.unique(np.ravel_multi_index((points / core).astype(int).T, counts), return_inverse=True)
    rate = (np.bincount(box, is_bright) / np.bincount(box) / _FULL).clip(0.02, 1)
    wanted = min(wanted, len(boxes) * (2 if shape[0] > 1 else 1))
    if shape[0] == 1 and wanted == len(boxes):
        rate[:] = 1
    # Systematic sampling: a box that is drawn several times gives evenly spaced planes.
    marks = (np.arange(wanted) + 0.5) * rate.sum() / wanted
    drawn = np.searchsorted(rate.cumsum(), marks)
    corners = np.column_stack(np.unravel_index(boxes[drawn], counts)) * core
    starts = (corners + (core - extent) / 2).round().clip(0, sides - extent)
    starts[:, axis] = corners[:, axis] + core[axis] * (1 - (rate.cumsum()[drawn] - marks) / rate[drawn])
    starts = starts.astype(int).clip(0, sides - 1)
    starts, first, again = np.unique(starts, axis=0, return_index=True, return_inverse=True)
    weights = np.bincount(again.ravel(), 1 / np.maximum(rate[drawn], rate.max() / 4))

    extent[axis] = 1
    regions = [tuple(map(slice, s.tolist(), (s + extent).tolist(), steps.tolist())) for s in starts]
    cores = (corners[first, None] - starts[:, None] + np.outer([0, 1], core)) / steps
    return Windows(axis, regions, cores[..., across], weights / weights.mean())

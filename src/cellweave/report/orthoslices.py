"""The pictures of a result's report: a slice through the whole along each axis, and close-ups of objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cellweave.lazy import Lazy, Volume
from cellweave.report.pictures import Colour, Cut, outlines, photographs
from cellweave.result import Result
from cellweave.stack import Stack, VoxelSize

Stains = Mapping[str, Sequence[int]]
"""Channel numbers under "nucleus", "membrane" and "cytoplasm"."""

_STAIN_COLOURS = {"nucleus": (70, 130, 255), "membrane": (235, 235, 235), "cytoplasm": (70, 200, 120)}
_WIDTH, _HEIGHT, _CLOSE_UP = 1040, 820, 150  # pixels
_WINDOW = 1024  # voxels along each axis that are shown of a result too large for memory


@dataclass(frozen=True)
class Picture:
    """A cut with its two layers."""

    cut: Cut
    photograph: str | None
    outlines: str

    @property
    def caption(self) -> str:
        """Which plane this is."""
        return f"{'zyx'[self.cut.axis]} = {self.cut.at}"


def draw(result: Result, stack: Stack | None, stains: Stains | None, chosen: pd.DataFrame) -> dict[str, Any]:
    """Return a time point's orthoslices, a close-up for each row of `chosen`, a legend and a scale bar."""
    shape = np.array(result.objects.shape)
    spacing = drawn_spacing(result.voxel_size)
    axes = range(1 if shape[0] == 1 else 3)
    is_large = isinstance(result.objects, Lazy)
    centre, shown = busy_point(result.table, shape), np.minimum(shape, _WINDOW) if is_large else shape
    depth, height, width = shown * spacing * [shape[0] > 1, 1, 1]
    zoom = min(_WIDTH / (width + depth), _HEIGHT / (height + depth))
    corner = np.clip(centre - shown // 2, 0, shape - shown)
    whole = list(map(slice, corner, corner + shown))
    cuts = [(Cut.through(axis, centre[axis], whole, zoom * spacing), 0) for axis in axes]
    for row in chosen.to_dict("records"):
        cuts += [(cut, row["label"]) for cut in close_up(result.objects, row, spacing)[: len(axes)]]
    colours = stain_colours(stack, stains) if stack else {}
    photos: Sequence[str | None] = [None] * len(cuts)
    if stack:
        read: Any = partial(Lazy.of, stack) if is_large else stack.read
        channels = ((read(number), colour) for number, colour in colours.items())
        photos = photographs([cut for cut, _ in cuts], channels, result.objects)
    nuclei = result.volumes.get("nuclei") if result.kind == "cells" else None
    pictures = [
        Picture(cut, photo, outlines(cut, result.objects, nuclei, 0.08 if stack else 0.45, label))
        for (cut, label), photo in zip(cuts, photos, strict=True)
    ]
    orthoslices, *close_ups = (pictures[i : i + len(axes)] for i in range(0, len(pictures), len(axes)))
    bar = _round_down(width / 4)
    return {
        "orthoslices": orthoslices,
        "window": ", ".join(
            f"{axis} {span.start} to {span.stop}" for axis, span in zip("zyx", whole, strict=True)
        )
        if (shown < shape).any()
        else None,
        "close_ups": close_ups,
        "legend": [(stack.channels[number], colour) for number, colour in colours.items() if stack],
        "scale_bar": {
            "text": f"{bar:g} {'µm' if result.voxel_size[2] else 'pixels'}",
            "percent": 100 * bar / width,
        },
    }


def drawn_spacing(voxel_size: VoxelSize) -> np.ndarray:
    """Return the voxel size, with x's for any that is unknown."""
    z, y, x = voxel_size
    return np.array([z or x or 1, y or x or 1, x or 1])


def stain_colours(stack: Stack, stains: Stains | None) -> dict[int, Colour]:
    if not stains or not any(stains.values()):
        first = range(min(len(stack.channels), 3))
        stains = {stain: [number] for stain, number in zip(_STAIN_COLOURS, first, strict=False)}
    used = {stain: numbers for stain, numbers in stains.items() if numbers}
    return {
        number: _STAIN_COLOURS[stain] if len(used) > 1 else (255, 255, 255)
        for stain, numbers in used.items()
        for number in numbers
    }


def busy_point(table: pd.DataFrame, shape: np.ndarray) -> np.ndarray:
    """The centre of the object nearest to the middle of them all."""
    if table.empty:
        return shape // 2
    centres = table[["z", "y", "x"]].to_numpy()
    offsets = (centres - np.median(centres, axis=0)) / shape
    return centres[np.linalg.norm(offsets, axis=1).argmin()].round().astype(int)


def close_up(labels: Volume, row: Mapping[Any, Any], spacing: np.ndarray) -> list[Cut]:
    """Three cuts through an object, each across the plane where it is largest."""
    starts, stops = (np.array([row[f"{axis}_{end}"] for axis in "zyx"]) for end in ("start", "stop"))
    mask = labels[tuple(map(slice, starts, stops))] == row["label"]
    side = max(1.7 * ((stops - starts) * spacing)[labels.shape[0] == 1 :].max(), 24 * spacing[2])
    lengths = np.minimum(np.ceil(side / spacing).astype(int), labels.shape)
    corner = np.clip((starts + stops - lengths) // 2, 0, labels.shape - lengths)
    box = [slice(start, start + length) for start, length in zip(corner, lengths, strict=True)]
    pixels = (_CLOSE_UP if labels.shape[0] > 1 else 2 * _CLOSE_UP) / side * spacing
    return [
        Cut.through(axis, starts[axis] + mask.sum(axis=others).argmax(), box, pixels)
        for axis, others in enumerate([(1, 2), (0, 2), (0, 1)])
    ]


def _round_down(length: float) -> float:
    power = 10 ** np.floor(np.log10(length))
    return max(k * power for k in (1, 2, 5) if k * power <= length * 1.001)

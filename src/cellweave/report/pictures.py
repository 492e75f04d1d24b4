"""Cross-sections of an image with outlines on top, in true proportions, as data URLs."""

import base64
import colorsys
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from cellweave.lazy import Volume

Colour = tuple[int, int, int]

_HUES = 60
_COLOURS = [[round(255 * part) for part in colorsys.hls_to_rgb(i / _HUES, 0.62, 0.95)] for i in range(_HUES)]
# Palette entries: nothing, the outline of a nucleus, of a bystander, then each hue's outline and its fill.
_NUCLEUS, _BYSTANDER, _OUTLINE, _FILL = 1, 2, 3, 3 + _HUES
_PALETTE = bytes([0, 0, 0, 255, 255, 255, 200, 220, 255, *np.ravel(_COLOURS * 2)])
_AMBER = 7
_PERCENTILE = 99.7  # of the values, drawn at full brightness
_LEAST_SPAN = 0.15  # of a channel's whole range, so that noise alone stays dark
_STAIN = 0.55  # the least brightness at which the brighter voxels of objects are drawn
_BRIGHTEST = 0.85  # below white, so that outlines show on a bright membrane


@dataclass(frozen=True)
class Cut:
    """A rectangle in one plane of a ZYX volume, and the size in pixels at which it is drawn."""

    axis: int
    """The axis across the plane. Planes across x are drawn with z running to the right."""
    at: int
    box: tuple[slice, ...]
    size: tuple[int, int]

    @classmethod
    def through(cls, axis: int, at: int, box: Sequence[slice], pixels_per_voxel: np.ndarray) -> Cut:
        """Cut `box` at position `at` along `axis`."""
        z, y, x = (max(1, round((s.stop - s.start) * k)) for s, k in zip(box, pixels_per_voxel, strict=True))
        return cls(axis, at, tuple(box), [(x, y), (x, z), (z, y)][axis])

    def take(self, volume: Volume) -> np.ndarray:
        """Return this rectangle of a volume."""
        key: Any = (*self.box[: self.axis], self.at, *self.box[self.axis + 1 :])
        plane = np.asarray(volume[key])
        return np.ascontiguousarray(plane.T if self.axis == 2 else plane)


def photographs(
    cuts: Sequence[Cut], channels: Iterable[tuple[Volume, Colour]], labels: Volume | None = None
) -> list[str]:
    """Blend coloured channels into a picture per cut, in each of which the stain of `labels` can be seen."""
    blends: list[Any] = [0] * len(cuts)
    objects = [None if labels is None else cut.take(labels) > 0 for cut in cuts]
    for volume, colour in channels:
        planes = [cut.take(volume) for cut in cuts]
        least = _LEAST_SPAN * np.ptp(_limits(planes, _PERCENTILE))
        for i, plane in enumerate(planes):
            (levels,) = brightness([plane], objects[i], least_span=least)
            blends[i] = np.maximum(blends[i], levels[..., None] * colour)
    return list(map(photograph, cuts, blends))


def _limits(planes: Sequence[np.ndarray], brightest: float) -> tuple[float, float]:
    sample = np.concatenate([[], *(plane.ravel()[:: plane.size // 100_000 + 1] for plane in planes)])
    if not len(sample := sample[np.isfinite(sample)]):
        return 0, 1
    low, high = np.percentile(sample, [1, brightest])
    return low, high if high > low else sample.max()


def brightness(
    planes: Sequence[np.ndarray],
    objects: np.ndarray | None = None,
    least_span: float = 0,
    brightest: float = _PERCENTILE,
) -> list[np.ndarray]:
    """Scale planes from 0 to 1, all alike. Dim values are lifted if the `objects` of the first are dim."""
    low, high = _limits(planes, brightest)
    span = max(high - low, least_span) or 1
    planes = [np.nan_to_num(np.clip((plane - low) / span, 0, 1)).astype(np.float32) for plane in planes]
    gamma = 0.8
    if objects is not None and objects.any():
        # A few bright structures, such as a root's outer wall, would leave all other walls nearly black.
        stain = np.quantile(planes[0][objects], 0.85).clip(1e-3, 0.9)
        gamma = np.clip(np.log(_STAIN) / np.log(stain), 0.35, gamma)
    return [plane**gamma for plane in planes]


def photograph(cut: Cut, colours: np.ndarray) -> str:
    """Encode a cut's RGB values, from 0 to 255."""
    picture = Image.fromarray((_BRIGHTEST * colours).astype(np.uint8))
    return data_url(picture.resize(cut.size, Image.Resampling.BICUBIC), "jpeg", quality=85)


def outlines(cut: Cut, labels: Volume, nuclei: Volume | None, fill: float, only: int = 0) -> str:
    """Draw each label in its own colour, with that opacity inside; with `only`, the others are muted."""
    plane = _stretch(cut.take(labels), cut.size)
    hue = np.uint8(_AMBER) if only else (plane % _HUES * 23 % _HUES).astype(np.uint8)
    chosen = plane == only if only else plane > 0
    picture = np.where(chosen, _FILL + hue, np.uint8(0))
    if nuclei is not None:
        picture[_edges(_stretch(cut.take(nuclei), cut.size), 1) & chosen] = _NUCLEUS
    picture[_edges(plane, 1)] = _BYSTANDER
    picture = np.where(_edges(plane, 2 if only else 1) & chosen, _OUTLINE + hue, picture)
    image = Image.fromarray(picture)
    image.putpalette(_PALETTE)
    opacity = bytes([0, 150, 70, *[255] * _HUES, *[round(255 * fill)] * _HUES])
    return data_url(image, "png", transparency=opacity, compress_level=3)


def data_url(image: Image.Image, kind: str = "png", **options: Any) -> str:
    """Encode a picture for the `src` of an `img`."""
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _stretch(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(plane.shape, size[::-1], strict=True)
    )
    return plane[rows][:, columns]


def _edges(plane: np.ndarray, width: int) -> np.ndarray:
    edges = np.zeros(plane.shape, bool)
    for values, marks in ((plane, edges), (plane.T, edges.T)):
        differ = values[width:] != values[:-width]
        marks[width:] |= differ
        marks[:-width] |= differ
    return edges & (plane > 0)

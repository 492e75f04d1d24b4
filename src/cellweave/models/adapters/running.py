"""Running any 2D model along the axes of a volume. Scale, contrast, padding and batching are done here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.labels.counts import renumber
from cellweave.labels.dtypes import label_dtype
from cellweave.models.adapters.protocol import PlaneModel, Planes
from cellweave.models.adapters.slicing import VIEWS, Slicing
from cellweave.models.contrast import CEILING, Range, normalise, real_values, sample_places
from cellweave.models.noise import has_structure
from cellweave.models.stained import StainedVolume
from cellweave.progress import Advance

ViewMasks = dict[str, list[Any]]
"""For "cells" and "nuclei": the 2D masks of the XY, XZ and YZ views as ZYX volumes, or None."""

_MOST_PIXELS = 2**28
_DIMMEST = 0.5  # of the volume's full brightness; in a nearly empty field, a lower percentile is mere noise


def run_views(
    model: PlaneModel,
    stained: StainedVolume,
    widths: Mapping[str, float],
    every: Mapping[str, Sequence[int]],
    advance: Advance = lambda done: None,
    samples: Mapping[str, np.ndarray] | None = None,
) -> ViewMasks:
    """Segment in 2D, for each kind in `every`, each n-th plane of the three views; 0 leaves a view out.

    `widths` are the objects' in µm. The volume is normalised, unless the model takes raw intensities.
    For a block of an image, give the `samples` of the whole.
    """
    samples = samples or {
        role: image.ravel()[sample_places(image.size)] for role, image in stained.channels.items()
    }
    limits = {role: _limits(values, model.percentiles) for role, values in samples.items()}
    runner = _Runner(model, stained, widths, limits, {} if model.percentiles else samples)
    masks: ViewMasks = {
        k: [np.zeros(stained.shape, np.uint16) if n else None for n in every[k]] for k in every
    }
    passes: dict[tuple[int, float, int], list[str]] = {}  # kinds at one scale share a pass of the model
    for kind in filter(stained.shows, every):
        pixel = _pixel(model, stained, kind, widths[kind])
        for axis in np.flatnonzero(every[kind]).tolist():
            # Planes that lie closer together than the model's pixels would show it the same again.
            stride = max(every[kind][axis], int(pixel / stained.spacing[axis] + 1e-6))
            passes.setdefault((axis, pixel, stride), []).append(kind)
    for number, ((axis, pixel, stride), kinds) in enumerate(passes.items()):
        slicing, side = (
            Slicing(stained.shape, stained.spacing, axis, pixel, model.least_side),
            stained.shape[axis],
        )
        middles = [min(start + stride // 2, side - 1) for start in range(0, side, stride)]
        for indices in slicing.batches(middles):
            for kind, index, plane in runner.run(slicing, indices, kinds):
                volume = masks[kind][axis]
                volume = masks[kind][axis] = volume.astype(np.result_type(volume, plane), copy=False)
                start = index - index % stride
                np.moveaxis(volume, axis, 0)[start : start + stride] = plane
            advance((number + (indices[-1] + 1) / side) / len(passes))
    return masks


@dataclass(frozen=True)
class _Runner:
    model: PlaneModel
    stained: StainedVolume
    widths: Mapping[str, float]
    limits: Mapping[str, Range]
    samples: Mapping[str, np.ndarray]

    def run(
        self, slicing: Slicing, indices: Sequence[int], kinds: Sequence[str]
    ) -> Iterator[tuple[str, int, np.ndarray]]:
        """Yield each kind's masks of those planes that show anything, with the plane's index."""
        if np.prod(slicing.padded, dtype=float) > _MOST_PIXELS:
            raise InputError(
                f"At the model's scale of {slicing.pixel:.3g} µm, a plane has {slicing.padded} pixels, which "
                "is too many. Check --voxel-size and --diameter, or use --crop."
            )
        cut = {role: slicing.cut(image, indices) for role, image in self.stained.channels.items()}
        used = [n for n in range(len(indices)) if any(self._has_signal(batch[n]) for batch in cut.values())]
        if not used:
            return
        channels = {role: self._prepare(slicing, cut[role][used], self.limits[role]) for role in cut}
        diameters = {kind: self.widths[kind] / slicing.pixel for kind in kinds}
        at, view = [indices[n] for n in used], VIEWS[slicing.axis]
        found = self.model.run(Planes(channels, kinds, slicing.pixel, diameters, view, at, self.samples))
        for kind in kinds:
            labels = _as_labels(found.get(kind, []), (len(at), *slicing.padded))
            for index, plane in zip(at, slicing.restore(labels), strict=True):
                yield kind, index, plane

    def _has_signal(self, plane: np.ndarray) -> bool:
        varies = np.ptp(plane) > 1e-5 * abs(plane[0, 0])  # resampling leaves rounding errors
        return bool(varies) and (not self.model.equalises or has_structure(plane[None]))

    def _prepare(self, slicing: Slicing, planes: np.ndarray, limits: Range) -> np.ndarray:
        if self.model.percentiles:
            return slicing.pad(normalise(planes, limits))
        return slicing.pad(planes, limits.dark)


def _pixel(model: PlaneModel, stained: StainedVolume, kind: str, width: float) -> float:
    return model.pixel_size or (
        width / model.widths[kind] if kind in model.widths else min(stained.spacing[1:])
    )


def _limits(values: np.ndarray, percentiles: tuple[float, float] | None) -> Range:
    values = real_values(values)[0]
    if percentiles:  # the volume is normalised, so what lies above its ceiling is a speck
        values = values[values < CEILING]
    dark, bright = np.percentile(values, percentiles or (1, 100)).tolist()
    return Range(dark, max(bright, dark + _DIMMEST))


def _as_labels(found: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Check what a model returned for a batch, and return it as uint16 or uint32."""
    cure = "It must return labels of the plane's shape: whole numbers, with 0 for background."
    if len(found) != shape[0]:
        raise InputError(f"The model returned {len(found)} masks for {shape[0]} planes. {cure}")
    for plane in found:
        if getattr(plane, "shape", None) != shape[1:]:
            what = f"the shape {tuple(plane.shape)}" if hasattr(plane, "shape") else type(plane).__name__
            raise InputError(f"The model returned {what} for a plane of {shape[1:]}. {cure}")
    labels = np.stack(found)
    if labels.dtype == bool:
        raise InputError(f"The model returned a binary mask. {cure} scipy.ndimage.label makes them.")
    low, top = labels.min(), labels.max()
    if not (low >= 0 and np.isfinite(top)) or (
        labels.dtype.kind == "f" and (labels != np.rint(labels)).any()
    ):
        raise InputError(f"The model returned values from {low:g} to {top:g}. {cure}")
    if top >= 2**16:
        labels = renumber(labels.astype(np.uint64))[0]
    return labels.astype(label_dtype(int(labels.max())), copy=False)

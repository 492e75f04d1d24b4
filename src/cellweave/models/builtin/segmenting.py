"""Finding cells and nuclei in a volume with the built-in network, on the volume's own grid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cellweave.composition.seeding import one_cell_per_nucleus
from cellweave.labels.pieces import keep_largest_pieces
from cellweave.models.builtin.giants import SURE, with_giants
from cellweave.models.builtin.joining import LEAST_CONFIDENCE, Candidates, find_candidates
from cellweave.models.builtin.layout import KINDS
from cellweave.models.builtin.maps import FIELDS, INSIDE, OCTAVES, predict, turn_maps, view_axes
from cellweave.models.builtin.model import Model
from cellweave.models.stained import StainedVolume
from cellweave.objects import Objects
from cellweave.progress import Advance
from cellweave.resample import nearest, resample, resample_labels

_LEAST_WIDTH = 12.0
_TOO_LARGE, _COARSER = 1.8, 3.0  # objects this many times the typical width get a second, coarser look
_SETTLED = 0.8  # a confidence that needs none
_WIDTH_IN_2D, _APART = 25.65, 1.35  # pixels at the finest of a 2D image's three scales, and their ratio


def working_pixels(model: Model, stained: StainedVolume, widths: Mapping[str, float]) -> dict[str, float]:
    """Return the side in µm of the network's voxels, for objects of each kind that are `widths` µm wide."""
    best = dict.fromkeys(widths, _WIDTH_IN_2D) if _blends(model, stained) else model.best_widths
    # Enlarging adds no detail, and its cost grows with the cube, so small objects go only part of the way.
    pixels = {
        kind: width / float(np.clip(1.5 * width / stained.spacing[2], _LEAST_WIDTH, best[kind]))
        for kind, width in widths.items()
    }
    finest, coarsest = min(pixels.values()), max(pixels.values())
    # One pass of the network gives both kinds, if their scales are close.
    return pixels if coarsest > 1.6 * finest else dict.fromkeys(pixels, float(np.sqrt(finest * coarsest)))


def _blends(model: Model, stained: StainedVolume) -> bool:
    """A plane has no side views to outvote its errors, so three scales do. Not so in format 1."""
    return stained.shape[0] == 1 and model.record["format"] > 1


def find(
    model: Model,
    stained: StainedVolume,
    widths: Mapping[str, float],
    advance: Advance = lambda done: None,
    least: float = LEAST_CONFIDENCE,
) -> dict[str, Objects]:
    """Return the objects of each kind in `widths` with at least that confidence, each one connected piece."""
    # The network keeps objects that the border cuts, but doubts those that a blank margin cuts.
    window = None if stained.nuclei is not None else stained.inside_margins()
    if not window:
        return _find(model, stained, widths, advance, least)
    margins = [(span.start, side - span.stop) for span, side in zip(window, stained.shape, strict=True)]
    found = _find(model, stained.part(window), widths, advance, least)
    return {kind: replace(objects, labels=np.pad(objects.labels, margins)) for kind, objects in found.items()}


def _find(
    model: Model, stained: StainedVolume, widths: Mapping[str, float], advance: Advance, least: float
) -> dict[str, Objects]:
    found: dict[str, Objects] = {}
    if stained.nuclei is not None:
        found["nuclei"] = Objects(stained.nuclei, np.sign(np.arange(stained.nuclei.max(initial=0) + 1.0)))
    # Nuclei come first, since they guide the cells.
    wanted = {kind: widths[kind] for kind in ("nuclei", "cells") if kind in widths and kind not in found}
    pixels = working_pixels(model, stained, wanted) if wanted else {}
    passes = list(dict.fromkeys(pixels.values()))
    for number, pixel in enumerate(passes):

        def report(done: float, number: int = number) -> None:
            advance((number + 0.8 * done) / len(passes))

        kinds = [kind for kind in pixels if pixels[kind] == pixel and stained.shows(kind)]
        fine = _Pass(model, stained, pixel, kinds, report)
        for kind in kinds:
            nuclei, seeded = found.get("nuclei"), stained.nuclei is not None
            objects = _find_kind(fine, kind, widths[kind], nuclei, 0 if seeded else least)
            found[kind] = (
                one_cell_per_nucleus(objects, nuclei.labels, stained.spacing, least)
                if nuclei and seeded
                else objects
            )
    return {
        kind: found.get(kind) or Objects(np.zeros(stained.shape, np.uint16), np.zeros(1))
        for kind in KINDS
        if kind in widths or kind in found
    }


class _Pass:
    """The network's maps of a volume at one scale. Each kind's are used once, and then freed."""

    def __init__(
        self,
        model: Model,
        stained: StainedVolume,
        pixel: float,
        kinds: Sequence[str],
        advance: Advance = lambda done: None,
    ) -> None:
        self.model, self.stained, self.pixel = model, stained, pixel
        self.axes = view_axes(stained.grid(pixel))
        self.maps = predict(model, stained.at(pixel), kinds, self.axes, advance) if kinds else {}
        if kinds and _blends(model, stained):
            self._blend(_APART * pixel, 1 / 2)
            self._blend(_APART**2 * pixel, 1 / 3)

    def _blend(self, pixel: float, share: float) -> None:
        """Mix a share of another scale's maps into these, but for the widths, which depend on the scale."""
        grids = zip(self.stained.placed(self.pixel), self.stained.placed(pixel), strict=True)
        placed = [(size / other, (start - offset) / other) for (size, start), (other, offset) in grids]
        for kind, maps in predict(self.model, self.stained.at(pixel), list(self.maps), self.axes).items():
            for field in set(FIELDS) - {OCTAVES}:
                own = self.maps[kind][..., field]
                own[...] = own + share * (resample(maps[..., field], own.shape, placed=placed) - own) + 0.5

    def candidates(self, kind: str, nuclei: Objects | None) -> tuple[Candidates, np.ndarray]:
        """Return the candidates, and the foreground map that places their outlines."""
        nuclei = nuclei and replace(nuclei, labels=self.stained.labels_at(nuclei.labels, self.pixel))
        maps = self.maps.pop(kind)
        mend = self.model.record["format"] > 1
        found = find_candidates(self.model, maps, kind, len(set(self.axes)), len(maps) == 1, nuclei, mend)
        return found, np.ascontiguousarray(maps[..., INSIDE])

    def on_image(self, candidates: Candidates, least: float, inside: np.ndarray) -> Objects:
        """Return the candidates with at least that confidence, on the image's grid."""
        back = [(1 / size, -start / size) for size, start in self.stained.placed(self.pixel)]
        objects = candidates.kept(least)
        objects = replace(objects, labels=resample_labels(objects.labels, inside, self.stained.shape, back))
        labels, old = keep_largest_pieces(objects.labels)
        return replace(objects, labels=labels, confidence=objects.confidence[np.append(0, old)])


def _find_kind(fine: _Pass, kind: str, width: float, nuclei: Objects | None, least: float) -> Objects:
    """Return the objects of one pass. Those too large for its scale are found again at a coarser one."""
    candidates, inside = fine.candidates(kind, nuclei)
    too_large = candidates.width * fine.pixel > _TOO_LARGE * width
    if not (too_large & (candidates.confidence < _SETTLED)).any():
        return fine.on_image(candidates, least, inside)
    # In this order, the fewest volumes are in memory at once.
    doubted = np.packbits(
        fine.on_image(replace(candidates, confidence=too_large * 1.0), 1, inside).labels, axis=-1
    )
    objects = fine.on_image(candidates, least, inside)
    del candidates, inside
    coarse = _Pass(fine.model, fine.stained, _COARSER * fine.pixel, [kind])
    candidates, inside = coarse.candidates(kind, nuclei)
    return with_giants(objects, coarse.on_image(candidates, SURE, inside), doubted)


def view_masks(
    model: Model,
    stained: StainedVolume,
    kind: str,
    width: float,
    axes: Sequence[int] = (0, 1, 2),
    advance: Advance = lambda done: None,
) -> list[np.ndarray]:
    """Return the 2D masks of the planes across each axis, as ZYX labels. Each view stands alone."""
    pixel = working_pixels(model, stained, {kind: width})[kind]
    channels, masks = stained.at(pixel), []
    for axis in axes:
        maps = predict(model, channels, [kind], [axis])[kind] * stained.shows(kind)
        objects = find_candidates(model, turn_maps(maps, axis), kind, 1, flat=True).kept()
        masks.append(nearest(np.moveaxis(objects.labels, 0, axis), stained.shape))
        advance(len(masks) / len(axes))
    return masks

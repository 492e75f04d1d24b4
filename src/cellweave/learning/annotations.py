"""A user's labels, cut into windows of the image that are small enough to segment several times."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from cellweave.labels.counts import boxes, renumber, sizes
from cellweave.labels.depth import typical_width
from cellweave.learning.sections import Section, flat_axes, labelled_slices
from cellweave.models.builtin.layout import WIDTH
from cellweave.models.stained import StainedVolume
from cellweave.resample import nearest
from cellweave.stack import Region

ELSEWHERE = -1
"""The label of objects that another window teaches, or that are held back."""

_WHOLE_VOXELS = 2_000_000  # on the network's grid; a smaller image is one window
_TILE, _FLAT_TILE, _MARGIN = 4, 16, 1.2  # in widths of an object
_SECTION_TO_SOLID = 1.5 / (4 / np.pi)  # a sphere is wider than its typical section


@dataclass(frozen=True)
class Annotation:
    """A window of an image, with what the user has said of one kind of object in it."""

    stained: StainedVolume
    widths: Mapping[str, float]
    """In µm, of each kind that the image shows, as the starting model takes them."""
    kind: str
    labels: np.ndarray
    """Objects 1..N, or ELSEWHERE. 0 is unlabelled."""
    empty: np.ndarray
    """Where there is known to be no object."""
    section: Section | None = None
    """The only slice that was labelled."""
    complete: bool | None = False
    """Whether every object has a label. None if that is to be told from the labels."""

    @property
    def scope(self) -> Region:
        """The part of the window that the labels speak of."""
        return self.section.region if self.section else (slice(None),) * 3

    @property
    def label_width(self) -> float:
        """The typical width of the labelled objects in µm, or NaN."""
        return _width(self.labels[self.scope].clip(0), self.stained.spacing, bool(self.section))


def from_labels(
    stained: StainedVolume, widths: Mapping[str, float], kind: str, labels: np.ndarray, complete: bool | None
) -> list[Iterator[Annotation]]:
    """Return the annotations in labels 1..N of some objects, of a whole image, or of each of some slices."""

    def cut(section: Section | None) -> Iterator[Annotation]:
        own = renumber(section.labels(labels))[0] if section else labels
        bounds = boxes(own)[1:]
        # Among whole objects, a lone outline would be taught as a flat one.
        ids = np.flatnonzero(~flat_axes(bounds, own.shape, stained.spacing).any(axis=1)) + 1
        bounds = bounds[ids - 1]
        if section:
            bounds[:, [section.axis, section.axis + 3]] += section.index
        width = np.nan_to_num(_width(own, stained.spacing, bool(section)), nan=widths[kind])
        for window, members in _windows(bounds, stained, width, section):
            part, inner = stained.part(window), None
            drawn = np.zeros(part.shape, np.int32)
            if section:
                inner = replace(section, index=section.index - window[section.axis].start)
                flat = tuple(slice(None) if axis == section.axis else window[axis] for axis in range(3))
                drawn[inner.region] = _own_labels(own[flat], ids[members])
            else:
                drawn[...] = _own_labels(own[window], ids[members])
            yield Annotation(part, widths, kind, drawn, np.zeros(part.shape, bool), inner, complete)

    return [cut(section) for section in labelled_slices(labels, stained.spacing)] or [cut(None)]


def from_review(
    stained: StainedVolume, widths: Mapping[str, float], kind: str, labels: np.ndarray, deleted: np.ndarray
) -> Iterator[Annotation]:
    """Yield the annotations in the `labels` that a user confirmed or corrected, and in those `deleted`."""
    # What was erased from an object's rim may well be part of its neighbour.
    ids = np.flatnonzero(sizes(deleted)[1:]) + 1
    bounds = boxes(deleted)[ids]
    is_rim = np.isin(ids, labels[labels > 0]) | (labels[*((bounds[:, :3] + bounds[:, 3:]) // 2).T] > 0)
    labels, ids, bounds = renumber(labels)[0], ids[~is_rim], bounds[~is_rim]
    kept = boxes(labels)[1:]
    width = np.fmax(_width(labels, stained.spacing, False), widths[kind])
    for window, members in _windows(np.vstack([kept, bounds]), stained, width):
        own = _own_labels(labels[window], members + 1)
        empty = np.isin(deleted[window], ids[members[members >= len(kept)] - len(kept)])
        own[np.isin(deleted[window], ids) & ~empty] = ELSEWHERE
        yield Annotation(stained.part(window), widths, kind, own, empty)


def sample(sources: Sequence[Iterator[Annotation]], voxels: float) -> list[Annotation]:
    """Take annotations from each source by turns, until they hold so many of the network's voxels."""
    taken = []
    for annotation in filter(None, chain.from_iterable(zip_longest(*sources))):
        taken.append(annotation)
        voxels -= np.prod(annotation.stained.grid(annotation.widths[annotation.kind] / WIDTH))
        if voxels <= 0:
            break
    return taken


def _windows(
    bounds: np.ndarray, stained: StainedVolume, width: float, section: Section | None = None
) -> Iterator[tuple[Region, np.ndarray]]:
    """Yield windows around groups of objects, in random order, each with the rows of `bounds` that it is for.

    A row holds an object's start and stop along z, y and x. Objects are about `width` µm wide.
    """
    shape, side = stained.shape, width / np.array(stained.spacing)
    is_small = np.prod(stained.grid(width / WIDTH)) <= _WHOLE_VOXELS
    if is_small and not section and len(bounds):
        yield tuple(slice(0, length) for length in shape), np.arange(len(bounds))
        return
    centres, margin = (bounds[:, :3] + bounds[:, 3:]) / 2, np.ceil(_MARGIN * side).astype(int)
    tiles = centres // (side * (_FLAT_TILE if shape[0] == 1 or section else _TILE))
    places, group = np.unique(tiles, axis=0, return_inverse=True)
    for number in np.random.default_rng(0).permutation(len(places)):
        members = np.flatnonzero(group.ravel() == number)
        start = np.maximum(bounds[members, :3].min(axis=0) - margin, 0)
        stop = np.minimum(bounds[members, 3:].max(axis=0) + margin, shape)
        yield tuple(map(slice, start.tolist(), stop.tolist())), members


def _own_labels(labels: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Return the objects with the `own` ids as 1..N, and all others as ELSEWHERE."""
    is_own = np.isin(labels, own)
    return np.where((labels > 0) & ~is_own, ELSEWHERE, renumber(labels * is_own)[0].astype(np.int32))


def _width(labels: np.ndarray, spacing: Sequence[float], is_section: bool) -> float:
    """Return the typical width in µm of 3D or 2D objects, or of the solids that a section cuts."""
    sides = zip(labels.shape, spacing, strict=True)
    cubic = [max(round(length * step / spacing[2]), 1) if length > 1 else 1 for length, step in sides]
    return spacing[2] * typical_width(nearest(labels, cubic)) * (_SECTION_TO_SOLID if is_section else 1)

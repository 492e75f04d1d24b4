"""Labels that were drawn on single slices of a stack, and the 3D objects that they stand for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cellweave.labels.counts import box_slices, boxes
from cellweave.labels.depth import border_distance, typical_width
from cellweave.stack import Region

_THIN = 0.4  # of the width within the plane; whole objects are seldom flatter


@dataclass(frozen=True)
class Section:
    """The slice at `index` across an axis of a ZYX volume."""

    axis: int
    index: int

    @property
    def region(self) -> Region:
        return tuple(slice(self.index, self.index + 1) if a == self.axis else slice(None) for a in range(3))

    def labels(self, labels: np.ndarray) -> np.ndarray:
        """Return this slice of a volume, one voxel thick, with the objects that were drawn in it."""
        plane = labels[self.region]
        return plane * np.isin(plane, plane[_areas(plane.squeeze(self.axis)).reshape(plane.shape)])


def labelled_slices(labels: np.ndarray, spacing: Sequence[float]) -> list[Section]:
    """Return the slices that were labelled, along any axes. There are none if the objects are 3D."""
    if len(labels) == 1:
        return []
    sections = [section for axis in range(3) for section in _thin_runs(labels, spacing, axis)]
    left = labels > 0
    for section in sections:
        left[section.region] = False
    if 2 * left.sum() < np.count_nonzero(labels):
        return sections
    # Or each object was outlined once, in whichever slice showed it best.
    bounds = boxes(labels)[1:]
    objects, axes = flat_axes(bounds, labels.shape, spacing).nonzero()
    places = sorted(set(zip(axes.tolist(), bounds[objects, axes].tolist(), strict=True)))
    return [Section(*place) for place in places] if 2 * len(objects) > bounds.any(axis=1).sum() else []


def flat_axes(bounds: np.ndarray, shape: Sequence[int], spacing: Sequence[float]) -> np.ndarray:
    """Tell, for each box and axis, whether the box is a single slice that is too thin for a whole object."""
    extents = bounds[:, 3:] - bounds[:, :3]
    widths = np.median(extents * spacing, axis=1, keepdims=True)
    return (extents == 1) & (np.array(shape) > 1) & (np.array(spacing) < _THIN * widths)


def _areas(plane: np.ndarray) -> np.ndarray:
    """Return where a plane holds labelled areas, and not just the lines in which other slices cross it."""
    return ndimage.minimum_filter(plane > 0, 2, mode="constant")


def _thin_runs(labels: np.ndarray, spacing: Sequence[float], axis: int) -> Iterator[Section]:
    """Yield the labelled planes that have too few labelled neighbours to hold whole objects."""
    planes, pixel = np.moveaxis(labels, axis, 0), np.sqrt(np.prod(spacing) / spacing[axis])
    used = [plane.any() and _areas(plane).any() for plane in planes]
    for (run,) in ndimage.find_objects(ndimage.label(used)[0]):
        length = run.stop - run.start
        width = pixel * typical_width(planes[run.start + length // 2])
        if length == 1 or (length < len(planes) and length * spacing[axis] < _THIN * width):
            yield from (Section(axis, index) for index in range(run.start, run.stop))


def solids(plane: np.ndarray, drawn: slice, found: np.ndarray) -> np.ndarray:
    """Return 3D objects of `found`'s shape, whose planes in `drawn` all equal the 2D labels `plane`.

    The network's maps of a slice depend on the whole object: a cap is shallow, however wide it is. So each
    outline tapers like an ellipsoid, between the ends of the object that the model `found` there.
    """
    out, best = np.zeros(found.shape, np.uint32), np.zeros(found.shape, np.float32)
    middle, places = (drawn.start + drawn.stop) / 2, np.arange(len(found)) + 0.5
    extents, inner = boxes(found), border_distance(plane[None])[0]
    for label, box in enumerate(boxes(plane[None])):
        if not box[3]:
            continue
        radius = inner[box_slices(box)[1:]][plane[box_slices(box)[1:]] == label].max()
        window = box_slices(box, int(radius) + 1)[1:]
        own = plane[window] == label
        match = np.bincount(found[int(middle)][window][own]).argmax()
        start, stop = extents[match, [0, 3]] if match else (middle - radius, middle + radius)
        start, stop = min(start, drawn.start - 2), max(stop, drawn.stop + 2)
        profile = np.sqrt(np.maximum(1 - ((2 * places - start - stop) / (stop - start)) ** 2, 0))
        growth = np.where(profile > 0, radius * (profile / max(profile[int(middle)], 0.6) - 1), -np.inf)
        level = (
            np.where(own, inner[window] - 0.5, 0.5 - ndimage.distance_transform_edt(~own))
            + growth[:, None, None]
        )
        wins = level > best[:, *window]
        out[:, *window][wins], best[:, *window][wins] = label, level[wins]
    out[drawn] = plane
    return out

"""The features for `quality`: intensity profiles along rays through objects, and around probes.

A probe is a point that no object covers, at which an object may have been missed.
Lengths are counted in object radii and brightness in each object's own contrast, so neither the unit of
the voxel size nor that of the intensities matters.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numba
import numpy as np

from cellweave.labels.counts import sizes
from cellweave.resample import resample

ROLES = ("nucleus", "membrane", "cytoplasm")

_ALONG_CHORD = np.linspace(0.04, 0.85, 10, dtype=np.float32)
_ACROSS_BORDER = np.array(
    [-0.45, -0.3, -0.2, -0.12, -0.06, 0, 0.06, 0.12, 0.2, 0.3, 0.45, 0.65, 0.9, 1.25], "f4"
)
_AROUND_PROBE = np.array([0, 0.15, 0.3, 0.5, 0.7, 0.9, 1.1, 1.4, 1.7, 2.1, 2.6], "f4")
_SHARPNESS = 14  # the image is blurred by this fraction of a typical radius
_LEAST_RADIUS = 2.5  # pixels
_CANDIDATES = 100_000  # places among which probes are chosen

# A ray leaves its object at two ends. Each has its distance from the ray's start, and three nearnesses:
# 1 if another object, its own again, or the volume's edge is right behind it, and 0 if not within a radius.
_ENDS = _AHEAD, _BEHIND = range(2)
_AT_END = _DISTANCE, _NEAR_OTHER, _NEAR_OWN, _NEAR_EDGE = range(4)
_FROM_PROBE = _MEETS_OBJECT, _MEETS_EDGE = range(2)
_ENDS_SHAPE, _FROM_PROBE_COUNT = (len(_ENDS), len(_AT_END)), len(_FROM_PROBE)
_BRIGHTNESS_COUNT = 5  # the columns that `features` gives each site for each role


@dataclass(frozen=True)
class Rays:
    """A bundle of rays for each of N sites, which are objects or probes."""

    starts: np.ndarray  # (N, rays, 3), in voxels; voxel i spans i to i + 1
    strides: np.ndarray  # (rays, 3), voxels per unit of length
    stops: np.ndarray  # (N, rays, samples), the distances at which the image is read
    geometry: np.ndarray  # (N, rays, features), what each ray meets in the labels
    context: np.ndarray  # (N, features)


@dataclass(frozen=True)
class Layout:
    """Labels 1..N with their scale. Lengths are in units of the finer side of a pixel."""

    labels: np.ndarray
    steps: np.ndarray  # of the grid along z, y and x
    sizes: np.ndarray  # by label
    typical: float  # voxels in a typical object

    @classmethod
    def of(cls, labels: np.ndarray, spacing: tuple[float, float, float]) -> Layout:
        voxels = sizes(labels)
        ranked = np.sort(voxels[1:])
        weight = np.sqrt(ranked).cumsum()  # so that neither fragments nor one huge object set the scale
        steps = (np.array(spacing) / min(spacing[1:])).round(4)
        return cls(labels, steps, voxels, float(ranked[np.searchsorted(weight, weight[-1] / 2)]))

    @property
    def flat(self) -> bool:
        return len(self.labels) == 1

    def radius(self, voxels: np.ndarray | float) -> np.ndarray:
        """Return the radius of a ball, or in a plane a disc, of so many voxels."""
        if self.flat:
            return np.maximum(np.sqrt(voxels * self.steps[1:].prod() / np.pi), _LEAST_RADIUS)
        return np.maximum(np.cbrt(voxels * self.steps.prod() * 0.75 / np.pi), _LEAST_RADIUS)

    def soften(self, channel: np.ndarray) -> np.ndarray:
        """Blur and shrink a channel to suit the objects' size, and scale it from 0 (dark) to about 1."""
        blur = np.maximum(self.radius(self.typical) / _SHARPNESS, 0.6) / self.steps
        shape = np.ceil(channel.shape / np.maximum(blur, 1)).astype(int)
        soft = resample(channel, shape.tolist(), (blur * (blur > 0.3)).tolist())
        dark, bright = np.percentile(soft.ravel()[:: soft.size // _CANDIDATES | 1], (2, 99.8)).tolist()
        span = max(bright - dark, (float(soft.max()) - dark) / 5)
        soft = np.subtract(soft, dark, out=None if soft is channel else soft)
        soft /= span if span > 1e-5 * abs(bright) else np.inf
        return np.sqrt(np.maximum(soft, 0, out=soft), out=soft)


def through_objects(layout: Layout, chosen: np.ndarray, count: int) -> Rays:
    """Cast `count` rays through the middle of each chosen object and on across its border."""
    frames = _frames(count, layout.flat)
    strides = frames / layout.steps
    slot = np.full(len(layout.sizes), -1)
    slot[chosen] = np.arange(len(chosen))
    voxels = _spread_voxels(layout.labels.ravel(), layout.sizes, slot, count)
    starts = np.stack(np.unravel_index(voxels, layout.labels.shape), axis=-1) + 0.5
    radius = layout.radius(layout.sizes[chosen])
    ends = _cast(layout.labels, starts, strides, radius)
    ahead, behind, directions = ends[:, :, _AHEAD], ends[:, :, _BEHIND], frames[:, 0]
    chord = ahead[..., _DISTANCE] + behind[..., _DISTANCE]
    along_chord = _ALONG_CHORD * chord[..., None] - behind[..., _DISTANCE, None]
    across_border = ahead[..., _DISTANCE, None] + _ACROSS_BORDER * radius[:, None, None]
    geometry = _columns(
        chord_length=np.log(chord / radius[:, None]),
        voxel_length=np.log(np.linalg.norm(directions * layout.steps, axis=1) / radius[:, None]),
        steepness=np.abs(directions[:, 0]),
        other_ahead=ahead[..., _NEAR_OTHER],
        own_ahead=ahead[..., _NEAR_OWN],
        edge_ahead=ahead[..., _NEAR_EDGE],
        other_behind=behind[..., _NEAR_OTHER],
        own_behind=behind[..., _NEAR_OWN],
        edge_behind=behind[..., _NEAR_EDGE],
    )
    context = _columns(
        radius=np.log(radius / 8),
        relative_radius=np.log(radius / layout.radius(layout.typical)).clip(-1.5, 1.5),
    )
    return Rays(starts, strides[:, 0], np.concatenate([along_chord, across_border], -1), geometry, context)


def place_probes(layout: Layout, soft: Mapping[str, np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sample `count` unlabelled places, bright ones more often. Also returns each one's weight, in voxels."""
    shape = np.array(layout.labels.shape)
    places = np.random.default_rng(0).random((min(_CANDIDATES, 50 * count), 3))
    places = places[layout.labels[*(places * shape).astype(int).T] == 0]
    if not len(places):
        return places, np.zeros(0)
    levels = [image[*(places * image.shape).astype(int).T] for image in soft.values()]
    light = np.sum(np.minimum(levels, 1) ** 4, axis=0)
    appeal = 0.4 + 0.6 * light / max(np.mean(light), 1e-6)
    order = np.argsort(appeal, kind="stable")
    total = appeal[order].cumsum()
    picked = order[np.searchsorted(total, (np.arange(count) + 0.5) * total[-1] / count)]
    return places[picked] * shape, layout.sizes[0] * appeal.mean() / appeal[picked] / count


def around_probes(layout: Layout, places: np.ndarray, count: int) -> Rays:
    """Cast `count` rays from each place, as far as the far side of a typical object could lie."""
    directions, radius = _frames(count, layout.flat)[:, 0], float(layout.radius(layout.typical))
    strides = directions / layout.steps
    starts = np.repeat(places[:, None], count, axis=1)
    met = _look_around(layout.labels, places, strides, radius * float(_AROUND_PROBE[-1]))
    geometry = _columns(
        near_object=met[..., _MEETS_OBJECT],
        near_edge=met[..., _MEETS_EDGE],
        steepness=np.abs(directions[:, 0]),
    )
    stops = np.broadcast_to(_AROUND_PROBE * radius, (len(places), count, len(_AROUND_PROBE)))
    return Rays(starts, strides, stops, geometry, _columns(radius=np.full(len(places), np.log(radius / 8))))


def read_along(rays: Rays, soft: np.ndarray, layout: Layout) -> np.ndarray:
    """Return a softened channel's values at the rays' stops."""
    zoom = np.divide(soft.shape, layout.labels.shape)
    return _interpolate(soft, rays.starts * zoom - 0.5, rays.strides * zoom, rays.stops.astype(np.float32))


def features(
    rays: Rays, values: Mapping[str, np.ndarray], in_objects: Mapping[str, np.ndarray], flat: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each ray and one for each site, from the `values` read along the rays by role.

    `in_objects` holds the values along the objects' rays, which show what an object looks like here.
    """
    sites, count, samples = rays.stops.shape
    rows = np.zeros((sites, count, len(ROLES) * samples + rays.geometry.shape[-1]), np.float32)
    rows[..., len(ROLES) * samples :] = rays.geometry
    brightness = np.zeros((sites, len(ROLES), _BRIGHTNESS_COUNT), np.float32)
    for number, role in enumerate(ROLES):
        if role in values:
            mean, spread = _level(values[role])
            usual_mean, usual_spread = np.median(_level(in_objects[role]), axis=1)
            scaled = (values[role] - mean[:, None, None]) / spread[:, None, None]
            rows[..., number * samples : (number + 1) * samples] = scaled.clip(-5, 5)
            brightness[:, number] = _columns(
                has_channel=np.ones(sites),
                mean=mean,
                spread=np.log(spread) + 2,
                relative_mean=((mean - usual_mean) / usual_spread / 2).clip(-4, 4),
                relative_spread=np.log(spread / usual_spread),
            )
    return rows, np.column_stack([brightness.reshape(sites, -1), rays.context, np.full(sites, flat)])


def _columns(**named: np.ndarray) -> np.ndarray:
    """Stack features along a new last axis. The trained weights depend on their order, not their names."""
    return np.stack(np.broadcast_arrays(*named.values()), axis=-1)


def _level(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values.mean(axis=(1, 2)), values.std(axis=(1, 2)) + 0.01


def _frames(count: int, flat: bool) -> np.ndarray:
    """Return evenly spread directions, each followed by two perpendicular ones, in shuffled order."""
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    height = (1 - (2 * np.arange(count) + 1) / count) * (not flat)
    ring = np.sqrt(1 - height**2)
    ahead = np.column_stack([height, ring * np.sin(turn), ring * np.cos(turn)])
    side = np.column_stack([0 * turn, np.cos(turn), -np.sin(turn)])
    frames = np.stack([ahead, side, side if flat else np.cross(ahead, side)], axis=1)
    return np.random.default_rng(0).permutation(frames)


@numba.njit(cache=True, nogil=True)
def _spread_voxels(labels: np.ndarray, voxels: np.ndarray, slot: np.ndarray, count: int) -> np.ndarray:
    """Return `count` evenly spaced voxels of each label, in row `slot[label]`. A slot of -1 skips it."""
    picked = np.zeros((slot.max() + 1, count), np.int64)
    seen, done = np.zeros(len(slot), np.int64), np.zeros(len(slot), np.int64)
    for i, label in enumerate(labels):
        if slot[label] >= 0:
            seen[label] += 1
            while done[label] < count and (2 * done[label] + 1) * voxels[label] <= 2 * count * seen[label]:
                picked[slot[label], done[label]] = i
                done[label] += 1
    return picked


@numba.njit(cache=True, nogil=True, inline="always")
def _label_at(labels: np.ndarray, start: np.ndarray, stride: np.ndarray, distance: float) -> np.int64:
    """Return the label at a distance along a ray, or -1 outside the volume."""
    z, y, x = (
        start[0] + distance * stride[0],
        start[1] + distance * stride[1],
        start[2] + distance * stride[2],
    )
    if 0 <= z < labels.shape[0] and 0 <= y < labels.shape[1] and 0 <= x < labels.shape[2]:
        return np.int64(labels[int(z), int(y), int(x)])
    return np.int64(-1)


@numba.njit(cache=True, nogil=True)
def _leave(labels: np.ndarray, start: np.ndarray, stride: np.ndarray, sign: float, own: np.int64) -> float:
    """Return the distance at which a ray has just left its label."""
    step = 0.8 / max(abs(stride[0]), abs(stride[1]), abs(stride[2]))
    distance = step
    while _label_at(labels, start, stride, sign * distance) == own:
        distance += step
    for _ in range(4):
        step /= 2
        distance -= step * (_label_at(labels, start, stride, sign * (distance - step)) != own)
    return distance


@numba.njit(cache=True, nogil=True)
def _cast(labels: np.ndarray, starts: np.ndarray, strides: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Move the starts towards the middle of their objects, and follow each ray both ways.

    The result is indexed by object, ray, one of `_ENDS`, and one of `_AT_END`.
    """
    ends = np.zeros((*starts.shape[:2], *_ENDS_SHAPE), np.float32)
    for site, ray in np.ndindex(starts.shape[:2]):
        start, stride = starts[site, ray], strides[ray, 0]
        own = _label_at(labels, start, stride, 0.0)
        for side in strides[ray, 1:]:
            move = 0.4 * (_leave(labels, start, side, 1.0, own) - _leave(labels, start, side, -1.0, own))
            if _label_at(labels, start, side, move) == own:
                for axis in range(3):
                    start[axis] += move * side[axis]
        for end, sign in ((_AHEAD, 1.0), (_BEHIND, -1.0)):
            ends[site, ray, end, _DISTANCE] = distance = _leave(labels, start, stride, sign, own)
            for k in range(12, -1, -1):
                beyond = _label_at(labels, start, stride, sign * (distance + radius[site] * (k / 12) ** 2))
                if beyond:
                    column = _NEAR_EDGE if beyond < 0 else _NEAR_OWN if beyond == own else _NEAR_OTHER
                    ends[site, ray, end, column] = 1 - k / 13
    return ends


@numba.njit(cache=True, nogil=True)
def _look_around(labels: np.ndarray, places: np.ndarray, strides: np.ndarray, reach: float) -> np.ndarray:
    """Return how soon each ray meets an object, and the volume's edge: about 2 at once, and 0 never."""
    met = np.zeros((len(places), len(strides), _FROM_PROBE_COUNT), np.float32)
    for site, ray in np.ndindex(met.shape[:2]):
        for k in range(20, 0, -1):
            found = _label_at(labels, places[site], strides[ray], reach * (k / 20) ** 1.5)
            if found:
                met[site, ray, _MEETS_EDGE if found < 0 else _MEETS_OBJECT] = 2 - k / 10.5
    return met


@numba.njit(cache=True, nogil=True, fastmath=True)
def _interpolate(image: np.ndarray, starts: np.ndarray, strides: np.ndarray, stops: np.ndarray) -> np.ndarray:
    out = np.empty(stops.shape, np.float32)
    depth, rows, columns = image.shape
    for site, ray, k in np.ndindex(stops.shape):
        z = min(max(starts[site, ray, 0] + stops[site, ray, k] * strides[ray, 0], 0), depth - 1)
        y = min(max(starts[site, ray, 1] + stops[site, ray, k] * strides[ray, 1], 0), rows - 1)
        x = min(max(starts[site, ray, 2] + stops[site, ray, k] * strides[ray, 2], 0), columns - 1)
        left, right, total = int(x), min(int(x) + 1, columns - 1), 0.0
        for plane, z_share in ((int(z), 1 - (z - int(z))), (min(int(z) + 1, depth - 1), z - int(z))):
            for row, y_share in ((int(y), 1 - (y - int(y))), (min(int(y) + 1, rows - 1), y - int(y))):
                a, b = image[plane, row, left], image[plane, row, right]
                total += z_share * y_share * (a + (x - left) * (b - a))
        out[site, ray, k] = total
    return out

"""What the maps say about each basin, and about each contact between two: the judges' features."""

from dataclasses import dataclass

import numba
import numpy as np

from cellweave.labels.pairs import add_up_pairs
from cellweave.models.maps import DEPTH, EDGE, INSIDE, OCTAVES, SQUARED_DEPTH, TO_Z
from cellweave.threads import in_threads

_SLAB = 16  # planes; fixed, so that the sums don't depend on the number of threads
_BODY_SUMS, _CONTACT_SUMS = 11, 10


@dataclass(frozen=True)
class Evidence:
    """Sums over the voxels of each basin and the faces of each contact, which add up when basins join."""

    bodies: np.ndarray
    peaks: np.ndarray  # each basin's greatest depth
    pairs: np.ndarray
    contacts: np.ndarray
    setting: tuple[float, ...]  # how the volume was seen; nothing of its content, so that blocks agree
    dimensions: int

    def grouped(self, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the bodies and peaks of groups of basins."""
        peaks = np.zeros(len(group))
        np.maximum.at(peaks, group, self.peaks)
        return np.stack([np.bincount(group, sums, len(group)) for sums in self.bodies.T], axis=1), peaks

    def pair_features(self, pairs: np.ndarray, contacts: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Return a row for each pair of touching groups, from which to judge whether they are one object."""
        bodies, peaks = self.grouped(group)
        size = bodies[:, 0]
        small, large = np.where(size[pairs[:, :1]] > size[pairs[:, 1:]], pairs[:, ::-1], pairs).T
        faces, depth, saddle = contacts[:, :1], contacts[:, 1:2] + 1e-3, self._saddle(contacts)
        columns = [
            np.log(faces),
            np.log(faces[:, 0] / size[small] ** (1 - 1 / self.dimensions)),
            np.log(faces[:, 0] / size[large] ** (1 - 1 / self.dimensions)),
            contacts[:, 1:6] / faces,
            contacts[:, 6:8] / depth,
            saddle,
            (saddle / (np.minimum(peaks[small], peaks[large]) + 0.01)),
            *(self._body_features(bodies[side], peaks[side]) for side in (small, large)),
            np.tile(self.setting, (len(pairs), 1)),
        ]
        return np.column_stack(columns)

    def object_features(
        self, pairs: np.ndarray, contacts: np.ndarray, joins: np.ndarray, group: np.ndarray
    ) -> np.ndarray:
        """Return a row for each group, from which to judge whether it is a true object.

        `joins` holds how likely each pair that was left apart is to be one object.
        """
        bodies, peaks = self.grouped(group)
        count, ends = len(group), pairs.T.ravel()
        size = np.maximum(bodies[:, 0], 1)
        outer = np.stack([np.bincount(ends, np.tile(sums, 2), count) for sums in contacts.T], axis=1)
        doubts = np.zeros((2, count))
        np.maximum.at(doubts[0], ends, np.tile(joins, 2))
        np.maximum.at(
            doubts[1], ends, np.tile(joins, 2) * np.minimum(size[pairs.T[::-1].ravel()] / size[ends], 1)
        )
        # What was joined may be two objects: the second largest basin, and how firm the joins were.
        within = group[self.pairs[:, 0]] == group[self.pairs[:, 1]]
        inner = np.stack(
            [np.bincount(group[self.pairs[within, 0]], sums[within], count) for sums in self.contacts.T], 1
        )
        largest = np.zeros(count)
        np.maximum.at(largest, group, self.bodies[:, 0])
        area = size ** (1 - 1 / self.dimensions)
        columns = [
            self._body_features(bodies, peaks),
            doubts.T,
            largest / size,
            *(
                np.column_stack([sums[:, 0] / area, sums[:, 1:6] / (sums[:, :1] + 1)])
                for sums in (outer, inner)
            ),
            np.tile(self.setting, (count, 1)),
        ]
        return np.column_stack(columns)

    def _body_features(self, bodies: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        size = np.maximum(bodies[:, :1], 1)
        area = size ** (1 - 1 / self.dimensions)
        return np.column_stack(
            [np.log(size) / self.dimensions, peaks, bodies[:, 1:8] / size, bodies[:, 8:] / area]
        )

    @staticmethod
    def _saddle(contacts: np.ndarray) -> np.ndarray:
        """A soft maximum of the depth over a contact."""
        return contacts[:, 9] / (contacts[:, 8] + 1e-20)


def collect(
    basins: np.ndarray, peaks: np.ndarray, maps: np.ndarray, kind: str, views: int, flat: bool
) -> Evidence:
    """Sum the maps over the basins and their contacts. If `flat`, each plane stands alone."""

    def add_up(start: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        present = basins[max(start - 1, 0) : start + _SLAB]
        top = int(present.max())
        low = int(present.min(initial=top, where=present > 0))
        bodies = np.zeros((top + 1 - low, _BODY_SUMS))
        return low, bodies, *_add_up(basins, maps, start, min(start + _SLAB, len(basins)), flat, low, bodies)

    lows, parts, pairs, contacts = zip(*in_threads(add_up, range(0, len(basins), _SLAB)), strict=True)
    bodies = np.zeros((len(peaks) + 1, _BODY_SUMS))
    for low, part in zip(lows, parts, strict=True):
        bodies[low : low + len(part)] += part
    setting = (kind == "cells", flat, views == 1)
    heights = np.append(0, maps.reshape(-1, maps.shape[-1])[peaks, DEPTH] / 255)
    return Evidence(
        bodies, heights, *add_up_pairs(np.concatenate(pairs), np.concatenate(contacts)), setting, 3 - flat
    )


@numba.njit(cache=True, nogil=True)
def _add_up(
    basins: np.ndarray, maps: np.ndarray, start: int, stop: int, flat: bool, low: int, bodies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `bodies`, whose first row is basin `low`, and return the contacts of the planes start to stop."""
    head, used = np.zeros(len(bodies), np.int64), 1
    links, contacts = np.zeros((1024, 3), np.int64), np.zeros((1024, _CONTACT_SUMS))
    for z in range(start, stop):
        for y in range(basins.shape[1]):
            while used + 3 * basins.shape[2] > len(links):
                links = np.concatenate((links, np.zeros_like(links)))
                contacts = np.concatenate((contacts, np.zeros_like(contacts)))
            used = _add_row(basins, maps, z, y, flat, low, bodies, head, links, contacts, used)
    return links[1:used, :2].copy(), contacts[1:used].copy()


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_row(
    basins: np.ndarray, maps: np.ndarray, z: int, y: int, flat: bool, low: int, bodies: np.ndarray,
    head: np.ndarray, links: np.ndarray, contacts: np.ndarray, used: int,
) -> int:  # fmt: skip
    """Contacts are a linked list of (basin, larger basin, next) under each basin."""
    depth, rows, columns = basins.shape
    for x in range(columns):
        own = np.int64(basins[z, y, x])
        body = own - low
        inside, edge, deep = (
            maps[z, y, x, INSIDE] / 255,
            maps[z, y, x, EDGE] / 255,
            maps[z, y, x, DEPTH] / 255,
        )
        spread = 10 * (maps[z, y, x, SQUARED_DEPTH] / 255 - deep * deep)  # how much the views disagree
        if own:
            bodies[body, 0] += 1
            bodies[body, 1] += inside
            bodies[body, 2] += edge * (1 - edge)
            bodies[body, 3] += deep
            bodies[body, 4] += spread
            bodies[body, 5] += deep * deep
            bodies[body, 6] += deep * edge
            bodies[body, 7] += maps[z, y, x, OCTAVES] / 64
            bodies[body, 8] += (
                (not flat and z in (0, depth - 1)) + (y in (0, rows - 1)) + (x in (0, columns - 1))
            )
        for axis in range(1 if flat else 0, 3):
            k, j, i = max(z - (axis == 0), 0), max(y - (axis == 1), 0), max(x - (axis == 2), 0)
            other = np.int64(basins[k, j, i])
            if other == own:
                continue
            if not own or not other:
                bodies[own + other - low, 9] += 1
                bodies[own + other - low, 10] += abs(inside - maps[k, j, i, INSIDE] / 255)
                continue
            first, second = min(own, other), max(own, other)
            entry = head[first - low]
            while entry and links[entry, 1] != second:
                entry = links[entry, 2]
            if not entry:
                entry, used = used, used + 1
                links[entry, 0], links[entry, 1], links[entry, 2] = first, second, head[first - low]
                head[first - low] = entry
            lower, wall = min(deep, maps[k, j, i, DEPTH] / 255), max(edge, maps[k, j, i, EDGE] / 255)
            # Directions to the centre part at a true border, and run on inside an object.
            parting = (float(maps[z, y, x, TO_Z + axis]) - float(maps[k, j, i, TO_Z + axis])) / 64
            sums = (
                1.0,
                lower,
                wall,
                parting,
                inside,
                spread,
                lower * wall,
                lower * parting,
                lower**10,
                lower**11,
            )
            for number in range(_CONTACT_SUMS):
                contacts[entry, number] += sums[number]
    return used

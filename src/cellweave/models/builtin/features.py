"""The features from which a model tells whether two basins are one object, and whether an object is right.

New features go last: a model file reads as many as it was fitted on.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cellweave.labels.counts import sizes
from cellweave.models.builtin import layout, sums
from cellweave.models.builtin.maps import DEPTH
from cellweave.objects import Objects

_PER_VOXEL = slice(sums.INSIDE, sums.OCTAVES + 1)
_PER_AREA = slice(sums.BORDER_FACES, sums.FREE_CONTRAST + 1)
_PER_FACE = slice(sums.PASS_DEPTH, sums.CONTACT_DISAGREEMENT + 1)
_POSITION, _DIRECTION = slice(sums.Z, sums.X + 1), slice(sums.TO_Z, sums.TO_X + 1)


class Groups(NamedTuple):
    """The sums, the greatest depth and the faces of each group of basins."""

    bodies: np.ndarray
    peaks: np.ndarray
    surface: np.ndarray


@dataclass(frozen=True)
class Evidence:
    """Sums over the voxels of each basin and the faces of each contact, which add up when basins join."""

    bodies: np.ndarray
    pairs: np.ndarray
    contacts: np.ndarray
    peaks: np.ndarray  # each basin's greatest depth
    setting: tuple[float, ...]  # how the volume was seen; nothing of its content, so that blocks agree
    dimensions: int
    guided: bool  # by nuclei

    def grouped(self, pairs: np.ndarray, contacts: np.ndarray, group: np.ndarray) -> Groups:
        """Add up each group's basins. `pairs` are all the groups that touch."""
        bodies, peaks = sum_by_label(group, self.bodies, len(group)), np.zeros(len(group))
        np.maximum.at(peaks, group, self.peaks)
        touching = np.bincount(pairs.ravel(), contacts[:, sums.FACES].repeat(2), len(group))
        return Groups(bodies, peaks, bodies[:, sums.FREE_FACES] + touching)

    def pair_features(self, pairs: np.ndarray, contacts: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Return a row for each pair of touching groups, from which to tell whether they are one object."""
        return self.some_pair_features(pairs, contacts, self.grouped(pairs, contacts, group))

    def some_pair_features(self, pairs: np.ndarray, contacts: np.ndarray, groups: Groups) -> np.ndarray:
        """Return the `pair_features` of only these pairs, at a cost that does not depend on the others."""
        used, pairs = np.unique(pairs, return_inverse=True)
        bodies, peaks, surface = (part[used] for part in groups)
        size, area = bodies[:, sums.VOXELS], self._area(bodies)
        small, large = np.where(size[pairs[:, :1]] > size[pairs[:, 1:]], pairs[:, ::-1], pairs).T
        faces = contacts[:, sums.FACES]
        saddle = contacts[:, sums.DEPTH_11] / (contacts[:, sums.DEPTH_10] + 1e-20)
        plain, shape = self._body_features(bodies, peaks), self._shape_features(bodies, surface)
        offset = _centres(bodies[large]) - _centres(bodies[small])
        offset /= np.linalg.norm(offset, axis=1, keepdims=True) + 1e-3
        columns = [
            np.log(faces),
            np.log(faces / area[small]),
            np.log(faces / area[large]),
            contacts[:, _PER_FACE] / faces[:, None],
            contacts[:, [sums.DEEP_WALL, sums.DEEP_PARTING]] / (contacts[:, [sums.PASS_DEPTH]] + 1e-3),
            saddle,
            saddle / (np.minimum(peaks[small], peaks[large]) + 0.01),
            plain[small],
            plain[large],
            np.tile(self.setting, (len(pairs), 1)),
            shape[small],
            shape[large],
            self._shape_features(bodies[small] + bodies[large], surface[small] + surface[large] - 2 * faces),
            # A fragment's directions point towards the rest of its object.
            (bodies[small, _DIRECTION] * offset).sum(axis=1) / size[small],
            (bodies[large, _DIRECTION] * offset).sum(axis=1) / size[large],
            faces / surface[small],
            contacts[:, sums.IN_NUCLEUS] / faces,
            np.full(len(pairs), self.guided),
        ]
        return np.column_stack(columns)

    def object_features(
        self, pairs: np.ndarray, contacts: np.ndarray, joins: np.ndarray, group: np.ndarray
    ) -> np.ndarray:
        """Return a row for each group, from which to tell whether it is a true object.

        `joins` holds how likely each pair that was left apart is to be one object.
        """
        bodies, peaks, surface = self.grouped(pairs, contacts, group)
        count, ends, others = len(group), pairs.T.ravel(), pairs.T[::-1].ravel()
        size, area = np.maximum(bodies[:, sums.VOXELS], 1), self._area(bodies)
        outer = sum_by_label(ends, np.tile(contacts, (2, 1)), count)
        doubts = np.zeros((2, count))
        np.maximum.at(doubts[0], ends, np.tile(joins, 2))
        np.maximum.at(doubts[1], ends, np.tile(joins, 2) * np.minimum(size[others] / size[ends], 1))
        # What was joined may be two objects: the share of the largest basin, and how firm the joins were.
        within = group[self.pairs[:, 0]] == group[self.pairs[:, 1]]
        inner = sum_by_label(group[self.pairs[within, 0]], self.contacts[within], count)
        largest = np.zeros(count)
        np.maximum.at(largest, group, self.bodies[:, sums.VOXELS])
        columns = [
            self._body_features(bodies, peaks),
            doubts.T,
            largest / size,
            *(
                np.column_stack(
                    [part[:, sums.FACES] / area, part[:, _PER_FACE] / (part[:, [sums.FACES]] + 1)]
                )
                for part in (outer, inner)
            ),
            np.tile(self.setting, (count, 1)),
            self._shape_features(bodies, surface),
            bodies[:, sums.FREE_CONTRAST] / (bodies[:, sums.FREE_FACES] + 1),
            np.full(count, self.guided),
        ]
        return np.column_stack(columns)

    def holds_fragment(self, pairs: np.ndarray, groups: Groups) -> np.ndarray:
        """Tell which pairs are a cell with a nucleus and a much smaller one, wholly in view, without any."""
        if not self.guided or self.dimensions == 2:  # a section misses many nuclei
            return np.zeros(len(pairs), bool)
        size, nuclei, cut = (groups.bodies[:, at] for at in (sums.VOXELS, sums.NUCLEI, sums.CUT_FACES))
        small, large = np.where(size[pairs[:, :1]] > size[pairs[:, 1:]], pairs[:, ::-1], pairs).T
        return (
            (nuclei[small] < 0.15)
            & (nuclei[large] > 0.5)
            & (2 * size[small] < size[large])
            & (cut[small] == 0)
        )

    def _area(self, bodies: np.ndarray) -> np.ndarray:
        return np.maximum(bodies[:, sums.VOXELS], 1) ** (1 - 1 / self.dimensions)

    def _body_features(self, bodies: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        size = np.maximum(bodies[:, [sums.VOXELS]], 1)
        per_area = bodies[:, _PER_AREA] / self._area(bodies)[:, None]
        return np.column_stack(
            [np.log(size) / self.dimensions, peaks, bodies[:, _PER_VOXEL] / size, per_area]
        )

    def _shape_features(self, bodies: np.ndarray, surface: np.ndarray) -> np.ndarray:
        """Return how well each body fits what the network says of its centre and its width."""
        size, centre = np.maximum(bodies[:, sums.VOXELS], 1), _centres(bodies)
        radius = np.sqrt(np.maximum(bodies[:, sums.RADIUS_SQUARED] / size - (centre**2).sum(axis=1), 0) + 1)
        inwards = (centre * bodies[:, _DIRECTION]).sum(axis=1) - bodies[:, sums.OUTWARDS]
        width = (9 if self.dimensions == 3 else 16 / np.pi) * size / (surface + 1)
        columns = [
            bodies[:, sums.LENGTH] / size,
            inwards / (radius * bodies[:, sums.LENGTH] + 1e-3),
            np.linalg.norm(bodies[:, _DIRECTION], axis=1) / size,
            np.log(radius) - np.log(size) / self.dimensions,
            np.log2(width / told_widths(bodies)).clip(-3, 2),
            np.minimum(bodies[:, sums.NUCLEI], 2.5),
        ]
        return np.column_stack(columns)


def told_widths(bodies: np.ndarray) -> np.ndarray:
    """Return how many voxels wide the network says that each body's object is."""
    levels = 64 * bodies[:, sums.OCTAVES] / np.maximum(bodies[:, sums.VOXELS], 1)
    return layout.WIDTH * 2 ** ((levels / 128 - 1) * layout.MAP_RANGES[layout.MAPS.index("width")])


def collect(
    basins: np.ndarray, peaks: np.ndarray, maps: np.ndarray, kind: str, views: int, flat: bool,
    nuclei: Objects | None = None,
) -> Evidence:  # fmt: skip
    """Sum the maps over the basins and their contacts. If `flat`, each plane stands alone."""
    labels, shares = np.zeros((0, 0, 0), np.uint32), np.zeros(0)
    if nuclei:
        labels = np.ascontiguousarray(nuclei.labels, np.uint32)
        size = sizes(labels)
        shares = nuclei.confidence[: len(size)] / np.maximum(size, 1)
    added = sums.add_up(basins, maps, flat, views > 1, labels, shares)
    heights = np.append(0, maps.reshape(-1, maps.shape[-1])[peaks, DEPTH] / 255)
    return Evidence(*added, heights, (kind == "cells", flat, views == 1), 3 - flat, bool(nuclei))


def sum_by_label(labels: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """Return the sum of the rows that have each label."""
    ones, starts = np.ones(len(labels)), np.arange(len(labels) + 1)
    return sparse.csc_array((ones, labels, starts), (count, len(labels))) @ rows


def _centres(bodies: np.ndarray) -> np.ndarray:
    return bodies[:, _POSITION] / np.maximum(bodies[:, [sums.VOXELS]], 1)

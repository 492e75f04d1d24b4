"""Summing the network's maps over each basin, and over each contact between two basins."""

import numba
import numpy as np

from cellweave.labels.pairs import add_up_pairs
from cellweave.models.builtin import maps as fields
from cellweave.threads import in_threads

BODY_SUMS = (
    VOXELS, INSIDE, EDGE_DOUBT, DEPTH, DISAGREEMENT, DEPTH_SQUARED, DEPTH_ON_EDGE, OCTAVES,
    BORDER_FACES, FREE_FACES, FREE_CONTRAST, Z, Y, X, RADIUS_SQUARED,
    TO_Z, TO_Y, TO_X, OUTWARDS, LENGTH, NUCLEI, CUT_FACES,
) = range(22)  # fmt: skip
"""Free faces meet the background. TO_* is the direction to the centre, LENGTH its length, and OUTWARDS its
product with the voxel's position. NUCLEI adds up to 1 over a sure nucleus. CUT_FACES are the border's,
less those on the top and bottom of a thin stack."""

CONTACT_SUMS = (
    FACES, PASS_DEPTH, WALL, PARTING, CONTACT_INSIDE, CONTACT_DISAGREEMENT, DEEP_WALL, DEEP_PARTING,
    DEPTH_10, DEPTH_11, IN_NUCLEUS,
) = range(11)  # fmt: skip
"""Parting is how the directions to the centre diverge. The two powers of the depth give its soft maximum."""

_BODY_COUNT, _CONTACT_COUNT = len(BODY_SUMS), len(CONTACT_SUMS)
_SLAB = 16  # planes; fixed, so that the sums don't depend on the number of threads


def add_up(
    basins: np.ndarray, maps: np.ndarray, flat: bool, has_z: bool, nuclei: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sums of each basin, the pairs of basins that touch, and the sums of each pair.

    If `flat`, each plane stands alone. `has_z` says whether the maps hold the direction along z.
    Each voxel of a label of `nuclei` adds its entry of `shares`; without nuclei, that is empty.
    """

    def in_slab(start: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        present = basins[max(start - 1, 0) : start + _SLAB]
        top = int(present.max())
        low = int(present.min(initial=top, where=present > 0))
        bodies, stop = np.zeros((top + 1 - low, _BODY_COUNT)), min(start + _SLAB, len(basins))
        return low, bodies, *_add_up(basins, maps, nuclei, shares, start, stop, flat, has_z, low, bodies)

    lows, parts, pairs, contacts = zip(*in_threads(in_slab, range(0, len(basins), _SLAB)), strict=True)
    bodies = np.zeros((max(low + len(part) for low, part in zip(lows, parts, strict=True)), _BODY_COUNT))
    for low, part in zip(lows, parts, strict=True):
        bodies[low : low + len(part)] += part
    return bodies, *add_up_pairs(np.concatenate(pairs), np.concatenate(contacts))


def _add_up(
    basins: np.ndarray, maps: np.ndarray, nuclei: np.ndarray, shares: np.ndarray, start: int, stop: int,
    flat: bool, has_z: bool, low: int, bodies: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Fill `bodies`, whose first row is basin `low`, and return the contacts of the planes start to stop."""
    head, used, room = np.zeros(len(bodies), np.int64), 1, 3 * basins.shape[2]
    links, contacts = np.zeros((1, 3), np.int64), np.zeros((1, _CONTACT_COUNT))
    for z in range(start, stop):
        _add_bodies(basins, maps, nuclei, shares, z, flat, has_z, low, bodies)
        y = 0
        while y < basins.shape[1]:
            if used + room > len(links):
                more = [(0, used + room), (0, 0)]
                links, contacts = np.pad(links, more), np.pad(contacts, more)
            y, used = _add_faces(basins, maps, nuclei, z, y, flat, low, bodies, head, links, contacts, used)
    return links[1:used, :2].copy(), contacts[1:used].copy()


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_bodies(
    basins: np.ndarray, maps: np.ndarray, nuclei: np.ndarray, shares: np.ndarray, z: int,
    flat: bool, has_z: bool, low: int, bodies: np.ndarray,
) -> None:  # fmt: skip
    depth, rows, columns = basins.shape
    for y in range(rows):
        on_border = (not flat and z in (0, depth - 1)) + (y in (0, rows - 1))
        for x in range(columns):
            if not basins[z, y, x]:
                continue
            row = np.int64(basins[z, y, x]) - low
            edge, deep = maps[z, y, x, fields.EDGE] / 255, maps[z, y, x, fields.DEPTH] / 255
            to_z = (maps[z, y, x, fields.TO_Z] / 127 - 1) * has_z
            to_y, to_x = maps[z, y, x, fields.TO_Y] / 127 - 1, maps[z, y, x, fields.TO_X] / 127 - 1
            bodies[row, VOXELS] += 1
            bodies[row, INSIDE] += maps[z, y, x, fields.INSIDE] / 255
            bodies[row, EDGE_DOUBT] += edge * (1 - edge)
            bodies[row, DEPTH] += deep
            bodies[row, DISAGREEMENT] += 10 * (maps[z, y, x, fields.SQUARED_DEPTH] / 255 - deep * deep)
            bodies[row, DEPTH_SQUARED] += deep * deep
            bodies[row, DEPTH_ON_EDGE] += deep * edge
            bodies[row, OCTAVES] += maps[z, y, x, fields.OCTAVES] / 64
            bodies[row, BORDER_FACES] += on_border + (x in (0, columns - 1))
            bodies[row, CUT_FACES] += (
                (has_z and z in (0, depth - 1)) or y in (0, rows - 1) or x in (0, columns - 1)
            )
            bodies[row, Z] += z * has_z
            bodies[row, Y] += y
            bodies[row, X] += x
            bodies[row, RADIUS_SQUARED] += z * z * has_z + y * y + x * x
            bodies[row, TO_Z] += to_z
            bodies[row, TO_Y] += to_y
            bodies[row, TO_X] += to_x
            bodies[row, OUTWARDS] += to_z * z + to_y * y + to_x * x
            bodies[row, LENGTH] += np.sqrt(np.float32(to_z * to_z + to_y * to_y + to_x * to_x))
            if len(nuclei):
                bodies[row, NUCLEI] += shares[nuclei[z, y, x]]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _add_faces(
    basins: np.ndarray, maps: np.ndarray, nuclei: np.ndarray, z: int, first_row: int, flat: bool, low: int,
    bodies: np.ndarray, head: np.ndarray, links: np.ndarray, contacts: np.ndarray, used: int,
) -> tuple[int, int]:  # fmt: skip
    """Add a plane's rows until `links` is nearly full. Return the next row, and how many links are used.

    Contacts are a linked list of (basin, larger basin, next) under each basin.
    """
    for y in range(first_row, basins.shape[1]):
        if used + 3 * basins.shape[2] > len(links):
            return y, used
        for axis in range(1 if flat else 0, 3):
            k, j, shift = max(z - (axis == 0), 0), max(y - (axis == 1), 0), int(axis == 2)
            for x in range(shift, basins.shape[2]):
                i = x - shift
                own, other = np.int64(basins[z, y, x]), np.int64(basins[k, j, i])
                if other == own:
                    continue
                inside = maps[z, y, x, fields.INSIDE] / 255
                if not own or not other:
                    bodies[own + other - low, FREE_FACES] += 1
                    bodies[own + other - low, FREE_CONTRAST] += abs(
                        inside - maps[k, j, i, fields.INSIDE] / 255
                    )
                    continue
                first, second = min(own, other), max(own, other)
                at = head[first - low]
                while at and links[at, 1] != second:
                    at = links[at, 2]
                if not at:
                    at, used = used, used + 1
                    links[at, 0], links[at, 1], links[at, 2] = first, second, head[first - low]
                    head[first - low] = at
                deep = maps[z, y, x, fields.DEPTH] / 255
                lower = min(deep, maps[k, j, i, fields.DEPTH] / 255)
                wall = max(maps[z, y, x, fields.EDGE], maps[k, j, i, fields.EDGE]) / 255
                parting = (
                    float(maps[z, y, x, fields.TO_Z + axis]) - float(maps[k, j, i, fields.TO_Z + axis])
                ) / 64
                contacts[at, FACES] += 1
                contacts[at, PASS_DEPTH] += lower
                contacts[at, WALL] += wall
                contacts[at, PARTING] += parting
                contacts[at, CONTACT_INSIDE] += inside
                contacts[at, CONTACT_DISAGREEMENT] += 10 * (
                    maps[z, y, x, fields.SQUARED_DEPTH] / 255 - deep * deep
                )
                contacts[at, DEEP_WALL] += lower * wall
                contacts[at, DEEP_PARTING] += lower * parting
                contacts[at, DEPTH_10] += lower**10
                contacts[at, DEPTH_11] += lower**11
                if len(nuclei) and nuclei[z, y, x] and nuclei[z, y, x] == nuclei[k, j, i]:
                    contacts[at, IN_NUCLEUS] += 1
    return basins.shape[1], used

"""Choosing each voxel's label by a majority of its 2D regions, and then of its neighbours.

A voxel's `strength` is the number of views, up to 3, that voted for its label.
"""

import numba
import numpy as np
from scipy import sparse

from cellweave.composition.regions import View, paint_all
from cellweave.threads import in_threads

UNANIMOUS = 3
_RECHECK = 4  # a bit of the strength: a neighbour has changed since this voxel was last looked at
_ABSTAINS, _ABSENT = -1, -2
_PURITY = 0.6  # a region with a smaller share in its main label spans several cells, and abstains
_ROUNDS = 4
_STRETCH = 2048  # voxels whose votes are counted together
_BACKGROUND_WEIGHT = 0.55  # of a vote for background: 2D models miss far more cells than they invent


def holders(crossings: sparse.csr_array, allowed: np.ndarray) -> np.ndarray:
    """Return the label that each region votes for: of the `allowed` labels, the one that holds most of it."""
    return _holders(crossings.indptr, crossings.indices, crossings.data, allowed, crossings.shape[1])


@numba.njit(cache=True, nogil=True)
def _holders(
    starts: np.ndarray, regions: np.ndarray, voxels: np.ndarray, allowed: np.ndarray, count: int
) -> np.ndarray:
    holder, best, total = (
        np.full(count, _ABSTAINS, np.int32),
        np.zeros(count, np.int32),
        np.zeros(count, np.int32),
    )
    for label in range(len(allowed)):
        for i in range(starts[label], starts[label + 1] if allowed[label] else 0):
            total[regions[i]] += voxels[i]
            if voxels[i] > best[regions[i]]:
                best[regions[i]], holder[regions[i]] = voxels[i], label
    for region in range(count):
        if best[region] < _PURITY * total[region]:
            holder[region] = _ABSTAINS
    holder[0] = 0
    return holder


def vote(labels: np.ndarray, views: list[View], holder: list[np.ndarray]) -> np.ndarray:
    """Give each voxel, in place, the label that most of its regions vote for. Returns the strengths."""
    strength = np.empty(labels.shape, np.uint8)
    tables = [np.full(1, _ABSENT, np.int32)] * 3
    for view, table in zip(views, holder, strict=True):
        tables[view.axis] = table
    xy, xz, yz = tables
    in_threads(lambda z: _vote(paint_all(views, z), xy, xz, yz, labels[z], strength[z]), range(len(labels)))
    return strength


@numba.njit(cache=True, nogil=True)
def _vote(
    regions: np.ndarray,
    xy: np.ndarray,
    xz: np.ndarray,
    yz: np.ndarray,
    labels: np.ndarray,
    strength: np.ndarray,
) -> None:
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            own = np.int32(labels[y, x])
            a, b, c = xy[regions[0, y, x]], xz[regions[1, y, x]], yz[regions[2, y, x]]
            a, b, c = own if a == _ABSTAINS else a, own if b == _ABSTAINS else b, own if c == _ABSTAINS else c
            winner = a if a in (b, c) else b if b == c else own if own else max(a, b, c)
            labels[y, x] = winner
            strength[y, x] = (a == winner) + (b == winner) + (c == winner) + (b == _ABSENT) + (c == _ABSENT)


def smooth(labels: np.ndarray, strength: np.ndarray, proportions: np.ndarray) -> None:
    """Apply a weighted majority filter in place, but only to the voxels on which the views disagree."""
    sides = np.exp(-0.25 * proportions**2)
    kernel = np.round(64 * np.einsum("i,j,k", *[[side, 1, side] for side in sides])).astype(np.int32).ravel()
    strength |= _RECHECK
    for _ in range(_ROUNDS):
        changes = in_threads(lambda z: _outvoted(labels, strength, z, kernel), range(len(labels)))
        for z, (where, winners) in enumerate(changes):
            _apply(labels, strength, z, where, winners)


@numba.njit(cache=True, nogil=True)
def _apply(labels: np.ndarray, strength: np.ndarray, z: int, where: np.ndarray, winners: np.ndarray) -> None:
    depth, rows, columns = labels.shape
    for change in range(len(where)):
        y, x = divmod(np.int64(where[change]), columns)
        labels[z, y, x] = winners[change]
        for k in range(max(z - 1, 0), min(z + 2, depth)):
            for j in range(max(y - 1, 0), min(y + 2, rows)):
                for i in range(max(x - 1, 0), min(x + 2, columns)):
                    strength[k, j, i] |= _RECHECK


@numba.njit(cache=True, nogil=True)
def _due(labels: np.ndarray, strength: np.ndarray, z: int, kernel: np.ndarray) -> np.ndarray:
    """Return which voxels of a slice need a look, and clear their bits _RECHECK."""
    depth, rows, columns = labels.shape
    state, due, count = strength[z].reshape(-1), np.empty(rows * columns, np.uint8), 0
    for i in range(len(due)):
        due[i] = (state[i] >= _RECHECK) & (state[i] != _RECHECK | UNANIMOUS)
        state[i] &= UNANIMOUS
        count += due[i]
    if 8 * count < len(due):
        return due
    # Among so many, it is quicker to count for all voxels whether their own label has most of the votes.
    flat, states, lead = labels.reshape(-1), strength.reshape(-1), np.empty(_STRETCH, np.int16)
    for start in range(columns + 1, len(due) - columns - 1, _STRETCH):
        own, inner = flat[z * len(due) + start :], due[start : min(start + _STRETCH, len(due) - columns - 1)]
        for i in range(len(inner)):
            lead[i] = 0
        for n in range(27):
            at = (
                min(max(z + n // 9 - 1, 0), depth - 1) * len(due)
                + start
                + (n // 3 % 3 - 1) * columns
                + n % 3
                - 1
            )
            near, near_state, weight = flat[at:], states[at:], np.int16(kernel[n])
            for i in range(len(inner)):
                # The background's votes count half here, which is less than they are worth.
                side = np.int16((near[i] == own[i]) * (3 + (own[i] > 0)) - 2)
                lead[i] += np.int16(side * weight) * np.int16(near_state[i] & UNANIMOUS)
        for edge in range(-start % columns, len(inner) + 1, columns):  # there the rows wrap around
            lead[max(edge - 1, 0) : edge + 1] = 0
        for i in range(len(inner)):
            inner[i] &= lead[i] <= 0
    return due


@numba.njit(cache=True, nogil=True)
def _outvoted(
    labels: np.ndarray, strength: np.ndarray, z: int, kernel: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxels of a slice that their neighbours outvote, and their new labels."""
    depth, rows, columns = labels.shape
    where, winners, count = np.empty(rows * columns, np.uint32), np.empty(rows * columns, np.uint32), 0
    near, weight, lines = np.zeros(32, np.uint32), np.zeros(32, np.int32), np.empty(9, np.uint64)
    flat, states = labels.reshape(-1), strength.reshape(-1)
    due = _due(labels, strength, z, kernel)
    for y in range(rows):
        for n in range(9):
            k, j = min(max(z + n // 3 - 1, 0), depth - 1), min(max(y + n % 3 - 1, 0), rows - 1)
            lines[n] = (k * rows + j) * columns
        for x in range(columns):
            if not due[np.uint64(y * columns + x)]:
                continue
            before, at, after = np.uint64(max(x - 1, 0)), np.uint64(x), np.uint64(min(x + 1, columns - 1))
            own = flat[lines[4] + at]
            differs = (own ^ flat[lines[4] + before]) | (own ^ flat[lines[4] + after])
            for n in (1, 3, 5, 7):
                differs |= own ^ flat[lines[n] + at]
            if not differs:
                continue
            left = 0
            for n in range(9):
                for i, voxel in enumerate((lines[n] + before, lines[n] + at, lines[n] + after)):
                    near[3 * n + i] = flat[voxel]
                    weight[3 * n + i] = kernel[3 * n + i] * (states[voxel] & UNANIMOUS)
                    left += weight[3 * n + i]
            winner, best, candidate, n = own, -1.0, own, 0
            while True:
                total = 0
                for i in range(32):
                    match = near[i] == candidate
                    total += weight[i] * match
                    weight[i] *= not match
                left -= total
                worth = total * (1 if candidate else _BACKGROUND_WEIGHT)
                if worth > best:
                    winner, best = candidate, worth
                if left <= best:
                    break
                while not weight[n]:
                    n += 1
                candidate = near[n]
            if winner != own:
                where[count], winners[count], count = y * columns + x, winner, count + 1
    return where[:count].copy(), winners[:count].copy()

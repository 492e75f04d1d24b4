"""Settling each voxel by the votes of its regions, and then of its neighbours."""

import numba
import numpy as np
from scipy import sparse

from cellweave.composition.regions import View, paint_all
from cellweave.threads import in_threads

UNANIMOUS = 3
_ABSTAINS, _ABSENT = -1, -2
_PURITY = 0.6  # a region with less in one label spans several cells, and abstains
_ROUNDS = 4
_BACKGROUND_WEIGHT = 0.55  # 2D models miss far more than they invent


def holders(crossings: sparse.csr_array, voters: np.ndarray) -> np.ndarray:
    """Return for each region the label that it votes for, of those that `voters` allows."""
    return _holders(crossings.indptr, crossings.indices, crossings.data, voters, crossings.shape[1])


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
    """Give each voxel, in place, the label that most of its regions name. Returns the size of that majority."""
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
    """Let the neighbours of each disputed voxel decide it, in place. What all views agree on never moves."""
    sides = np.exp(-0.25 * proportions**2)
    kernel = np.round(64 * np.einsum("i,j,k", *[[side, 1, side] for side in sides])).astype(np.int32).ravel()
    for turn in range(_ROUNDS):
        changes = in_threads(
            lambda z, first=turn == 0: _outvoted(labels, strength, z, kernel, first), range(len(labels))
        )
        for z, (where, winners) in enumerate(changes):
            _apply(labels, strength, z, where, winners)


_STIRRED = 4  # a bit of the strength: a neighbour has changed since this voxel was last looked at


@numba.njit(cache=True, nogil=True)
def _apply(labels: np.ndarray, strength: np.ndarray, z: int, where: np.ndarray, winners: np.ndarray) -> None:
    depth, rows, columns = labels.shape
    for change in range(len(where)):
        y, x = divmod(np.int64(where[change]), columns)
        labels[z, y, x] = winners[change]
        for k in range(max(z - 1, 0), min(z + 2, depth)):
            for j in range(max(y - 1, 0), min(y + 2, rows)):
                for i in range(max(x - 1, 0), min(x + 2, columns)):
                    strength[k, j, i] |= _STIRRED


@numba.njit(cache=True, nogil=True)
def _outvoted(
    labels: np.ndarray, strength: np.ndarray, z: int, kernel: np.ndarray, first: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxels of a slice that their neighbours outvote, and their new labels."""
    depth, rows, columns = labels.shape
    where, winners, count = np.empty(rows * columns, np.uint32), np.empty(rows * columns, np.uint32), 0
    zs = (max(z - 1, 0), z, min(z + 1, depth - 1))
    near, weight = np.empty(27, np.uint32), np.empty(27, np.int32)
    for y in range(rows):
        ys = (max(y - 1, 0), y, min(y + 1, rows - 1))
        for x in range(columns):
            state = strength[z, y, x]
            if state & UNANIMOUS == UNANIMOUS or not (first or state & _STIRRED):
                continue
            strength[z, y, x] = state & UNANIMOUS
            xs, own = (max(x - 1, 0), x, min(x + 1, columns - 1)), labels[z, y, x]
            differ = (
                (own != labels[zs[0], y, x]) + (own != labels[zs[2], y, x]) + (own != labels[z, ys[0], x])
            )
            if (
                differ
                + (own != labels[z, ys[2], x])
                + (own != labels[z, y, xs[0]])
                + (own != labels[z, y, xs[2]])
                == 0
            ):
                continue
            left = 0
            for n in range(27):
                at = zs[n // 9], ys[n // 3 % 3], xs[n % 3]
                near[n], weight[n] = labels[at], kernel[n] * (strength[at] & UNANIMOUS)
                left += weight[n]
            winner, best, candidate, n = own, -1.0, own, 0
            while True:
                total = 0
                for i in range(27):
                    match = near[i] == candidate
                    total += weight[i] * match
                    weight[i] *= not match
                left -= total
                if (worth := total * (1 if candidate else _BACKGROUND_WEIGHT)) > best:
                    winner, best = candidate, worth
                if left <= best:
                    break
                while not weight[n]:
                    n += 1
                candidate = near[n]
            if winner != own:
                where[count], winners[count], count = y * columns + x, winner, count + 1
    return where[:count].copy(), winners[:count].copy()

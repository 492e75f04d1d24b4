"""A watershed by steepest ascent: a basin is the voxels that climb to the same peak of a height map."""

import numba
import numpy as np

from cellweave.threads import in_threads

OPEN_Z, OPEN_Y, OPEN_X, INSIDE = 1, 2, 4, 8
"""The bits of a voxel's `links`. OPEN_*: a path may pass between it and the voxel before it on that axis.

INSIDE: it is in the foreground. Other voxels get the label 0.
"""

_PEAK = 7


def blur(height: np.ndarray, axis: int) -> None:
    """Smooth a uint16 height map in place along one axis, with weights 1-2-1."""
    _blur(height.reshape(int(np.prod(height.shape[:axis])), height.shape[axis], -1))


def find_basins(height: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return uint32 labels, and each one's peak as an index into the flattened volume.

    Each voxel steps to the highest of its six neighbours that `links` leaves open. Ties go to the earlier
    voxel. The caller must see to it that a background voxel behind an open face is always the lower one.
    """
    return follow_steps(choose_steps(height, links))


def choose_steps(height: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The first half of `find_basins`, after which its inputs can be freed."""
    steps = np.empty(height.shape, np.uint8)
    in_threads(lambda z: _choose_steps(height, links, z, steps), range(len(height)))
    return steps


def follow_steps(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The second half of `find_basins`."""
    flat = steps.reshape(-1)
    peaks = np.flatnonzero(flat == _PEAK)
    labels = np.zeros(steps.shape, np.uint32)
    labels.reshape(-1)[peaks] = np.arange(1, len(peaks) + 1)
    plane, row = steps[0].size, steps[0, 0].size
    offsets = np.array([0, -plane, -row, -1, 1, row, plane])  # unsigned indices are quicker, and wrap around
    _follow(flat, offsets.view(np.uint64), labels.reshape(-1))
    return labels, peaks


@numba.njit(cache=True, nogil=True)
def _choose_steps(height: np.ndarray, links: np.ndarray, z: int, steps: np.ndarray) -> None:
    depth, rows, columns = height.shape
    below, above = max(z - 1, 0), min(z + 1, depth - 1)
    for y in range(rows):
        up, down = max(y - 1, 0), min(y + 1, rows - 1)
        for x in range(columns):
            link = links[z, y, x]
            if not link & INSIDE:
                steps[z, y, x] = 0
                continue
            left, right = max(x - 1, 0), min(x + 1, columns - 1)
            # The low bits rank equal heights: earlier voxels first, then this one, then later ones.
            best = max(
                (height[below, y, x] * 8 + 7) * (link & OPEN_Z > 0) * (below != z),
                (height[z, up, x] * 8 + 6) * (link & OPEN_Y > 0) * (up != y),
                (height[z, y, left] * 8 + 5) * (link & OPEN_X > 0) * (left != x),
                height[z, y, x] * 8 + 4,
                (height[z, y, right] * 8 + 3) * (links[z, y, right] & OPEN_X > 0),
                (height[z, down, x] * 8 + 2) * (links[z, down, x] & OPEN_Y > 0),
                (height[above, y, x] * 8 + 1) * (links[above, y, x] & OPEN_Z > 0),
            )
            steps[z, y, x] = (0, 6, 5, 4, _PEAK, 3, 2, 1)[best & 7]


@numba.njit(cache=True, nogil=True)
def _follow(steps: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> None:
    for start in range(len(steps)):
        if steps[start] and not labels[start]:
            at = end = np.uint64(start)
            while not labels[end]:
                end += offsets[steps[end]]
            while at != end:
                labels[at] = labels[end]
                at += offsets[steps[at]]


@numba.njit(cache=True, nogil=True)
def _blur(lines: np.ndarray) -> None:
    before, last = np.empty(lines.shape[2], np.uint16), lines.shape[1] - 1
    for a in range(len(lines)):
        if lines.shape[2] == 1:
            previous = lines[a, 0, 0]
            for i in range(last + 1):
                own = lines[a, i, 0]
                lines[a, i, 0], previous = (previous + 2 * own + lines[a, min(i + 1, last), 0]) >> 2, own
            continue
        for i in range(last + 1):
            row, after = lines[a, i], lines[a, min(i + 1, last)]
            for b in range(len(row)):
                own = row[b]
                row[b], before[b] = ((before[b] if i else own) + 2 * own + after[b]) >> 2, own

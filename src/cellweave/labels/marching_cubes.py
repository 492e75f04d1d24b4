"""The 256 cases of marching cubes on a mask, taken from scikit-image, and areas summed from them.

Bit `4z + 2y + x` of a case says whether that corner of a cube of eight voxel centres is inside.
"""

from functools import cache

import numba
import numpy as np
from skimage.measure import marching_cubes


@cache
def case_triangles(method: str) -> list[np.ndarray]:
    """Return each case's triangles, shape (T, 3, 3), with (z, y, x) corners between 0 and 1."""
    cases = [np.zeros((0, 3, 3))] * 256
    for case in range(1, 255):
        corners = (case >> np.arange(8) & 1).reshape(2, 2, 2).astype(np.float32)
        vertices, faces, _, _ = marching_cubes(corners, 0.5, method=method)
        cases[case] = vertices[faces].astype(float)
    return cases


def case_areas(spacing: np.ndarray) -> np.ndarray:
    """Return the area of the surface within each case's cube."""
    cases = case_triangles("lewiner")
    a, b, c = (np.concatenate(cases) * spacing).transpose(1, 0, 2)
    owners = np.repeat(np.arange(256), [len(triangles) for triangles in cases])
    return np.bincount(owners, np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, minlength=256)


@numba.njit(cache=True, nogil=True)
def add_surface(labels: np.ndarray, areas: np.ndarray, surface: np.ndarray) -> None:
    """Give each label in each cube of eight voxels the area of its marching-cubes case.

    A cube may hold several labels. Each pass over a row of cubes handles one more label of every cube, so
    that the inner loops need no branches.
    """
    count = labels.shape[2] - 1
    # The low byte of `cases` marks the corners that are done. The high byte is the latest label's case.
    owners, cases, waiting = (
        np.empty(count, labels.dtype),
        np.empty(count, np.uint16),
        np.empty(count, np.uint32),
    )
    for z in range(labels.shape[0] - 1):
        for y in range(labels.shape[1] - 1):
            a, b, c, d = labels[z, y], labels[z, y + 1], labels[z + 1, y], labels[z + 1, y + 1]
            for x in range(count):
                cases[x] = _case(a, b, c, d, x, a[x])
            left = 0
            for x in range(count):
                waiting[np.uint64(left)] = x
                left += cases[x] != 255
            for i in range(left):
                x = waiting[i]
                surface[a[x]] += areas[cases[x]]
            while left:
                for x in range(count):
                    owners[x] = _unseen(a, b, c, d, x, cases[x])
                for x in range(count):
                    cases[x] = cases[x] & 255 | 257 * _case(a, b, c, d, x, owners[x])
                taken, left = left, 0
                for i in range(taken):
                    x = waiting[i]
                    surface[owners[x]] += areas[cases[x] >> 8]
                    waiting[np.uint64(left)] = x
                    left += cases[x] & 255 != 255


@numba.njit(cache=True, nogil=True)
def _case(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, x: int, label: int) -> np.uint32:
    return np.uint32(
        (a[x] == label)
        | (a[x + 1] == label) << 1
        | (b[x] == label) << 2
        | (b[x + 1] == label) << 3
        | (c[x] == label) << 4
        | (c[x + 1] == label) << 5
        | (d[x] == label) << 6
        | (d[x + 1] == label) << 7
    )


@numba.njit(cache=True, nogil=True)
def _unseen(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, x: int, seen: int) -> int:
    """The label at a corner that is not in `seen`."""
    corners = (a[x], a[x + 1], b[x], b[x + 1], c[x], c[x + 1], d[x], d[x + 1])
    label = corners[0]
    for k in range(1, 8):
        label = label if seen & 1 << k else corners[k]
    return label

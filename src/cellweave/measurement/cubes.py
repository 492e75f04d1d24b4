"""The 256 cases of marching cubes on a mask, taken from scikit-image.

Bit `4z + 2y + x` of a case says whether that corner of a cube of eight voxel centres is inside.
"""

from functools import cache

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

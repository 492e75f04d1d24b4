"""Smoother and smaller meshes that stay closed and keep their volume."""

from dataclasses import replace

import numba
import numpy as np
from scipy.sparse import csr_array

from cellweave.surfaces.meshes import Mesh

_FEWEST_FACES = 32


def simplify(mesh: Mesh, smooth: int = 0, reduce: float = 0.0) -> Mesh:
    """Apply `smooth` rounds of Taubin's smoothing, then remove the share `reduce` of the faces.

    Fewer are removed where more would pinch or fold the surface.
    """
    if not smooth and not reduce:
        return mesh
    vertices, faces = _smooth(mesh.vertices, mesh.faces, smooth), mesh.faces
    target = max(_FEWEST_FACES, round(len(faces) * (1 - reduce)))
    while len(faces) > target:
        before = len(faces)
        vertices, faces = _collapse_round(vertices, faces, (before - target + 1) // 2)
        if len(faces) == before:
            break
    centre = vertices.mean(axis=0)
    scale = np.cbrt(mesh.volume / Mesh(mesh.label, vertices, faces).volume)
    return replace(mesh, vertices=centre + (vertices - centre) * scale, faces=faces)


@numba.njit(cache=True, nogil=True)
def _rings(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For vertex v, its faces are (v, following[i], preceding[i]) for i from starts[v] to starts[v + 1]."""
    corners = faces.ravel()
    starts = np.zeros(count + 1, np.int32)
    for vertex in corners:
        starts[vertex + 1] += 1
    for vertex in range(count):
        starts[vertex + 1] += starts[vertex]
    free, following, preceding = starts.copy(), np.empty_like(corners), np.empty_like(corners)
    for face in range(len(faces)):
        for k in range(3):
            i = free[faces[face, k]]
            following[i], preceding[i] = faces[face, (k + 1) % 3], faces[face, (k + 2) % 3]
            free[faces[face, k]] += 1
    return starts, following, preceding


def _smooth(vertices: np.ndarray, faces: np.ndarray, rounds: int) -> np.ndarray:
    starts, following, _ = _rings(faces, len(vertices))
    degrees = np.diff(starts)
    neighbour_mean = csr_array((np.repeat(1 / degrees, degrees), following, starts), (len(vertices),) * 2)
    vertices = vertices.copy()
    for weight in (0.5, -0.53) * rounds:  # the second step undoes the shrinking of the first
        vertices += weight * (neighbour_mean @ vertices - vertices)
    return vertices


def _collapse_round(vertices: np.ndarray, faces: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Collapse up to `most` edges to their midpoints, shortest first. No two of them touch the same face."""
    starts, following, preceding = _rings(faces, len(vertices))
    ends = np.stack([np.repeat(np.arange(len(vertices), dtype=np.int32), np.diff(starts)), following])
    ends = ends.compress(ends[0] < ends[1], axis=1)
    steps = vertices.take(ends[0], axis=0) - vertices.take(ends[1], axis=0)
    lengths = np.einsum("ij,ij->i", steps, steps)
    order = np.argsort((lengths / lengths.max() * 65535).astype(np.uint16), kind="stable")  # a radix sort
    merged = np.arange(len(vertices), dtype=np.int32)
    _collapse(vertices, ends.take(order, axis=1), starts, following, preceding, most, merged)
    a, b, c = (faces := merged.take(faces)).T
    faces = faces.compress((a != b) & (b != c) & (c != a), axis=0)
    kept = merged == np.arange(len(vertices))
    return vertices.compress(kept, axis=0), (np.cumsum(kept, dtype=np.int32) - 1).take(faces)


@numba.njit(cache=True, nogil=True)
def _collapse(
    vertices: np.ndarray,
    ends: np.ndarray,
    starts: np.ndarray,
    following: np.ndarray,
    preceding: np.ndarray,
    most: int,
    merged: np.ndarray,
) -> None:
    busy, middle = np.zeros(len(vertices), np.bool_), np.empty(3)
    for edge in range(ends.shape[1]):
        a, b = ends[0, edge], ends[1, edge]
        if busy[a] or busy[b]:
            continue
        # The surface stays closed if the ends share exactly two neighbours, and it is not a tetrahedron.
        shared = 0
        for i in range(starts[a], starts[a + 1]):
            for j in range(starts[b], starts[b + 1]):
                shared += following[i] == following[j]
        allowed = shared == 2 and starts[a + 1] - starts[a] + starts[b + 1] - starts[b] > 6
        for axis in range(3):
            middle[axis] = (vertices[a, axis] + vertices[b, axis]) / 2
        for end, other in ((a, b), (b, a)):
            for i in range(starts[end], starts[end + 1]):
                if allowed and other != following[i] and other != preceding[i]:
                    allowed = _keeps_facing(
                        vertices[end], middle, vertices[following[i]], vertices[preceding[i]]
                    )
        if not allowed:
            continue
        merged[b] = a
        for axis in range(3):
            vertices[a, axis] = middle[axis]
        for end in (a, b):
            for i in range(starts[end], starts[end + 1]):
                busy[following[i]] = True
        most -= 1
        if not most:
            return


@numba.njit(cache=True, nogil=True)
def _keeps_facing(old: np.ndarray, new: np.ndarray, b: np.ndarray, c: np.ndarray) -> bool:
    """Whether a triangle turns by less than 60 degrees when its first corner moves."""
    both = before = after = 0.0
    for i, j in ((0, 1), (1, 2), (2, 0)):
        m = (b[i] - old[i]) * (c[j] - old[j]) - (b[j] - old[j]) * (c[i] - old[i])
        n = (b[i] - new[i]) * (c[j] - new[j]) - (b[j] - new[j]) * (c[i] - new[i])
        both, before, after = both + m * n, before + m * m, after + n * n
    return both > 0.5 * np.sqrt(before * after)

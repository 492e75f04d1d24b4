"""A closed triangle surface for each object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numba
import numpy as np

from cellweave.labels.counts import box_slices, boxes, renumber
from cellweave.labels.marching_cubes import case_triangles


@dataclass(frozen=True)
class Mesh:
    """Vertices are (x, y, z), and the corners of a face run anticlockwise seen from outside."""

    label: int
    vertices: np.ndarray
    faces: np.ndarray

    @property
    def volume(self) -> float:
        """The volume inside."""
        a, b, c = (self.vertices - self.vertices[0])[self.faces.T]
        return float((a * np.cross(b, c)).sum() / 6)


def mesh_objects(labels: np.ndarray, spacing: Sequence[float]) -> Iterator[Mesh]:
    """Yield the surface of each object of a ZYX volume, by rising label."""
    labels, ids = renumber(labels)
    for number, (label, box) in enumerate(zip(ids.tolist(), boxes(labels)[1:], strict=True), start=1):
        yield mesh_mask(labels[box_slices(box)] == number, spacing, box[:3], label)


def mesh_mask(
    mask: np.ndarray, spacing: Sequence[float], origin: Sequence[int] = (0, 0, 0), label: int = 1
) -> Mesh:
    """Return the marching-cubes surface of a ZYX mask whose first voxel has the indices `origin`.

    It is closed at the edge of the array too. Voxels that touch only by an edge or a corner are kept apart.
    """
    padded = np.zeros(np.add(mask.shape, 2), np.uint8)
    padded[1:-1, 1:-1, 1:-1] = mask
    vertices, faces = _march(padded, *_case_edges())
    return Mesh(label, np.ascontiguousarray(((vertices + origin - 1) * spacing)[:, ::-1]), faces)


@cache
def _case_edges() -> tuple[np.ndarray, np.ndarray]:
    """Return each case's number of triangle corners, and the cube edge (z, y, x, axis) that each lies on."""
    counts, edges = np.zeros(256, np.int64), np.zeros((256, 15, 4), np.int64)
    # Unlike Lewiner's cases, the classic ones never put a triangle in the face between two cubes.
    for case, triangles in enumerate(case_triangles("lorensen")):
        corners = triangles.reshape(-1, 3)
        counts[case] = len(corners)
        edges[case, : len(corners)] = np.column_stack([corners // 1, (corners % 1).argmax(axis=1)])
    return counts, edges


@numba.njit(cache=True, nogil=True)
def _march(mask: np.ndarray, counts: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    depth, height, width = mask.shape
    cases = np.empty((depth - 1, height - 1, width - 1), np.uint8)
    total = 0
    for z in range(depth - 1):
        for y in range(height - 1):
            for x in range(width - 1):
                case = 0
                for k in range(8):
                    case |= mask[z + (k >> 2), y + (k >> 1 & 1), x + (k & 1)] << k
                cases[z, y, x] = case
                total += counts[case]
    corners, vertices = np.empty(total, np.int32), np.empty((total // 3, 3))
    # Cubes share vertices. For each edge of the two current planes: its vertex, and the z that it is for.
    known = np.full((2, height, width, 3, 2), -1, np.int32)
    n_corners = n_vertices = 0
    for z in range(depth - 1):
        for y in range(height - 1):
            for x in range(width - 1):
                case = cases[z, y, x]
                for k in range(counts[case]):
                    ez, ey, ex = z + edges[case, k, 0], y + edges[case, k, 1], x + edges[case, k, 2]
                    axis = edges[case, k, 3]
                    if known[ez & 1, ey, ex, axis, 1] != ez:
                        known[ez & 1, ey, ex, axis, 0], known[ez & 1, ey, ex, axis, 1] = n_vertices, ez
                        vertices[n_vertices, 0], vertices[n_vertices, 1], vertices[n_vertices, 2] = ez, ey, ex
                        vertices[n_vertices, axis] += 0.5
                        n_vertices += 1
                    corners[n_corners] = known[ez & 1, ey, ex, axis, 0]
                    n_corners += 1
    return vertices[:n_vertices], corners.reshape(-1, 3)

"""Coarse meshes for the screen. They keep neither every detail nor the exact volume."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import ConvexHull

from cellweave.surfaces.meshes import Mesh, mesh_objects
from cellweave.surfaces.simplify import simplify


def steps_for(side: float, spacing: Sequence[float]) -> np.ndarray:
    """Return the step along each axis that makes voxels about `side` long."""
    return np.maximum(1, np.rint(side / np.array(spacing))).astype(int)


def side_for(table: pd.DataFrame, spacing: Sequence[float], triangles: float) -> float:
    """Return the voxel side at which the objects of a table have about this many triangles."""
    surface = 5.5 * (table["voxels"] * np.prod(spacing)) ** (2 / 3)
    return float(np.sqrt(3 * surface.sum() / triangles))


def sampled_meshes(
    sampled: np.ndarray, corner: Sequence[int], steps: np.ndarray, spacing: Sequence[float]
) -> Iterator[Mesh]:
    """Yield the smoothed surfaces of labels that were read with `steps`, starting at the voxel `corner`."""
    for mesh in mesh_objects(sampled, (steps * spacing).tolist()):
        moved = replace(mesh, vertices=mesh.vertices + np.multiply(corner, spacing)[::-1])
        yield simplify(moved, smooth=3) if len(mesh.faces) > 100 else moved


def stand_ins(table: pd.DataFrame, spacing: Sequence[float]) -> list[Mesh]:
    """Return an icosahedron for each row, at its centre and stretched to its box. No labels are read."""
    golden = (1 + 5**0.5) / 2
    corners = [np.roll([0, a, b * golden], turn) for a in (1, -1) for b in (1, -1) for turn in range(3)]
    ball = np.array(corners) / golden
    faces = ConvexHull(ball).simplices
    faces = np.where(np.linalg.det(ball[faces])[:, None] > 0, faces, faces[:, ::-1])
    centres, starts, stops = (
        table[[f"{axis}{end}" for axis in "xyz"]].to_numpy() * spacing[::-1]
        for end in ("", "_start", "_stop")
    )
    vertices = centres[:, None] + ball * 0.42 * (stops - starts)[:, None]
    return [Mesh(label, own, faces) for label, own in zip(table["label"].tolist(), vertices, strict=True)]

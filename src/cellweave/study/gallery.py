"""The surfaces of a study's masks, for showing many side by side."""

from dataclasses import replace

import numpy as np

from cellweave.isolation.masks import Mask
from cellweave.surfaces.meshes import Mesh
from cellweave.surfaces.previews import sampled_meshes, steps_for

Spacing = tuple[float, float, float]


def coarse_mesh(mask: Mask, spacing: Spacing, side: float) -> Mesh | None:
    """Return a mask's surface in µm, from voxels about `side` µm long. None if the mask is empty."""
    dz, dy, dx = steps = steps_for(side, spacing)
    rows = Mask(mask.words[::dz, ::dy], mask.width)
    if not rows.count() and max(steps) == 1:
        return None
    box = rows.box()
    sampled = rows.array(box)[..., ::dx]
    if not sampled.any():
        return coarse_mesh(mask, spacing, side / 2)  # it slipped between the samples
    corner = [box[0].start * dz, box[1].start * dy, box[2].start]
    mesh = next(sampled_meshes(sampled.astype(np.uint16), corner, steps, spacing))
    middle = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
    return replace(mesh, vertices=mesh.vertices - middle)

"""Time meshing against zmesh, and check every mesh with trimesh.

pip install zmesh trimesh
python benchmarks/meshes.py DATA_FOLDER/labels-only/meristem.tif
"""

import sys
import time

import numpy as np
import trimesh
import zmesh

from cellweave.io.images import read_labels
from cellweave.surfaces.meshes import mesh_objects
from cellweave.surfaces.simplify import simplify


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def with_zmesh(labels):
    mesher = zmesh.Mesher((1, 1, 1))
    mesher.mesh(labels, close=True)
    return [mesher.get(label) for label in mesher.ids()]


def report(name, meshes, seconds, voxels):
    checked = [trimesh.Trimesh(mesh.vertices, mesh.faces, process=False) for mesh in meshes]
    errors = [
        c.volume / voxels[m.label] - 1 for m, c in zip(meshes, checked, strict=True) if voxels[m.label] > 500
    ]
    print(
        f"{name:<26}{seconds:6.2f} s {sum(len(mesh.faces) for mesh in meshes):>10,} triangles, "
        f"{sum(mesh.is_volume for mesh in checked)} of {len(meshes)} closed and facing out, "
        f"volume error above 500 voxels {min(errors):+.1%} to {max(errors):+.1%}"
    )


def main() -> None:
    labels = read_labels(sys.argv[1])
    voxels = np.bincount(labels.ravel())
    simplify(next(mesh_objects(labels, (1, 1, 1))), 1, 0.5)  # loads the kernels
    meshes, seconds = timed(lambda: list(mesh_objects(labels, (1, 1, 1))))
    theirs, their_seconds = timed(lambda: with_zmesh(labels))
    print(f"{'zmesh':<26}{their_seconds:6.2f} s {sum(len(mesh.faces) for mesh in theirs):>10,} triangles")
    report("cellweave", meshes, seconds, voxels)
    report("--smooth 10 --reduce 0.8", *timed(lambda: [simplify(mesh, 10, 0.8) for mesh in meshes]), voxels)


if __name__ == "__main__":
    main()

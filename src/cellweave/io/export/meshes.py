"""Mesh files. A writer takes a path without its ending, (name, mesh, colour) items and a palette."""

import json
import shutil
import struct
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numba
import numpy as np

from cellweave.errors import InputError
from cellweave.surfaces.meshes import Mesh

Items = Iterable[tuple[str, Mesh, int]]

_FLOAT, _UINT, _VERTICES, _INDICES = 5126, 5125, 34962, 34963  # glTF's codes
_DECIMALS = 5
_ZERO, _POINT, _MINUS, _SPACE, _NEWLINE = b"0.- \n"


def write_obj(stem: Path, items: Items, palette: np.ndarray) -> None:
    """Write an OBJ file with an object per mesh, and its MTL file."""
    materials = stem.with_suffix(".mtl")
    materials.write_text(
        "".join(
            "newmtl Color_{}\nKd {:.4f} {:.4f} {:.4f}\n".format(i, *rgb) for i, rgb in enumerate(palette, 1)
        )
    )
    first = 1
    with stem.with_suffix(".obj").open("wb") as file:
        file.write(f"# x, y, z in micrometres\nmtllib {materials.name}\n".encode())
        for name, mesh, colour in items:
            file.write(f"o {name}\ng {name}\nusemtl Color_{colour + 1}\n".encode())
            places = np.rint(mesh.vertices.astype(float) * 10**_DECIMALS).astype(np.int64)
            file.write(_lines(ord("v"), places, _DECIMALS).data)
            file.write(_lines(ord("f"), mesh.faces + np.int64(first), 0).data)
            first += len(mesh.vertices)


@numba.njit(cache=True, nogil=True)
def _lines(letter: int, rows: np.ndarray, decimals: int) -> np.ndarray:
    """Spell rows of fixed-point numbers, from the end backwards. Python's formatting is much slower."""
    text = np.empty(24 * rows.size, np.uint8)
    at = len(text)
    for row in rows[::-1]:
        text[(at := at - 1)] = _NEWLINE
        for number in row[::-1]:
            rest, place = abs(number), 0
            while rest or place <= decimals:
                text[(at := at - 1)] = _ZERO + rest % 10
                rest, place = rest // 10, place + 1
                if place == decimals:
                    text[(at := at - 1)] = _POINT
            if number < 0:
                text[(at := at - 1)] = _MINUS
            text[(at := at - 1)] = _SPACE
        text[(at := at - 1)] = letter
    return text[at:]


def write_ply(stem: Path, items: Items, palette: np.ndarray) -> None:
    """Write a folder with a binary PLY file per mesh, since the format has no objects."""
    stem.mkdir()
    for name, mesh, colour in items:
        vertices = np.empty(len(mesh.vertices), [("at", "<f4", 3), ("rgb", "u1", 3)])
        vertices["at"], vertices["rgb"] = mesh.vertices, np.rint(255 * palette[colour])
        faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, mesh.faces
        header = [
            "ply",
            "format binary_little_endian 1.0",
            "comment x, y, z in micrometres",
            f"element vertex {len(vertices)}",
            *(f"property float {axis}" for axis in "xyz"),
            *(f"property uchar {part}" for part in ("red", "green", "blue")),
            f"element face {len(faces)}",
            "property list uchar int vertex_indices",
            "end_header\n",
        ]
        (stem / f"{name}.ply").write_bytes("\n".join(header).encode() + vertices.tobytes() + faces.tobytes())


def write_stl(stem: Path, items: Items, palette: np.ndarray) -> None:
    """Write a folder with a binary STL file per mesh, since the format has no objects."""
    stem.mkdir()
    for name, mesh, colour in items:
        corners = mesh.vertices[mesh.faces]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        faces = np.empty(len(corners), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])
        faces["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
        faces["corners"] = corners
        # STL has no colour of its own; this is the convention of VisCAM and SolidView.
        faces["colour"] = 2**15 + np.rint(31 * palette[colour]) @ [2**10, 2**5, 1]
        header = struct.pack("<80sI", f"{name}, in micrometres".encode(), len(faces))
        (stem / f"{name}.stl").write_bytes(header + faces.tobytes())


def write_glb(stem: Path, items: Items, palette: np.ndarray) -> None:
    """Write a binary glTF 2.0 file with a node per mesh."""
    parts: dict[str, list[Any]] = {"nodes": [], "meshes": [], "accessors": [], "bufferViews": []}
    with tempfile.TemporaryFile(dir=stem.parent) as data:

        def add(array: np.ndarray, target: int, **accessor: Any) -> int:
            buffer_view = {
                "buffer": 0,
                "byteOffset": data.tell(),
                "byteLength": array.nbytes,
                "target": target,
            }
            parts["accessors"].append(
                {"bufferView": len(parts["bufferViews"]), "count": len(array), **accessor}
            )
            parts["bufferViews"].append(buffer_view)
            data.write(array.tobytes())
            return len(parts["accessors"]) - 1

        for name, mesh, colour in items:
            points = mesh.vertices.astype("<f4")
            bounds = {"min": points.min(axis=0).tolist(), "max": points.max(axis=0).tolist()}
            primitive = {
                "attributes": {
                    "POSITION": add(points, _VERTICES, componentType=_FLOAT, type="VEC3", **bounds)
                },
                "indices": add(
                    mesh.faces.astype("<u4").ravel(), _INDICES, componentType=_UINT, type="SCALAR"
                ),
                "material": colour,
            }
            parts["nodes"].append({"name": name, "mesh": len(parts["meshes"])})
            parts["meshes"].append({"name": name, "primitives": [primitive]})
        size = data.tell()
        document: dict[str, Any] = {"asset": {"version": "2.0", "generator": "cellweave"}}
        if size:  # glTF allows no empty list
            document |= parts | {
                "scene": 0,
                "scenes": [{"nodes": list(range(len(parts["nodes"])))}],
                "materials": [
                    {
                        "name": f"Color_{i}",
                        "pbrMetallicRoughness": {"baseColorFactor": [*rgb, 1], "metallicFactor": 0},
                    }
                    for i, rgb in enumerate(palette.tolist(), 1)
                ],
                "buffers": [{"byteLength": size}],
            }
        text = json.dumps(document, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        total = 20 + len(text) + (8 + size if size else 0)
        if total >= 2**32:
            raise InputError("These meshes exceed the 4 GB that a GLB file can hold. Add --reduce 0.9.")
        with stem.with_suffix(".glb").open("wb") as file:
            file.write(struct.pack("<4sIII4s", b"glTF", 2, total, len(text), b"JSON") + text)
            file.write(struct.pack("<I4s", size, b"BIN") if size else b"")
            data.seek(0)
            shutil.copyfileobj(data, file)


WRITERS = {"obj": write_obj, "glb": write_glb, "ply": write_ply, "stl": write_stl}

"""Polygons that follow the pixel edges of each object in a plane."""

from collections import defaultdict

import numba
import numpy as np
from skimage.measure import label as label_pieces

Polygon = list[np.ndarray]
"""The outer ring, then the holes. A ring is its (x, y) corners; pixel (0, 0) spans from 0 to 1."""


def outline_objects(plane: np.ndarray) -> dict[int, list[Polygon]]:
    """Return, by rising label, a polygon for each piece of each object. No ring touches itself."""
    pieces = np.pad(label_pieces(plane, connectivity=1), 1).astype(np.int32)
    owners = np.zeros(pieces.max() + 1, np.int64)
    owners[pieces[1:-1, 1:-1]] = plane
    corners, rings = (np.array(found, np.int64).reshape(-1, 2) for found in _trace(pieces))
    by_piece: dict[int, Polygon] = defaultdict(list)
    for piece, ring in zip(rings[:, 0].tolist(), np.split(corners - 1, rings[:, 1]), strict=False):
        by_piece[piece].append(ring)
    polygons = defaultdict(list)
    for piece, polygon in by_piece.items():
        polygons[int(owners[piece])].append(
            sorted(polygon, key=lambda ring: ring[:, 1].min()) if polygon[1:] else polygon
        )
    return dict(sorted(polygons.items()))


@numba.njit(cache=True, nogil=True)
def _trace(pieces: np.ndarray) -> tuple[list[int], list[int]]:
    """Walk round every border with its piece on the right.

    Returns x and y of all the corners in turn, and for each ring its piece and where its corners end.
    """
    corners, rings = [0] * 0, [0] * 0
    walked = np.zeros(pieces.shape, np.bool_)  # whether a pixel's top edge has been traced
    place = np.full(pieces.shape, -1, np.int32)  # each corner's index in `path`, or -1
    path = [(0, 0)] * 0
    for top in range(1, pieces.shape[0] - 1):
        for left in range(1, pieces.shape[1] - 1):
            piece = pieces[top, left]
            if not piece or pieces[top - 1, left] == piece or walked[top, left]:
                continue
            x, y, dx, dy, done = left, top, 1, 0, False
            while not done:
                walked[y, x] |= dx == 1
                x, y = x + dx, y + dy
                on_right = pieces[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2] == piece
                on_left = pieces[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2] == piece
                if on_left or not on_right:
                    dx, dy = (dy, -dx) if on_right else (-dy, dx)
                    start = place[y, x]
                    if start >= 0:  # the path meets itself: the loop since then is a ring
                        _close(path, start, place, piece, corners, rings)
                    place[y, x] = len(path)
                    path.append((x, y))
                done = x == left and y == top and dx == 1
            _close(path, 0, place, piece, corners, rings)
    return corners, rings


@numba.njit(cache=True, nogil=True)
def _close(
    path: list[tuple[int, int]],
    start: int,
    place: np.ndarray,
    piece: int,
    corners: list[int],
    rings: list[int],
) -> None:
    while len(path) > start:
        x, y = path.pop()
        place[y, x] = -1
        corners.append(x)
        corners.append(y)
    rings.append(piece)
    rings.append(len(corners) // 2)

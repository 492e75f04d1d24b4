"""The likely fix for a cell, from what the image and the labels around it show along all three axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cellweave.labels.counts import sizes

_FAINT_WALL = 0.35
_BROAD_CONTACT = 0.12  # of the cell's surface
_FLAT_SIDE = 0.24  # of the cell's surface; the cut side of half a ball has a quarter of its voxel faces
_FRAGMENT = 0.1  # of the typical size


@dataclass(frozen=True)
class Fix:
    """An edit to offer: a merge with `other`, a split from two `points`, or a deletion."""

    op: str
    reason: str
    other: int | None = None
    points: Sequence[Sequence[int]] = ()


def suggest_fix(
    label: int,
    cells: np.ndarray,
    in_nucleus: np.ndarray | None,
    walls: np.ndarray | None,
    spacing: Sequence[float],
    typical_voxels: float,
) -> Fix | None:
    """Return the likely fix for a cell, if there is one. The arrays cover the cell and a margin.

    `walls` is an image that is high between cells.
    """
    mask = cells == label
    if in_nucleus is not None and (points := nucleus_points(mask & in_nucleus, spacing))[1:]:
        return Fix("split", "It holds two nuclei.", points=points[:2])
    if fix := _merge(mask, cells, in_nucleus, walls, spacing, typical_voxels):
        return fix
    if mask.sum() < _FRAGMENT * typical_voxels and not _at_border(mask):
        return Fix("delete", "It is under a tenth of the typical size.")
    return None


def nucleus_points(nuclei: np.ndarray, spacing: Sequence[float]) -> list[list[int]]:
    """Return the most central voxel of each sizeable piece of a mask, the largest piece first."""
    pieces, _ = ndimage.label(nuclei)
    size, points = sizes(pieces)[1:], []
    for piece in np.argsort(-size, kind="stable")[: np.count_nonzero(size > 0.3 * size.max(initial=0))]:
        voxels = np.argwhere(pieces == piece + 1)
        points.append(voxels[np.linalg.norm((voxels - voxels.mean(0)) * spacing, axis=1).argmin()].tolist())
    return points


def _merge(
    mask: np.ndarray,
    cells: np.ndarray,
    in_nucleus: np.ndarray | None,
    walls: np.ndarray | None,
    spacing: Sequence[float],
    typical_voxels: float,
) -> Fix | None:
    own, beyond, area = (np.concatenate(parts) for parts in zip(*_faces(mask, spacing), strict=True))
    size = mask.sum() / typical_voxels
    nuclear = np.zeros(mask.shape, bool) if in_nucleus is None else in_nucleus
    others, offers = cells.ravel()[beyond], []
    for other in np.unique(others[others > 0]).tolist():
        shared = others == other
        share = area[shared].sum() / area.sum()
        if share < _BROAD_CONTACT:
            continue
        wall = None if walls is None or shared.all() else _wall(walls, mask, own, beyond, shared)
        cut = (nuclear.flat[own] & nuclear.flat[beyond])[shared].mean()
        # Stains are patchy, so a faint wall says little about a cell of full size, or with its own nucleus.
        partial = size < 1 and (cut > 0 or not nuclear[mask].any())
        if cut > 0.1 and (wall is None or wall < 2 * _FAINT_WALL):
            offers.append((2 + share, other, "The border between them runs through a nucleus."))
        elif partial and wall is not None and wall < _FAINT_WALL:
            offers.append((1 + share - wall, other, "The image shows no border between them."))
        elif partial and wall is None and share > _FLAT_SIDE and size < 0.6:
            offers.append((share, other, f"It is small, and {share:.0%} of its surface is shared."))
    if not offers:
        return None
    _, other, reason = max(offers)
    return Fix("merge", reason, other)


def _wall(
    walls: np.ndarray, mask: np.ndarray, own: np.ndarray, beyond: np.ndarray, shared: np.ndarray
) -> float:
    """Return the brightness of the `shared` faces, where the cell's inside is 0 and its other faces are 1."""
    border = (walls.flat[own] + walls.flat[beyond]) / 2
    inside, rest = np.percentile(walls[mask], 35), border[~shared].mean()
    return float((np.median(border[shared]) - inside) / (rest - inside)) if rest > inside else 1.0


def _faces(mask: np.ndarray, spacing: Sequence[float]) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield, for each direction, the flat indices inside and beyond the mask's faces, and their areas."""
    for axis in range(3):
        for sign in (1, -1):
            outer = mask & ~np.roll(mask, -sign, axis)
            outer.swapaxes(0, axis)[-1 if sign > 0 else 0] = False
            own = np.flatnonzero(outer)
            step = sign * int(np.prod(mask.shape[axis + 1 :]))
            yield own, own + step, np.full(len(own), np.prod(spacing) / spacing[axis])


def _at_border(mask: np.ndarray) -> bool:
    return any(mask.take([0, -1], axis).any() for axis in range(3) if mask.shape[axis] > 1)

"""Labelled volumes on the network's grid, and the maps that it should give for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from cellweave.labels.depth import border_distance
from cellweave.models.builtin.layout import MAPS, WIDTH, kinds_shown


class Truth:
    """The objects of one kind in a volume, ready to be cut into target maps."""

    def __init__(self, labels: np.ndarray, known: np.ndarray | None = None) -> None:
        """`known` is how much each voxel counts: where it is not positive, nothing is known to be right."""
        self.known = known
        self.labels = labels.astype(np.uint16 if labels.max() < 2**16 else np.uint32)
        distance = border_distance(labels)
        sums = _add_up(self.labels, distance)
        sums[0] = 0
        size, faces, deepest, mass = sums[:, :4].T
        deepest = np.maximum(deepest, 1)
        self.depth = (distance * (255 / deepest).astype(np.float32)[self.labels]).astype(np.uint8)
        self.centres = (sums[:, 4:] / (mass[:, None] + 1e-9)).astype(np.float32)
        # As in `typical_width`. An object that fills the volume has no face, and is as wide as can be told.
        ratio = 16 / np.pi if len(labels) == 1 else 9
        self.width = ratio * size.sum() / faces.sum() if faces.any() else 8 * WIDTH if size.any() else WIDTH
        widths = np.where(faces > 0, ratio * size / np.maximum(faces, 1), self.width)
        self.octaves = np.log2(widths / WIDTH).astype(np.float32)
        # Small objects count as much as large ones in the result, so their pixels count more.
        self.weights = np.where(size > 0, np.clip(self.width / 2.4 / deepest, 0.7, 2), 1).astype(np.float32)

    def maps(
        self, axis: int, plane: int, rows: np.ndarray, columns: np.ndarray, zoom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `layout.MAPS` at some rows and columns of a plane across `axis`, and their weights."""
        order = [axis, *(other for other in range(3) if other != axis)]
        labels, depth = self.labels.transpose(order), self.depth.transpose(order)
        maps = np.zeros((len(MAPS), len(rows), len(columns)), np.float32)
        _fill(labels, depth, self.centres[:, order], self.octaves, plane, rows, columns, zoom, maps)
        pixels = plane, rows.astype(int)[:, None], columns.astype(int)
        known = True if self.known is None else self.known.transpose(order)[pixels]
        return maps, self.weights[labels[pixels]] * known


@dataclass
class Example:
    """A volume with what is known about it."""

    image: dict[str, np.ndarray]  # by role, as bytes
    truth: dict[str, Truth]  # by kind
    choices: Sequence[Sequence[str]]  # the sets of roles from which the truth can be told
    axes: Sequence[int] = (0, 1, 2)
    places: np.ndarray | None = None  # ZYX voxels to centre the planes on, where little of the truth is known

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.image.values())).shape

    def tells(self, roles: Sequence[str], kind: str) -> bool:
        """Say whether objects of a kind can be learned from these channels."""
        return kind in self.truth and kind in kinds_shown(roles)


@numba.njit(cache=True, nogil=True)
def _add_up(labels: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Return each label's voxels, faces, greatest depth, summed depth, and that sum's three moments."""
    sums = np.zeros((labels.max() + 1, 7))
    for z, y, x in np.ndindex(labels.shape):
        own, deep = labels[z, y, x], distance[z, y, x]
        for other in (labels[max(z - 1, 0), y, x], labels[z, max(y - 1, 0), x], labels[z, y, max(x - 1, 0)]):
            if other != own:
                sums[own, 1] += 1
                sums[other, 1] += 1
        if own:
            sums[own, 0] += 1
            sums[own, 2] = max(sums[own, 2], deep)
            for column, factor in enumerate((1.0, z + 0.5, y + 0.5, x + 0.5)):
                sums[own, 3 + column] += deep * factor
    return sums


@numba.njit(cache=True, nogil=True)
def _fill(
    labels: np.ndarray, depth: np.ndarray, centres: np.ndarray, octaves: np.ndarray, z: int,
    rows: np.ndarray, columns: np.ndarray, zoom: float, maps: np.ndarray,
) -> None:  # fmt: skip
    step, shift = max(round(1 / zoom), 1), np.log2(zoom)
    before, after = max(z - step, 0), min(z + step, len(labels) - 1)
    for j, y in enumerate(rows):
        up, row, down = int(rows[max(j - 1, 0)]), int(y), int(rows[min(j + 1, len(rows) - 1)])
        for i, x in enumerate(columns):
            left, column, right = (
                int(columns[max(i - 1, 0)]),
                int(x),
                int(columns[min(i + 1, len(columns) - 1)]),
            )
            own = labels[z, row, column]
            maps[5, j, i] = octaves[own] + shift
            if not own:
                continue
            on_edge = labels[before, row, column] != own or labels[after, row, column] != own
            on_edge |= labels[z, up, column] != own or labels[z, down, column] != own
            on_edge |= labels[z, row, left] != own or labels[z, row, right] != own
            a, b, c = centres[own, 0] - z - 0.5, centres[own, 1] - y, centres[own, 2] - x
            length = np.sqrt(a * a + b * b + c * c + 2 / zoom**2)
            maps[0, j, i], maps[1, j, i], maps[2, j, i] = 1, on_edge, depth[z, row, column] / 255
            maps[3, j, i], maps[4, j, i] = b / length, c / length

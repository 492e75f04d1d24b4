"""The 14 reference-free metrics of Chen, Zhang, Ruffalo and Murphy (Methods 242, 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cellweave.labels.counts import relabel, renumber, sizes
from cellweave.labels.interior import interior
from cellweave.labels.pairs import overlaps
from cellweave.quality.published.clusters import MOST_CLUSTERS, first_component, likeness, partitions
from cellweave.quality.published.foreground import foreground, seed_from_all, seed_from_stains

NAMES = (
    "cells_per_100um3",
    "foreground_covered",
    "background_uncovered",
    "mask_in_foreground",
    "size_uniformity",
    "weighted_mean_cell_volume_um3",
    "outside_cv_score",
    "outside_pc1_fraction",
    *(
        f"{part}_{name}"
        for part in ("nucleus", "cytoplasm")
        for name in ("cv_score", "pc1_fraction", "silhouette")
    ),
)


@dataclass(frozen=True)
class Metrics:
    """The metrics by name, in the order of `NAMES`. If any is None, `reason` says why."""

    values: dict[str, float | None]
    cells: int
    reason: str | None
    notes: list[str]


class Evaluator:
    """What the metrics need of one image, worked out once for any number of masks.

    Parameters
    ----------
    channels : sequence of ZYX arrays
        All the image's channels.
    voxel_volume : float
        In cubic micrometres.
    stains : sequence of int
        The nucleus, cytoplasm and membrane channels, if known. They define the foreground.
    areas : (int, int), optional
        The foreground's smallest gap and smallest piece, in pixels.
    """

    def __init__(
        self,
        channels: Sequence[np.ndarray],
        voxel_volume: float,
        stains: Sequence[int] = (),
        areas: tuple[int, int] | None = None,
    ) -> None:
        self.channels, self.voxel_volume = channels, voxel_volume
        seed = seed_from_stains([channels[i] for i in stains]) if stains else seed_from_all(channels)
        self.foreground = foreground(seed, areas)
        # The published method standardises each column of voxels along z by itself.
        self.means = np.stack([channel.mean(axis=0, dtype=np.float64).ravel() for channel in channels])
        spreads = np.sqrt(sum((self._plane(z) - self.means) ** 2 for z in range(len(seed))) / len(seed))
        self.spreads = np.where(spreads > 1e-14 * np.abs(self.means), spreads, 1)

    def metrics(self, cells: np.ndarray, nuclei: np.ndarray) -> Metrics:
        """Measure labels with any ids. Cells and nuclei that are not yet paired are paired first."""
        cells, nuclei, notes = pair_up(cells, nuclei)
        if len(self.channels) <= 3:
            notes.append("The published score is meant for many channels and cell types; this image has few.")
        voxels = sizes(cells)[1:]
        count, masked, tissue = len(voxels), int(voxels.sum()), int(np.count_nonzero(self.foreground))
        covered = int(np.count_nonzero(cells[self.foreground]))
        values: list[float | None] = [
            100 * count / (self.voxel_volume * cells.size),
            covered / tissue if tissue else None,
            1 - (masked - covered) / max(cells.size - tissue, 1),
            covered / masked if count else None,
            1 / (1 + voxels.std() / voxels.mean()) if count else None,
            self.voxel_volume * np.average(voxels, weights=voxels) if count else None,
        ]
        if tissue and tissue - covered < 2:
            notes.append("The cells cover all the foreground, so the two metrics of what lies outside are 1.")
        values += self._outside(cells, tissue - covered) if tissue else [None] * 2
        values += self._compartments(cells, nuclei, count) if count > MOST_CLUSTERS else [None] * 6
        reason = None if tissue else "The image has no foreground."
        if count <= MOST_CLUSTERS:
            reason = f"It needs more than {MOST_CLUSTERS} cells with a nucleus, and there are {count}."
        named = {
            name: None if value is None else float(value) for name, value in zip(NAMES, values, strict=True)
        }
        return Metrics(named, count, reason, notes)

    def _plane(self, z: int, pixels: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.stack([channel[z].ravel()[pixels] for channel in self.channels], dtype=np.float64)

    def _read(self, z: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return some pixels of a slice, a row per channel: as they are, and standardised."""
        raw = self._plane(z, pixels)
        return raw, (raw - self.means.take(pixels, axis=1)) / self.spreads.take(pixels, axis=1)

    def _outside(self, cells: np.ndarray, count: int) -> list[float]:
        if count < 2:
            return [1, 1]
        overall = self.means.mean(axis=1)
        sums, scatter = np.zeros((3, len(overall))), np.zeros((len(overall),) * 2)
        for z, plane in enumerate(cells):
            raw, standardised = self._read(z, np.flatnonzero(self.foreground[z] & (plane == 0)))
            raw -= overall[:, None]
            sums += [raw.sum(axis=1), np.einsum("ij,ij->i", raw, raw), standardised.sum(axis=1)]
            scatter += standardised @ standardised.T
        spread = np.sqrt(np.maximum(sums[1] / count - (sums[0] / count) ** 2, 0))
        variation = np.mean(spread[overall != 0] / overall[overall != 0]) if overall.any() else 0
        return [1 / (1 + variation), first_component(scatter - np.outer(sums[2], sums[2]) / count)]

    def _compartments(self, cells: np.ndarray, nuclei: np.ndarray, count: int) -> list[float]:
        sums = np.zeros((1 + 2 * len(self.channels), 2 * count))
        for z, plane in enumerate(cells):
            pixels = np.flatnonzero(plane)
            part = plane.ravel()[pixels].astype(np.intp) - 1 + count * (nuclei[z].ravel()[pixels] == 0)
            raw, standardised = self._read(z, pixels)
            for row, weights in zip(sums, [None, *raw, *standardised], strict=True):
                row += np.bincount(part, weights, 2 * count)

        def means(totals: np.ndarray) -> list[np.ndarray]:
            return [np.ascontiguousarray(half.T) for half in np.split(totals[1:] / totals[0].clip(1), 2)]

        nucleus, cytoplasm = np.split(sums, 2, axis=1)
        clusters = partitions(means(nucleus + cytoplasm)[1])
        return [
            value
            for raw, standardised in map(means, (nucleus, cytoplasm))
            for value in likeness(raw, standardised, clusters)
        ]


def pair_up(cells: np.ndarray, nuclei: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return cells 1..N, each with one nucleus of its label inside it, and a note if any had to change."""
    same_ids = bool(((nuclei == cells) | (nuclei == 0)).all())
    cells, nuclei = renumber(cells)[0], renumber(nuclei)[0]
    cell_sizes, nucleus_sizes = sizes(cells), sizes(nuclei)
    if same_ids and len(cell_sizes) == len(nucleus_sizes) and (nucleus_sizes < cell_sizes)[1:].all():
        return cells, nuclei, []
    inner = interior(cells, range(3))
    cell, nucleus, shared = overlaps(inner, nuclei)
    partner, taken, trimmed = np.zeros(len(cell_sizes), int), {0}, 0
    for i in np.lexsort((nucleus, -shared / nucleus_sizes[nucleus].clip(1), cell)).tolist():
        if cell[i] and not partner[cell[i]] and nucleus[i] not in taken:
            partner[cell[i]] = nucleus[i]
            taken.add(nucleus[i])
            trimmed += shared[i] < nucleus_sizes[nucleus[i]]
    paired = relabel(cells, np.cumsum(partner > 0) * (partner > 0))
    note = (
        f"Pairing cells with nuclei dropped {len(cell_sizes) - len(taken)} cells and "
        f"{len(nucleus_sizes) - len(taken)} nuclei, and trimmed {trimmed} nuclei."
    )
    return paired, paired * ((relabel(inner, partner) == nuclei) & (nuclei > 0)), [note]

"""Which objects to keep, and growing nuclei into cells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.io.images import ImageLike
from cellweave.io.sheets.areas import Area, open_area
from cellweave.labels.nearest import expand_labels
from cellweave.labels.pairs import add_up_pairs, overlaps
from cellweave.lazy import TILE_VOXELS, Lazy, MapTasks, Volume, in_turn, tiles
from cellweave.options import parse_number
from cellweave.pipeline.crop import Crop
from cellweave.pipeline.flags import by_label, without
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import say
from cellweave.regions import extent, grown, within
from cellweave.stack import Region, Stack

_EXPANDED_AT_ONCE = TILE_VOXELS // 2, (64, 256, 256)


@dataclass(frozen=True)
class Selection:
    """`--min-size`, `--expand`, `--min-confidence` and `--mask`, which apply in this order."""

    min_size: float | None = None
    expand_um: float | None = None
    min_confidence: float | None = None
    area: Area | None = None

    @classmethod
    def parse(
        cls,
        image: Stack,
        min_size: float | None,
        expand: float | None,
        min_confidence: float | None,
        mask: ImageLike | None,
    ) -> Selection:
        return cls(
            parse_number(min_size, "--min-size", 0, 1e12, "50"),
            parse_number(expand, "--expand", 0.001, 1000, "3"),
            parse_number(min_confidence, "--min-confidence", 0, 1, "0.5"),
            None if mask is None else open_area(mask, image),
        )

    @classmethod
    def recorded(cls, image: Stack, settings: Mapping[str, Any]) -> Selection:
        """Return the selection that a run made. Its mask is left out if that is no longer on disk."""
        mask = settings.get("mask")
        area = open_area(mask, image) if mask and Path(mask).exists() else None
        if mask and not area:
            say(f"The run's mask ({mask}) is not on disk, so objects outside it are kept this time.")
        return cls(settings.get("min_size"), settings.get("expand_um"), settings.get("min_confidence"), area)

    @property
    def settings(self) -> dict[str, Any]:
        """What run.json records: the options that were given."""
        given = {name: value for name, value in vars(self).items() if value and name != "area"}
        return given | ({"mask": self.area.name} if self.area else {})

    def kinds(self, found: Sequence[str]) -> list[str]:
        """Return the kinds of object that the result will have, or say why these cannot be expanded."""
        if self.expand_um and "cells" in found:
            raise InputError(
                "--expand grows cells from nuclei, but there are cells already. Leave it out, or give "
                "only nuclei."
            )
        return ["cells", "nuclei"] if self.expand_um else list(found)

    def apply(self, found: Segmentation, part: Crop, volume: Stack, run: MapTasks) -> Segmentation:
        """Return what is kept of the objects in a part of a volume. Labels keep their ids."""
        spacing = np.multiply(volume.spacing, part.factors).tolist()
        if self.min_size:
            ids, voxels, _ = _count(found.objects, None, run)
            voxel = math.prod(spacing[volume.shape[0] == 1 :])  # in a plane, size is area
            kept = without(found, ids[voxels * voxel < self.min_size], "under --min-size")
            found = replace(kept, tissue=found.tissue)  # debris is no part of the tissue
        if self.expand_um:
            box = found.box and grown(found.box, _reach(spacing, self.expand_um), found.objects.shape)
            found = replace(found, cells=_expanded(found.objects, spacing, self.expand_um), box=box)
        if self.min_confidence:
            confidence = by_label(found.columns.get("confidence", np.empty(0)))
            if "confidence" not in found.columns or (len(confidence) and confidence.isna().all()):
                raise InputError("--min-confidence needs confidences, which these labels lack. Leave it out.")
            doubtful = confidence.index[confidence < self.min_confidence].to_numpy()
            found = without(found, doubtful, "under --min-confidence")
        if self.area:
            ids, voxels, inside = _count(found.objects, part.reduced(self.area.volumes[volume.time]), run)
            found = without(found, ids[2 * inside < voxels], "outside --mask")
        return found


def _count(labels: Volume, area: Lazy | None, run: MapTasks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the labels in use, their voxels, and how many of those lie in an area."""
    run = run if isinstance(labels, Lazy) else in_turn
    parts = np.hstack(run(partial(_count_tile, labels, area), tiles(labels.shape), lambda done: None))
    pairs, counts = add_up_pairs(parts[:2].T, parts[2])
    (label, is_inside), counts = pairs[pairs[:, 0] > 0].T, counts[pairs[:, 0] > 0]
    ids, rows = np.unique(label, return_inverse=True)
    return ids, np.bincount(rows, counts), np.bincount(rows, counts * is_inside)


def _count_tile(labels: Volume, area: Lazy | None, tile: Region) -> np.ndarray:
    return np.array(overlaps(labels[tile], np.zeros(extent(tile), np.uint8) if area is None else area[tile]))


def _reach(spacing: Sequence[float], distance: float) -> list[int]:
    return [int(distance / side) + 1 for side in spacing]


def _expanded(nuclei: Volume, spacing: Sequence[float], distance: float) -> Volume:
    part = Lazy(nuclei.shape, nuclei.dtype, partial(_read_expanded, nuclei, spacing, distance))
    return part if isinstance(nuclei, Lazy) else part.filled(tiles(part.shape, *_EXPANDED_AT_ONCE))


def _read_expanded(nuclei: Volume, spacing: Sequence[float], distance: float, region: Region) -> np.ndarray:
    margins, cells = _reach(spacing, distance), np.empty(extent(region), nuclei.dtype)
    seen = grown(region, margins, nuclei.shape)
    labels, inner = nuclei[seen], within(region, seen)
    for tile in tiles(cells.shape, *_EXPANDED_AT_ONCE):  # distances take 12 bytes a voxel
        core = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(inner, tile, strict=True))
        near = grown(core, margins, labels.shape)
        cells[tile] = expand_labels(labels[near], spacing, distance)[within(core, near)]
    return cells

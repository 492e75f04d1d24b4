"""A result that is open for review: its corrected cells, read a box at a time."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.correction.applying import corrected_labels, corrected_tables
from cellweave.correction.history import Stage
from cellweave.errors import InputError
from cellweave.io.images import ImageLike
from cellweave.io.store.edits import EditLog, saving
from cellweave.io.store.output import own_file
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import read_result, read_run, result_labels, result_tables, stage_folder
from cellweave.io.tile_cache import TileCache
from cellweave.measurement.calls import with_calls
from cellweave.models.builtin.layout import ROLES
from cellweave.pipeline.channels import recorded_roles
from cellweave.pipeline.inputs import check_grid
from cellweave.report.result import write_report
from cellweave.report.review import review_sections
from cellweave.stack import Region, Stack

_KEPT_BYTES = 2**30

Points = np.ndarray | Sequence[Any]
"""Places in the volume, each as (z, y, x)."""


@dataclass(frozen=True, eq=False)
class Start:
    """What a stage of a review starts from: the run's own result, or a learned one."""

    folder: Path
    run: dict[str, Any]
    volumes: dict[str, Stack]
    tables: tuple[pd.DataFrame, pd.DataFrame]

    @classmethod
    def read(cls, folder: Path) -> Start:
        labels, tables = result_labels(folder, original=True), result_tables(folder, original=True)
        return cls(folder, read_run(folder), labels, tables)

    @cached_property
    def typical_voxels(self) -> float:
        return float(self.tables[0]["voxels"].median())


class Reviewed:
    """The labels, tables and image of a result folder, with its log of edits applied."""

    def __init__(self, folder: Path, image: ImageLike | None = None) -> None:
        self._start = lru_cache(3)(Start.read)
        self.folder, self.run, self.moved_image = folder, read_run(folder), image
        self.log, self.tiles = EditLog(folder, self.run), TileCache(_KEPT_BYTES)
        self.kind, self.objects = next(iter(self.start().volumes.items()))
        self.has_nuclei = len(self.start().volumes) == 2
        self.image = open_input(self.run, image, folder=folder, must_match=True)
        if self.image:
            check_grid(self.image, self.objects)
        self.stains = self._stains()
        z, y, x = self.voxel_size = tuple(self.run["voxel_size_um"])
        self.spacing: tuple[float, float, float] = (z or x or 1, y or x or 1, x or 1)
        self._tables: tuple[Any, Any] = None, None
        self._reporting = threading.Lock()

    @property
    def stage(self) -> Stage:
        return self.log.history.stages[-1]

    def start(self, stage: Stage | None = None) -> Start:
        """Return what a stage starts from; by default, the present one."""
        return self._start(stage_folder(self.folder, stage or self.stage))

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the cells and their contacts as they are now."""
        stage, (known, tables) = self.stage, self._tables
        if known != stage:
            table, contacts = corrected_tables(*self.start(stage).tables, stage.edits)
            self._tables = _, tables = stage, (with_calls(table, contacts, self.run.get("calls")), contacts)
        return tables

    def table(self, time: int) -> pd.DataFrame:
        """Return the cells of one time point."""
        return at_time(self.tables()[0], time)

    def row(self, time: int, label: int) -> dict[str, Any]:
        table = self.table(time)
        for row in table[table["label"] == label].to_dict("records"):
            return row
        raise InputError(f"There is no label {label}. It may have been merged or deleted.")

    def neighbours(self, time: int, label: int) -> list[int]:
        """Return the labels that a cell touches, the broadest contact first."""
        contacts = at_time(self.tables()[1], time)
        own = contacts[(contacts["label_a"] == label) | (contacts["label_b"] == label)]
        return (own["label_a"] + own["label_b"] - label)[own["faces"].sort_values().index[::-1]].tolist()

    def free_label(self) -> int:
        if (label := self.log.history.free_label(self.start().tables[0]["label"])) >= 2**32:
            raise InputError("The highest possible label is in use. Renumber the labels from 1 first.")
        return label

    def box(self, rows: Sequence[Mapping[str, Any]], margin: int = 0) -> Region:
        """Return the slices that hold some cells, and a margin where there is room."""
        return self.around([corner for row in rows for corner in corners(row)], margin)

    def around(self, points: Points, margin: np.ndarray | Sequence[int] | int = 0) -> Region:
        """Return the slices that hold some (z, y, x) points, and a margin where there is room."""
        first, last = np.floor(np.min(points, axis=0) - margin), np.ceil(np.max(points, axis=0) + margin)
        starts, stops = np.clip([first, last + 1], 0, self.objects.shape).astype(int).tolist()
        return tuple(map(slice, starts, stops))

    def labels(self, time: int, region: Region, stage: Stage | None = None) -> np.ndarray:
        """Return the corrected objects in a region, whose slices have starts and no steps."""
        stage = stage or self.stage
        block = self.tiles.read(self.start(stage).volumes[self.kind].at(time), 0, region)
        return corrected_labels(block, [part.start for part in region], time, stage.edits)

    def in_nucleus(self, time: int, region: Region, stage: Stage | None = None) -> np.ndarray | None:
        """Return where there was a nucleus before any edit; it is one still wherever there is a cell."""
        if not self.has_nuclei:
            return None
        return self.tiles.read(self.start(stage).volumes["nuclei"].at(time), 0, region) > 0

    def pixels(self, time: int, channel: int, region: Region) -> np.ndarray:
        assert self.image
        return self.tiles.read(self.image.at(time), channel, region)

    def walls(self, time: int, region: Region) -> np.ndarray | None:
        """Return an image that is high between objects: the membrane, or else the dark of a filling stain."""
        # Other tools' labels are all called cells. With only a nuclear stain, they are nuclei.
        roles = ("nucleus",) if self.kind == "nuclei" else ROLES[1:] + ROLES[:1] * (not self.has_nuclei)
        for role in filter(self.stains.get, roles):
            parts = [self.pixels(time, number, region).astype(np.float32) for number in self.stains[role]]
            total = np.sum([part / (part.std() or 1) for part in parts], axis=0)
            return total if role == "membrane" else -total
        return None

    def update_report(self) -> None:
        """Bring ``report.html`` up to date. The run's own is kept as ``report-original.html``."""
        report, first = self.folder / "report.html", self.folder / "report-original.html"
        with self._reporting:
            if not self.log.path.exists():
                return
            # The report gets the date of the log that it shows.
            stamp = self.log.path.stat().st_mtime_ns
            if report.exists() and report.stat().st_mtime_ns == stamp:
                return
            self.log.catch_up()
            sections = review_sections(self.log.history, self.kind)
            with saving(report), own_file(report) as partial:
                write_report(partial, read_result(self.folder), self.image, self.stains, sections)
                os.utime(partial, ns=(stamp, stamp))
                if report.exists() and not first.exists():
                    report.rename(first)

    def _stains(self) -> dict[str, list[int]]:
        """The channels by role, as the run's settings name them."""
        names = self.run["input"]["channels"] if self.run["input"] else []
        if self.image and names and len(names) != len(self.image.channels):
            raise InputError(
                f"{self.image.source.name} has {len(self.image.channels)} channels, but the result's image "
                f"had {len(names)}. Give that one with --image."
            )
        return recorded_roles(self.run) if self.image else {}


def corners(row: Mapping[str, Any]) -> list[list[int]]:
    """Return the first and the last voxel of a cell's box."""
    return [[row[f"{axis}_start"] for axis in "zyx"], [row[f"{axis}_stop"] - 1 for axis in "zyx"]]


def at_time(table: pd.DataFrame, time: int) -> pd.DataFrame:
    return table[table["t"] == time] if "t" in table else table

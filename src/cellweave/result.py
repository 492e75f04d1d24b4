"""A finished segmentation."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cellweave.stack import VoxelSize
from cellweave.words import counted

Labels = Any
"""A NumPy array or, for labels too large for memory, a `cellweave.lazy.Lazy` that is read by slices."""


@dataclass(frozen=True, eq=False)
class Result:
    """Labels with their measurements and the record of how they were made.

    Attributes
    ----------
    cells, nuclei : ndarray or None
        ZYX labels, or TZYX for a time series. A nucleus carries its cell's label. One of the two may be None.
        Those of a result made in blocks stay on disk: slice them, or load them with `numpy.asarray`.
    table : DataFrame
        One row per object, as in ``cells.csv``.
    contacts : DataFrame
        One row per pair of touching objects, as in ``contacts.csv``.
    run : dict
        What ``run.json`` holds.
    folder : Path or None
        Where the result is saved, if it is.
    """

    cells: Labels | None = field(repr=False)
    nuclei: Labels | None = field(repr=False)
    table: pd.DataFrame = field(repr=False)
    contacts: pd.DataFrame = field(repr=False)
    run: dict[str, Any] = field(repr=False)
    folder: Path | None = None

    @property
    def objects(self) -> Labels:
        """The labels that the table describes: the cells or, without them, the nuclei."""
        labels = self.nuclei if self.cells is None else self.cells
        assert labels is not None
        return labels

    @property
    def volumes(self) -> dict[str, Labels]:
        """Those of "cells" and "nuclei" that exist, by name."""
        both = {"cells": self.cells, "nuclei": self.nuclei}
        return {name: labels for name, labels in both.items() if labels is not None}

    @property
    def voxel_size(self) -> VoxelSize:
        """Micrometres along z, y and x; None where unknown."""
        return tuple(self.run["voxel_size_um"])

    @property
    def n_times(self) -> int:
        """The number of time points."""
        return len(self.objects) if self.objects.ndim == 4 else 1

    def at(self, time: int) -> "Result":
        """Return one time point, with ZYX labels. A result without a time axis is its own time point 0."""
        if self.objects.ndim == 3:
            return self
        return replace(
            self,
            cells=None if self.cells is None else self.cells[time],
            nuclei=None if self.nuclei is None else self.nuclei[time],
            table=self.table[self.table["t"] == time],
            contacts=self.contacts[self.contacts["t"] == time],
        )

    def summary(self) -> str:
        """Say how many objects there are, as in "12 cells" or "1 nucleus"."""
        span = f" in {self.n_times} time points" if self.n_times > 1 else ""
        return counted(len(self.table), next(iter(self.volumes))) + span

"""A finished segmentation."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellweave.lazy import Lazy, Volume
from cellweave.stack import Stack, VoxelSize
from cellweave.words import counted

if TYPE_CHECKING:
    import dask.array

type LabelArray = "np.ndarray | dask.array.Array"
"""Labels as users get them: a NumPy array or, if they are stored in OME-Zarr, a Dask array."""


def joined_in_time(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return the tables of all time points as one, which starts with `t` if there are several."""
    if len(tables) == 1:
        return tables[0]
    filled = {time: table for time, table in enumerate(tables) if len(table)} or {0: tables[0]}
    joined = pd.concat(filled, names=["t"])  # empty tables would change the columns' types
    return joined.copy().reset_index("t").reset_index(drop=True)


def recorded_kind(run: Mapping[str, Any]) -> str:
    """Return `Result.kind` from the record of a saved result."""
    return "cells" if any(file.startswith("cells.ome") for file in run["files"]) else "nuclei"


@dataclass(frozen=True)
class Attachments:
    """What a new result needs, besides its labels and tables, to be saved or drawn later."""

    image: Stack | None = None
    files: Mapping[str, Callable[[Path], object]] = field(default_factory=dict)
    sections: Callable[[], Sequence[Any]] = list

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Attachments, ()  # a result that is pickled does not carry its image along


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Labels with their measurements and the record of how they were made.

    Attributes
    ----------
    cells, nuclei : array or None
        ZYX labels, or TZYX for a time series. A nucleus carries its cell's label. One of the two may be None.
        Those of a result made in blocks stay on disk, as Dask arrays: `numpy.asarray` loads them, or a slice.
    table : DataFrame
        One row per object, as in ``cells.csv``.
    contacts : DataFrame
        One row per pair of touching objects, as in ``contacts.csv``.
    tables : dict of DataFrame
        "organoids", "neighbours" and, if they were asked for, "spots", as in the files of those names.
    run : dict
        What ``run.json`` holds.
    folder : Path or None
        Where the result is saved, if it is.

    Examples
    --------
    >>> result = cellweave.measure("labels.tif", "embryo.ome.tif")
    >>> largest = result.table.nlargest(1, "volume_um3").iloc[0]
    >>> print((result.cells == largest["label"]).sum() == largest["voxels"])
    True
    """

    volumes: Mapping[str, Volume]
    """For cellweave's own use: those of "cells" and "nuclei" that exist, in that order."""
    table: pd.DataFrame
    contacts: pd.DataFrame
    run: dict[str, Any]
    folder: Path | None = None
    attached: Attachments = field(default_factory=Attachments)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    tissue: Sequence[Any] = ()
    """For cellweave's own use: each time point's `TissueSample`."""

    @cached_property
    def cells(self) -> LabelArray | None:
        return self._public("cells")

    @cached_property
    def nuclei(self) -> LabelArray | None:
        return self._public("nuclei")

    def _public(self, kind: str) -> LabelArray | None:
        labels = self.volumes.get(kind)
        return labels.as_dask() if isinstance(labels, Lazy) else labels

    @property
    def kind(self) -> str:
        """What the table describes: "cells" or, without them, "nuclei"."""
        return next(iter(self.volumes))

    @property
    def objects(self) -> Volume:
        """For cellweave's own use: the labels of that kind."""
        return self.volumes[self.kind]

    def loaded(self) -> dict[str, np.ndarray]:
        """Return the labels of each kind, in memory."""
        return {kind: np.asarray(labels) for kind, labels in self.volumes.items()}

    @property
    def voxel_size(self) -> VoxelSize:
        """Micrometres along z, y and x; None where unknown."""
        return tuple(self.run["voxel_size_um"])

    @property
    def n_times(self) -> int:
        """The number of time points."""
        return len(self.objects) if self.objects.ndim == 4 else 1

    def at(self, time: int) -> Result:
        """Return one time point, with ZYX labels. A result without a time axis is its own time point 0."""
        if self.objects.ndim == 3:
            return self
        return replace(
            self,
            volumes={kind: labels[time] for kind, labels in self.volumes.items()},
            table=self.table[self.table["t"] == time],
            contacts=self.contacts[self.contacts["t"] == time],
            tables={name: table[table["t"] == time] for name, table in self.tables.items()},
            tissue=self.tissue[time : time + 1],
        )

    def summary(self) -> str:
        """Say how many objects there are, as in "12 cells" or "1 nucleus"."""
        span = f" in {self.n_times} time points" if self.n_times > 1 else ""
        return counted(len(self.table), self.kind) + span

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Result:
        """Write the result folder that `out` would have written, and return the result in it.

        Examples
        --------
        >>> result = cellweave.measure("labels.tif", "embryo.ome.tif")
        >>> result.save("measured").folder.name
        'measured'
        """
        from cellweave.api.results import save  # imported late, as it builds on this module

        return save(self, folder, overwrite)

    def __repr__(self) -> str:
        facts = [self.summary(), f"{' × '.join(map(str, self.objects.shape))} voxels"]
        if scores := [volume["quality"] for volume in self.run["details"] if "quality" in volume]:
            facts.append(f"quality {np.mean(scores):.2f}")
        facts.append(f"in {self.folder}" if self.folder else "not saved")
        return f"<Result: {', '.join(facts)}>"

    def _repr_html_(self) -> str:
        """Show the summary and a slice with the outlines, in a notebook."""
        from cellweave.api.results import as_html

        return as_html(self)

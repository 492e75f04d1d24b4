"""What was done in review, in order, and what is in force after the undos and redos."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Cell = tuple[int, int]
"""A time point and a label."""


@dataclass(frozen=True, eq=False)
class Edit:
    """One correction. It stores its outcome, so it can be replayed without the image or the watershed.

    A merge keeps the first of its two labels. A split gives the second to the voxels of `part`.
    """

    op: Literal["accept", "delete", "merge", "split"]
    time: int
    labels: Sequence[int]
    rows: Sequence[dict[str, Any]] = ()
    """The new measurements of the cells that a merge or split leaves."""
    contacts: Sequence[dict[str, Any]] = ()
    """All the contacts of those cells."""
    corner: Sequence[int] = ()
    part: np.ndarray | None = None
    """A mask whose first voxel is at `corner`."""

    @property
    def cells(self) -> set[Cell]:
        return {(self.time, label) for label in self.labels}


@dataclass(frozen=True)
class Step:
    op: Literal["undo", "redo"]


@dataclass(frozen=True)
class Sample:
    """The start of an audit: cells in random order, drawn from `population` cells."""

    cells: Sequence[Sequence[int]]
    population: int
    op: Literal["sample"] = "sample"


@dataclass(frozen=True)
class Judgement:
    """Whether the sample's cell at `position` is right."""

    position: int
    right: bool
    op: Literal["judge"] = "judge"


Entry = Edit | Step | Sample | Judgement


@dataclass
class History:
    """The state that a list of entries leads to."""

    revision: int = 0
    """How many entries there have been."""
    edits: list[Edit] = field(default_factory=list)
    undone: list[Edit] = field(default_factory=list)
    sample: Sample | None = None
    samples: int = 0
    judgements: dict[int, bool] = field(default_factory=dict)
    audited: list[Edit] = field(default_factory=list)
    """The changes that were in force when the sample was drawn."""

    @property
    def changes(self) -> list[Edit]:
        """The edits in force that change labels."""
        return [edit for edit in self.edits if edit.op != "accept"]

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Edit):
            self.edits, self.undone = [*self.edits, entry], []
        elif isinstance(entry, Sample):
            self.sample, self.judgements, self.audited = entry, {}, self.changes
            self.samples += 1
        elif isinstance(entry, Judgement):
            self.judgements[entry.position] = entry.right
        elif entry.op == "undo":
            self.edits, self.undone = self.edits[:-1], [*self.undone, self.edits[-1]]
        else:
            self.edits, self.undone = [*self.edits, self.undone[-1]], self.undone[:-1]
        self.revision += 1

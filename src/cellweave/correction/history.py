"""What was done in review, in order, and what is in force after the undos and redos."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Cell = tuple[int, int]
"""A time point and a label."""


@dataclass(frozen=True, eq=False)
class Edit:
    """One correction. It stores its outcome, so it can be replayed without the image or the model.

    A merge keeps the first of its two labels. A split gives the second to the voxels of `part`.
    To add or draw gives those voxels to the first label; the other labels are the cells that lose them.
    """

    op: Literal["accept", "delete", "merge", "split", "add", "draw"]
    time: int
    labels: Sequence[int]
    rows: Sequence[dict[str, Any]] = ()
    """The new measurements of the cells that the edit leaves."""
    contacts: Sequence[dict[str, Any]] = ()
    """All the contacts of those cells."""
    corner: Sequence[int] = ()
    part: np.ndarray | None = None
    """A mask whose first voxel is at `corner`."""
    erased: np.ndarray | None = None
    """A mask in the same place, of the voxels that become background."""

    @property
    def cells(self) -> set[Cell]:
        return {(self.time, label) for label in self.labels}


@dataclass(frozen=True, eq=False)
class Learning:
    """A new segmentation by a model that learned from the review. Later edits apply to its labels."""

    round: int
    figures: dict[str, Any]
    """How well the model did before and after, and how many cells changed."""
    op: Literal["learn"] = "learn"

    @property
    def folder(self) -> str:
        """The name of the result, within the reviewed one, that holds the labels and the model."""
        return f"learned-{self.round:d}"


@dataclass(frozen=True)
class Step:
    op: Literal["undo", "redo", "abandon"]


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


Action = Edit | Learning
"""What can be undone."""
Entry = Action | Step | Sample | Judgement


@dataclass(frozen=True)
class Stage:
    """The labels of the run or of one `learning`, with the edits that were made to those."""

    learning: Learning | None = None
    edits: tuple[Edit, ...] = ()

    @property
    def folder(self) -> str:
        return self.learning.folder if self.learning else ""


@dataclass
class Answers:
    """An audit's sample, and what has been said of it."""

    sample: Sample
    before: list[Action]
    """The changes that were in force when the sample was drawn."""
    judgements: dict[int, bool] = field(default_factory=dict)
    at_close: list[Action] | None = None
    """Those in force when it was abandoned or followed by another."""


@dataclass
class History:
    """The state that a list of entries leads to."""

    revision: int = 0
    """How many entries there have been."""
    done: list[Action] = field(default_factory=list)
    undone: list[Action] = field(default_factory=list)
    numbers: dict[Action, int] = field(default_factory=dict)
    """The revision that each action made."""
    audits: list[Answers] = field(default_factory=list)

    @property
    def changes(self) -> list[Action]:
        """The actions in force that change labels."""
        return [action for action in self.done if action.op != "accept"]

    @property
    def stages(self) -> list[Stage]:
        """The actions in force, cut at each learning. The last stage gives the present labels."""
        groups: list[tuple[Learning | None, list[Edit]]] = [(None, [])]
        for action in self.done:
            if isinstance(action, Learning):
                groups.append((action, []))
            else:
                groups[-1][1].append(action)
        return [Stage(learning, tuple(edits)) for learning, edits in groups]

    def free_label(self, in_use: Iterable[int]) -> int:
        """Return a label above those `in_use`, and above all that edits have removed."""
        edited = (label for edit in self.done if isinstance(edit, Edit) for label in edit.labels)
        return int(max([0, *in_use, *edited])) + 1

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Edit | Learning):
            self.numbers[entry] = self.revision + 1
            self.done, self.undone = [*self.done, entry], []
        elif isinstance(entry, Sample):
            self._close_audit()
            self.audits.append(Answers(entry, self.changes))
        elif isinstance(entry, Judgement):
            self.audits[-1].judgements[entry.position] = entry.right
        elif entry.op == "abandon":
            self._close_audit()
        elif entry.op == "undo":
            self.done, self.undone = self.done[:-1], [*self.undone, self.done[-1]]
        else:
            self.done, self.undone = [*self.done, self.undone[-1]], self.undone[:-1]
        self.revision += 1

    def _close_audit(self) -> None:
        if self.audits and self.audits[-1].at_close is None:
            self.audits[-1].at_close = self.changes

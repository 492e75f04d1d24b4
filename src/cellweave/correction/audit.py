"""The share of the cells that is right, estimated from a random sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from cellweave.correction.history import Action, Answers, Edit, History, Sample
from cellweave.intervals import wilson


@dataclass(frozen=True)
class Audit:
    """The state of an audit. Its figure is about the cells as they were when the sample was drawn."""

    cells: Sequence[Sequence[int]]
    answers: list[bool | None]
    """For each cell of the sample; None if it is still to judge."""
    population: int
    judged: int
    right: int
    low: float | None
    high: float | None
    edits_before: int
    edits_since: int
    state: Literal["open", "finished", "abandoned"]

    def sentence(self, noun: str) -> str:
        """Give the figure as a methods section would."""
        if not self.judged:
            return "Nothing has been judged yet."
        if self.judged == self.population:
            return (
                f"All {self.judged:,} {noun} were judged, and {self.right:,} of them were right: "
                f"{self.right / self.judged:.1%}."
            )
        return (
            f"Of {self.judged:,} {noun} drawn at random from {self.population:,}, {self.right:,} were judged "
            f"right: {self.right / self.judged:.1%} (95% Wilson interval {self.low:.1%} to {self.high:.1%})."
        )


def draw_sample(table: pd.DataFrame, size: int, rng: np.random.Generator) -> Sample:
    """Draw cells without replacement, each with the same chance."""
    rows = table.iloc[rng.choice(len(table), min(size, len(table)), replace=False)]
    cells = np.column_stack([rows.get("t", np.zeros(len(rows), int)), rows["label"]])
    return Sample(cells.tolist(), len(table))


def audits_of(history: History) -> list[Audit]:
    """Return every audit, the earliest first."""
    return [_audit(said, history.changes) for said in history.audits]


def _audit(said: Answers, changes: list[Action]) -> Audit:
    cells, population = said.sample.cells, said.sample.population
    meanwhile = set(changes if said.at_close is None else said.at_close) ^ set(said.before)
    # A cell edited before it was judged counts as wrong. Skipping it would inflate the estimate.
    edits = [action for action in meanwhile if isinstance(action, Edit)]
    changed = {cell for edit in edits for cell in edit.cells}
    answers = [
        said.judgements.get(position, False if tuple(cell) in changed else None)
        for position, cell in enumerate(cells)
    ]
    # Answers count only up to the first gap, since users may have skipped the hard cells.
    run = answers[: [*answers, None].index(None)]
    right = run.count(True)
    low, high = map(float, wilson(right, len(run))) if 0 < len(run) < population else (None, None)
    # After a learning, the cells of the sample are no longer there to be judged.
    is_closed = said.at_close is not None or len(edits) < len(meanwhile)
    state: Any = "finished" if None not in answers else "abandoned" if is_closed else "open"
    since = len(set(changes) ^ set(said.before))
    return Audit(cells, answers, population, len(run), right, low, high, len(said.before), since, state)

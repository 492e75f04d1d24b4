"""The share of the cells that is right, estimated from a random sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellweave.correction.history import History, Sample
from cellweave.intervals import wilson


@dataclass(frozen=True)
class Audit:
    """The state of an audit. Its figure is about the cells as they were when the sample was drawn."""

    answers: list[bool | None]
    """For each cell of the sample; None if it is still to judge."""
    population: int
    judged: int
    right: int
    low: float | None
    high: float | None
    edits_before: int
    edits_since: int
    earlier_audits: int

    def sentence(self, noun: str) -> str:
        """Give the figure as a methods section would."""
        if not self.judged:
            return "Nothing has been judged yet."
        return (
            f"Of {self.judged:,} {noun} drawn at random from {self.population:,}, {self.right:,} were judged "
            f"right: {self.right / self.judged:.1%} (95% Wilson interval {self.low:.1%} to {self.high:.1%})."
        )


def draw_sample(table: pd.DataFrame, size: int, rng: np.random.Generator) -> Sample:
    """Draw cells without replacement, each with the same chance."""
    rows = table.iloc[rng.choice(len(table), min(size, len(table)), replace=False)]
    cells = np.column_stack([rows.get("t", np.zeros(len(rows), int)), rows["label"]])
    return Sample(cells.tolist(), len(table))


def audit_of(history: History) -> Audit | None:
    """Return the latest audit, if there is one."""
    if history.sample is None:
        return None
    since = set(history.changes) ^ set(history.audited)
    # A cell edited before it was judged counts as wrong. Skipping it would inflate the estimate.
    changed = {cell for edit in since for cell in edit.cells}
    answers = [
        history.judgements.get(position, False if tuple(cell) in changed else None)
        for position, cell in enumerate(history.sample.cells)
    ]
    # Answers count only up to the first gap, since users may have skipped the hard cells.
    run = answers[: [*answers, None].index(None)]
    right = run.count(True)
    low, high = map(float, wilson(right, len(run))) if run else (None, None)
    population, before = history.sample.population, len(history.audited)
    return Audit(answers, population, len(run), right, low, high, before, len(since), history.samples - 1)

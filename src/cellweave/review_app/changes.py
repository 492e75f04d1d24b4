"""The requests that change a result, and the state that its page is told."""

from dataclasses import asdict
from importlib.util import find_spec
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from cellweave.correction.audit import audits_of, draw_sample
from cellweave.correction.history import Action, Edit, Entry, History, Judgement, Step
from cellweave.errors import InputError
from cellweave.review_app.replies import Form, Whole
from cellweave.review_app.session import drawing, editing
from cellweave.review_app.session.result import Reviewed

MOST_SAMPLE = 10_000
_LABELS = {
    "accept": [1],
    "delete": [1],
    "merge": [2],
    "split": [1],
    "erase": [1],
    "brush": [0, 1],
    "trace": [0, 1],
}

Coordinate = Annotated[float, Field(gt=-(2**32), lt=2**32)]


class Line(Form):
    """A line drawn in a plane across `axis`, as (z, y, x) places. A voxel's centre has whole numbers."""

    axis: Literal[0, 1, 2]
    points: list[tuple[Coordinate, Coordinate, Coordinate]] = Field(min_length=1)


class Change(Form):
    """One entry for the log. `revision` is the log's, as the page last saw it."""

    revision: Whole
    op: Literal[
        "accept", "delete", "merge", "split", "add", "brush", "erase", "trace",
        "undo", "redo", "sample", "judge", "abandon",
    ]  # fmt: skip
    t: Whole = 0
    labels: list[Whole] = Field([], max_length=2)
    points: list[tuple[Whole, Whole, Whole]] = Field([], max_length=2)
    lines: list[Line] = Field([])
    radius: float = Field(1, gt=0, lt=2**32)
    ball: bool = False
    size: int = Field(100, ge=1, le=MOST_SAMPLE)
    position: Whole = 0
    right: bool | None = None


def entry_for(result: Reviewed, asked: Change) -> Entry:
    """Work out the entry that a request asks for."""
    if len(asked.labels) not in (needed := _LABELS.get(asked.op, [0])):
        raise InputError(f"To {asked.op}, give {needed[-1]} labels.")
    time, history, label = asked.t, result.log.history, (asked.labels or [0])[0]
    lines: list[tuple[int, np.ndarray]] = [(line.axis, np.array(line.points)) for line in asked.lines]
    if asked.op in ("brush", "erase", "trace") and not lines:
        raise InputError("Draw a line first.")
    match asked.op:
        case "accept" | "delete":
            return editing.mark(result, asked.op, time, label)
        case "merge":
            return editing.merge(result, time, asked.labels)
        case "split":
            return editing.split(result, time, label, asked.points)
        case "add":
            if len(asked.points) != 1:
                raise InputError("To add, give one point.")
            return drawing.add(result, time, asked.points[0])
        case "brush" | "erase":
            axis = None if asked.ball else lines[0][0]
            return drawing.brush(result, time, label, lines[0][1], asked.radius, axis, asked.op == "erase")
        case "trace":
            return drawing.trace(result, time, label, lines)
        case "undo" | "redo":
            if not (history.done if asked.op == "undo" else history.undone):
                raise InputError(f"There is nothing to {asked.op}.")
            return Step(asked.op)
        case "sample":
            if (table := result.tables()[0]).empty:
                raise InputError(f"There are no {result.kind} to audit.")
            return draw_sample(table, asked.size, np.random.default_rng())
        case "abandon":
            if not any(audit.state == "open" for audit in audits_of(history)):
                raise InputError("No audit is under way.")
            return Step("abandon")
        case "judge":
            cells = [
                cell for audit in history.audits if audit.at_close is None for cell in audit.sample.cells
            ]
            if asked.position >= len(cells) or asked.right is None:
                raise InputError("To judge, give a position in the audit's sample, and whether it is right.")
            return Judgement(asked.position, asked.right)


def state_of(result: Reviewed) -> dict[str, Any]:
    """Return what the page shows besides the cells themselves."""
    history, table, stage = result.log.history, result.tables()[0], result.stage
    audits = [asdict(audit) | {"sentence": audit.sentence(result.kind)} for audit in audits_of(history)]
    latest = audits.pop() if audits and audits[-1]["state"] != "abandoned" else None
    learned = stage.learning and {
        **stage.learning.figures,
        "round": stage.learning.round,
        "model": str((result.folder / stage.folder / "model.onnx").absolute()),
        "edits_since": len(stage.edits),
    }
    return {
        "can_learn": find_spec("torch") is not None,
        "revision": history.revision,
        "count": len(table),
        "reviewed": int((table["review"].fillna("") != "").sum()),
        "deleted": sum(action.op == "delete" for action in history.done),
        "undo": _described(history.done[-1], history) if history.done else None,
        "redo": _described(history.undone[-1], history) if history.undone else None,
        "audit": latest,
        "earlier_audits": [audit["sentence"] for audit in audits if audit["state"] == "finished"],
        "learned": learned,
    }


def _described(action: Action, history: History) -> dict[str, Any]:
    cells = {"t": action.time, "labels": action.labels} if isinstance(action, Edit) else {"labels": []}
    return {"op": action.op, "number": history.numbers[action], **cells}

"""Outlines and verdicts as people give them, and the entries that they become."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from cellweave.errors import InputError
from cellweave.isolation.recipes import RECIPES
from cellweave.study import entries
from cellweave.study.entries import Entry
from cellweave.study.rows import pack

VIEWS = ("xy", "xz", "yz")
VERDICTS = ("rejected", "missed", "inaccurate", "usable")


@dataclass(frozen=True)
class Outline:
    """One rater's outline of a stack in one of `VIEWS`."""

    stack: str
    view: str
    rater: str
    inside: np.ndarray
    """Boolean, with the projection's shape. `io.outlines.fill_polygons` makes it from points."""
    polygon: list[list[float]] | None = None
    """The (x, y) points, kept so that the outline can be edited again."""


@dataclass(frozen=True)
class Verdict:
    """One of `VERDICTS` on a stack's mask; None withdraws it. "rejected" needs no recipe."""

    stack: str
    recipe: str | None
    verdict: str | None
    note: str = ""
    """Replaces the stack's note, unless it is empty."""

    def check(self) -> None:
        if self.verdict not in (*VERDICTS, None):
            raise InputError(f"{self.verdict!r} is not a verdict. Use one of: {', '.join(VERDICTS)}.")
        if self.recipe is not None or self.verdict not in ("rejected", None):
            recipe_name(self.recipe)


def recipe_name(text: str | None) -> str:
    """Return one of the seven recipes, given in any letter case."""
    for name in RECIPES:
        if name.casefold() == str(text).strip().casefold():
            return name
    cause = f"{text!r} is not a recipe of a study" if text else "The recipe is missing"
    raise InputError(f"{cause}. Use one of: {', '.join(RECIPES)}.")


def stack_row(database: sqlite3.Connection, stack: str) -> tuple[str, int, int, int]:
    query = "SELECT image, depth, height, width FROM segmented WHERE stack = ?"
    if row := database.execute(query, [stack]).fetchone():
        return row
    raise InputError(f"The study has no segmented stack {stack!r}. Use a name from its list of stacks.")


def mask_digest(database: sqlite3.Connection, stack: str, recipe: str) -> str:
    stack_row(database, stack)
    return database.execute(
        "SELECT mask FROM results WHERE stack = ? AND recipe = ?", [stack, recipe]
    ).fetchone()[0]


def applied_verdicts(
    database: sqlite3.Connection, stack: str | None = None
) -> Iterator[tuple[str, str, str, str, str, bool]]:
    """Yield the rows of `Study.verdicts`, for one stack or for all."""
    counted = entries.counted(database, stack)
    said = {(entry.kind, entry.stack, entry.recipe): entry.value for entry in counted}
    rejected = {entry.stack for entry in counted if entry.kind == "rejection"}
    for name, group, recipe, voxels in database.execute(
        'SELECT stack, "group", recipe, voxels FROM segmented JOIN results USING (stack) '
        "WHERE stack = coalesce(?, stack) ORDER BY position, results.rowid",
        [stack],
    ):
        own = said.get(("verdict", name, recipe), "")
        verdict = "rejected" if name in rejected else own if voxels else "missed"
        given = bool(own) or ("rejection", name, recipe) in said
        yield name, group, recipe, verdict, said.get(("note", name, ""), ""), given


def verdict_entries(database: sqlite3.Connection, verdict: Verdict) -> Iterator[Entry]:
    """Yield the entries for a verdict on the present pixels and mask, and for its note."""
    verdict.check()
    stack, recipe = verdict.stack, recipe_name(verdict.recipe) if verdict.recipe else ""
    image = stack_row(database, stack)[0]
    if verdict.verdict == "rejected" or not recipe:
        yield Entry(stack, image, "rejection", verdict.verdict or "", recipe)
    else:
        mask = mask_digest(database, stack, recipe)
        yield Entry(stack, image, "verdict", verdict.verdict or "", recipe, mask)
    if verdict.note:
        yield Entry(stack, image, "note", verdict.note)


def rejections(database: sqlite3.Connection, stack: str) -> list[Entry]:
    return [entry for entry in entries.counted(database, stack) if entry.kind == "rejection"]


def lifted_rejections(database: sqlite3.Connection, new: Iterable[Entry]) -> Iterator[Entry]:
    """Yield the withdrawals of the rejections that new verdicts replace: of their own recipe, or of none."""
    for entry in new:
        if entry.kind == "verdict":
            for rejection in rejections(database, entry.stack):
                if rejection.recipe in ("", entry.recipe):
                    yield rejection.withdrawal(entry.source)


def view_shape(database: sqlite3.Connection, stack: str, view: str) -> tuple[int, ...]:
    """Return the shape of one of a stack's projections."""
    _, *sides = stack_row(database, stack)
    del sides[VIEWS.index(view)]
    return tuple(sides)


def outline_entry(database: sqlite3.Connection, outline: Outline) -> Entry:
    """Return the entry for an outline on the present pixels."""
    stack, view, rater = outline.stack, outline.view, outline.rater
    if view not in VIEWS or not rater.strip():
        raise InputError(f"An outline needs a rater's name, and one of the views {', '.join(VIEWS)}.")
    if outline.inside.shape != (sides := view_shape(database, stack, view)):
        raise InputError(f"The {view} view of {stack} is {sides[0]} × {sides[1]}. Draw on that.")
    image, inside = stack_row(database, stack)[0], pack([outline.inside.astype(bool)])
    return Entry(stack, image, "outline", json.dumps(outline.polygon), rater=rater, view=view, inside=inside)

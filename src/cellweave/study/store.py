"""A study on disk: what the run found, and the outlines and verdicts that people add."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.io.store.results import Folder
from cellweave.isolation.masks import Mask
from cellweave.isolation.recipes import RECIPES
from cellweave.study import entries
from cellweave.study.database import check_whole, transaction
from cellweave.study.entries import Entry
from cellweave.study.rows import pack, put, unpack
from cellweave.study.schema import CENTROID, SHAPE

VIEWS = ("xy", "xz", "yz")
VERDICTS = ("rejected", "missed", "inaccurate", "usable")

_MOST_NAMED = 5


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


class Study:
    """A study folder. It holds no open file, so threads and processes can use it at the same time.

    Tables come in the order in which the stacks were listed, and leave out the files that failed.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = Path(folder)
        check_whole(self.folder)

    def get(self, key: str, default: Any = None) -> Any:
        """Return something that was noted about the whole study, such as its "settings"."""
        with transaction(self.folder) as database:
            row = database.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else default

    def set(self, key: str, value: Any) -> None:
        with transaction(self.folder, write=True) as database:
            put(database, "meta", {"key": key, "value": json.dumps(value)})

    def stacks(self) -> pd.DataFrame:
        """Return each stack's group, path, shape, voxel size and peak memory."""
        return self._table("SELECT * FROM segmented ORDER BY position").drop(
            columns=["position", "stamp", "image"]
        )

    def failed(self) -> pd.DataFrame:
        """Return the files that could not be segmented, with the reason."""
        return self._table('SELECT stack, "group", error FROM listed WHERE error NOT NULL ORDER BY position')

    def waiting(self) -> int:
        """Return how many stacks the run has not reached yet."""
        return len(
            self._table(
                "SELECT 1 FROM listed LEFT JOIN stacks USING (stack) WHERE coalesce(error, stamp) IS NULL"
            )
        )

    def results(self) -> pd.DataFrame:
        """Return a row per stack and recipe: threshold, counts, doubts, times, shape and `stains`."""
        table = self._table(
            'SELECT "group", results.* FROM segmented JOIN results USING (stack) '
            "ORDER BY position, results.rowid"
        )
        table.insert(0, "stack", table.pop("stack"))
        numbers = dict.fromkeys(["confidence", *SHAPE, *CENTROID], float)
        return table.drop(columns=["mask", "checksum"]).astype(numbers).merge(self.stains(), "left")

    def stains(self) -> pd.DataFrame:
        """Return the intensities within each mask and, given a nucleus channel, the nucleus's shape."""
        table = self._table(
            "SELECT stack, recipe, measured FROM segmented JOIN stains USING (stack) ORDER BY position"
        )
        return table.join(pd.DataFrame(list(map(json.loads, table.pop("measured"))), dtype=float))

    def digests(self) -> pd.DataFrame:
        """Return the digests of the pixels and of the mask, for each stack and recipe."""
        return self._table(
            "SELECT stack, recipe, image, mask FROM segmented JOIN results USING (stack) "
            "ORDER BY position, results.rowid"
        )

    def projections(self, stack: str) -> list[np.ndarray]:
        """Return the maximum projections of the segmented channel, in the order of `VIEWS`."""
        return self._arrays(stack, "projections")

    def curve(self, stack: str, search: str) -> pd.DataFrame:
        """Return the curve of the search "T1" or "T2"."""
        columns = {"T1": ["threshold", "J"], "T2": ["threshold", "n", "f"]}[search]
        return pd.DataFrame(dict(zip(columns, self._arrays(stack, search), strict=True)))

    def mask(self, stack: str, recipe: str) -> Mask:
        """Return a recipe's mask: `array()` gives it as boolean ZYX, `projections()` its silhouettes."""
        with transaction(self.folder) as database:
            digest = _mask_digest(database, stack, recipe_name(recipe))
        words, width = self._arrays(stack, digest)
        return Mask(words, int(width))

    def outlines(self, stack: str | None = None) -> Iterable[Outline]:
        """Yield the outlines of one stack, or of all, that were drawn on its present pixels."""
        with transaction(self.folder) as database:
            rows = database.execute(
                "SELECT stack, view, rater, inside, value FROM counted JOIN listed USING (stack) "
                "WHERE kind = 'outline' AND stack = coalesce(?, stack) ORDER BY position, view, rater",
                [stack],
            ).fetchall()
        return (
            Outline(name, view, rater, unpack(inside)[0], json.loads(polygon))
            for name, view, rater, inside, polygon in rows
        )

    def outlined(self) -> pd.DataFrame:
        """Return the stack, view and rater of each outline that counts."""
        return self._table("SELECT stack, view, rater FROM counted WHERE kind = 'outline' ORDER BY number")

    def add_outlines(self, outlines: Iterable[Outline]) -> None:
        """Save all of these or none. Each replaces its rater's earlier one of that stack and view."""
        outlines = list(outlines)
        with transaction(self.folder, write=True) as database:
            entries.add(database, [outline_entry(database, outline) for outline in outlines])

    def remove_outlines(self, rater: str, stack: str | None = None, view: str | None = None) -> int:
        """Delete a rater's outlines for good: all, or those of a stack or view. Returns how many."""
        with transaction(self.folder, write=True) as database:
            return entries.delete_outlines(database, rater, stack, view)

    def verdicts(self) -> pd.DataFrame:
        """Return the verdict that applies to each stack and recipe ("" if none), and the stack's note.

        A stack that is rejected for one recipe is rejected for all, and an empty mask is missed. `given` says
        whether someone entered a verdict on this very stack and recipe.
        """
        with transaction(self.folder) as database:
            rows = list(applied_verdicts(database))
        return pd.DataFrame(rows, columns=["stack", "group", "recipe", "verdict", "note", "given"])

    def add_verdicts(self, verdicts: Iterable[Verdict]) -> None:
        """Save all of these or none. Each replaces the earlier one of its stack and recipe.

        It also lifts an earlier rejection that named no recipe.
        """
        verdicts = list(verdicts)
        with transaction(self.folder, write=True) as database:
            new = [entry for verdict in verdicts for entry in verdict_entries(database, verdict)]
            entries.add(database, [*lifted_rejections(database, new), *new])

    def lift_rejection(self, stack: str) -> None:
        """Withdraw a stack's rejection, whichever recipe it was given for."""
        with transaction(self.folder, write=True) as database:
            entries.add(database, [entry.withdrawal() for entry in rejections(database, stack)])

    def left_out(self) -> pd.DataFrame:
        """Return the outlines, verdicts and notes that are kept but do not count, each with the reason.

        An outline or verdict that has been given anew is not listed.
        """
        return self._table(
            """SELECT e.stack, CASE kind
                WHEN 'outline' THEN view || ' outline by ' || rater
                WHEN 'verdict' THEN value || ' for ' || recipe
                WHEN 'note' THEN 'note: ' || value ELSE kind END AS what, CASE
                WHEN l.stack IS NULL THEN 'no longer listed'
                WHEN error NOT NULL THEN 'the file could not be segmented'
                WHEN e.image = '' THEN 'the image or mask has changed'
                WHEN e.image = s.image THEN 'the mask has changed' ELSE 'the image has changed' END AS why
            FROM standing e LEFT JOIN listed l USING (stack) LEFT JOIN stacks s USING (stack)
            WHERE number NOT IN (SELECT number FROM counted)
            AND (kind = 'note' OR (e.stack, kind, recipe, rater, view)
                NOT IN (SELECT stack, kind, recipe, rater, view FROM counted))
            ORDER BY e.stack, number"""
        )

    def _table(self, query: str) -> pd.DataFrame:
        with transaction(self.folder) as database:
            cursor = database.execute(query)
            return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])

    def _arrays(self, stack: str, name: str) -> list[np.ndarray]:
        with transaction(self.folder) as database:
            _stack_row(database, stack)
            query = "SELECT data FROM arrays WHERE stack = ? AND name = ?"
            return unpack(database.execute(query, [stack, name]).fetchone()[0])


def left_out_notices(study: Study) -> list[str]:
    """Return a sentence for each reason why outlines, verdicts or notes do not count, with their stacks."""
    notices = []
    for why, rows in study.left_out().groupby("why", sort=False):
        stacks = rows["stack"].unique()
        more = f" and {len(stacks) - _MOST_NAMED:,} more" if len(stacks) > _MOST_NAMED else ""
        notices.append(f"Work on {', '.join(stacks[:_MOST_NAMED])}{more} is kept but left out: {why}.")
    return notices


def _stack_row(database: sqlite3.Connection, stack: str) -> tuple[str, int, int, int]:
    query = "SELECT image, depth, height, width FROM segmented WHERE stack = ?"
    if row := database.execute(query, [stack]).fetchone():
        return row
    raise InputError(f"The study has no segmented stack {stack!r}. Use a name from its list of stacks.")


def _mask_digest(database: sqlite3.Connection, stack: str, recipe: str) -> str:
    _stack_row(database, stack)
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
    image = _stack_row(database, stack)[0]
    if verdict.verdict == "rejected" or not recipe:
        yield Entry(stack, image, "rejection", verdict.verdict or "", recipe)
    else:
        mask = _mask_digest(database, stack, recipe)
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
    _, *sides = _stack_row(database, stack)
    del sides[VIEWS.index(view)]
    return tuple(sides)


def outline_entry(database: sqlite3.Connection, outline: Outline) -> Entry:
    """Return the entry for an outline on the present pixels."""
    stack, view, rater = outline.stack, outline.view, outline.rater
    if view not in VIEWS or not rater.strip():
        raise InputError(f"An outline needs a rater's name, and one of the views {', '.join(VIEWS)}.")
    if outline.inside.shape != (sides := view_shape(database, stack, view)):
        raise InputError(f"The {view} view of {stack} is {sides[0]} × {sides[1]}. Draw on that.")
    image, inside = _stack_row(database, stack)[0], pack([outline.inside.astype(bool)])
    return Entry(stack, image, "outline", json.dumps(outline.polygon), rater=rater, view=view, inside=inside)

"""A study on disk: what the run found, and the outlines and verdicts that people add."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.io.results import Folder
from cellweave.isolation.masks import Mask
from cellweave.isolation.recipes import RECIPES
from cellweave.study.database import CENTROID, SHAPE, check_whole, pack, put, transaction, unpack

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
        with transaction(self.folder) as database:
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
        """Return a row per stack and recipe: threshold, counts, doubts, times and shape."""
        table = self._table(
            'SELECT "group", results.* FROM segmented JOIN results USING (stack) '
            "ORDER BY position, results.rowid"
        )
        table.insert(0, "stack", table.pop("stack"))
        return table.drop(columns=["mask", "checksum"]).astype(
            dict.fromkeys(["confidence", *SHAPE, *CENTROID], float)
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
                "SELECT stack, view, rater, inside, polygon FROM segmented "
                "JOIN outlines USING (stack, image) "
                "WHERE stack = coalesce(?, stack) ORDER BY position, view, rater",
                [stack],
            ).fetchall()
        return (
            Outline(name, view, rater, unpack(inside)[0], json.loads(polygon))
            for name, view, rater, inside, polygon in rows
        )

    def add_outlines(self, outlines: Iterable[Outline]) -> None:
        """Save all of these or none. Each replaces its rater's earlier one of that stack and view."""
        with transaction(self.folder) as database:
            rows = [_outline_row(database, outline) for outline in outlines]
            for row in rows:
                put(database, "outlines", row)

    def remove_outlines(self, rater: str, stack: str | None = None, view: str | None = None) -> int:
        """Delete a rater's outlines: all, or those of a stack or view. Returns how many."""
        with transaction(self.folder) as database:
            return database.execute(
                "DELETE FROM outlines WHERE rater = ? "
                "AND stack = coalesce(?, stack) AND view = coalesce(?, view)",
                [rater, stack, view],
            ).rowcount

    def verdicts(self) -> pd.DataFrame:
        """Return the verdict that applies to each stack and recipe; "" if it is not reviewed.

        A stack that is rejected for one recipe is rejected for all, and an empty mask is missed. `given` says
        whether someone entered a verdict on this very stack and recipe.
        """
        return self._table(
            """SELECT s.stack, "group", r.recipe, CASE
                WHEN s.stack IN (SELECT stack FROM verdicts JOIN stacks USING (stack) WHERE about = image)
                    THEN 'rejected'
                WHEN voxels = 0 THEN 'missed' ELSE coalesce(verdict, '') END AS verdict,
                coalesce(note, '') AS note, verdict NOT NULL AS given
            FROM segmented s JOIN results r USING (stack)
            LEFT JOIN verdicts v ON v.stack = s.stack AND v.recipe = r.recipe AND about IN (image, mask)
            ORDER BY position, r.rowid"""
        ).astype({"given": bool})

    def add_verdicts(self, verdicts: Iterable[Verdict]) -> None:
        """Save all of these or none. Each replaces the earlier one of its stack and recipe.

        It also lifts an earlier rejection that named no recipe.
        """
        verdicts = list(verdicts)
        with transaction(self.folder) as database:
            for item in verdicts:
                item.check()
                database.execute(
                    "DELETE FROM verdicts WHERE stack = ? AND recipe IN ('', ?)",
                    [item.stack, item.recipe and recipe_name(item.recipe)],
                )
            for item in verdicts:
                recipe = recipe_name(item.recipe) if item.recipe else ""
                about = _stack_row(database, item.stack)[0]
                if item.verdict is not None:
                    about = (
                        about if item.verdict == "rejected" else _mask_digest(database, item.stack, recipe)
                    )
                    put(database, "verdicts", vars(item) | {"recipe": recipe, "about": about})

    def lift_rejection(self, stack: str) -> None:
        """Withdraw a stack's rejection, whichever recipe it was given for."""
        with transaction(self.folder) as database:
            database.execute("DELETE FROM verdicts WHERE stack = ? AND verdict = 'rejected'", [stack])

    def outdated(self) -> int:
        """Return how many outlines and verdicts are about pixels or masks that have changed since."""
        return len(
            self._table(
                """SELECT 1 FROM outlines o JOIN segmented s USING (stack) WHERE o.image != s.image UNION ALL
                SELECT 1 FROM verdicts JOIN segmented USING (stack) LEFT JOIN results USING (stack, recipe)
                WHERE about NOT IN (image, coalesce(mask, ''))"""
            )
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


def _outline_row(database: sqlite3.Connection, outline: Outline) -> dict[str, Any]:
    image, *sides = _stack_row(database, outline.stack)
    if outline.view not in VIEWS or not outline.rater.strip():
        raise InputError(f"An outline needs a rater's name, and one of the views {', '.join(VIEWS)}.")
    del sides[VIEWS.index(outline.view)]
    if list(outline.inside.shape) != sides:
        raise InputError(
            f"The {outline.view} view of {outline.stack} is {sides[0]} × {sides[1]}. Draw on that."
        )
    inside = pack([outline.inside.astype(bool)])
    return vars(outline) | {"image": image, "inside": inside, "polygon": json.dumps(outline.polygon)}

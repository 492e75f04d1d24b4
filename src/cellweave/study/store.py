"""A study on disk: what the run found, and the outlines and verdicts that people add."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.io.store.results import Folder
from cellweave.isolation.masks import Mask
from cellweave.study import entries
from cellweave.study.database import check_whole, transaction
from cellweave.study.judgements import (
    Outline,
    Verdict,
    applied_verdicts,
    lifted_rejections,
    mask_digest,
    outline_entry,
    recipe_name,
    rejections,
    stack_row,
    verdict_entries,
)
from cellweave.study.rows import put, unpack
from cellweave.study.schema import CENTROID, SHAPE

_MOST_NAMED = 5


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
            digest = mask_digest(database, stack, recipe_name(recipe))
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
            stack_row(database, stack)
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

"""Bringing a study that an earlier release stored to the present format."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator

from cellweave.study import entries
from cellweave.study.entries import Entry
from cellweave.study.rows import check_rows, select
from cellweave.study.schema import SINCE_FORMAT_2


def from_format_1(database: sqlite3.Connection, temporary: bool) -> None:
    """Turn the tables `outlines` and `verdicts` into entries. With `temporary`, the file stays as it is."""
    for table in ("outlines", "verdicts"):
        check_rows(database, table)
    script = re.sub("CREATE (TABLE|VIEW)", r"CREATE TEMP \1", SINCE_FORMAT_2) if temporary else SINCE_FORMAT_2
    for statement in script.split(";"):  # executescript would end the transaction
        database.execute(statement)
    entries.add(database, [*_outlines(database), *_verdicts(database)], undoable=False)
    entries.follow_renames(database)
    if not temporary:
        for statement in ("DROP TABLE outlines", "DROP TABLE verdicts", "PRAGMA user_version = 2"):
            database.execute(statement)


def _outlines(database: sqlite3.Connection) -> Iterator[Entry]:
    for row in select(database, "SELECT stack, image, polygon AS value, rater, view, inside FROM outlines"):
        yield Entry(kind="outline", **row)


def _verdicts(database: sqlite3.Connection) -> Iterator[Entry]:
    """A rejection named its image, and any other verdict only its mask. Each had a note of its own."""
    notes: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for stack, recipe, verdict, note, about, image in database.execute(
        """SELECT stack, recipe, verdict, note, about,
            CASE WHEN verdict = 'rejected' THEN about WHEN about = mask THEN image ELSE ? END
        FROM verdicts LEFT JOIN results USING (stack, recipe) LEFT JOIN stacks USING (stack)""",
        [entries.UNKNOWN_IMAGE],
    ).fetchall():
        if verdict == "rejected":
            yield Entry(stack, image, "rejection", verdict, recipe)
        else:
            yield Entry(stack, image, "verdict", verdict, recipe, about)
        if note:
            notes[stack, image][recipe] = note
    for (stack, image), by_recipe in sorted(notes.items()):  # a note on the present pixels comes last
        yield Entry(stack, image, "note", entries.one_note(by_recipe))

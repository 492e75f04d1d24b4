"""What people add to a study, as a log. An entry overrides the earlier ones on the same thing.

Each names the pixels that it is about, and a verdict also the mask. It counts while the study has those.
The entries that were saved together are one change. Each rater's outlines have their own undo history, and
the entries without a rater (verdicts, rejections and notes) share one.
"""

import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from cellweave.study.rows import put, select, update

UNKNOWN_IMAGE = ""
"""Of an outdated verdict from format 1, which named only its mask."""


@dataclass(frozen=True)
class Entry:
    stack: str
    image: str
    """The digest of the stack's pixels."""
    kind: Literal["outline", "verdict", "rejection", "note"]
    value: str
    """The verdict, the note, or an outline's points as JSON. "" withdraws."""
    recipe: str = ""
    mask: str = ""
    """The digest of the mask that a verdict is about."""
    rater: str = ""
    view: str = ""
    inside: bytes | None = None
    source: str = ""
    """The file that it was read from, or the spell of typing in which a note was written."""

    def withdrawal(self, source: str = "") -> Entry:
        return replace(self, value="", inside=None, source=source)


_COLUMNS = ", ".join(field.name for field in fields(Entry))


def counted(database: sqlite3.Connection, stack: str | None = None) -> list[Entry]:
    """Return the entries that count, of one stack or of all."""
    query = f"SELECT {_COLUMNS} FROM counted"
    rows = database.execute(query) if stack is None else database.execute(f"{query} WHERE stack = ?", [stack])
    return [Entry(*row) for row in rows]


def earlier(database: sqlite3.Connection, entry: Entry) -> list[Entry]:
    """Return the entries on the same thing, oldest first, whichever pixels and mask they were about.

    They include those of a stack that had this name before a rename, as a file from that time still means it.
    """
    rows = database.execute(
        f"SELECT {_COLUMNS} FROM entries WHERE (stack = ?1 OR first_name = ?1) "
        "AND (kind, recipe, rater, view) = (?2, ?3, ?4, ?5) AND NOT undone ORDER BY number",
        [entry.stack, entry.kind, entry.recipe, entry.rater, entry.view],
    )
    return [Entry(*row) for row in rows]


def add(database: sqlite3.Connection, entries: Iterable[Entry], undoable: bool = True) -> None:
    """Save entries as one change. What was undone before can then no longer be redone."""
    entries = list(entries)
    (last,) = database.execute("SELECT coalesce(max(change), 0) FROM entries").fetchone()
    for rater in {entry.rater for entry in entries}:
        database.execute("DELETE FROM entries WHERE undone AND rater = ?", [rater])
    for entry in entries:
        place = {"change": last + 1 if undoable else 0, "undone": False, "first_name": entry.stack}
        put(database, "entries", place | vars(entry))


def add_typed(database: sqlite3.Connection, note: Entry) -> None:
    """Save a note while it is typed, so that one spell of typing is one change."""
    last = database.execute(
        "SELECT number, stack, source, undone FROM entries WHERE rater = '' ORDER BY number DESC"
    ).fetchone()
    if last and last[1:] == (note.stack, note.source, False):
        update(database, "entries", {"value": note.value}, number=last[0])
    else:
        add(database, [note])


def delete_outlines(
    database: sqlite3.Connection, rater: str, stack: str | None = None, view: str | None = None
) -> int:
    """Delete a rater's outlines with their history: all, or those of a stack or view. Returns how many."""
    which = "kind = 'outline' AND rater = ? AND stack = coalesce(?, stack) AND view = coalesce(?, view)"
    (count,) = database.execute(
        f"SELECT count(*) FROM standing WHERE {which}", [rater, stack, view]
    ).fetchone()
    database.execute(f"DELETE FROM entries WHERE {which}", [rater, stack, view])
    return count


def next_change(database: sqlite3.Connection, rater: str, redo: bool) -> list[dict[str, Any]]:
    """Return the entries that undo, or redo, would act on. It passes over changes to pixels that are gone."""
    return select(
        database,
        f"""SELECT change, stack, kind, value, recipe, view FROM entries WHERE rater = ?1 AND change = (
            SELECT {"min" if redo else "max"}(change) FROM entries JOIN segmented USING (stack, image)
            WHERE rater = ?1 AND undone = ?2 AND change > 0) ORDER BY number""",
        rater,
        redo,
    )


def follow_renames(database: sqlite3.Connection) -> None:
    """Move the entries whose pixels now go by another name to that name.

    Copies of one image stay apart: a stack that has entries of its own gets no more.
    """
    for stack, image in database.execute(
        "SELECT DISTINCT stack, image FROM entries EXCEPT SELECT stack, image FROM segmented"
    ).fetchall():
        if image == UNKNOWN_IMAGE:
            heirs = database.execute(
                """SELECT s.stack, s.image FROM entries e JOIN results r USING (recipe, mask)
                JOIN segmented s ON s.stack = r.stack
                WHERE (e.stack, e.image) = (?, ?) AND voxels > 0 ORDER BY s.stack != e.stack, position""",
                [stack, image],
            )
        else:
            heirs = database.execute(
                "SELECT stack, image FROM segmented WHERE image = ? ORDER BY position", [image]
            )
        for heir in heirs.fetchall():
            # Format 1 could have named the image in an outline, and only the mask in a verdict.
            taken = "SELECT 1 FROM entries WHERE (stack, image) = (?, ?) AND (? != '' OR kind = 'verdict')"
            if heir[0] == stack or not database.execute(taken, [*heir, image]).fetchone():
                update(database, "entries", {"stack": heir[0], "image": heir[1]}, stack=stack, image=image)
                break


def one_note(by_recipe: Mapping[str, str]) -> str:
    """Join the notes on a stack's recipes into the stack's note."""
    if len(texts := set(by_recipe.values())) == 1:
        return texts.pop()
    return "\n".join(f"{recipe}: {text}" if recipe else text for recipe, text in by_recipe.items())

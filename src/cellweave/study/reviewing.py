"""What the review app saves in a study. Each request names what was on screen, and fails if that is gone."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from skimage.measure import approximate_polygon, find_contours

from cellweave.errors import InputError
from cellweave.io.sheets.outlines import fill_polygons
from cellweave.study import entries
from cellweave.study.database import transaction
from cellweave.study.entries import Entry
from cellweave.study.judgements import (
    Outline,
    Verdict,
    applied_verdicts,
    outline_entry,
    recipe_name,
    rejections,
    verdict_entries,
    view_shape,
)
from cellweave.study.rows import unpack, update
from cellweave.study.store import Study


class Outdated(InputError):
    """The study is no longer as the page shows it."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"Nothing was saved: {cause}. It is now shown as it stands.")


def revision(study: Study) -> str:
    """Return a digest that changes whenever a run changes the stacks or their results."""
    with transaction(study.folder) as database:
        rows = database.execute('SELECT stack, "group", stamp FROM segmented ORDER BY position').fetchall()
    return _digest([rows, study.get("per_group")])


def judge(
    study: Study, stack: str, image: str, shown: Mapping[str, tuple[str, str]], verdict: str | None
) -> str:
    """Give or withdraw one verdict on several masks. Returns the stack's present name.

    `shown` has each recipe's mask digest and verdict as the page showed them. Any other verdict lifts a
    rejection. So does a withdrawal, which leaves the verdicts from before the rejection.
    """
    shown = {recipe_name(recipe): seen for recipe, seen in shown.items()}
    with _writing(study) as database:
        stack = _unchanged(database, stack, image)
        applied = {row[2]: row[3] for row in applied_verdicts(database, stack)}
        new = [e for recipe in shown for e in verdict_entries(database, Verdict(stack, recipe, verdict))]
        for recipe, mask, voxels in database.execute(
            "SELECT recipe, mask, voxels FROM results WHERE stack = ?", [stack]
        ).fetchall():
            if recipe not in shown:
                continue
            if shown[recipe][0] != mask:
                raise Outdated(f"a run has changed the mask of {stack}")
            if shown[recipe][1] != applied[recipe]:
                raise Outdated("this verdict was changed in another tab")
            if not voxels and verdict in ("usable", "inaccurate"):
                raise InputError(f"The mask of {recipe} is empty, so it counts as missed.")
        lifted = [entry.withdrawal() for entry in rejections(database, stack) if verdict != "rejected"]
        entries.add(database, lifted if lifted and verdict is None else [*lifted, *new])
    return stack


def write_note(study: Study, stack: str, image: str, text: str, was: str, spell: str) -> None:
    """Save the note on a stack as far as it is typed. `was` is its text before this `spell` of typing.

    Unlike a verdict, a note on pixels that are gone is kept, and listed in the report:
    it cannot be given again with one key.
    """
    with transaction(study.folder, write=True) as database:
        note = Entry(_name_of(database, stack, image) or stack, image, "note", text.strip(), source=spell)
        for old in [entry for entry in entries.earlier(database, note) if entry.image == image][-1:]:
            if old.source != spell and old.value != was.strip():
                raise Outdated("this note was changed in another tab")
        entries.add_typed(database, note)


def draw(
    study: Study, stack: str, image: str, view: str, rater: str, points: list[list[float]], was: str | None
) -> None:
    """Save an outline or, without points, withdraw it. `was` is the stamp of the one that the page showed."""
    rater = known_rater(study, rater)
    with _writing(study) as database:
        stack = _unchanged(database, stack, image)
        inside = fill_polygons([np.reshape(points, (-1, 2))], view_shape(database, stack, view))
        if points and not inside.any():
            raise InputError("The outline encloses nothing. Draw it around the cell.")
        old = [_stamp(e) for e in entries.counted(database, stack) if (e.view, e.rater) == (view, rater)]
        if was != next(iter(old), None):
            raise Outdated("this outline was changed in another tab")
        new = outline_entry(database, Outline(stack, view, rater, inside, points))
        entries.add(database, [new if points else new.withdrawal()])


def outlines_of(study: Study, rater: str) -> list[dict[str, Any]]:
    """Return a rater's outlines: each with its points or, if it came from a file, with its borders."""
    with transaction(study.folder) as database:
        own = [entry for entry in entries.counted(database) if entry.rater == rater]
    return [
        {"stack": entry.stack, "view": entry.view, "stamp": _stamp(entry)}
        | ({"points": points} if (points := json.loads(entry.value)) else {"borders": _borders(entry)})
        for entry in own
    ]


def history(study: Study, rater: str = "") -> dict[str, Any]:
    """Return what undo and redo would do to a rater's outlines, or else to the verdicts and notes."""
    with transaction(study.folder) as database:
        return {op: _described(entries.next_change(database, rater, op == "redo")) for op in ("undo", "redo")}


def travel(study: Study, rater: str, change: int, redo: bool) -> None:
    """Undo or redo the change that the page named as the next one."""
    with _writing(study) as database:
        if change not in [entry["change"] for entry in entries.next_change(database, rater, redo)]:
            raise Outdated("the study was changed in another tab")
        update(database, "entries", {"undone": not redo}, change=change, rater=rater)


def known_rater(study: Study, rater: str) -> str:
    """Return a name as the study already spells it, so that "ann" does not become a second rater."""
    with transaction(study.folder) as database:
        names = [name for (name,) in database.execute("SELECT DISTINCT rater FROM entries")]
    return next((name for name in names if name.casefold() == rater.casefold()), rater)


@contextmanager
def _writing(study: Study) -> Iterator[sqlite3.Connection]:
    # Until a run has seen every stack, it cannot tell which were renamed.
    if study.waiting():
        raise InputError("Nothing was saved: `study run` has not finished with this study. Let it finish.")
    with transaction(study.folder, write=True) as database:
        yield database


def _name_of(database: sqlite3.Connection, stack: str, image: str) -> str | None:
    """Return the name that these pixels now have, if the study still has them."""
    query = "SELECT stack FROM segmented WHERE image = ? ORDER BY stack != ?, position"
    return next((name for (name,) in database.execute(query, [image, stack])), None)


def _unchanged(database: sqlite3.Connection, stack: str, image: str) -> str:
    if name := _name_of(database, stack, image):
        return name
    raise Outdated(f"a run has changed or removed the image of {stack}")


def _described(change: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    if not change:
        return None
    last, stacks = change[-1], {entry["stack"] for entry in change}
    recipes = list(dict.fromkeys(entry["recipe"] for entry in change if entry["kind"] == last["kind"]))
    what = {
        "outline": f"{'the' if last['value'] else 'deleting the'} {last['view'].upper()} outline of",
        "verdict": f"{last['value'] or 'no verdict'} for {' and '.join(recipes)} on",
        "rejection": "the rejection of" if last["value"] else "lifting the rejection of",
        "note": "the note on",
    }[last["kind"]]
    text = f"{what} {last['stack']}" if len(stacks) == 1 else f"an import about {len(stacks):,} stacks"
    return {key: last[key] for key in ("change", "stack", "view")} | {"recipe": recipes[0], "text": text}


def _borders(outline: Entry) -> list[np.ndarray]:
    """Return the rings of (x, y) points around an outline's pixels."""
    rings = find_contours(np.pad(unpack(outline.inside or b"")[0], 1), 0.5)
    return [approximate_polygon(ring, 0.3)[:, ::-1] - 0.5 for ring in rings]


def _stamp(outline: Entry) -> str:
    return _digest([outline.value, outline.inside])


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

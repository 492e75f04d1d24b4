"""Taking outline files and verdict sheets into a study.

People import a file again after the study has moved on. What the file still says of an earlier image or mask,
or of something that was judged anew since, is named and skipped.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cellweave.errors import InputError
from cellweave.io.samples.sample import Names, Sample
from cellweave.io.sheets.outlines import outline_files, read_drawings
from cellweave.io.sheets.verdicts import WrittenVerdict, read_verdicts
from cellweave.isolation.recipes import RECIPES
from cellweave.progress import say
from cellweave.study import entries
from cellweave.study.database import transaction
from cellweave.study.entries import Entry
from cellweave.study.judgements import (
    Outline,
    Verdict,
    lifted_rejections,
    outline_entry,
    recipe_name,
    rejections,
    verdict_entries,
    view_shape,
)
from cellweave.study.rows import unpack
from cellweave.study.running import untouched_projections
from cellweave.study.sheet import Seen, present_state
from cellweave.study.store import Study
from cellweave.words import counted

_CHANGED = "is about an earlier image or mask"


def import_files(
    study: Study, outlines: Path | None, rater: str | None, verdicts: Path | None, forget_rater: str | None
) -> list[str]:
    """Save all that these files add, or nothing. Returns a line on each thing that was skipped."""
    stacks = study.stacks()
    names = Names(Sample(row.stack, Path(row.path), row.group) for row in stacks.itertuples())
    skipped: list[str] = []
    drawn = list(_read_outlines(study, outlines, rater, names)) if outlines else []
    judged = list(_read_verdicts(study, verdicts, names, skipped)) if verdicts else []
    with transaction(study.folder, write=True) as database:
        if forget_rater is not None and not entries.delete_outlines(database, forget_rater):
            raise InputError(f"The study has no outlines by {forget_rater!r}. Check the spelling.")
        if outlines:
            offered = [
                (place, replace(outline_entry(database, outline), source=file))
                for place, file, outline in drawn
            ]
            new = [entry for place, entry in offered if _is_news(database, place, entry, False, skipped)]
            entries.add(database, new)
            raters = ", ".join(sorted({entry.rater for _, entry in offered}))
            say(f"Took {counted(len(new), 'outlines')} by {raters}.")
        if verdicts:
            new = _new_verdicts(database, judged, verdicts.name, skipped)
            entries.add(database, new)
            say(f"Took {counted(sum(e.kind != 'note' and e.value != '' for e in new), 'verdicts')}.")
    return list(dict.fromkeys(skipped))


def _is_news(
    database: sqlite3.Connection, place: str, entry: Entry, vouched: bool, skipped: list[str]
) -> bool:
    """Say whether to save an entry from a file. It is `vouched` if the file names its image and mask."""
    earlier = entries.earlier(database, entry)
    present = [old for old in earlier if (old.image, old.mask) == (entry.image, entry.mask)]
    if present and (_says_the_same(present[-1], entry) or present[-1].source == entry.source):
        return not _says_the_same(present[-1], entry)  # the file is unchanged, or corrects itself
    what = f"Skipped {place}: the {entry.kind} of {entry.stack}"
    if any(_says_the_same(old, entry) for old in present):
        skipped.append(f"{what} was changed later, and that stands.")
    elif not vouched and any(_says_the_same(old, entry) for old in earlier):
        skipped.append(f"{what} {_CHANGED}.")
    else:
        if present and present[-1].value and entry.kind != "note":
            say(f"{place} replaces an earlier {entry.kind} of {entry.stack}.")
        return True
    return False


def _says_the_same(old: Entry, new: Entry) -> bool:
    if old.inside and new.inside:  # by position, as a new image may have another size
        return np.array_equal(np.argwhere(unpack(old.inside)[0]), np.argwhere(unpack(new.inside)[0]))
    return f"\n{new.value}\n" in f"\n{old.value}\n"  # a note may have gained lines


def _new_verdicts(
    database: sqlite3.Connection, judged: list[tuple[WrittenVerdict, Verdict]], sheet: str, skipped: list[str]
) -> list[Entry]:
    new: list[Entry] = []
    empty = set(database.execute("SELECT stack, recipe FROM results WHERE voxels = 0"))
    notes: dict[str, dict[str, str]] = defaultdict(dict)
    for row, verdict in judged:
        if row.note:
            notes[verdict.stack][verdict.recipe or ""] = row.note
    for row, verdict in judged:
        note = entries.one_note(notes.pop(verdict.stack)) if row.note and verdict.stack in notes else ""
        for entry in verdict_entries(database, replace(verdict, note=note)):
            entry = replace(entry, source=sheet)
            if (entry.stack, entry.recipe) in empty and entry.value in ("usable", "inaccurate"):
                skipped.append(
                    f"Skipped {row.place}: the mask of {entry.recipe} is empty, so it counts as missed."
                )
            elif entry.value and _is_news(database, row.place, entry, row.seen is not None, skipped):
                new += [*lifted_rejections(database, [entry]), _after_other_note(database, entry)]
            elif (
                entry.kind == "verdict"
            ):  # the sheet may be going back from "rejected" to its earlier verdict
                own = [old for old in rejections(database, entry.stack) if old.source == sheet]
                new += [old.withdrawal(sheet) for old in own if old.recipe == entry.recipe]
    # Withdrawals go first, so that a rejection in the same sheet stands.
    return sorted(new, key=lambda entry: entry.value != "")


def _after_other_note(database: sqlite3.Connection, entry: Entry) -> Entry:
    """A sheet's note is added to the stack's note, as the sheet does not show what was written elsewhere."""
    notes = [old.value for old in entries.counted(database, entry.stack) if old.kind == entry.kind == "note"]
    return replace(entry, value="\n".join([*(old for old in notes if old not in entry.value), entry.value]))


def _read_verdicts(
    study: Study, path: Path, names: Names, skipped: list[str]
) -> Iterator[tuple[WrittenVerdict, Verdict]]:
    """Yield the cells that may be about the present images and masks. A note alone has no verdict."""
    words: dict[tuple[str, str | None], str] = {}
    state, gone = present_state(study), set(study.left_out()["stack"]) - set(study.stacks()["stack"])
    for row in read_verdicts(path, RECIPES):
        try:
            verdict = Verdict(
                row.stack, row.recipe and recipe_name(row.recipe), row.verdict.casefold() or None
            )
            verdict.check()
            recipe = None if verdict.verdict == "rejected" else verdict.recipe
            stack = Seen.parse(row.seen).find(state, row.stack, recipe) if row.seen else None
        except InputError as error:
            raise InputError(f"{row.place}: {error.message}") from None
        if not row.seen and row.stack not in gone:
            stack = names.find(row.stack, row.group, row.place)
        if stack is None:
            cause = _CHANGED if row.stack in state else "is about an image that the study no longer has"
            skipped.append(f"Skipped {row.place}: the row of {row.stack} {cause}.")
            continue
        if verdict.verdict and words.setdefault((stack, verdict.recipe), verdict.verdict) != verdict.verdict:
            raise InputError(f"{row.place}, contradicts an earlier verdict on {stack}. Keep one.")
        yield row, replace(verdict, stack=stack)


def _read_outlines(
    study: Study, source: Path, rater: str | None, names: Names
) -> Iterator[tuple[str, str, Outline]]:
    """Yield each outline, after its place for messages and the name of its file."""
    projections = {path.resolve() for path in untouched_projections(study)}
    groups = {group.casefold(): group for group in study.stacks()["group"]}
    raters = {name.casefold(): name for name in study.outlined()["rater"]}
    seen: dict[tuple[str, str, str], str] = {}
    for path in outline_files(source):
        if path.resolve() in projections:
            continue
        top = source if source.is_dir() else source.parent
        folders = [top.resolve().name, *path.relative_to(top).parts[:-1]]
        group = next((groups[part.casefold()] for part in folders if part.casefold() in groups), None)
        others = [part for part in folders[1:] if part.casefold() not in groups]
        who = (rater or [*others, folders[0]][0]).strip()
        who = raters.setdefault(who.casefold(), who)
        for drawing in read_drawings(path):
            stack = names.find(drawing.stack, group, drawing.place)
            if twin := seen.get((stack, drawing.view, who)):
                raise InputError(
                    f"{twin} and {drawing.place} outline the same view. Give each rater a subfolder."
                )
            seen[stack, drawing.view, who] = drawing.place
            with transaction(study.folder) as database:
                shape = view_shape(database, stack, drawing.view)
            inside = drawing.fill(shape)
            if not inside.any():
                say(f"{drawing.place} encloses nothing, so it says that there is no cell.")
            yield drawing.place, path.name, Outline(stack, drawing.view, who, inside)
    if not seen:
        raise InputError(f"{source} holds no outlines. Give ImageJ ROIs (.roi, .zip) or masks (.tif, .png).")

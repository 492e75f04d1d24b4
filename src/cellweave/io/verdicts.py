"""Verdict sheets: a row per stack and recipe, or a row per stack with a column per recipe."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from cellweave.errors import InputError
from cellweave.io.samples import FILE_HEADERS, GROUP_HEADERS
from cellweave.io.sheets import read_sheet

_COLUMNS = {
    "stack": "name stackname sample samplename sampleid",
    "file": FILE_HEADERS,
    "group": GROUP_HEADERS,
    "recipe": "algorithm method",
    "verdict": "verdicts judgement judgment",
    "note": "notes comment comments",
}


@dataclass(frozen=True)
class WrittenVerdict:
    """A verdict as the sheet spells it."""

    place: str
    stack: str
    group: str | None
    recipe: str | None
    verdict: str
    note: str


def read_verdicts(path: Path, recipes: Collection[str]) -> Iterator[WrittenVerdict]:
    """Yield each filled verdict. Empty cells are stacks that were not reviewed."""
    per_recipe = {recipe: f"{recipe}verdict verdict{recipe}" for recipe in recipes}
    sheet = read_sheet(path, _COLUMNS | per_recipe, ["stack", "file"])
    columns = [name for name in sheet.columns if name in ("verdict", *recipes)]
    if not columns:
        raise InputError(f"{path} has no verdicts. Add the columns recipe and verdict, or one per recipe.")
    for row in sheet.rows:
        cells = row.cells
        for column in filter(cells.get, columns):
            if not (stack := cells.get("stack", cells.get("file"))):
                raise InputError(f"{row.place}, names no stack. Fill it in, or delete the row.")
            recipe = cells.get("recipe") if column == "verdict" else column
            yield WrittenVerdict(
                row.place, stack, cells.get("group"), recipe, cells[column], cells.get("note", "")
            )

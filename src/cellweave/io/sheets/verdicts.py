"""Verdict sheets: a row per stack and recipe, or a row per stack with a column per recipe."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cellweave.errors import InputError
from cellweave.io.samples.sample import FILE_HEADERS, GROUP_HEADERS
from cellweave.io.sheets.reading import Sheet, decode, read_sheet
from cellweave.io.store.output import whole_file
from cellweave.io.store.tables import write_table

_COLUMNS = {
    "stack": "name stackname sample samplename sampleid",
    "file": FILE_HEADERS,
    "group": GROUP_HEADERS,
    "recipe": "algorithm method",
    "verdict": "verdicts judgement judgment",
    "note": "notes comment comments",
    "seen": "",
}


@dataclass(frozen=True)
class WrittenVerdict:
    """A verdict as the sheet spells it."""

    place: str
    stack: str
    group: str | None
    recipe: str | None
    verdict: str
    """Empty in a row that has only a note."""
    note: str
    seen: str | None
    """Names the image and masks that the row is about, in a sheet that a study wrote."""


def read_rows(path: Path, recipes: Collection[str]) -> Sheet:
    per_recipe = {recipe: f"{recipe}verdict verdict{recipe}" for recipe in recipes}
    return read_sheet(path, _COLUMNS | per_recipe, ["stack", "file"])


def read_verdicts(path: Path, recipes: Collection[str]) -> Iterator[WrittenVerdict]:
    """Yield each filled verdict. Empty cells are stacks that were not reviewed."""
    sheet = read_rows(path, recipes)
    columns = [name for name in sheet.columns if name in ("verdict", *recipes)]
    if not columns:
        raise InputError(f"{path} has no verdicts. Add the columns recipe and verdict, or one per recipe.")
    for row in sheet.rows:
        cells = row.cells
        stack, note = cells.get("stack", cells.get("file")), cells.get("note", "")
        filled = [
            (cells.get("recipe") if column == "verdict" else column, cells[column])
            for column in filter(cells.get, columns)
        ]
        if filled and not stack:
            raise InputError(f"{row.place}, names no stack. Fill it in, or delete the row.")
        if stack and (filled or note):
            for recipe, verdict in filled or [(None, "")]:
                yield WrittenVerdict(
                    row.place, stack, cells.get("group"), recipe, verdict, note, cells.get("seen")
                )


def append_rows(path: Path, table: pd.DataFrame) -> None:
    """Add rows to a CSV sheet, in its own separator and order of columns. All that it holds stays."""
    text = decode(path, "Save it as CSV UTF-8.").removeprefix("\ufeff")
    ending = "\r\n" if "\r\n" in text else "\n"
    names = {name.casefold(): name for name in table}
    for separator in ",;\t|":
        for cells in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
            header = [names.get(cell.strip().casefold(), "") for cell in cells]
            if "stack" in header and len(header) > 1:
                with whole_file(path) as partial:
                    write_table(partial, table.reindex(columns=header))  # so that no name is a formula
                    with partial.open(newline="", encoding="utf-8-sig") as file:
                        _, *rows = csv.reader(file)
                    with partial.open("w", newline="", encoding="utf-8-sig") as file:
                        file.write(text.removesuffix(ending) + ending)
                        csv.writer(file, delimiter=separator, lineterminator=ending).writerows(rows)
                return
    raise InputError("It has no column named stack.")

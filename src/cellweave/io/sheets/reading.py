"""Tables that people type: CSV and Excel files, with titles, blank rows and headers in their own spelling."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path

import charset_normalizer

from cellweave.errors import InputError, reading
from cellweave.progress import say

Columns = Mapping[str, str]
"""Each column's name, with its other spellings separated by spaces."""

_MOST_BYTES = 50 * 2**20
_END = "\0END"  # a last row, unless an open quote takes it in


@dataclass(frozen=True)
class Row:
    """The filled cells of a row, by column name."""

    place: str
    """The file and line, for messages."""
    cells: dict[str, str]
    others: dict[str, str]
    """Those of the columns that were not asked for, by header."""


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    columns: list[str]
    others: list[str]
    """The headers that were not asked for."""


def read_sheet(path: Path, columns: Columns, key: Collection[str]) -> Sheet:
    """Read the table whose header has one of the `key` columns.

    Letter case, punctuation and the unit µm do not matter in headers.
    """
    spellings = {plain(other): name for name, others in columns.items() for other in [name, *others.split()]}
    with reading(path):
        if not path.is_file():
            raise InputError(f"{path} is not a file. Check the path.")
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over 50 MB, too large for a sheet. Give a CSV or xlsx table.")
        data, found = path.read_bytes(), []
        is_workbook = data.startswith(b"PK") and b"xl/workbook" in data
        for grid in _worksheets(data) if is_workbook else _splits(path):
            known = [{spellings.get(plain(cell)) for cell in row} - {None} for row in grid[:50]]
            found += [(len(names), grid, at) for at, names in enumerate(known) if names & set(key)]
    if not found:
        raise InputError(
            f"{path} has no column named {' or '.join(key)}. Add a header row; "
            f"its columns may be {', '.join(columns)}."
        )
    most, grid, at = max(found, key=lambda option: option[0])
    if is_workbook and any(count == most and other is not grid for count, other, _ in found):
        raise InputError(f"{path} has such a table on several worksheets. Put all its rows on one.")
    if not is_workbook and grid.pop() != [_END]:
        raise InputError(f'{path}, line {len(grid) + 1}, opens a quote (") that never ends. Remove it.')
    header = [spellings.get(plain(cell)) for cell in grid[at]]
    if "group" in map(plain, grid[at]):  # "treatment" beside it then says something else
        header = [
            None if name == "group" != plain(cell) else name
            for name, cell in zip(header, grid[at], strict=True)
        ]
    others: dict[str, int] = {}
    for column, (cell, name) in enumerate(zip(grid[at], header, strict=True)):
        if cell and not name:
            title = " ".join(cell.split())
            others[f"{title} #{column + 1}" if title in others else title] = column
    for name in filter(None, header):
        twins = [cell for cell, other in zip(grid[at], header, strict=True) if other == name]
        if len(twins) > 1:
            raise InputError(f"In {path}, {twins[0]!r} and {twins[1]!r} both mean {name}. Rename one.")
    rows = []
    for line, cells in enumerate(grid[at + 1 :], at + 2):
        if any(cells[len(header) :]) and not is_workbook:
            raise InputError(
                f"{path}, line {line}, has more cells than the header. Quote values that hold the separator."
            )
        filled = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
        if filled and cells != grid[at]:
            rest = {title: cells[column] if column < len(cells) else "" for title, column in others.items()}
            rows.append(Row(f"{path}, line {line}", filled, rest))
    if others:
        say(f"Columns of {path.name} that set no option: {', '.join(others)}")
    return Sheet(rows, [name for name in header if name], list(others))


def decode(path: Path, cure: str) -> str:
    """Return the text of a file in any encoding that editors and spreadsheets commonly save."""
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is damaged, or is not text. {cure}")
    return str(text)


def _splits(path: Path) -> Iterator[list[list[str]]]:
    """Yield a text file's rows of cells under each separator."""
    text = decode(path, "Save it as CSV UTF-8, or as xlsx.")
    for separator in ",;\t|":
        lines = csv.reader(
            io.StringIO(f"{text}\n{_END}", newline=""), delimiter=separator, skipinitialspace=True
        )
        yield [list(map(_text, row)) for row in lines]


def _worksheets(data: bytes) -> list[list[list[str]]]:
    import openpyxl  # slow to import

    grids = []
    with warnings.catch_warnings(action="ignore"):  # about styles and drop-down lists
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # the stated size is often wrong
            if sheet.sheet_state == "visible":
                grids.append([list(map(_text, row)) for row in sheet.iter_rows(values_only=True)])
    return grids


def _text(cell: object) -> str:
    """Return a cell without padding, or the apostrophe that keeps text from being a formula."""
    if isinstance(cell, datetime) and cell.time() == time():  # a workbook stores a date as its midnight
        cell = cell.date()
    return "" if cell is None else re.sub(r"^'(?=[=+\-@])", "", str(cell).strip())


def plain(header: str) -> str:
    """Return what the spellings of one header share."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", header).casefold())
    return "".join(word for word in words if word not in ("um", "μm", "micron", "microns"))

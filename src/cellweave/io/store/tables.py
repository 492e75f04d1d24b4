"""CSV files."""

import csv
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pandas as pd

from cellweave.errors import reading
from cellweave.lazy import MapTasks

_ROWS_AT_ONCE, _ROWS_PER_TASK = 10_000, 50_000
_FORMULA_STARTS = tuple("=+-@\t\r")
_ESCAPED = tuple(f"'{start}" for start in _FORMULA_STARTS)


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV file that `write_table` wrote."""
    with reading(path):
        return parse_table(path)


def parse_table(file: Path | IO[bytes]) -> pd.DataFrame:
    """A `channel` is read as the text that it was, even if that is "488" or "NA"."""
    return pd.read_csv(file, converters={"channel": lambda text: text[text.startswith(_ESCAPED) :]})


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file with ten significant digits, in which no text can be taken for a formula."""
    write_tables(path, list(table.columns), [table])


def write_table_in_parts(path: Path, table: pd.DataFrame, run: MapTasks) -> None:
    """Write the file of `write_table`. Spelling out the numbers is slow, so tasks each do a block of rows."""
    parts = [
        (path.with_name(f"{path.name}.{start}"), table.iloc[start : start + _ROWS_PER_TASK])
        for start in range(0, len(table), _ROWS_PER_TASK)
    ]
    run(_write_part, parts, lambda done: None)
    write_table(path, table.iloc[:0])
    header = path.stat().st_size
    with path.open("ab") as whole:
        for part, _ in parts:
            with part.open("rb") as rows:
                rows.seek(header)
                shutil.copyfileobj(rows, whole)
            part.unlink()


def _write_part(part: tuple[Path, pd.DataFrame]) -> None:
    write_table(*part)


def write_tables(path: Path, columns: list[str], tables: Iterable[pd.DataFrame]) -> None:
    """Write tables one after another, as `write_table` does. Columns that one lacks stay empty."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, columns))
        for table in tables:
            for start in range(0, len(table), _ROWS_AT_ONCE):
                part = table.iloc[start : start + _ROWS_AT_ONCE]
                part = part if list(part.columns) == columns else part.reindex(columns=columns)
                writer.writerows(zip(*(_cells(column) for _, column in part.items()), strict=True))


def _cells(column: pd.Series) -> list[str] | list[object]:
    values = column.tolist()
    if column.dtype in ("float32", "float64"):
        # One format call per column is several times as fast as DataFrame.to_csv.
        return ("%.10g," * len(values) % tuple(values)).replace("nan", "").split(",")[:-1]
    return values if column.dtype in ("int64", "bool") else list(map(_as_text, values))


def _as_text(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return "" if pd.isna(value) is True else value

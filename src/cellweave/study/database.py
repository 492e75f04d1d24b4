"""Opening the SQLite file of a study."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cellweave.errors import InputError, check_format, reading_stored
from cellweave.study.migration import from_format_1
from cellweave.study.rows import check_rows
from cellweave.study.schema import FORMAT, SINCE_FORMAT_1, SINCE_FORMAT_2

FILE = "study.sqlite"

_DAMAGE = ("SQLITE_ERROR", "SQLITE_CORRUPT", "SQLITE_NOTADB")
_SCHEMA = SINCE_FORMAT_1 + SINCE_FORMAT_2


@contextmanager
def transaction(folder: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Open a study's database. What the block writes is saved whole, or not at all.

    The block sees one state of the study. With `write`, other writers wait for the block to end.
    """
    path = folder / FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a study: it has no {FILE}. Make one with: cellweave study run.")
    with _connect(path) as database:
        if not (found := _format(database)):
            raise sqlite3.DatabaseError("it holds no study")
        check_format(path, found, FORMAT)
        write |= found == 1 and os.access(path, os.W_OK) and os.access(folder, os.W_OK)
        database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        if _format(database) == 1:  # asked again, as another process may have upgraded it by now
            from_format_1(database, temporary=not write)
        yield database


def create(folder: Path) -> None:
    """Make a study's database, unless it is there."""
    with _connect(folder / FILE) as database:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;")


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database, database:
            yield database
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorname", "SQLITE_ERROR").startswith(_DAMAGE):
            with reading_stored(path):
                raise
        raise InputError(f"Could not use {path}: {error}. Check for room and permission to write.") from error


def check_whole(folder: Path) -> None:
    """Raise an InputError unless the tables and every row are as we wrote them."""
    with transaction(folder) as database, closing(sqlite3.connect(":memory:")) as blank:
        blank.executescript(_SCHEMA)
        schema = (
            "SELECT type, name, sql FROM sqlite_master UNION SELECT type, name, sql FROM sqlite_temp_master"
        )
        if not set(blank.execute(schema)) <= set(database.execute(schema)):
            raise sqlite3.DatabaseError("its tables are not a study's")
        if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("its pages do not agree")
        for (table,) in blank.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            check_rows(database, table)


def _format(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]

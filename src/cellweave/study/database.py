"""The SQLite file of a study. docs/files.md describes its tables."""

import io
import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError, check_format, reading_stored

FILE = "study.sqlite"
FORMAT = 1

SHAPE = (
    "volume_um3",
    "surface_um2",
    "sphericity",
    "elongation",
    "flatness",
    "gyration_radius_um",
    *(f"semi_axis_{axis}_um" for axis in ("major", "middle", "minor")),
    *(f"extent_{axis}_um" for axis in "zyx"),
)
_DAMAGE = ("SQLITE_ERROR", "SQLITE_CORRUPT", "SQLITE_NOTADB")
CENTROID = ("z_um", "y_um", "x_um")

# Outlines and verdicts are people's work, so a run never deletes them. Each holds the digest of the pixels or
# the mask that it is about, and counts only while that is the current one.
_SCHEMA = f"""
BEGIN;
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT, checksum INTEGER);
CREATE TABLE listed (
    stack TEXT PRIMARY KEY, "group" TEXT, path TEXT, position INTEGER, error TEXT, checksum INTEGER);
CREATE TABLE stacks (
    stack TEXT PRIMARY KEY, stamp TEXT, image TEXT, depth INTEGER, height INTEGER, width INTEGER,
    voxel_z_um REAL, voxel_y_um REAL, voxel_x_um REAL, peak_mb REAL, checksum INTEGER);
CREATE TABLE results (
    stack TEXT, recipe TEXT, threshold REAL, rule TEXT, voxels INTEGER, counts TEXT, emptied_by TEXT,
    doubts TEXT, confidence REAL, search_seconds REAL, steps_seconds REAL, mask TEXT,
    {", ".join(f"{name} REAL" for name in (*SHAPE, *CENTROID))},
    checksum INTEGER, PRIMARY KEY (stack, recipe));
CREATE TABLE arrays (stack TEXT, name TEXT, data BLOB, checksum INTEGER, PRIMARY KEY (stack, name));
CREATE TABLE outlines (
    stack TEXT, view TEXT, rater TEXT, image TEXT, polygon TEXT, inside BLOB, checksum INTEGER,
    PRIMARY KEY (stack, view, rater));
CREATE TABLE verdicts (
    stack TEXT, recipe TEXT, verdict TEXT, note TEXT, about TEXT, checksum INTEGER,
    PRIMARY KEY (stack, recipe));
CREATE VIEW segmented AS
    SELECT stack, "group", path, position, stamp, image, depth, height, width,
        voxel_z_um, voxel_y_um, voxel_x_um, peak_mb
    FROM listed JOIN stacks USING (stack) WHERE error IS NULL;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@contextmanager
def transaction(folder: Path, create: bool = False) -> Iterator[sqlite3.Connection]:
    """Open a study's database. What the block writes is saved whole, or not at all."""
    path = folder / FILE
    if not create and not path.is_file():
        raise InputError(f"{folder} is not a study: it has no {FILE}. Make one with: cellweave study run.")
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database, database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            check_format(path, found, FORMAT)
            if not found:
                if not create or database.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise sqlite3.DatabaseError("it holds no study")
                database.executescript(_SCHEMA)
            yield database
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorname", "SQLITE_ERROR").startswith(_DAMAGE):
            with reading_stored(path):
                raise
        raise InputError(f"Could not use {path}: {error}. Check for room and permission to write.") from error


def check_whole(folder: Path) -> None:
    """Raise an InputError unless the tables and every row are as we wrote them. SQLite has no checksums."""
    with transaction(folder) as database, closing(sqlite3.connect(":memory:")) as blank:
        database.execute("BEGIN")
        blank.executescript(_SCHEMA)
        schema = "SELECT type, name, sql FROM sqlite_master"
        if not set(blank.execute(schema)) <= set(database.execute(schema)):
            raise sqlite3.DatabaseError("its tables are not a study's")
        if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("its pages do not agree")
        for (table,) in blank.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            if any(row[-1] != _checksum(row[:-1]) for row in database.execute(f"SELECT * FROM {table}")):
                raise sqlite3.DatabaseError(f"a checksum in its table {table} does not match")


def put(database: sqlite3.Connection, table: str, row: Mapping[str, Any]) -> None:
    """Insert a row, or replace the one with its key."""
    columns, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
    at = database.execute(f"REPLACE INTO {table} ({columns}) VALUES ({marks})", list(row.values())).lastrowid
    stored = database.execute(f"SELECT * FROM {table} WHERE rowid = ?", [at]).fetchone()  # in its own types
    database.execute(f"UPDATE {table} SET checksum = ? WHERE rowid = ?", [_checksum(stored[:-1]), at])


def _checksum(values: Sequence[Any]) -> int:
    return zlib.crc32(json.dumps(values, default=zlib.crc32).encode())


def pack(arrays: Sequence[np.ndarray]) -> bytes:
    """Return arrays as a compressed run of .npy files."""
    buffer = io.BytesIO()
    for array in arrays:
        np.save(buffer, array)
    return zlib.compress(buffer.getbuffer(), 1)


def unpack(data: bytes) -> list[np.ndarray]:
    plain = zlib.decompress(data)
    buffer, arrays = io.BytesIO(plain), []
    while buffer.tell() < len(plain):
        arrays.append(np.load(buffer))
    return arrays

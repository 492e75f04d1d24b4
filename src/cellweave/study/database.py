"""The SQLite file of a study. docs/recipes.md describes its tables."""

import io
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.errors import InputError, damaged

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
CENTROID = ("z_um", "y_um", "x_um")

# Outlines and verdicts are people's work, so a run never deletes them. Each holds the digest of the pixels or
# the mask that it is about, and counts only while that is the current one.
_SCHEMA = f"""
BEGIN;
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE listed (stack TEXT PRIMARY KEY, "group" TEXT, path TEXT, position INTEGER, error TEXT);
CREATE TABLE stacks (
    stack TEXT PRIMARY KEY, stamp TEXT, image TEXT, depth INTEGER, height INTEGER, width INTEGER,
    voxel_z_um REAL, voxel_y_um REAL, voxel_x_um REAL, peak_mb REAL);
CREATE TABLE results (
    stack TEXT, recipe TEXT, threshold REAL, rule TEXT, voxels INTEGER, counts TEXT, emptied_by TEXT,
    doubts TEXT, confidence REAL, search_seconds REAL, steps_seconds REAL, mask TEXT,
    {", ".join(f"{name} REAL" for name in (*SHAPE, *CENTROID))}, PRIMARY KEY (stack, recipe));
CREATE TABLE arrays (stack TEXT, name TEXT, data BLOB, PRIMARY KEY (stack, name));
CREATE TABLE outlines (
    stack TEXT, view TEXT, rater TEXT, image TEXT, polygon TEXT, inside BLOB,
    PRIMARY KEY (stack, view, rater));
CREATE TABLE verdicts (
    stack TEXT, recipe TEXT, verdict TEXT, note TEXT, about TEXT, PRIMARY KEY (stack, recipe));
CREATE VIEW segmented AS SELECT * FROM listed JOIN stacks USING (stack) WHERE error IS NULL;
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
            if found > FORMAT:
                raise InputError(f"{folder} is a study in format {found}, not {FORMAT}. Upgrade cellweave.")
            if not found:
                if not create or database.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise damaged(path, "it holds no study")
                database.executescript(_SCHEMA)
            yield database
    except sqlite3.OperationalError as error:
        raise InputError(f"Could not use {path}: {error}. Check for room and permission to write.") from error
    except (sqlite3.DatabaseError, zlib.error) as error:
        raise damaged(path, str(error)) from error


def put(database: sqlite3.Connection, table: str, row: Mapping[str, Any]) -> None:
    """Insert a row, or replace the one with its key."""
    columns, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
    database.execute(f"REPLACE INTO {table} ({columns}) VALUES ({marks})", list(row.values()))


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

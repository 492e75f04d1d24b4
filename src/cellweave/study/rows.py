"""Rows with checksums, which SQLite does not have, and arrays as values."""

import io
import json
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def put(database: sqlite3.Connection, table: str, row: Mapping[str, Any]) -> None:
    """Insert a row, or replace the one with its key."""
    columns, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
    at = database.execute(f"REPLACE INTO {table} ({columns}) VALUES ({marks})", list(row.values())).lastrowid
    stored = database.execute(f"SELECT * FROM {table} WHERE rowid = ?", [at]).fetchone()  # in its own types
    database.execute(f"UPDATE {table} SET checksum = ? WHERE rowid = ?", [_checksum(stored[:-1]), at])


def select(database: sqlite3.Connection, query: str, *values: Any) -> list[dict[str, Any]]:
    """Return the rows of a query, each by column name."""
    cursor = database.execute(query, values)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def update(database: sqlite3.Connection, table: str, changes: Mapping[str, Any], **where: Any) -> None:
    """Change the rows that have the values in `where`. Their key must stay as it is."""
    condition = " AND ".join(f"{name} = ?" for name in where)
    for row in select(database, f"SELECT * FROM {table} WHERE {condition}", *where.values()):
        put(database, table, {**row, **changes})


def check_rows(database: sqlite3.Connection, table: str) -> None:
    if any(row[-1] != _checksum(row[:-1]) for row in database.execute(f"SELECT * FROM {table}")):
        raise sqlite3.DatabaseError(f"a checksum in its table {table} does not match")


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

"""`edits.jsonl`: the log of a review, one JSON object a line. It only grows.

The first line has `format` and `result`, the finishing time and object count of its run. Each other line has
`number` (from 1), `op` and `at` (UTC), and every line a `checksum`. A last line without its newline is left
from a crash, and is ignored. `edits.count` holds how many were saved. The further fields depend on `op`:

accept, delete       `time`, and one of `labels`
merge                `time`, `labels` (kept, gone), and the new `rows` of cells.csv and their `contacts`
split                The same, with `labels` (old, new). `part` has the new label's voxels: a `shape`, and
                     `bits` (packed in C order, zlib, base64), placed at `corner` (z, y, x)
add, draw            The same. The first of `labels` gets `part`, and the mask `erased` becomes background
learn                `round` and `figures`. From here on, the labels are those of `learned-ROUND/`
sample               An audit's `cells`, as (time, label) in random order, and `population`
judge                `position` in the latest sample, and `right`
undo, redo, abandon  None
"""

import base64
import json
import math
import os
import re
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from cellweave.correction.history import Edit, Entry, History, Judgement, Learning, Sample, Step
from cellweave.errors import InputError, check_format, reading_stored
from cellweave.io.store.records import sealed, unsealed

FILE, LOCK, COUNT = "edits.jsonl", "edits.lock", "edits.count"
FORMAT = 2
_MASKS = ("part", "erased")
_TORN = re.compile(rb'((?!"checksum": "\w{8}"\})[ -~])*\0*')  # a half-written record, then any zero bytes


class EditLog:
    """A result's append-only log. Several processes may have the same file open."""

    def __init__(self, folder: Path, run: Mapping[str, Any]) -> None:
        self.path, self.history = folder / FILE, History()
        self._header = {"format": FORMAT, "result": [run["finished"], run["objects"]]}
        self._length, self._ended, self._reading = 0, True, threading.Lock()
        # A log that lost its last lines still looks valid, so the number of entries is also saved apart.
        count = folder / COUNT
        with reading_stored(count):
            saved = int(count.read_bytes() or 0) if count.exists() and self.path.exists() else 0
        self.catch_up()
        if self.history.revision < saved:
            raise InputError(
                f"{self.path} holds {self.history.revision:,} of the {saved:,} entries that were saved. "
                f"Restore it, or delete {COUNT} to go on with those."
            )

    def catch_up(self) -> None:
        """Read the lines that were added since the last call into `history`."""
        if not self.path.exists():
            return
        with self._reading, self.path.open("rb") as file:
            file.seek(self._length)
            for line in file:
                try:
                    if line.strip():
                        self._take(json.loads(line))
                except InputError:
                    raise
                except (ValueError, LookupError, TypeError, AttributeError, zlib.error) as error:
                    if not line.endswith(b"\n") and _TORN.fullmatch(line):
                        return  # cut off by a crash, and so never shown as saved
                    raise InputError(
                        f"Line {self.history.revision + 1 + (self._length > 0)} of {self.path} is damaged. "
                        f"Restore the file, or delete {COUNT} and the lines from there on."
                    ) from error
                self._ended = line.endswith(b"\n")
                self._length += len(line)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the log for a `with` block, having first read what other processes added."""
        with saving(self.path), FileLock(self.path.with_name(LOCK)):
            self.catch_up()
            yield

    def append(self, entry: Entry) -> None:
        """Add an entry, inside `writing`. It is on the disk when this returns."""
        records = [self._header] * (not self._length) + [_encode(entry, self.history.revision + 1)]
        text = "".join(json.dumps(sealed(record), allow_nan=False) + "\n" for record in records)
        with self.path.open("ab") as file:
            file.truncate(self._length)
            file.write(b"\n" * (not self._ended) + text.encode())  # editors may drop the last newline
            file.flush()
            os.fsync(file.fileno())
        self.catch_up()
        self.path.with_name(COUNT).write_bytes(b"%d\n" % self.history.revision)

    def _take(self, record: dict[str, Any]) -> None:
        if self._length:
            self.history.add(_decode(unsealed(record), self.history.revision + 1))
            return
        check_format(self.path, record["format"], FORMAT)
        if unsealed(record)["result"] != self._header["result"]:
            raise InputError(f"{self.path} holds the edits of another result. Move it out of the folder.")


@contextmanager
def saving(path: Path) -> Iterator[None]:
    """Report a failure to write `path` inside this block as something that the user can mend."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Could not save {path}: {error.strerror}. Check for room and permission."
        ) from error


def _encode(entry: Entry, number: int) -> dict[str, Any]:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    record: dict[str, Any] = {"op": entry.op, "number": number, "at": now}
    for name, value in vars(entry).items():
        if isinstance(value, np.ndarray):
            bits = base64.b64encode(zlib.compress(np.packbits(value).tobytes())).decode()
            record[name] = {"shape": value.shape, "bits": bits}
        elif value not in (None, ()):
            record[name] = value
    return record


def _decode(record: dict[str, Any], number: int) -> Entry:
    if record.pop("number") != number:
        raise ValueError("a line is missing or repeated")
    del record["at"]
    for name in filter(record.get, _MASKS):
        shape, packed = record[name]["shape"], zlib.decompress(base64.b64decode(record[name]["bits"]))
        bits = np.unpackbits(np.frombuffer(packed, np.uint8))
        record[name] = bits[: math.prod(shape)].view(bool).reshape(shape)
    kinds: dict[str, Any] = {"sample": Sample, "judge": Judgement, "learn": Learning}
    kinds |= dict.fromkeys(["undo", "redo", "abandon"], Step)
    kinds |= dict.fromkeys(["accept", "delete", "merge", "split", "add", "draw"], Edit)
    return kinds[record["op"]](**record)

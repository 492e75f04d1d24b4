"""A batch's folder, and its file of options."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellweave.errors import InputError, reading
from cellweave.io.samples.sample import file_name
from cellweave.io.sheets.reading import decode
from cellweave.io.store.output import remove_abandoned, remove_own_files, write_file, write_record
from cellweave.io.store.records import read_record
from cellweave.io.store.results import is_result

FORMAT = 1
SUMMARIES = ("images.csv", "cells.csv", "report.html")

_RECORD = "batch.json"


def read_options(path: Path) -> dict[str, Any]:
    """Return the options in a TOML file, under their Python names."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give --config a TOML file.")
    with reading(path):
        text = decode(path, "Save it as plain text in UTF-8.")
    try:
        typed = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path} is not TOML: {error}. Write one option on each line, as in nucleus = "DAPI" or '
            "diameter = 7.5, with paths in single quotes and # before any other text."
        ) from None
    options = {}
    for spelling, value in typed.items():
        if (name := spelling.lower().lstrip("-").replace("-", "_")) in options:
            raise InputError(f"{path} sets {name} twice. Keep one.")
        options[name] = value
    for name in ("model", "score_model"):
        if name in options and (beside := path.parent / str(options[name])).is_file():
            options[name] = beside
    return options


@dataclass(frozen=True)
class BatchFolder:
    """Holds a result for each image, and the stamp of what each was made from."""

    path: Path

    def result(self, name: str) -> Path:
        return self.path / "results" / file_name(name)

    def settings(self) -> dict[str, Any] | None:
        """Return the settings that the batch was started with, or None if it is new."""
        if not (self.path / _RECORD).is_file():
            return None
        return read_record(self.path / _RECORD, FORMAT)["settings"]

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Record the settings, and remove the summaries, which would make an unfinished batch look whole."""
        remove_own_files(self.path / name for name in SUMMARIES)
        for abandoned in list(self.path.glob("results/.*.*.partial")):
            remove_abandoned(abandoned.with_name(abandoned.name[1:].rsplit(".", 2)[0]))
        write_record(self.path / _RECORD, {"format": FORMAT, "settings": settings})
        (self.path / ".done").mkdir(exist_ok=True)

    def stamp(self, name: str) -> str | None:
        """Return the stamp that `mark` saved for an image, or None if the stamp or the result is missing."""
        note = self._note(name)
        return note.read_text("latin-1") if note.is_file() and is_result(self.result(name)) else None

    def mark(self, name: str, stamp: str) -> None:
        write_file(self._note(name), stamp.encode())

    def _note(self, name: str) -> Path:
        return self.path / ".done" / file_name(name)

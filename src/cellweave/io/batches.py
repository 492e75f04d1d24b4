"""A batch's folder, and its file of options."""

import json
import shutil
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellweave.errors import InputError, reading
from cellweave.io.output import write_file
from cellweave.io.results import is_result
from cellweave.io.samples import file_name

FORMAT = 1
SUMMARIES = ("images.csv", "cells.csv", "report.html")

_RECORD = "batch.json"


def read_options(path: Path) -> dict[str, Any]:
    """Return the options in a TOML file, under their Python names."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give --config a TOML file.")
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, OSError) as error:
        raise InputError(
            f'{path} is not TOML in UTF-8: {error}. Write one option on each line, as in nucleus = "DAPI".'
        ) from None
    options = {name.lower().lstrip("-").replace("-", "_"): value for name, value in options.items()}
    for name in ("model", "score_model"):
        if name in options and (beside := path.parent / str(options[name])).is_file():
            options[name] = beside
    return options


@dataclass(frozen=True)
class BatchFolder:
    """Holds a result for each image, and a note of what each was made from."""

    path: Path

    def result(self, name: str) -> Path:
        return self.path / "results" / file_name(name)

    def settings(self) -> dict[str, Any] | None:
        """Return the settings that the batch was started with, or None if it is new."""
        if not (self.path / _RECORD).is_file():
            return None
        with reading(self.path / _RECORD):
            record = json.loads((self.path / _RECORD).read_text())
            if record["format"] != FORMAT:
                raise InputError(f"{self.path} was made by a newer cellweave. Upgrade cellweave.")
            return record["settings"]

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Record the settings, and remove the summaries, which would make an unfinished batch look whole."""
        for name in SUMMARIES:
            (self.path / name).unlink(missing_ok=True)
        for abandoned in self.path.glob("results/.*.partial"):
            shutil.rmtree(abandoned, ignore_errors=True)
        record = {"format": FORMAT, "settings": settings}
        write_file(self.path / _RECORD, json.dumps(record, indent=2).encode() + b"\n")
        (self.path / ".done").mkdir(exist_ok=True)

    def stamp(self, name: str) -> str | None:
        """Return what `mark` noted of an image whose result is there."""
        note = self._note(name)
        return note.read_text() if note.is_file() and is_result(self.result(name)) else None

    def mark(self, name: str, stamp: str) -> None:
        write_file(self._note(name), stamp.encode())

    def _note(self, name: str) -> Path:
        return self.path / ".done" / file_name(name)

"""A batch's folder, and its file of options."""

import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeGuard

import pandas as pd
from cachetools import LRUCache, cached

from cellweave.errors import InputError, reading
from cellweave.io.samples.sample import Sample, file_name
from cellweave.io.sheets.reading import decode, read_sheet
from cellweave.io.store.output import remove_abandoned, remove_own_files, write_file, write_record
from cellweave.io.store.records import read_record
from cellweave.io.store.results import Folder, further_table, is_result, result_tables

FORMAT = 1
SUMMARIES = (
    "images.csv",
    "cells.csv",
    "spots.csv",
    "organoids.csv",
    "means.csv",
    "groups.csv",
    "report.html",
)
PATH_OPTIONS = ("model", "score_model", "mask")

type TableOf = Callable[[str, str], pd.DataFrame]
"""Takes an image's name and a title such as "cells". The table is as corrected in review, or empty."""

_RECORD = "batch.json"
_OLD_COLUMNS = dict.fromkeys(["image", "group", "result"], "")


@dataclass(frozen=True, eq=False)
class Batch:
    """A finished batch. `images` is ``images.csv``: a row per image, with failures and outliers first."""

    folder: Path
    images: pd.DataFrame = field(repr=False)
    skipped: pd.DataFrame = field(repr=False)
    """The `file` and the `reason` of everything in the source that is not an image."""
    groups: pd.DataFrame = field(repr=False)
    """``groups.csv``: each group's mean of each measurement, and its difference from the control."""

    @property
    def failed(self) -> dict[str, str]:
        """The message of each image that failed, by its name."""
        rows = self.images[self.images["error"] != ""]
        return dict(zip(rows["image"], rows["error"], strict=True))


def is_batch(source: object) -> TypeGuard[Folder]:
    """Tell whether something is the path of a batch's folder."""
    return isinstance(source, str | os.PathLike) and Path(source, _RECORD).is_file()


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
    for name in PATH_OPTIONS:
        if name in options and (beside := path.parent / str(options[name])).is_file():
            options[name] = beside
    return options


@dataclass(frozen=True)
class BatchFolder:
    """Holds a result for each image, and the stamp of what each was made from."""

    path: Path

    def result(self, name: str) -> Path:
        return self.path / "results" / file_name(name)

    def table_reader(self) -> TableOf:
        """Return a function that reads the results' tables, and remembers as many as fit in 100 MB."""

        @cached(LRUCache(10**8, lambda table: 8 * table.size + 10**4))
        def read(name: str, title: str) -> pd.DataFrame:
            result = self.result(name)
            return result_tables(result)[0] if title == "cells" else further_table(result, title)

        return read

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

    def finish(self, samples: Sequence[Sample], errors: Mapping[str, str], calls: Mapping[str, Any]) -> None:
        """Record the images that have a result, those that failed, and the rule for calling objects."""
        rows = [{"name": one.name, "group": one.group, "metadata": one.metadata} for one in samples]
        record = {
            "format": FORMAT,
            "settings": self.settings(),
            "images": [row for row in rows if row["name"] not in errors],
            "failed": [
                row | {"error": errors[one.name]}
                for row, one in zip(rows, samples, strict=True)
                if one.name in errors
            ],
            "calls": calls,
        }
        write_record(self.path / _RECORD, record)

    def failed(self) -> list[tuple[Sample, str]]:
        """Return the images that `finish` recorded as failed, each with its error."""
        return [
            (
                Sample(row["name"], self.result(row["name"]), row["group"], metadata=row["metadata"]),
                row["error"],
            )
            for row in read_record(self.path / _RECORD, FORMAT).get("failed", ())
        ]

    def finished(self) -> list[Sample]:
        """Return the images that `finish` recorded, each with its result's folder as its path."""
        images = read_record(self.path / _RECORD, FORMAT).get("images")
        if images is None and (self.path / "images.csv").is_file():  # release 0.1.0 listed them only there
            rows = read_sheet(self.path / "images.csv", _OLD_COLUMNS, ["image"]).rows
            images = [
                {"name": row.cells["image"], "group": row.cells["group"]}
                for row in rows
                if "result" in row.cells
            ]
        if not images and (failed := self.failed()):
            raise InputError(f"Every image of the batch in {self.path} failed. The first: {failed[0][1]}")
        if not images:
            raise InputError(f"The batch in {self.path} is not finished. Run its command again.")
        return [Sample(path=self.result(image["name"]), **image) for image in images]

    def stamp(self, name: str) -> str | None:
        """Return the stamp that `mark` saved for an image, or None if the stamp or the result is missing."""
        note = self._note(name)
        return note.read_text("latin-1") if note.is_file() and is_result(self.result(name)) else None

    def mark(self, name: str, stamp: str) -> None:
        write_file(self._note(name), stamp.encode())

    def _note(self, name: str) -> Path:
        return self.path / ".done" / file_name(name)

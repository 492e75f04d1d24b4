"""The end of a batch: one rule for all its calls, the joint tables, and the comparison of its groups."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.io.naming.file_sets import readable
from cellweave.io.samples.design import Design, renamed_apart
from cellweave.io.samples.sample import Listing, Sample
from cellweave.io.samples.skipped_and_failed import skipped_table
from cellweave.io.store.batches import BatchFolder
from cellweave.io.store.output import own_file
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import (
    current_run,
    is_result,
    read_history,
    replace_calls,
    result_labels,
    result_tables,
)
from cellweave.io.store.tables import write_table, write_tables
from cellweave.lazy import Lazy, Volume
from cellweave.measurement.calls import Rule, called_columns, find_rule, with_calls
from cellweave.measurement.groups import compare_groups, measurements
from cellweave.parallel.pool import Failure, Pool, run_each
from cellweave.pipeline.build_result import image_of
from cellweave.pipeline.channels import recorded_roles
from cellweave.progress import say
from cellweave.report.batch import MEASURES, outliers_first, write_summary
from cellweave.report.calls import call_sections
from cellweave.report.groups import Comparison, group_sections
from cellweave.report.page import Section
from cellweave.report.result import write_report
from cellweave.report.review import review_sections
from cellweave.result import Result
from cellweave.stack import Stack
from cellweave.verdicts import worst_of
from cellweave.words import counted

_COLUMNS = [
    "image",
    "verdict",
    *MEASURES,
    "scored_before_review",
    "seconds",
    "advice",
    "error",
    "file",
    "result",
]
_SAMPLED = 20_000  # objects that are kept for the figures
_PICTURED = 6  # images that are opened for examples of calls


@dataclass
class Summary:
    """Only one image's whole table is held at a time."""

    folder: BatchFolder
    listing: Listing
    design: Design
    errors: dict[str, str]

    def write(self, calls: Mapping[str, Any], pool: Pool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Write the tables and the page, and return those of images and of groups."""
        rows = {sample.name: self._row(sample.name) for sample in self.listing.samples}
        kind = next((row["kind"] for row in rows.values() if row), "cells")
        is_poor = {
            name: row.get("verdict") == "poor" and not self.design.include_poor for name, row in rows.items()
        }
        trusted = [name for name in self._done() if not is_poor[name]]
        rule, called = self._find_rule(calls, kind, trusted or self._done())
        outdated = [one for one in self.listing.samples if rows[one.name].get("calls", rule) != rule]
        for sample, outcome in run_each(partial(_call, self.folder, rule), outdated, pool):
            if isinstance(outcome, Failure):
                self.errors[sample.name] = readable(outcome.message)
        images = self._images(rows)
        trusted = [name for name in trusted if name not in self.errors]
        self._join_tables(images.set_index("image")["verdict"])
        comparison, counts = self._compare(trusted, rule)
        groups = counts.reset_index().merge(comparison.table, "right", on="group")
        groups = groups[["measurement", *groups.columns.drop("measurement")]].assign(unit=self.design.unit)
        for name, table in (("images", images), ("groups", groups)):
            with own_file(self.folder.path / f"{name}.csv") as path:
                write_table(path, table)
        sections = list(group_sections(comparison, kind)) if len(groups) else []
        sections += self._call_sections(called, rule, kind, trusted)
        with own_file(self.folder.path / "report.html") as path:
            write_summary(path, self.folder, images, self.design, sections, skipped_table(self.listing))
        self.folder.finish([one for one in self.listing.samples if one.name not in self.errors], rule)
        return images, groups

    def _done(self) -> list[str]:
        return [sample.name for sample in self.listing.samples if sample.name not in self.errors]

    def _table(self, name: str) -> pd.DataFrame:
        return result_tables(self.folder.result(name))[0]

    def _row(self, name: str) -> dict[str, Any]:
        if name in self.errors:
            return {}
        result = self.folder.result(name)
        try:
            table, run = self._table(name), current_run(result)
        except InputError as error:
            self.errors[name] = readable(error.message)
            return {}
        worst = worst_of(run["details"]) or {}
        return {
            "verdict": worst.get("verdict"),
            "advice": " ".join(worst.get("advice", ())),
            "result": result.relative_to(self.folder.path).as_posix(),
            "objects": len(table),
            "median_volume_um3": table["volume_um3"].astype(float).dropna().median(),
            "median_confidence": table["confidence"].astype(float).dropna().median(),
            "quality": pd.Series([part.get("quality") for part in run["details"]], dtype=float).mean(),
            "scored_before_review": "review" in table,
            "seconds": sum(run["seconds"].values()),
            "kind": "cells" if any(file.startswith("cells.ome") for file in run["files"]) else "nuclei",
            "calls": run.get("calls", {}),
        }

    def _images(self, rows: Mapping[str, dict[str, Any]]) -> pd.DataFrame:
        records = [
            ({} if one.name in self.errors else rows[one.name])
            | {"image": one.name, "file": readable(str(one.path)), "error": self.errors.get(one.name, "")}
            for one in self.listing.samples
        ]
        images = pd.DataFrame(records, columns=_COLUMNS).astype({"objects": "Int64"})
        return self.design.described(outliers_first(images))

    def _find_rule(self, calls: Mapping[str, Any], kind: str, names: list[str]) -> tuple[Rule, pd.DataFrame]:
        """Return the rule, and the columns that it was found from."""
        if not (calls and names):
            return {}, pd.DataFrame()
        columns = called_columns(calls, kind)
        tables = [self._table(name).reindex(columns=["confidence", *columns]) for name in names]
        for column in columns:
            lacking = [
                name for name, own in zip(names, tables, strict=True) if len(own) and own[column].isna().all()
            ]
            if lacking:
                say(f"No {column}, so no calls, in {counted(len(lacking), 'images')}, as in {lacking[0]}.")
        table = pd.concat(tables, ignore_index=True)
        images = np.repeat(np.arange(len(tables)), list(map(len, tables)))
        rule = json.loads(json.dumps(find_rule(table, calls, kind, images))) | {"of_batch": True}
        return rule, with_calls(table, rule)

    def _join_tables(self, verdicts: pd.Series) -> None:
        def tables() -> Iterator[pd.DataFrame]:
            for name in self._done():
                yield self._table(name).assign(image=name, verdict=verdicts[name])

        own = dict.fromkeys(["image", "verdict"]) | {column: None for table in tables() for column in table}
        columns = list(self.design.described(pd.DataFrame(columns=list(own))))
        with own_file(self.folder.path / "cells.csv") as path:
            write_tables(
                path, columns, (self.design.described(t.reindex(columns=list(own))) for t in tables())
            )

    def _compare(self, names: Sequence[str], rule: Rule) -> tuple[Comparison, pd.DataFrame]:
        """Write means.csv. Return the comparison, and how many images each group has used and set apart."""
        design, sums, counts, samples = self.design, [], [], []
        for name in names:
            values = measurements(self._table(name), rule)
            sums.append(values.sum().to_dict() | {"objects": len(values)})
            counts.append(values.count().to_dict() | {"objects": 1})
            size = min(len(values), max(_SAMPLED // len(names), 10))
            samples.append(values.sample(size, random_state=0).set_axis([design.groups[name]] * size))
        index = pd.MultiIndex.from_arrays(
            [design.groups[names], design.units[names]], names=["group", "unit"]
        )
        total, count = (
            pd.DataFrame(part, index).groupby(level=[0, 1], sort=False).sum() for part in (sums, counts)
        )
        means = (total / count).dropna(axis=1, how="all")
        cells = pd.concat(samples).sample(frac=1, random_state=0) if samples else pd.DataFrame()
        # A unit is described by those columns of the sheet that are the same for all its images.
        of_units = design.images.loc[names].set_axis(index).groupby(level=[0, 1], sort=False)
        about = of_units.first().loc[:, (of_units.nunique(dropna=False) <= 1).all()]
        about = about.drop(columns="group", errors="ignore")
        about = renamed_apart(about, ["unit", "images", *means]).assign(images=of_units.size())
        with own_file(self.folder.path / "means.csv") as path:
            write_table(path, about.join(means).reset_index())
        is_used = design.groups[self._done()].index.isin(names)
        used = pd.DataFrame(
            {"group": design.groups[self._done()], "images": is_used, "images_set_apart": ~is_used}
        )
        return Comparison(design, compare_groups(means, design.control), means, cells), used.groupby(
            "group"
        ).sum()

    def _call_sections(self, called: pd.DataFrame, rule: Rule, kind: str, names: list[str]) -> list[Section]:
        @cache
        def opened(name: str) -> tuple[Stack, Stack | None]:
            result = self.folder.result(name)
            return next(iter(result_labels(result).values())), open_input(current_run(result), folder=result)

        def source_of(row: Mapping[Any, Any]) -> tuple[Volume, Stack]:
            (labels, image), time = opened(row["image"]), int(row["t"])
            assert image
            return Lazy.of(labels.at(time)), image.at(image.time + time)

        tables = []
        for name in names[:: len(names) // _PICTURED + 1] if "positive" in rule else ():
            with suppress(InputError):  # an image that has moved only gives no examples
                if opened(name)[1] and len(table := self._table(name)):
                    tables.append(table.assign(image=name, t=table.get("t", 0)))
        return call_sections(called, rule, kind, pd.concat(tables) if tables else pd.DataFrame(), source_of)


def _call(folder: BatchFolder, rule: Rule, sample: Sample) -> None:
    def report(path: Path, result: Result) -> None:
        # A measured result also shows the review of the result that it was measured from.
        histories = [read_history(one) for one in (sample.path, folder.result(sample.name)) if is_result(one)]
        reviewed = [section for history in histories for section in review_sections(history, result.kind)]
        image = image_of(result)
        write_report(path, result, image, recorded_roles(result.run, image), reviewed)

    replace_calls(folder.result(sample.name), rule, report)

"""The end of a batch: its joint tables and its page. The images' tables are never all held at once."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from cellweave.api.batch_calls import joint_rule, update_result
from cellweave.api.batch_groups import compare, groups_table, means_table
from cellweave.errors import InputError
from cellweave.io.naming.file_sets import readable
from cellweave.io.samples.design import Design
from cellweave.io.samples.sample import Listing
from cellweave.io.samples.skipped_and_failed import skipped_table
from cellweave.io.store.batches import BatchFolder, TableOf
from cellweave.io.store.output import own_file
from cellweave.io.store.results import current_run
from cellweave.io.store.tables import write_table, write_tables
from cellweave.parallel.pool import Failure, Pool, run_each
from cellweave.progress import say
from cellweave.report.batch import MEASURES, outliers_first, write_summary
from cellweave.report.groups import group_sections
from cellweave.result import recorded_kind
from cellweave.verdicts import worst_of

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


def summarise(
    folder: BatchFolder,
    listing: Listing,
    errors: dict[str, str],
    design: Design,
    calls: Mapping[str, Any],
    pool: Pool,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write the tables and the page, and return the tables of images and of groups. Adds to `errors`."""
    rows, table_of = {}, folder.table_reader()
    for name in (sample.name for sample in listing.samples if sample.name not in errors):
        try:
            rows[name] = _row(folder, table_of, name)
        except InputError as error:
            errors[name] = readable(error.message)
    kind = next((row["kind"] for row in rows.values()), "cells")
    poor = dict.fromkeys(
        name for name, row in rows.items() if row["verdict"] == "poor" and not design.include_poor
    )
    rule, on_calls = joint_rule(
        folder, table_of, [name for name in rows if name not in poor] or list(rows), calls, kind
    )
    outdated = [
        one
        for one in listing.samples
        if one.name in rows and rows[one.name]["known"] != (rule, design.about(one.name))
    ]
    for sample, outcome in run_each(partial(update_result, folder, rule, design), outdated, pool):
        if isinstance(outcome, Failure):
            errors[sample.name] = readable(outcome.message)
            del rows[sample.name]
    if outdated:
        table_of = folder.table_reader()
    for title in ("cells", "spots", "organoids"):
        _join(folder, table_of, title, rows, design)
    used = [name for name in rows if name not in poor]
    comparison = compare(folder, table_of, {name: rows[name]["times"] for name in used}, design, rule)
    if comparison.pools_time:
        say("Groups are compared over all time points together. To compare them at one, add --time N.")
    images = _images(listing, rows, errors, design)
    groups = groups_table(comparison, used, list(poor))
    for title, table in (("images", images), ("means", means_table(comparison, used)), ("groups", groups)):
        with own_file(folder.path / f"{title}.csv") as path:
            write_table(path, table)
    findings = [*group_sections(comparison, kind), *on_calls] if used else on_calls
    with own_file(folder.path / "report.html") as path:
        write_summary(path, folder, images, design, findings, skipped_table(listing))
    folder.finish(listing.samples, errors, rule)
    return images, groups


def _row(folder: BatchFolder, table_of: TableOf, name: str) -> dict[str, Any]:
    table, run = table_of(name, "cells"), current_run(folder.result(name))
    worst = worst_of(run["details"]) or {}
    return {
        "verdict": worst.get("verdict"),
        "advice": " ".join(worst.get("advice", ())),
        "result": folder.result(name).relative_to(folder.path).as_posix(),
        "objects": len(table),
        "median_volume_um3": table["volume_um3"].astype(float).dropna().median(),
        "median_confidence": table["confidence"].astype(float).dropna().median(),
        "quality": pd.Series([part.get("quality") for part in run["details"]], dtype=float).mean(),
        "scored_before_review": "review" in table,
        "seconds": sum(run["seconds"].values()),
        "kind": recorded_kind(run),
        "known": (run.get("calls", {}), run.get("sample", {})),
        "times": len(run["details"]),
    }


def _images(
    listing: Listing, rows: Mapping[str, Any], errors: Mapping[str, str], design: Design
) -> pd.DataFrame:
    records = [
        rows.get(one.name, {})
        | {"image": one.name, "file": readable(str(one.path)), "error": errors.get(one.name, "")}
        for one in listing.samples
    ]
    return design.described(
        outliers_first(pd.DataFrame(records, columns=_COLUMNS).astype({"objects": "Int64"}))
    )


def _join(
    folder: BatchFolder, table_of: TableOf, title: str, rows: Mapping[str, Any], design: Design
) -> None:
    """Write one of the results' tables for all images, after the columns that describe each image."""

    def tables() -> Iterator[pd.DataFrame]:
        for name, row in rows.items():
            table = table_of(name, title).reindex(columns=own)
            known = pd.DataFrame({"image": name, "verdict": row["verdict"]}, table.index)
            yield design.described(pd.concat([known, table], axis=1))

    own = list(dict.fromkeys(column for name in rows for column in table_of(name, title)))
    if own or title == "cells":
        with own_file(folder.path / f"{title}.csv") as path:
            write_tables(
                path, list(design.described(pd.DataFrame(columns=["image", "verdict", *own]))), tables()
            )

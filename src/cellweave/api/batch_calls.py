"""One threshold for each marker, and one set of cell types, for all images of a batch."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from cellweave.errors import InputError
from cellweave.io.samples.design import Design
from cellweave.io.samples.sample import Sample
from cellweave.io.store.batches import BatchFolder, TableOf
from cellweave.io.store.provenance import open_input
from cellweave.io.store.results import is_result, read_history, read_run, result_labels, update_for_batch
from cellweave.lazy import Lazy, Volume
from cellweave.measurement.calls import Rule, called_columns, find_rule, with_calls
from cellweave.pipeline.build_result import image_of
from cellweave.pipeline.channels import recorded_roles
from cellweave.progress import say
from cellweave.report.calls import call_sections
from cellweave.report.page import Section
from cellweave.report.result import write_report
from cellweave.report.review import review_sections
from cellweave.result import Result
from cellweave.stack import Stack
from cellweave.words import counted

_PICTURED = 6  # images that are opened for examples


def joint_rule(
    folder: BatchFolder, table_of: TableOf, names: Sequence[str], options: Mapping[str, Any], kind: str
) -> tuple[Rule, list[Section]]:
    """Return the rule that some images give together, and the sections of the report that show it."""
    if not (options and names):
        return {}, []
    columns = called_columns(options, kind)
    tables = {
        name: _some(table_of(name, "cells"), ["label", "confidence", "voxels", *columns]) for name in names
    }
    for column in columns:
        if lacking := [name for name, own in tables.items() if len(own) and own[column].isna().all()]:
            say(f"No {column}, so no calls, in {counted(len(lacking), 'images')}, as in {lacking[0]}.")
    pairs = {name: _some(table_of(name, "contacts"), ["label_a", "label_b", "faces"]) for name in names}
    table, contacts = (
        pd.concat(parts.values(), keys=range(len(names)), names=["image"])
        .reset_index(0)
        .reset_index(drop=True)
        for parts in (tables, pairs)
    )
    rule = json.loads(json.dumps(find_rule(table, contacts, options, kind))) | {"of_batch": True}
    return rule, _sections(folder, table_of, names, with_calls(table, contacts, rule), rule, kind)


def _some(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    return table.reindex(columns=columns).assign(t=table.get("t", 0)).astype(float)


def _sections(
    folder: BatchFolder, table_of: TableOf, names: Sequence[str], table: pd.DataFrame, rule: Rule, kind: str
) -> list[Section]:
    @cache
    def opened(name: str) -> tuple[Stack, Stack | None]:
        result = folder.result(name)
        return next(iter(result_labels(result).values())), open_input(read_run(result), folder=result)

    def source_of(row: Mapping[Any, Any]) -> tuple[Volume, Stack]:
        (labels, image), time = opened(row["image"]), int(row["t"])
        assert image
        return Lazy.of(labels.at(time)), image.at(image.time + time)

    pictured = []
    for name in names[:: len(names) // (_PICTURED + 1) + 1] if "positive" in rule else ():
        with suppress(InputError):  # an image that has moved only gives no examples
            if opened(name)[1] and len(own := table_of(name, "cells")):
                own = with_calls(own, table_of(name, "contacts"), rule)
                pictured.append(own.copy().assign(image=name, t=own.get("t", 0)))
    return call_sections(table, rule, kind, pd.concat(pictured) if pictured else pd.DataFrame(), source_of)


def update_result(folder: BatchFolder, rule: Rule, design: Design, sample: Sample) -> None:
    """Write the calls and the sheet's columns into an image's own tables and report."""
    own = folder.result(sample.name)

    def report(path: Path, result: Result) -> None:
        # A measured result also shows the review of the result that it was measured from.
        histories = [read_history(one) for one in (sample.path, own) if is_result(one)]
        reviewed = [section for history in histories for section in review_sections(history, result.kind)]
        image = image_of(result)
        write_report(path, result, image, recorded_roles(result.run, image), reviewed)

    update_for_batch(own, rule, design.about(sample.name), report)

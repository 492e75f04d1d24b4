"""The places of objects and their spots after edits, which are replayed without reading any labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cellweave.correction.applying import replayed
from cellweave.correction.history import Edit
from cellweave.lazy import lattice
from cellweave.measurement.context import Context, spot_voxels, true_spacing
from cellweave.measurement.intensities import unique_names
from cellweave.measurement.tissue import TissueSample
from cellweave.regions import common, extent, within
from cellweave.result import joined_in_time, recorded_kind


def corrected_context(
    tables: Mapping[str, pd.DataFrame],
    tissue: Sequence[TissueSample],
    run: Mapping[str, Any],
    edits: Sequence[Edit],
) -> tuple[dict[str, pd.DataFrame], list[TissueSample]]:
    """Return all tables and the samples after the edits. "cells" and "contacts" already have the new rows."""
    channels = unique_names(run["input"]["channels"]) if run["input"] else []
    parts, samples = [], []
    for time, sample in enumerate(tissue):
        own = {name: _at(table, time) for name, table in tables.items()}
        if not any(edit.time == time and edit.op != "accept" for edit in edits):
            parts.append(own)
            samples.append(sample)
            continue
        samples.append(
            replace(sample, labels=replayed(sample.labels, time, edits, partial(_paint_sample, sample)))
        )
        context = Context(
            samples[-1],
            _corrected_spots(own["spots"], time, edits) if "spots" in own else None,
            true_spacing(run["voxel_size_um"], "area_um2" in own["cells"]),
            channels,
            list(run["settings"].get("spots", ())),
            run["measured"][time]["neighbour_distance_um"],
            recorded_kind(run) == "nuclei",
        )
        parts.append(context.tables(own["cells"], own["contacts"])[0])
    return {name: joined_in_time([part[name] for part in parts]) for name in parts[0]}, samples


def _at(table: pd.DataFrame, time: int) -> pd.DataFrame:
    return table[table["t"] == time].drop(columns="t").reset_index(drop=True) if "t" in table else table


def _corrected_spots(spots: pd.DataFrame, time: int, edits: Sequence[Edit]) -> pd.DataFrame:
    labels = replayed(
        spots["label"].to_numpy(np.int64), time, edits, partial(_paint_points, spot_voxels(spots))
    )
    nuclear = {"in_nucleus": spots["in_nucleus"] & (labels > 0)} if "in_nucleus" in spots else {}
    return spots.assign(label=labels, **nuclear)


def _paint_points(
    points: np.ndarray, labels: np.ndarray, corner: Sequence[int], mask: np.ndarray, label: int
) -> None:
    local = points - corner
    rows = np.flatnonzero(((local >= 0) & (local < mask.shape)).all(axis=1))
    labels[rows[mask[*local[rows].T]]] = label


def _paint_sample(
    sample: TissueSample, labels: np.ndarray, corner: Sequence[int], mask: np.ndarray, label: int
) -> None:
    region = tuple(slice(start, start + side) for start, side in zip(corner, mask.shape, strict=True))
    if all(extent(part := common(region, sample.box))):
        points = lattice(part, sample.steps)[0]
        replace(sample, labels=labels).at(part)[mask[within(points, region)]] = label

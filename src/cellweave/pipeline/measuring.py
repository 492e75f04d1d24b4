"""Everything that is measured of one time point."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cellweave.lazy import Lazy, MapTasks
from cellweave.measurement.context import Context, assign_spots, true_spacing
from cellweave.measurement.intensities import unique_names
from cellweave.measurement.spots.finding import find_spots
from cellweave.measurement.table import measure_labels
from cellweave.measurement.tissue import TissueSample
from cellweave.pipeline.measure_options import MeasureOptions
from cellweave.pipeline.segmentation import Segmentation
from cellweave.progress import say, step
from cellweave.stack import Region, Stack, VoxelSize
from cellweave.threads import in_threads
from cellweave.words import counted


@dataclass(frozen=True)
class Measured:
    tables: dict[str, pd.DataFrame]
    """Those named "cells" and "contacts", and then the further ones."""
    tissue: TissueSample | None
    record: dict[str, Any]
    """The values that were chosen from the image."""


def measure_volume(
    found: Segmentation,
    stack: Stack | None,
    voxel_size: VoxelSize,
    options: MeasureOptions,
    offset: int,
    run: MapTasks,
    seconds: dict[str, float],
) -> Measured:
    """Measure a time point whose labels will be stored with `offset` added."""
    labels, spacing = found.objects, true_spacing(voxel_size, len(found.objects) == 1)
    box = found.box or tuple(slice(0, side) for side in labels.shape)
    spots, record = None, dict[str, Any]()
    if options.spots and stack and spacing is not None:
        spots, record["least_spot_snr"] = _spots(found, stack, box, spacing, options, run, seconds)
        spots.loc[spots["label"] > 0, "label"] += offset
    with step("Measuring", seconds) as advance:
        table, contacts = measure_labels(
            found.cells,
            found.nuclei,
            voxel_size=voxel_size,
            stack=stack,
            stats=options.stats_for(stack),
            tissue=None if found.is_alone else labels if found.tissue is None else found.tissue,
            box=found.box,
            progress=advance,
            run=run,
        )
        table, tissue = _with_columns(table, found.columns), None
        table["label"] += offset
        contacts[["label_a", "label_b"]] += offset
        if found.is_alone:
            return Measured({"cells": table, "contacts": contacts}, None, record)
        if spacing is not None:
            tissue = TissueSample.of(
                labels, found.tissue, box, table["voxels"].to_numpy(), spacing, offset, run
            )
        channels = unique_names(stack.channels) if stack else []
        context = Context(
            tissue,
            spots,
            spacing,
            channels,
            list(options.spots),
            options.neighbour_distance_um,
            found.cells is None,
        )
        tables, record["neighbour_distance_um"] = context.tables(table, contacts)
    return Measured(tables, tissue, record)


def _with_columns(table: pd.DataFrame, columns: Mapping[str, np.ndarray | pd.Series]) -> pd.DataFrame:
    labels = table["label"].to_numpy()
    given = {"confidence": np.nan} | {
        name: values.reindex(labels, fill_value=False if values.dtype == bool else np.nan).to_numpy()
        if isinstance(values, pd.Series)
        else np.asarray(values)[labels - 1]
        for name, values in columns.items()
    }
    first = ["label", "volume_um3", "confidence"]
    table = table.assign(**given)
    return table[first + [name for name in table if name not in first]]


def _spots(
    found: Segmentation,
    stack: Stack,
    box: Region,
    spacing: np.ndarray,
    options: MeasureOptions,
    run: MapTasks,
    seconds: dict[str, float],
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return the spots of all channels that were asked for, and each channel's threshold."""
    parts, thresholds, is_lazy = [], {}, isinstance(found.objects, Lazy)
    for name, least_contrast in options.spots.items():
        number = unique_names(stack.channels).index(name)
        with step("Finding spots", seconds) as advance:
            channel = Lazy.of(stack, number) if is_lazy else stack.read(number)
            spots, thresholds[name] = find_spots(
                channel,
                box,
                spacing,
                options.spot_size_um,
                least_contrast,
                run if is_lazy else _threaded,
                advance,
            )
        spots.insert(0, "channel", name)
        parts.append(assign_spots(spots, found.objects, None if found.cells is None else found.nuclei))
        inside = int((parts[-1]["label"] > 0).sum())
        say(f"{name}: {counted(len(spots), 'spots')}, {inside:,} of them in objects")
    return pd.concat(parts, ignore_index=True), thresholds


def _threaded(work: Any, items: Any, advance: Any) -> list[Any]:
    return in_threads(work, items)

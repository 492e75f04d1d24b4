"""Storing the segmentation of a model that learned from a review, as one step that can be undone."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellweave.correction.history import Learning
from cellweave.correction.replacing import Replacement, replace_unreviewed
from cellweave.io.store.edits import EditLog
from cellweave.io.store.results import read_result
from cellweave.io.store.reviews import Review
from cellweave.lazy import in_turn
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.crop import Crop
from cellweave.pipeline.measure_options import MeasureOptions
from cellweave.pipeline.segmentation import Segmentation
from cellweave.pipeline.selection import Selection

RESHAPED = 0.8
"""A cell whose `overlap_before` is below this counts as changed."""


def store_resegmentation(
    review: Review, volumes: Sequence[Segmentation], model: bytes, figures: Mapping[str, Any]
) -> Learning:
    """Replace the unreviewed objects by those of `volumes`, one for each time point, and log it.

    The labels and the model are saved as a result within the reviewed one.
    """
    folder, run, image = review.folder, review.result.run, review.result.attached.image
    log, selection = (
        EditLog(folder, run),
        Selection.recorded(image, run["settings"]) if image else Selection(),
    )
    with log.writing():
        if log.history.revision != review.history.revision:  # the review went on while the model learned
            review = Review(folder, read_result(folder), log.history)
        first_free, joined = log.history.free_label(review.result.table["label"]), []
        for time, volume in enumerate(volumes):
            if image:
                volume = selection.apply(volume, Crop.parse(image, None, None), image.at(time), in_turn)
            joined.append(_around_reviewed(review, time, volume, first_free))
            first_free = max(first_free, int(joined[-1].objects.max()) + 1)
        rounds = (Learning(number, {}) for number in itertools.count(1))
        learning = next(one for one in rounds if not os.path.lexists(folder / one.folder))
        table = build_result(
            joined,
            command="train",
            stack=image,
            voxel_size=review.result.voxel_size,
            settings=run["settings"] | {"model": "model.onnx"},
            options=MeasureOptions.recorded(run["settings"]),
            keep_ids=True,
            out=folder / learning.folder,
            files={"model.onnx": partial(Path.write_bytes, data=model)},
        ).table
        overlap = table["overlap_before"]
        changed = {
            "new": int((overlap == 0).sum()),
            "gone": len(review.result.table) - int((overlap > 0).sum()),
            "reshaped": int(overlap.between(0, RESHAPED, inclusive="neither").sum()),
        }
        log.append(learning := replace(learning, figures={**figures, "changed": changed}))
    return learning


def _around_reviewed(review: Review, time: int, new: Segmentation, first_free: int) -> Segmentation:
    earlier, marks = review.result.at(time), review.marks
    labels, kept = earlier.loaded(), marks["label"][marks["t"] == time]
    reviewed = np.isin(labels[earlier.kind], kept)
    found = replace_unreviewed(
        labels[earlier.kind], reviewed, review.deleted(time) > 0, np.asarray(new.objects), first_free
    )
    volumes = {earlier.kind: found.labels}
    if len(labels) == 2:
        inner = labels["nuclei"] if new.nuclei is None else np.where(reviewed, labels["nuclei"], new.nuclei)
        volumes["nuclei"] = found.labels * (inner > 0)
    columns = _columns(earlier.table.set_index("label").loc[kept], new, found)
    return replace(new, **volumes, columns=columns, box=None, masks=None)  # type: ignore[arg-type]


def _columns(kept: pd.DataFrame, new: Segmentation, found: Replacement) -> dict[str, pd.Series]:
    """Return what labels alone do not tell, of the reviewed objects and the new ones."""
    given = {
        name: values.reindex(found.given).to_numpy()
        if isinstance(values, pd.Series)
        else values[found.given - 1]
        for name, values in new.columns.items()
    }
    rows = pd.DataFrame(given, found.label).assign(review="", overlap_before=found.overlap)
    flags = rows.select_dtypes(bool).columns.difference(kept.columns)
    kept = kept.assign(overlap_before=1.0, **dict.fromkeys(flags, False)).reindex(columns=rows.columns)
    return dict(pd.concat([rows, kept.astype(rows.dtypes)]).items())

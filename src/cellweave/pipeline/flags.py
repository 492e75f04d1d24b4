"""Removing objects, such as those with the flags of `--drop`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cellweave.errors import InputError
from cellweave.labels.counts import relabel
from cellweave.lazy import Lazy, Volume, tiles
from cellweave.pipeline.segmentation import Segmentation
from cellweave.stack import Region

BORDERS = {"touches_border": (0, 1, 2), "touches_xy_border": (1, 2), "touches_z_border": (0,)}
"""The axes at whose ends an object gets each flag."""
FLAGS = ("no_nucleus", "several_nuclei", "stray_nucleus", *BORDERS)


def parse_flags(flags: str | Iterable[str] | None) -> list[str]:
    """Return the flags in a list, or in a string such as "no_nucleus,touches-border"."""
    typed = flags.split(",") if isinstance(flags, str) else flags or []
    names = [flag.strip().lower().replace("-", "_") for flag in typed]
    for name in names:
        if name not in FLAGS:
            raise InputError(f"--drop has no flag {name!r}. Use any of: {', '.join(FLAGS)}.")
    return names


def drop_flagged(found: Segmentation, flags: Sequence[str]) -> Segmentation:
    """Remove the objects with any of the flags from labels 1..N, and number the rest from 1 again."""
    ids, kept = np.arange(len(found.columns["confidence"])) + 1, found
    for flag in dict.fromkeys(flags):
        flagged = np.broadcast_to(found.columns.get(flag, False), ids.shape)
        if flag in BORDERS:
            axes = [axis for axis in BORDERS[flag] if axis or len(found.objects) > 1]  # a plane has no top
            flagged = on_faces(found, [(axis, end) for axis in axes for end in (0, -1)])
        gone = np.intersect1d(ids[flagged], by_label(kept.columns["confidence"]).index)
        kept = without(kept, gone, f"flagged {flag}")
    return renumbered(kept)


def renumbered(found: Segmentation) -> Segmentation:
    """Number from 1 again what `without` left of labels 1..N."""
    if not isinstance(confidence := found.columns["confidence"], pd.Series):
        return found
    table = np.zeros(int(np.max(confidence.index.to_numpy(), initial=0)) + 1, np.int64)
    table[confidence.index] = np.arange(len(confidence)) + 1
    volumes = {kind: _relabelled(labels, table) for kind, labels in found.volumes.items()}
    return replace(found, **volumes, columns={name: np.asarray(one) for name, one in found.columns.items()})


def by_label(values: np.ndarray | pd.Series) -> pd.Series:
    """Return one of `Segmentation.columns` as a Series."""
    return values if isinstance(values, pd.Series) else pd.Series(values, np.arange(len(values)) + 1)


def without(found: Segmentation, gone: np.ndarray, reason: str) -> Segmentation:
    """Remove the objects with some labels, and count them under a reason."""
    removed = {**found.removed, f"{next(iter(found.volumes))}: {reason}": len(gone)}
    if not len(gone):
        return replace(found, removed=removed)
    volumes: dict[str, Any] = {}
    for kind, labels in found.volumes.items():
        kept = Lazy(labels.shape, labels.dtype, partial(_read_without, labels, gone))
        volumes[kind] = kept if isinstance(labels, Lazy) else kept.filled(tiles(kept.shape))
    columns = {name: by_label(values).drop(gone, errors="ignore") for name, values in found.columns.items()}
    tissue = found.objects
    if found.tissue is not None:
        tissue = Lazy(tissue.shape, np.dtype(np.int64), partial(_read_tissue, tissue, found.tissue))
    return replace(found, **volumes, columns=columns, removed=removed, tissue=tissue)


def _read_tissue(objects: Volume, removed: Volume, region: Region) -> np.ndarray:
    now = objects[region]
    return np.where(now > 0, now, removed[region])


def _read_without(labels: Volume, gone: np.ndarray, region: Region) -> np.ndarray:
    part = labels[region]
    return part * np.isin(part, gone, invert=True)


def on_faces(found: Segmentation, faces: Iterable[tuple[int, int]]) -> np.ndarray:
    """Tell which of the objects 1..N reach any of some faces of the volume, each an axis with 0 or -1."""
    reaches = np.zeros(len(found.columns["confidence"]) + 1, bool)
    for axis, end in faces:
        face: Any = (*[slice(None)] * axis, end)
        reaches[found.objects[face]] = True
    return reaches[1:]


def _relabelled(labels: Volume, table: np.ndarray) -> Any:
    if isinstance(labels, Lazy):
        return Lazy(labels.shape, labels.dtype, partial(_read_relabelled, labels, table.astype(labels.dtype)))
    return relabel(labels, table)


def _read_relabelled(labels: Lazy, table: np.ndarray, region: Region) -> np.ndarray:
    return relabel(labels[region], table).astype(labels.dtype, copy=False)

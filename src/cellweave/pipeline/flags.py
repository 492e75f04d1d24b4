"""`--drop`: removing the objects that have some flags."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.labels.counts import relabel
from cellweave.lazy import Lazy, Volume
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
    if not flags:
        return found
    kept, removed = np.ones(len(found.columns["confidence"]), bool), dict(found.removed)
    for flag in dict.fromkeys(flags):
        flagged = np.asarray(found.columns.get(flag, False))
        if flag in BORDERS:
            axes = [axis for axis in BORDERS[flag] if axis or len(found.objects) > 1]  # a plane has no top
            flagged = on_faces(found, [(axis, end) for axis in axes for end in (0, -1)])
        removed[f"{next(iter(found.volumes))}: flagged {flag}"] = int((kept & flagged).sum())
        kept &= ~flagged
    table = np.append(0, np.cumsum(kept) * kept)
    volumes = {kind: _relabelled(labels, table) for kind, labels in found.volumes.items()}
    columns = {name: values[kept] for name, values in found.columns.items()}
    return replace(found, **volumes, columns=columns, removed=removed)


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

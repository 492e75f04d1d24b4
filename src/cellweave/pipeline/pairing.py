"""From the objects that a method found to cells with their nuclei and flags."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from cellweave.errors import InputError
from cellweave.labels.counts import relabel
from cellweave.labels.pairing import pair_nuclei
from cellweave.objects import Objects
from cellweave.pipeline.build_result import Found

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


def assemble(found: Mapping[str, Objects], drop: Sequence[str] = ()) -> Found:
    """Pair "cells" with "nuclei", if both were found, and remove the objects with a flag in `drop`."""
    volumes = {kind: objects.labels for kind, objects in found.items()}
    removed = {f"{kind}: {reason}": count for kind in found for reason, count in found[kind].removed.items()}
    main = "cells" if "cells" in found else "nuclei"
    confidence, flags, details = found[main].confidence, {}, {}
    if len(found) == 2:
        paired = pair_nuclei(volumes["cells"], volumes["nuclei"])
        volumes = {"cells": paired.cells, "nuclei": paired.nuclei}
        flags = {
            "no_nucleus": paired.nucleus_count == 0,
            "several_nuclei": paired.nucleus_count > 1,
            "stray_nucleus": np.arange(len(paired.nucleus_count)) >= len(confidence),
        }
        # The outline of a stray nucleus is not its cell's, however sure the nucleus is.
        confidence = np.append(confidence, np.zeros(len(paired.strays)))
        details = {"nuclei_trimmed_to_their_cell": paired.trimmed}
    kept = np.arange(len(confidence)) > 0
    for flag in drop:
        flagged = flags.get(flag, np.zeros(len(kept), bool))
        if flag in BORDERS:
            flagged = _on_border(volumes[main], len(kept), BORDERS[flag])
        removed[f"{main}: flagged {flag}"] = int((kept & flagged).sum())
        kept &= np.logical_not(flagged)
    if drop:
        volumes = {kind: relabel(labels, np.cumsum(kept) * kept) for kind, labels in volumes.items()}
    columns = {name: values[kept] for name, values in {"confidence": confidence, **flags}.items()}
    return Found(volumes.get("cells"), volumes.get("nuclei"), columns, removed, details)


def _on_border(labels: np.ndarray, count: int, axes: Sequence[int]) -> np.ndarray:
    flagged = np.zeros(count, bool)
    for axis in axes:
        if axis > 0 or len(labels) > 1:  # a single plane has no border in z
            flagged[labels.take([0, -1], axis)] = True
    return flagged

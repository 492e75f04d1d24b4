"""Boundary images: the rim of each object in each z slice, under its label."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.images import open_labels, read_labels
from cellweave.io.store.results import Writers
from cellweave.labels.interior import interior


def boundary_files(kinds: Iterable[str]) -> Writers:
    """Return writers for a result folder that holds labels of these kinds, "cells" or "nuclei"."""
    return {f"{kind}_boundaries.ome.tif": _write_boundaries for kind in kinds}


def _write_boundaries(path: Path) -> None:
    stack = open_labels(path.with_name(path.name.replace("_boundaries", "")))
    volumes = (read_labels(stack.at(time)) for time in range(stack.n_times))
    rims = np.stack([labels - interior(labels, (1, 2)) for labels in volumes])
    rims = rims if len(rims) > 1 else rims[0]
    write_ome_tiff(path, rims, "TZYX"[-rims.ndim :], stack.voxel_size)

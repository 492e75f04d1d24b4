"""Pairing cells with their nuclei: those that a method found, and those that a user brings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cellweave.labels.dtypes import label_dtype
from cellweave.labels.pairing import Pairing
from cellweave.labels.pairs import add_up_pairs, overlaps
from cellweave.lazy import Lazy, Volume, tiles
from cellweave.objects import Objects
from cellweave.pipeline.flags import FLAGS
from cellweave.pipeline.segmentation import Segmentation

TRIMMED = "nuclei_trimmed_to_their_cell"


def pair_objects(found: Mapping[str, Objects]) -> Segmentation:
    """Pair "cells" with "nuclei", if a method found both.

    TRIMMED is a column until `count_trimmed`, so that a cell which several blocks saw is counted once.
    """
    removed = {f"{kind}: {reason}": count for kind in found for reason, count in found[kind].removed.items()}
    cells, nuclei = (found[kind].labels if kind in found else None for kind in ("cells", "nuclei"))
    columns = {"confidence": found["nuclei" if cells is None else "cells"].confidence[1:]}
    if cells is not None and nuclei is not None:
        pairing = Pairing.of(*overlaps(nuclei, cells))
        cells, nuclei = pairing.apply(cells, nuclei)
        # The outline of a stray nucleus is not its cell's, however sure the nucleus is.
        confidence = np.append(
            columns["confidence"][: pairing.first_stray - 1], np.zeros(len(pairing.strays))
        )
        trimmed = np.bincount(pairing.owners[pairing.is_trimmed] - 1, minlength=len(confidence))
        columns = {
            "confidence": confidence,
            **pairing.flags(np.arange(len(confidence)) + 1),
            TRIMMED: trimmed,
        }
    return Segmentation(cells, nuclei, columns, removed)


def count_trimmed(found: Segmentation) -> Segmentation:
    """Turn the column TRIMMED into its total among the details."""
    columns = dict(found.columns)
    details = {TRIMMED: int(columns.pop(TRIMMED).sum())} if TRIMMED in columns else {}
    return replace(found, columns=columns).with_details(details)


def pair_labels(cells: Volume, nuclei: Volume, known: Mapping[str, pd.Series]) -> Segmentation:
    """Pair cells and nuclei with any ids, a tile at a time. The cells keep theirs, and their `known` columns.

    Nuclei that all have one value are a mask, of which each cell gets its own part.
    """
    parts = np.hstack([overlaps(nuclei[tile], cells[tile]) for tile in tiles(cells.shape)])
    pairs, shared = add_up_pairs(parts[:2].T, parts[2])
    nucleus, cell = pairs.T
    pairing, ids = Pairing.of(nucleus, cell, shared), np.unique(cell[cell > 0])
    if is_mask := len(pairing.nuclei) == 1:
        flags, details = {"no_nucleus": ~np.isin(ids, cell[nucleus > 0])}, {}
        removed = {"nuclear voxels outside every cell": int(shared[cell == 0].sum())}
    else:
        ids = np.append(ids, pairing.strays)
        flags, details, removed = pairing.flags(ids), {TRIMMED: int(pairing.is_trimmed.sum())}, {}
    dtype = np.dtype(label_dtype(int(ids.max(initial=0))))

    def paired(which: int) -> Volume:
        def read(region: tuple[slice, ...]) -> np.ndarray:
            outer, inner = cells[region], nuclei[region]
            both = (outer, outer * (inner > 0)) if is_mask else pairing.apply(outer, inner)
            return both[which].astype(dtype, copy=False)

        labels = Lazy(cells.shape, dtype, read)
        return labels if isinstance(cells, Lazy) else labels[:]

    columns = {name: values for name, values in known.items() if name not in FLAGS}
    columns |= {name: pd.Series(values, ids) for name, values in flags.items()}
    with_strays = cells if is_mask or not len(pairing.strays) else paired(0)
    return Segmentation(with_strays, paired(1), columns, removed, details)

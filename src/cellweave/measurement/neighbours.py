"""Neighbours by the distance of their centres, for objects that need not touch."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from cellweave.errors import InputError
from cellweave.labels.pairs import add_up_pairs

_PROBES, _MOST_NEIGHBOURS, _MOST_PAIRS = 2000, 500, 20_000_000


def typical_distance(centres: np.ndarray, rank: int) -> float:
    """Return the median distance from a centre to its `rank`-th nearest, or to the furthest of fewer."""
    probes = centres[:: len(centres) // _PROBES + 1]
    return float(np.median(KDTree(centres).query(probes, [min(rank + 1, len(centres))])[0]))


def near_pairs(
    table: pd.DataFrame, contacts: pd.DataFrame, centres: np.ndarray, distance: float | None
) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """Return two columns for the objects, the pairs that touch or are within a distance, and that distance.

    By default it is the one at which an object has about six neighbours.
    """
    tree, ids = KDTree(centres), table["label"].to_numpy()
    distance = distance or 1.25 * typical_distance(centres, 4)
    each = tree.query_ball_point(centres[:: len(centres) // 200 + 1], distance, return_length=True).mean()
    if each > _MOST_NEIGHBOURS and each * len(centres) / 2 > _MOST_PAIRS:
        raise InputError(
            f"Within {distance:g} µm each has {each:,.0f} neighbours. Give a shorter --neighbour-distance."
        )
    touching = np.searchsorted(ids, contacts[["label_a", "label_b"]].to_numpy(np.int64))
    both = np.vstack([tree.query_pairs(distance, output_type="ndarray"), touching])
    a, b = add_up_pairs(both, np.ones(len(both)))[0].T
    columns = {
        "neighbours_near": np.bincount(np.append(a, b), minlength=len(ids)),
        "nearest_um": tree.query(centres, [2])[0][:, 0] if len(ids) > 1 else np.nan,
    }
    pairs = {
        "label_a": ids[a],
        "label_b": ids[b],
        "distance_um": np.linalg.norm(centres[a] - centres[b], axis=1),
    }
    return pd.DataFrame(columns, table.index), pd.DataFrame(pairs), distance

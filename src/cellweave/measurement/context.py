"""The columns and tables that depend on more than one object. They are made again after corrections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellweave.lazy import Lazy, Volume, tiles
from cellweave.measurement.intensities import intensity_columns
from cellweave.measurement.neighbours import near_pairs
from cellweave.measurement.tissue import TissueSample, locate
from cellweave.stack import VoxelSize

FURTHER_TABLES = ("neighbours", "organoids", "spots")

_PLACE = ["organoid", "depth_um", "layer", "neighbours_near", "nearest_um"]
_PAIRS = {"label_a": np.int64, "label_b": np.int64, "distance_um": float}


@dataclass(frozen=True)
class Context:
    """What it takes, besides a time point's tables, to place its objects and count their spots."""

    tissue: TissueSample | None
    spots: pd.DataFrame | None
    """Each with its `label`, and `in_nucleus` if there are both cells and nuclei."""
    spacing: np.ndarray | None
    """Without it there is neither of those."""
    channels: Sequence[str]
    spot_channels: Sequence[str]
    neighbour_distance: float | None
    are_nuclei: bool

    def tables(
        self, table: pd.DataFrame, contacts: pd.DataFrame
    ) -> tuple[dict[str, pd.DataFrame], float | None]:
        """Return all tables by name, with the further columns of "cells", and the neighbours' distance."""
        place, sizes, distance = (
            pd.DataFrame(np.nan, table.index, _PLACE),
            np.empty(0),
            self.neighbour_distance,
        )
        pairs = pd.DataFrame(columns=list(_PAIRS)).astype(_PAIRS)
        if self.tissue and self.spacing is not None and len(table):
            place, sizes = locate(self.tissue, table, self.spacing, self.are_nuclei)
            centres = table[["z", "y", "x"]].to_numpy() * self.spacing
            near, pairs, distance = near_pairs(table, contacts, centres, distance)
            place = place.join(near)
        counts = {} if self.spots is None else _spot_counts(table, self.spots, self.spot_channels)
        new = pd.concat([place, pd.DataFrame(counts, table.index)], axis=1)
        table = table.drop(columns=new.columns, errors="ignore")
        at = list(table).index("contact_um2") + 1
        table = pd.concat([table.iloc[:, :at], new, table.iloc[:, at:]], axis=1)
        tables = {"cells": table, "contacts": contacts}
        if self.tissue:
            tables |= {
                "neighbours": pairs,
                "organoids": _organoids(table, sizes, self.channels, list(counts)),
            }
        return tables | ({} if self.spots is None else {"spots": self.spots}), distance


def true_spacing(voxel_size: VoxelSize, is_plane: bool) -> np.ndarray | None:
    """Return a voxel size in which distances can be measured. A single plane needs none along z."""
    z, y, x = voxel_size
    spacing = np.array([x if is_plane else z, y, x], float)
    return spacing if np.isfinite(spacing).all() else None


def assign_spots(spots: pd.DataFrame, labels: Volume, nuclei: Volume | None) -> pd.DataFrame:
    """Add to each spot the label of its voxel, and whether that is in a nucleus."""
    points, spots = spot_voxels(spots), spots.copy()
    if nuclei is not None:
        spots.insert(1, "in_nucleus", _values_at(nuclei, points) > 0)
    spots.insert(1, "label", _values_at(labels, points))
    return spots


def spot_voxels(spots: pd.DataFrame) -> np.ndarray:
    return np.rint(spots[["z", "y", "x"]].to_numpy(float)).astype(int)


def _values_at(volume: Volume, points: np.ndarray) -> np.ndarray:
    if not isinstance(volume, Lazy):
        return volume[*points.T].astype(np.int64)
    parts, values = tiles(volume.shape), np.zeros(len(points), np.int64)
    sides = np.array([span.stop for span in parts[0]])
    homes = np.ravel_multi_index((points // sides).T, -(-np.array(volume.shape) // sides))
    for number, rows in pd.Series(homes).groupby(homes).indices.items():
        values[rows] = volume[parts[number]][*(points[rows] % sides).T]
    return values


def _spot_counts(table: pd.DataFrame, spots: pd.DataFrame, names: Sequence[str]) -> Mapping[str, np.ndarray]:
    counts = {}
    for name in names:
        own = spots[spots["channel"] == name]
        parts = {"spots": own} | (
            {"nucleus_spots": own[own["in_nucleus"].astype(bool)]} if "in_nucleus" in own else {}
        )
        for part, rows in parts.items():
            counts[f"{part}_{name}"] = (
                rows["label"].value_counts().reindex(table["label"], fill_value=0).to_numpy()
            )
    return counts


def _organoids(
    table: pd.DataFrame, sizes: np.ndarray, channels: Sequence[str], counts: list[str]
) -> pd.DataFrame:
    """Positions and intensities are means over the voxels of an organoid's objects."""
    groups, size = table.groupby("organoid"), "area_um2" if "area_um2" in table else "volume_um3"
    kinds = intensity_columns(table, channels)
    means = dict(zip(kinds.get("cell_mean", kinds.get("nucleus_mean", [])), channels, strict=False))
    averaged = table[["z_um", "y_um", "x_um", *means]].mul(table["voxels"], axis=0).groupby(table["organoid"])
    averages = averaged.sum(min_count=1).div(groups["voxels"].sum(), axis=0)
    own = groups[size].sum()
    columns = {
        "objects": groups.size(),
        size: np.maximum(own, sizes),
        f"objects_{size}": own,
        **averages[["z_um", "y_um", "x_um"]],
        "max_depth_um": groups["depth_um"].max(),
        "layers": groups["layer"].max(),
        "touches_border": groups["touches_border"].any(),
        **groups[counts].sum(),
        **{f"mean_{name}": averages[column] for column, name in means.items()},
    }
    return pd.DataFrame(columns).reset_index()

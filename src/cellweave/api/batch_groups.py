"""From the objects of a batch to a mean for each unit, and the comparison of its groups."""

from collections.abc import Mapping, Sequence

import pandas as pd

from cellweave.io.samples.design import Design, renamed_apart
from cellweave.io.store.batches import BatchFolder, TableOf
from cellweave.measurement.calls import Rule
from cellweave.measurement.groups import compare_groups, measurements
from cellweave.report.groups import Comparison

_SAMPLED = 20_000  # objects that are kept for the figures


def compare(
    folder: BatchFolder, table_of: TableOf, times: Mapping[str, int], design: Design, rule: Rule
) -> Comparison:
    """Compare groups by some images, given with their numbers of time points.

    A unit's mean is over all the objects in its images.
    """
    names, sums, counts, samples = list(times), [], [], []
    # By default, each image has its own distance for neighbours.
    unlike = [] if "neighbour_distance" in (folder.settings() or {}) else ["neighbours_near"]
    for name in names:
        objects = measurements(table_of(name, "cells"), rule).drop(columns=unlike, errors="ignore")
        organoids = table_of(name, "organoids").filter(["objects", "volume_um3", "area_um2"])
        parts = [
            objects,
            organoids.astype(float).add_prefix("organoid_"),
            pd.DataFrame({"objects": [len(objects) / times[name]]}),
        ]
        sums.append({column: total for part in parts for column, total in part.sum().items()})
        counts.append({column: count for part in parts for column, count in part.count().items()})
        size = min(len(objects), max(_SAMPLED // len(names), 10))
        samples.append(objects.sample(size, random_state=0).set_axis([design.groups[name]] * size))
    total, count = (
        pd.DataFrame(rows, _units(design, names)).groupby(level=[0, 1], sort=False).sum()
        for rows in (sums, counts)
    )
    means = (total / count).dropna(axis=1, how="all").copy()
    cells = pd.concat(samples).sample(frac=1, random_state=0) if samples else pd.DataFrame()
    # A group that has lost all its images stays in sight.
    lost = [(group, "") for group in design.groups.unique() if group not in means.index.unique(0)]
    means = means.reindex(pd.MultiIndex.from_tuples([*means.index, *lost], names=means.index.names))
    pools_time = max(times.values(), default=1) > 1
    return Comparison(design, compare_groups(means, design.control), means, cells, pools_time)


def means_table(comparison: Comparison, names: Sequence[str]) -> pd.DataFrame:
    """Return a row per unit, with those columns of the sheet that are the same for all images of a unit."""
    design, means = comparison.design, comparison.means
    units = design.images.loc[list(names)].set_axis(_units(design, names)).groupby(level=[0, 1], sort=False)
    about = (
        units.first().loc[:, (units.nunique(dropna=False) <= 1).all()].drop(columns="group", errors="ignore")
    )
    return (
        renamed_apart(about, ["unit", "images", *means]).assign(images=units.size()).join(means).reset_index()
    )


def groups_table(comparison: Comparison, names: Sequence[str], set_apart: Sequence[str]) -> pd.DataFrame:
    """Return the comparison, with the number of each group's images that were used and set apart."""
    design, table = comparison.design, comparison.table.copy()
    for title, images in (("images_set_apart", set_apart), ("images", names)):
        counts = design.groups[list(images)].value_counts()
        table.insert(2, title, counts.reindex(table["group"], fill_value=0).to_numpy())
    return table.assign(unit=design.unit)


def _units(design: Design, names: Sequence[str]) -> pd.MultiIndex:
    parts = [design.groups[list(names)], design.units[list(names)]]
    return pd.MultiIndex.from_arrays(parts, names=["group", "unit"])

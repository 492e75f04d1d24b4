"""Accuracy of `segment`, with defaults, on a list of real images, by kind.

    python benchmarks/real_images.py DATA_FOLDER/suite.csv [--ladder] [--model FILE]

The list has the columns kind, stem, roles, voxel_size and partial. STEM.image.ome.tif lies beside
STEM.labels.ome.tif. --ladder also gives each image's best AP50 over widths half an octave apart.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from scipy.stats import mannwhitneyu

import cellweave
from cellweave.labels.pairs import overlaps
from cellweave.quality.reference import accuracy

LADDER = 2.0 ** np.array([-1, -0.5, 0.5, 1])


def counted(result, truth, partial):
    """Return the labels, less those that lie mostly where partial labels say nothing."""
    labels = np.asarray(result.objects)
    if not partial:
        return labels
    return labels * (2 * np.bincount(labels.ravel(), truth.ravel() > 0) > np.bincount(labels.ravel()))[labels]


def objects(result, labels, truth):
    true, found, shared = overlaps(truth, labels)
    union = np.bincount(true, shared)[true] + np.bincount(found, shared)[found] - shared
    table = result.table[result.table["label"].isin(found)]
    return table[["confidence"]].assign(right=table["label"].isin(found[(true > 0) & (2 * shared > union)]))


def trust(rows):
    right, wrong = rows.confidence[rows.right], rows.confidence[~rows.right]
    enough = min(len(right), len(wrong)) >= 5
    gaps = np.bincount((rows.confidence * 9.999).astype(int), rows.confidence - rows.right)
    auc = mannwhitneyu(right, wrong).statistic / len(right) / len(wrong) if enough else np.nan
    return pd.Series({"AUC": auc, "calibration error": np.abs(gaps).sum() / len(rows)})


def measure(case, folder, asked):
    options = dict(role.split("=") for role in case.roles.split()) | {"model": asked.model}
    options["voxel_size"] = tuple(map(float, case.voxel_size.split())) or None
    image, partial = folder / f"{case.stem}.image.ome.tif", case.partial == "1"
    result = cellweave.segment(image, **options)
    truth = tifffile.imread(folder / f"{case.stem}.labels.ome.tif").reshape(result.objects.shape)
    score = accuracy(truth, labels := counted(result, truth, partial))
    row = {"kind": case.kind, "3D": len(truth) > 1, "AP50": score.ap50, "mAP": score.mean_ap}
    if asked.ladder:
        width = next(value for key, value in result.run["details"][0].items() if key.startswith("width_of"))
        others = (cellweave.segment(image, diameter=width * factor, **options) for factor in LADDER)
        row["best"] = max(score.ap50, *(accuracy(truth, counted(r, truth, partial)).ap50 for r in others))
    return row, objects(result, labels, truth).assign(kind=case.kind)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("listing", type=Path)
    parser.add_argument("--ladder", action="store_true")
    parser.add_argument("--model", default="builtin")
    arguments = parser.parse_args()
    cases = pd.read_csv(arguments.listing, keep_default_na=False, dtype=str).itertuples()
    images, found = zip(*(measure(case, arguments.listing.parent, arguments) for case in cases), strict=True)
    kinds = pd.DataFrame(images).groupby("kind", sort=False).mean()
    kinds = kinds.join(pd.concat(found).groupby("kind")[["confidence", "right"]].apply(trust))
    print(kinds.round(3).to_string(), kinds.groupby("3D").mean().round(3).to_string(), sep="\n")

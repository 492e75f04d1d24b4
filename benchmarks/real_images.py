"""Accuracy on the suite of real images, by kind: of cellweave, of classical pipelines, or of your own model.

    python benchmarks/real_images.py DATA_FOLDER                          cellweave, with defaults
    python benchmarks/real_images.py DATA_FOLDER --classical              the pipelines of classical.py
    python benchmarks/real_images.py DATA_FOLDER --model cellpose:WEIGHTS [--model-python ENVIRONMENT]
    python benchmarks/real_images.py DATA_FOLDER --labels FOLDER          any program's FOLDER/KIND/NAME.tif

DATA_FOLDER holds the sets of datasets.toml; a CSV list of your own images does too (see `datasets.cases`).
The column `seen` says what the built-in model was trained on from the same set.
--ladder also gives each image's best AP50 over widths half an octave apart.
"""

import argparse
from pathlib import Path

import classical
import numpy as np
import pandas as pd
import tifffile
from datasets import cases
from scipy.stats import mannwhitneyu

import cellweave
from cellweave.quality.reference import best_ious

LADDER = 2.0 ** np.array([-1, -0.5, 0.5, 1])


def scores(case, labels):
    score = case.accuracy(labels)
    return {"AP50": score.ap50, "mAP": score.mean_ap}


def by_model(images, ladder=False, **options):
    """Return the figures of one kind's images under `cellweave.segment`."""
    rows, confidence, right = [], [], []
    for case in images:
        given = case.roles | options | {"voxel_size": case.voxel_size}
        result = cellweave.segment(case.image, **given)
        rows.append(scores(case, labels := case.counted(result.objects)))
        confidence += result.table.set_index("label")["confidence"][np.unique(labels[labels > 0])].tolist()
        right += (best_ious(case.truth, labels) > 0.5).tolist()
        if ladder:
            kind = "nuclei" if result.cells is None else "cells"
            widths = LADDER * result.run["details"][0][f"width_of_{kind}_um"]
            others = (cellweave.segment(case.image, diameter=width, **given).objects for width in widths)
            rows[-1]["best width"] = max(case.accuracy(found).ap50 for found in (labels, *others))
    return {**pd.DataFrame(rows).mean(), **trust(np.array(confidence), np.array(right, bool))}


def trust(confidence, is_right):
    right, wrong = confidence[is_right], confidence[~is_right]
    enough = min(len(right), len(wrong)) >= 5
    gaps = np.bincount((confidence * 9.999).astype(int), confidence - is_right)
    auc = mannwhitneyu(right, wrong).statistic / len(right) / len(wrong) if enough else np.nan
    return {"AUC": auc, "calibration error": np.abs(gaps).sum() / max(len(confidence), 1)}


def by_classical(images):
    """Return the figures under the best parameters. Images with other stains get their own."""
    rows = pd.DataFrame(
        {"roles": " ".join(case.roles), "parameters": name, **scores(case, labels)}
        for case in images
        for name, labels in classical.segmentations(case)
    )
    means = rows.groupby(["roles", "parameters"])["AP50"].mean()
    best = rows.set_index(["roles", "parameters"]).loc[means.groupby("roles").idxmax()]
    return {**best.mean(), "parameters": "; ".join(best.index.unique("parameters"))}


def by_files(images, folder):
    paths = [folder / case.kind / case.image.name.replace(".image.ome", "") for case in images]
    return dict(pd.DataFrame(map(scores, images, map(tifffile.imread, paths))).mean())


def by_kind(suite, measure):
    """Return a row for each kind, and the means of the 3D and of the 2D kinds, which all count the same."""
    groups = {}
    for case in suite:
        groups.setdefault(case.kind, []).append(case)
    table = pd.DataFrame(
        [
            {"in": "3D" if len(images[0].truth) > 1 else "2D", "images": len(images), "seen": images[0].seen}
            | measure(images)
            for images in groups.values()
        ],
        list(groups),
    )
    return table, table.select_dtypes(float).groupby(table["in"], sort=False).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--kinds", nargs="+", default=())
    parser.add_argument("--ladder", action="store_true")
    parser.add_argument("--model-python")
    parser.add_argument("--device", default="cpu")
    chosen = parser.add_mutually_exclusive_group()
    chosen.add_argument("--model", default="builtin")
    chosen.add_argument("--classical", action="store_true")
    chosen.add_argument("--labels", type=Path)
    asked = parser.parse_args()

    def measure(images):
        if asked.classical:
            return by_classical(images)
        if asked.labels:
            return by_files(images, asked.labels)
        options = {"model": asked.model, "model_python": asked.model_python, "device": asked.device}
        return by_model(images, asked.ladder, **options)

    for table in by_kind(cases(asked.data, asked.kinds), measure):
        print(table.round(3).to_string(na_rep=""))

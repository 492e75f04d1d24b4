"""Check `quality` and the verdict on real images that they were not fitted on.

    python benchmarks/quality.py DATA_FOLDER [KIND ...]

The data is that of real_images.py. `compare` chooses among five diameters for each 2D image. For the first
fully labelled image of each kind, `quality` also ranks the true labels, spoiled in six ways, and nonsense.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import cases
from scipy.stats import spearmanr

import cellweave
from cellweave.labels.counts import relabel, renumber, sizes
from cellweave.models.builtin.layout import ROLES
from cellweave.models.builtin.model import load_model
from cellweave.models.builtin.segmenting import find
from cellweave.models.surveying import survey_image
from cellweave.pipeline.channels import read_stained, resolve_roles
from cellweave.quality.estimate.score import quality
from cellweave.quality.reference import accuracy
from cellweave.simulate import faults

SCALES = (0.5, 0.7, 1.4, 2)  # the other diameters given, over that which `segment` finds


def spoiled(truth, spacing):
    """Yield the truth, and three amounts of each of six faults."""
    rng, z_step = np.random.default_rng(0), spacing[0] / spacing[2]
    yield truth
    for fault in (faults.merge, faults.split, faults.delete):
        for share in (0.15, 0.4, 0.8):
            yield fault(truth, share, rng)
    # Where cells fill the volume, one can only swell at the cost of another.
    swelling = 1 if np.mean(truth > 0) < 0.9 else 0.5
    for pixels in (1, 2, 4):
        yield faults.shift(truth, (0, pixels // 2, pixels))
        yield faults.shrink(truth, 1, pixels, z_step, rng)
        yield faults.swell(truth, swelling, pixels, z_step, rng)


def nonsense(truth, spacing, width):
    """Yield labels that must not pass for good."""
    voxels = sizes(truth)
    yield faults.cubes(truth.shape, width / np.array(spacing))
    yield faults.voronoi(truth.shape, spacing, len(voxels) - 1, np.random.default_rng(0))
    yield np.ones_like(truth)
    yield relabel(truth, np.arange(len(voxels)) * (voxels >= np.quantile(voxels[1:], 0.9)))


def other_labels(truth, stained, kind):
    survey, spacing = survey_image(stained, kind), stained.spacing
    pairs = [(quality(one, survey).score, accuracy(truth, one).mean_ap) for one in spoiled(truth, spacing)]
    return {
        "Spearman, spoiled": spearmanr(pairs).statistic,
        "quality of the truth": pairs[0][0],
        "of the best nonsense": max(
            quality(one, survey).score for one in nonsense(truth, spacing, survey.width)
        ),
    }


def five_diameters(case, stack, stained, result):
    model, kind = load_model(), result.kind
    width = result.run["details"][0][f"width_of_{kind}_um"]
    made = {"default": result.objects} | {
        f"×{scale}": find(model, stained, {kind: scale * width})[kind].labels for scale in SCALES
    }
    ap50 = {name: case.accuracy(labels).ap50 for name, labels in made.items()}
    winner = cellweave.compare(stack, made, **case.roles).ranking["candidate"][0]
    return {"AP50, default": ap50["default"], "winner": ap50[winner], "best": max(ap50.values())}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("kinds", nargs="*")
    given, runs, rows = parser.parse_args(), [], []
    for case in cases(given.data, given.kinds):
        result = cellweave.segment(case.image, voxel_size=case.voxel_size, **case.roles)
        runs.append(result.run["details"][0] | vars(case.accuracy(result.objects)))
        stack = cellweave.open_image(case.image, voxel_size=case.voxel_size)
        stained = read_stained(stack, resolve_roles(stack, *map(case.roles.get, ROLES)))
        row = five_diameters(case, stack, stained, result) if len(case.truth) == 1 else {}
        if not case.partial and all(earlier["kind"] != case.kind for earlier in rows):
            row |= other_labels(renumber(case.truth)[0], stained, result.kind)
        rows.append({"kind": case.kind} | row)
    kinds, runs = pd.DataFrame(rows).groupby("kind", sort=False).mean(), pd.DataFrame(runs)
    kinds.loc["mean"] = kinds.mean()
    print(kinds.round(3).to_string(na_rep=""))
    print(pd.crosstab(pd.cut(runs.ap50, [0, 0.4, 0.8, 1.01], right=False), runs.verdict))
    print(f"Spearman of quality with mAP: {spearmanr(runs.quality, runs.mean_ap).statistic:.2f}")
    print(f"Mean absolute error: {(runs.quality - runs.mean_ap).abs().mean():.2f}")


if __name__ == "__main__":
    main()

"""Check `quality` against the true accuracy of spoiled labels, on stacks that it was not fitted on.

python benchmarks/quality.py ../shared/data/stacks [--verbose]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import cellweave
from cellweave.io.images import read_labels
from cellweave.labels.counts import relabel, renumber, sizes
from cellweave.labels.depth import typical_width
from cellweave.quality.estimate.score import quality
from cellweave.quality.reference import accuracy
from cellweave.resample import nearest
from cellweave.simulate import faults

STACKS = {
    "embryo-nuclei": ("nucleus", (2.0, 0.8, 0.8)),
    "ovule-nuclei": ("nucleus", (0.2837, 0.1268, 0.1268)),
    "root-membrane": ("membrane", (0.25, 0.1625, 0.1625)),
    "worm-membrane": ("membrane", (0.43, 0.18, 0.18)),
}
SCALES = (0.4, 0.65, 1, 1.5, 2.5)  # the diameter given to `segment`, over the true one


def spoiled(truth, spacing):
    """Yield the truth, and four amounts of each of six faults."""
    rng, z_step = np.random.default_rng(0), spacing[0] / spacing[2]
    yield "truth", truth
    for fault in (faults.merge, faults.split, faults.delete):
        for share in (0.1, 0.25, 0.5, 0.8):
            yield f"{fault.__name__} {share:.0%}", fault(truth, share, rng)
    # Where cells fill the volume, one can only swell at the cost of another.
    swelling = 1 if np.mean(truth > 0) < 0.9 else 0.5
    for pixels in (1, 2, 3, 5):
        yield f"shift {pixels}", faults.shift(truth, (0, pixels // 2, pixels))
        yield f"shrink {pixels}", faults.shrink(truth, 1, pixels, z_step, rng)
        yield f"swell {pixels}", faults.swell(truth, swelling, pixels, z_step, rng)


def nonsense(truth, spacing):
    """Yield labels that must not pass for good."""
    voxels = sizes(truth)
    count, side = len(voxels) - 1, np.cbrt(np.median(voxels[1:]) * np.prod(spacing))
    coarse = faults.voronoi([length // 2 for length in truth.shape], spacing, count, np.random.default_rng(0))
    yield "cubes", faults.cubes(truth.shape, side / np.array(spacing))
    yield "Voronoi", nearest(coarse, truth.shape)
    yield "one cell", np.ones_like(truth)
    yield "no cell", np.zeros_like(truth)
    yield "largest tenth", relabel(truth, np.arange(count + 1) * (voxels >= np.quantile(voxels[1:], 0.9)))


def segmented(image, role, truth, spacing):
    """Yield the built-in model's labels at right and wrong scales."""
    cubic = nearest(truth, [round(len(truth) * spacing[0] / spacing[2]), *truth.shape[1:]])
    diameter = typical_width(cubic) * spacing[2]
    for scale in SCALES:
        result = cellweave.segment(image, voxel_size=spacing, diameter=scale * diameter, **{role: 0})
        yield f"model ×{scale}", result.objects


def check(name, channels, truth, spacing, outputs, verbose):
    rows = {}
    for title, labels in (*spoiled(truth, spacing), *outputs):
        true, scored = accuracy(truth, labels), quality(channels, labels, spacing)
        rows[title] = scored.score, true.mean_ap, true.ap50
        if verbose:
            lost = ", ".join(f"{fault} {amount:.2f}" for fault, amount in scored.lost.items())
            print(
                f"  {title:12} mAP {true.mean_ap:.2f}  AP50 {true.ap50:.2f}  ours {scored.score:.2f}  {lost}"
            )
    scores, mean_ap, ap50 = np.transpose(list(rows.values()))
    real = np.arange(len(rows)) >= len(rows) - len(outputs)
    regrets = [
        ap50[among].max() - ap50[among][scores[among].argmax()]
        for among in (real | True, real)
        if among.any()
    ]
    worst = max(
        (quality(channels, labels, spacing).score, title) for title, labels in nonsense(truth, spacing)
    )
    start = time.perf_counter()
    scaled = quality(
        {role: 37.5 * image for role, image in channels.items()}, truth, tuple(10 * np.array(spacing))
    )
    print(
        f"{name:16} Spearman {spearmanr(scores, mean_ap).statistic:.3f}  truth {scores[0]:.2f}  "
        f"best nonsense {worst[0] / scores[0]:.2f} of it ({worst[1]})  "
        f"rescaled ±{abs(scaled.score - scores[0]):.4f}  "
        f"winner's AP50 short by {np.round(regrets, 3)} (of all, of the model's)  "
        f"{time.perf_counter() - start:.2f} s",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stacks", type=Path)
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    for folder, (role, spacing) in STACKS.items():
        for path in sorted((options.stacks / folder).glob("test_*.image.ome.tif")):
            image = cellweave.open_image(path).read()
            truth = renumber(read_labels(path.with_name(path.name.replace(".image.", ".labels."))))[0]
            outputs = list(segmented(image, role, truth, spacing))
            check(path.name.split(".")[0], {role: image}, truth, spacing, outputs, options.verbose)


if __name__ == "__main__":
    main()

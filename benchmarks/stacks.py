"""Accuracy and time of `segment`, with defaults, on every real test image.

    python benchmarks/stacks.py DATA_FOLDER [--resized] [--diameters] [--adapt] [--through-masks]

DATA_FOLDER holds stacks/ and planes/, with test_*.image.ome.tif beside test_*.labels.ome.tif.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import tifffile
from scipy.stats import mannwhitneyu

import cellweave
from cellweave.labels.pairs import overlaps
from cellweave.models.builtin.model import load_model
from cellweave.models.builtin.segmenting import view_masks
from cellweave.pipeline.channels import read_stained
from cellweave.quality.reference import accuracy
from cellweave.resample import nearest, resample

ROOT_VOXEL = (0.25, 0.1625, 0.1625)  # the file has none
RESIZINGS = {"shrunk": (0.5, 0.5, 0.5), "enlarged": (2, 2, 2), "half the slices": None}


def cases(data):
    """Yield each test image's name, pixels (CZYX), truth and options."""
    for path in [
        *sorted(data.glob("stacks/*/test_*.image.ome.tif")),
        *data.glob("planes/*/test_*.image.ome.tif"),
    ]:
        stack, family = cellweave.open_image(path), path.parent.name
        roles = {"nucleus": 0, "membrane": 1, "cytoplasm": 2}
        if family != "codex":
            roles = {"nucleus" if "nuclei" in family else "membrane": 0}
        image = np.stack([stack.read(channel) for channel in roles.values()])
        truth = tifffile.imread(str(path).replace(".image.", ".labels.")).reshape(stack.shape)
        voxel_size = ROOT_VOXEL if family.startswith("root") else stack.spacing
        yield (
            f"{family}/{path.name.split('.')[0]}",
            image,
            truth,
            {"axes": "CZYX", "voxel_size": voxel_size, **roles},
        )


def resized(image, truth, options, zoom):
    if zoom is None:
        pixels, labels = image[:, ::2], truth[::2]
    else:
        shape = [
            side if side == 1 else round(side * factor)
            for side, factor in zip(truth.shape, zoom, strict=True)
        ]
        pixels, labels = np.stack([resample(channel, shape) for channel in image]), nearest(truth, shape)
    voxel_size = np.multiply(options["voxel_size"], truth.shape) / labels.shape
    return pixels, labels, options | {"voxel_size": tuple(voxel_size)}


def ap50(image, truth, options, **more):
    return accuracy(truth, cellweave.segment(image, **options, **more).objects).ap50


def right_or_wrong(truth, result):
    true, found, shared = overlaps(truth, result.objects)
    union = np.bincount(true, shared)[true] + np.bincount(found, shared)[found] - shared
    return np.isin(result.table["label"], found[(true > 0) & (shared > union / 2)])


def calibration_error(confidence, right):
    """The gap between confidence and the share that is right, averaged over tenths by their cells."""
    return np.abs(np.bincount((confidence * 9.999).astype(int), confidence - right)).sum() / len(right)


def through_masks(image, truth, options, width):
    """AP50 if the model's three views are first cut into 2D masks, and those composed."""
    roles = {role: [options[role]] for role in ("nucleus", "membrane", "cytoplasm") if role in options}
    scene = read_stained(cellweave.open_image(image, axes="CZYX", voxel_size=options["voxel_size"]), roles)
    masks = view_masks(load_model(), scene, "cells" if "membrane" in roles else "nuclei", width)
    return accuracy(truth, cellweave.compose(*masks).cells).ap50


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    for flag in ("--resized", "--diameters", "--adapt", "--through-masks"):
        parser.add_argument(flag, action="store_true")
    asked = parser.parse_args()
    pooled = []
    for name, image, truth, options in cases(asked.data):
        cellweave.segment(image[:, :20, :48, :48], **options)  # loads the compiled kernels
        start = time.perf_counter()
        result = cellweave.segment(image, **options)
        seconds, score = time.perf_counter() - start, accuracy(truth, result.objects)
        width = next(value for key, value in result.run["details"][0].items() if key.startswith("width_of"))
        share = result.run["seconds"]["Finding the scale"] / seconds
        print(
            f"{name:32} AP50 {score.ap50:.3f}  mAP {score.mean_ap:.3f}  "
            f"TP {score.tp} FP {score.fp} FN {score.fn}  "
            f"{seconds:.2f} s ({share:.0%} for the scale, {width:.3g} µm)"
        )
        confidence, right = result.table["confidence"].to_numpy(), right_or_wrong(truth, result)
        if len(truth) > 1:
            pooled.append((confidence, right))
        if right.any() and not right.all():
            auc = mannwhitneyu(confidence[right], confidence[~right]).statistic / right.sum() / (~right).sum()
            fifth = np.argsort(confidence)[: round(len(right) / 5)]
            print(
                f"  confidence: AUC {auc:.2f}, calibration error {calibration_error(confidence, right):.2f}, "
                f"least confident fifth: {(~right[fifth]).mean() / (~right).mean():.1f} x its share"
            )
        if asked.resized:
            print(
                "  "
                + ", ".join(
                    f"{how} {ap50(*resized(image, truth, options, zoom)):.3f}"
                    for how, zoom in RESIZINGS.items()
                )
            )
        if asked.diameters:
            tried = {k: ap50(image, truth, options, diameter=k * width) for k in (0.6, 0.8, 1.25, 1.6)}
            print("  " + ", ".join(f"diameter x {k}: {value:.3f}" for k, value in tried.items()))
        if asked.through_masks:
            print(f"  through 2D masks {through_masks(image, truth, options, width):.3f}")
        if asked.adapt:
            start = time.perf_counter()
            adapted = ap50(image, truth, options, adapt=True)
            print(f"  adapted {adapted:.3f} in {time.perf_counter() - start:.0f} s")
    error = calibration_error(*map(np.concatenate, zip(*pooled, strict=True)))
    print(f"calibration error over all stacks {error:.3f}")


if __name__ == "__main__":
    main()

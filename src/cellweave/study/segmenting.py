"""All seven recipes on one stack, as the rows that a study keeps. This is what a worker does."""

import hashlib
import json
import tracemalloc
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cellweave.errors import InputError
from cellweave.io.samples import Sample
from cellweave.isolation.masks import Mask
from cellweave.isolation.outcome import Isolated
from cellweave.isolation.recipes import RECIPES, Isolator, Search
from cellweave.measurement.table import measure_labels
from cellweave.pipeline.isolate import choose_channels, read_stains
from cellweave.stack import Stack
from cellweave.study.database import CENTROID, SHAPE, pack


@dataclass(frozen=True)
class Segmented:
    """One stack's rows of the tables `stacks`, `results` and `arrays`."""

    stack: dict[str, Any]
    results: list[dict[str, Any]]
    arrays: dict[str, bytes]


def open_sample(sample: Sample) -> tuple[Stack, int, int | None]:
    """Return a sample's stack and its two channels, having checked that a study can use it."""
    options = sample.options
    stack = sample.open()
    if stack.n_times > 1 or stack.shape[0] == 1:
        raise InputError(
            f"{sample.path} is not one 3D stack: it was read as {stack.axes}, {stack.source.shape}. "
            "If that is wrong, say what the axes are with --axes."
        )
    _ = stack.spacing
    return stack, *choose_channels(stack, options.get("channel"), options.get("nucleus"))


def segment(sample: Sample, search: Search) -> Segmented:
    stack, cell, nuclear = open_sample(sample)
    _compile(stack.dtype)
    volume, nucleus = read_stains(stack, cell, nuclear)
    tracemalloc.start()
    try:
        isolator = Isolator(volume, nucleus, search)
        found = {recipe: isolator.run(steps) for recipe, steps in RECIPES.items()}
        peak = tracemalloc.get_traced_memory()[1] + volume.nbytes + getattr(nucleus, "nbytes", 0)
    finally:
        tracemalloc.stop()
    arrays = {"projections": pack([volume.max(axis) for axis in range(3)])}
    for name, recipe in (("T1", "A1"), ("T2", "A2")):
        arrays[name] = pack([np.array(values) for values in found[recipe].threshold.curve.values()])
    results, shapes = [], {}
    for recipe, outcome in found.items():
        digest = _digest(outcome.mask.words, "mask")
        if digest not in shapes:
            shapes[digest] = _measure(outcome.mask, stack.spacing)
            arrays[digest] = pack([outcome.mask.words, np.array(outcome.mask.width)])
        results.append({"recipe": recipe, "mask": digest} | _record(outcome) | shapes[digest])
    row = {
        "image": _digest(volume, "image"),
        **dict(zip(("depth", "height", "width"), stack.shape, strict=True)),
        **{f"voxel_{axis}_um": size for axis, size in zip("zyx", stack.spacing, strict=True)},
        "peak_mb": peak / 1e6,
    }
    return Segmented(row, results, arrays)


@cache
def _compile(dtype: np.dtype) -> None:
    """Load the kernels, so that a worker's first stack is not charged with it."""
    volume = np.random.default_rng(0).integers(0, 9, (8, 24, 24)).astype(dtype)
    volume[2:6, 6:18, 6:18] += 100
    isolator = Isolator(volume)
    for steps in RECIPES.values():
        isolator.run(steps)


def _digest(array: np.ndarray, kind: str) -> str:
    digest = hashlib.sha256(f"{kind} {array.shape}".encode())
    digest.update(array.data)
    return digest.hexdigest()[:32]


def _record(found: Isolated) -> dict[str, Any]:
    return {
        "threshold": found.threshold.value,
        "rule": found.threshold.rule,
        "voxels": found.voxels,
        "counts": json.dumps(found.counts),
        "emptied_by": found.emptied_by or "",
        "doubts": "; ".join(found.doubts),
        "confidence": found.confidence,
        "search_seconds": found.search_seconds,
        "steps_seconds": found.steps_seconds,
    }


def _measure(mask: Mask, spacing: tuple[float, float, float]) -> dict[str, float]:
    if not mask.count():
        return {}
    box = mask.box(1)
    corner = [part.start for part in box]
    row = measure_labels(mask.array(box).view(np.uint8), voxel_size=spacing, corner=corner)[0].iloc[0]
    return {name: float(row[name]) for name in (*SHAPE, *CENTROID)}

"""All seven recipes on one stack, as the rows that a study keeps. This is what a worker does."""

import hashlib
import json
import tracemalloc
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cellweave.api.isolate import choose_channels, read_stains
from cellweave.errors import InputError
from cellweave.io.samples.sample import Sample
from cellweave.isolation.masks import Mask
from cellweave.isolation.outcome import Isolated
from cellweave.isolation.recipes import RECIPES, Isolator, Search
from cellweave.measurement.intensities import unique_names
from cellweave.measurement.table import measure_labels
from cellweave.stack import Stack
from cellweave.study.rows import pack
from cellweave.study.schema import CENTROID, SHAPE

_NUCLEUS_SHAPE = ("volume_um3", "surface_um2", "sphericity", "elongation", "flatness")


@dataclass(frozen=True)
class Segmented:
    """One stack's rows of the tables `stacks`, `results`, `stains` and `arrays`."""

    stack: dict[str, Any]
    results: list[dict[str, Any]]
    stains: dict[str, dict[str, float]]
    """By recipe."""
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
    results, shapes, masks, digests = [], {}, {}, {}
    for recipe, outcome in found.items():
        digest = digests[recipe] = _digest(outcome.mask.words, "mask")
        if digest not in shapes:
            shapes[digest], masks[digest] = _measure(outcome.mask, stack.spacing), outcome.mask
            arrays[digest] = pack([outcome.mask.words, np.array(outcome.mask.width)])
        results.append({"recipe": recipe, "mask": digest} | _record(outcome) | shapes[digest])
    row = {
        "image": _digest(volume, "image"),
        **dict(zip(("depth", "height", "width"), stack.shape, strict=True)),
        **{f"voxel_{axis}_um": size for axis, size in zip("zyx", stack.spacing, strict=True)},
        "peak_mb": peak / 1e6,
    }
    read = {cell: volume} | ({} if nuclear is None or nucleus is None else {nuclear: nucleus})
    stains = _measure_stains(stack, read, masks, found["auto"].nucleus)
    return Segmented(row, results, {recipe: stains[digest] for recipe, digest in digests.items()}, arrays)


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


def _measure_stains(
    stack: Stack, read: dict[int, np.ndarray], masks: dict[str, Mask], nucleus: Mask | None
) -> dict[str, dict[str, float]]:
    """Return each mask's intensities, and the shape of the part of `nucleus` that it holds.

    The names are those of `measure_labels`, which would read every channel again for each mask.
    `read` has the channels that are in memory already.
    """
    rows: dict[str, dict[str, float]] = {digest: {} for digest in masks}
    parts = []
    for digest, mask in masks.items():
        parts.append((rows[digest], "cell", mask))
        if nucleus and (inner := mask & nucleus).count():
            shape = _measure(inner, stack.spacing)
            rows[digest] |= {f"nucleus_{name}": shape[name] for name in _NUCLEUS_SHAPE}
            rows[digest]["nucleus_share"] = inner.count() / mask.count()
            parts += [(rows[digest], "nucleus", inner), (rows[digest], "cytoplasm", mask - inner)]
    boxes = [mask.box() for *_, mask in parts]
    for number, channel in enumerate(unique_names(stack.channels)):
        pixels = read[number] if number in read else stack.read(number)
        for (row, part, mask), box in zip(parts, boxes, strict=True):
            if voxels := mask.count():
                total = float(pixels[box][mask.array(box)].sum(dtype=float))
                row |= {f"{part}_mean_{channel}": total / voxels, f"{part}_total_{channel}": total}
    return rows

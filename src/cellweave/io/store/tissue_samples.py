"""`tissue.npz`: the coarse samples of a result's labels, from which places are found again after edits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cellweave.labels.counts import box_slices
from cellweave.measurement.tissue import TissueSample

FILE = "tissue.npz"


def write_samples(path: Path, samples: Sequence[TissueSample]) -> None:
    arrays: dict[str, Any] = {f"labels{time}": sample.labels for time, sample in enumerate(samples)}
    boxes = [[span.start for span in one.box] + [span.stop for span in one.box] for one in samples]
    np.savez_compressed(path, steps=[sample.steps for sample in samples], boxes=boxes, **arrays)


def read_samples(path: Path) -> list[TissueSample]:
    with np.load(path) as arrays:
        return [
            TissueSample(arrays[f"labels{time}"], steps.tolist(), box_slices(box))
            for time, (steps, box) in enumerate(zip(arrays["steps"], arrays["boxes"], strict=True))
        ]

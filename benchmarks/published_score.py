"""Time the published score against CellSegmentationEvaluator, and check that the 14 metrics agree.

pip install CellSegmentationEvaluator==1.5.19 scikit-learn==1.7.2 matplotlib
python benchmarks/published_score.py
"""

import contextlib
import io
import json
import time
from importlib import resources

import numpy as np
from CellSegmentationEvaluator.CSE3D import CSE3D
from numpy.testing import assert_allclose

from cellweave.labels.counts import renumber
from cellweave.labels.interior import interior
from cellweave.quality.published.metrics import Evaluator
from cellweave.quality.published.score import published_models
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

VOXEL_VOLUME, AREAS = 2.0, (5000, 1000)


def tissue():
    """Return 8 channels of 40 x 256 x 256 voxels, with paired cells and nuclei."""
    rng = np.random.default_rng(0)
    specimen = simulate((80, 256, 256), Tissue(diameter=14, outline="patches"), Stains(), Microscope(), 0)
    nuclei = interior(specimen.cells, range(3)) * (specimen.nuclei > 0)
    cells = specimen.cells * np.isin(specimen.cells, nuclei)
    kind = rng.integers(5, size=cells.max() + 1)[cells]
    markers = [specimen.image[2] * np.where(kind == number, 1, 0.15) for number in range(5)]
    image = rng.poisson(5 + 200 * np.clip([*specimen.image, *markers], 0, None)).astype(np.uint16)
    return image, renumber(cells)[0], renumber(nuclei)[0]


def main():
    image, cells, nuclei = tissue()
    times = []
    for _ in range(3):  # the first call loads the kernels
        start = time.perf_counter()
        ours = published_models()["tissue"].score(
            Evaluator(image, VOXEL_VOLUME, areas=AREAS).metrics(cells, nuclei)
        )
        times.append(time.perf_counter() - start)
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        masks = np.stack([cells, nuclei, cells - nuclei]).astype(np.int32)
        theirs = CSE3D(image, masks, "3Dv1.6", voxel_size=VOXEL_VOLUME, areasizes=AREAS)
    seconds = time.perf_counter() - start
    keys = json.loads(
        resources.files("cellweave.quality.published").joinpath("published-models.json").read_bytes()
    )
    expected = [theirs[group][key] for group, key in keys["upstream_keys"].values()]
    assert_allclose(list(ours.metrics.values()), expected, rtol=1e-9)
    print(
        f"{ours.cells:,} cells; the metrics agree; scores {ours.score:.4f} and {theirs['QualityScore']:.4f}"
    )
    print(f"cellweave                  {min(times):6.2f} s  (first call {times[0]:.2f} s)")
    print(f"CellSegmentationEvaluator  {seconds:6.2f} s: {seconds / min(times):.0f} times as long")


if __name__ == "__main__":
    main()

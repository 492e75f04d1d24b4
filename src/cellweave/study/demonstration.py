"""`demo --study`: a small simulated study, from its stacks to its report."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.samples.sample import file_name
from cellweave.io.store.output import record_checksums, whole_folder
from cellweave.io.store.results import Folder
from cellweave.io.store.tables import write_table
from cellweave.progress import step
from cellweave.simulate.fields import smooth_noise
from cellweave.simulate.single_cell import FAULTS, KINDS, VOXEL_SIZE, single_cell
from cellweave.study.evaluation import evaluate
from cellweave.study.judgements import VIEWS
from cellweave.study.reporting import report
from cellweave.study.running import run
from cellweave.study.statistics import choose_sample, dice

_FAULTS = [(), (), (), (), *((fault,) for fault in FAULTS)]
_NOTICE = "This study is simulated. Its outlines and verdicts come from the known shapes, not from people."
_MARKER, _RECORD = "SIMULATED.txt", ".demo.json"


def demo(out: Folder = "cellweave-demo", *, overwrite: bool = False) -> Path:
    """Simulate 30 cells in three groups, and take them through a whole study. Returns the report's path.

    Examples
    --------
    >>> report = cellweave.study.demo("demo")  # doctest: +SKIP
    """
    out, rng, truths = Path(out), np.random.default_rng(0), {}
    with whole_folder(out, _RECORD, overwrite) as folder, step("Simulating cells") as advance:
        (folder / _MARKER).write_text(_NOTICE + "\n")
        for kind in KINDS:
            (folder / "stacks" / kind).mkdir(parents=True)
            for number, faults in enumerate(_FAULTS, 1):
                cell, name = single_cell(kind, faults, rng), f"{kind}/cell{number:02}"
                path, pixels = folder / "stacks" / f"{name}.ome.tif", np.stack([cell.actin, cell.nucleus])
                write_ome_tiff(path, pixels, "CZYX", VOXEL_SIZE, ["actin", "DAPI"])
                truths[name] = cell.truth
                advance(len(truths) / (len(KINDS) * len(_FAULTS)))
    study = run(out / "stacks", out=out / "study", channel="actin", nucleus="DAPI", workers=1)
    study.set("notices", [_NOTICE])
    for rater in ("simulated-1", "simulated-2"):
        (out / "outlines" / rater).mkdir(parents=True)
        for name in choose_sample(study.results(), 2)["stack"]:
            for axis, view in enumerate(VIEWS):
                path = out / "outlines" / rater / f"{file_name(name)}_{view}.tif"
                write_ome_tiff(path, _draw(truths[name].max(axis), rng), "YX", (None, None, None))
    best = evaluate(study, outlines=out / "outlines").best
    rows = [
        (name, recipe, _simulated_verdict(study.mask(name, recipe).array(), truth))
        for name, truth in truths.items()
        for recipe in best
    ]
    write_table(out / "verdicts.csv", pd.DataFrame(rows, columns=["stack", "recipe", "verdict"]))
    evaluate(study, verdicts=out / "verdicts.csv")
    page = report(study)
    record_checksums(out, _RECORD)
    return page


def _draw(silhouette: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a silhouette with the wobble of a drawn outline."""
    wobble = [0.5 * smooth_noise((1, *silhouette.shape), 4, rng)[0] for _ in range(2)]
    places = np.indices(silhouette.shape) + wobble
    return ndimage.map_coordinates(silhouette.astype(np.uint8) * 255, places, order=0, mode="nearest")


def _simulated_verdict(mask: np.ndarray, truth: np.ndarray) -> str:
    if truth[:, [0, -1]].any() or truth[..., [0, -1]].any():
        return "rejected"
    overlap = dice(mask, truth)
    return "usable" if overlap >= 0.75 else "inaccurate" if overlap >= 0.1 else "missed"

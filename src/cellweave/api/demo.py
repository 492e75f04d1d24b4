"""`cellweave.demo`: segment a simulated tissue, whose cells are known."""

import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cellweave.api.segment import segment
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.store.results import Folder, check_output, write_result
from cellweave.progress import step
from cellweave.quality.reference import Accuracy, accuracy
from cellweave.result import Attachments, Result
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

_PIXEL = 0.4  # µm
_IMAGE = "tissue.ome.tif"
_STAINS = Stains(spread=0.4, broken=0.6, flat_walls=0.6, inner_glow=0.12, vesicles=0.6)
_MICROSCOPE = Microscope(z_step=2.5, axial_blur=2.4, haze=0.5, fading=3, photons=25)


def demo(out: Folder = "cellweave-demo", *, overwrite: bool = False) -> tuple[Result, dict[str, Accuracy]]:
    """Simulate a two-channel stack of an embryo, and segment it as any other image.

    `out` gets the result, the image and the true labels. Returns the result, and its accuracy for "cells"
    and "nuclei".

    Examples
    --------
    >>> result, accuracy = cellweave.demo("demo")  # doctest: +SKIP
    """
    check_output(out, overwrite=overwrite)
    with step("Simulating a tissue"):
        specimen = simulate(
            (128, 176, 176), Tissue(diameter=25, outline="ball"), _STAINS, _MICROSCOPE, seed=2
        )
    image = (specimen.image[:2] * 1000 + 100).clip(0, None).astype(np.uint16)
    z, y, x = (side * _PIXEL for side in specimen.spacing)
    truth = {"cells": specimen.cells, "nuclei": specimen.nuclei}
    # A result never shares a folder with its input, so both are made elsewhere and then saved together.
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_ome_tiff(scratch / _IMAGE, image, "CZYX", (z, y, x), ["nucleus", "membrane"])
        for kind, labels in truth.items():
            write_ome_tiff(scratch / f"true-{kind}.ome.tif", labels.astype(np.uint16), "ZYX", (z, y, x))
        result = segment(scratch / _IMAGE, nucleus="nucleus", membrane="membrane", out=scratch / "result")
        was, now = result.run["input"]["path"], str(Path(out, _IMAGE).resolve())
        record = result.run["input"] | {"path": now, "relative_path": _IMAGE}
        result = replace(result, run=result.run | {"input": record}, folder=Path(out), attached=Attachments())
        report = (scratch / "result" / "report.html").read_bytes().replace(was.encode(), _IMAGE.encode())
        files = {path.name: partial(shutil.copyfile, path) for path in scratch.glob("*.tif")}
        write_result(
            result,
            out,
            overwrite=overwrite,
            files={**files, "report.html": lambda path: path.write_bytes(report)},
        )
    return result, {kind: accuracy(truth[kind], labels) for kind, labels in result.loaded().items()}

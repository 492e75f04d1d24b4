"""What `segment` adds to Cellpose's own time on the same planes. Run it where Cellpose 3 is installed.

The weights are random, which costs as much as trained ones in the network and less in following the flows.
They find nothing, so the true masks take the place of theirs, to give the later steps their usual work.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from cellpose.models import CellposeModel

import cellweave
from cellweave.models.adapters.catalogue import load_adapter
from cellweave.models.adapters.slicing import VIEWS
from cellweave.resample import nearest
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

torch.set_num_threads(1)
specimen = simulate((48, 128, 128), Tissue(diameter=26), Stains(), Microscope(), seed=7)
evaluate, seconds = CellposeModel.eval, {"cellpose": 0.0}


def timed(*arguments, **options):
    start = time.process_time()
    found = evaluate(*arguments, **options)
    seconds["cellpose"] += time.process_time() - start
    return found


def true_masks(planes):
    truth = np.moveaxis(cells, VIEWS.index(planes.view), 0)[planes.indices]
    return {"cells": nearest(truth, planes.channels["membrane"].shape)}


def segment(run, out):
    start = time.process_time()
    options = {"membrane": 0, "voxel_size": specimen.spacing, "workers": 1}
    result = cellweave.segment(specimen.image[1], model=replace(model, run=run), out=out, **options)
    return result, time.process_time() - start


CellposeModel.eval, cells = timed, specimen.cells
with tempfile.TemporaryDirectory() as folder:
    CellposeModel(pretrained_model=False).net.save_model(weights := str(Path(folder, "weights")))
    model = load_adapter(f"cellpose:{weights}", "cpu", {}, print)
    segment(true_masks, Path(folder, "first"))  # loads the compiled kernels
    result, whole = segment(lambda planes: model.run(planes) | true_masks(planes), Path(folder, "second"))
theirs = seconds["cellpose"]
print(f"{result.summary()} in {cells.shape}. Processor time: Cellpose {theirs:.1f} s, ", end="")
print(f"all the rest {whole - theirs:.2f} s ({whole / theirs - 1:.1%})")

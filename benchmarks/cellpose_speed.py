"""The whole of `cellweave segment` beside the network passes alone of Cellpose 3's do_3D.

    python benchmarks/cellpose_speed.py PYTHON

PYTHON is the interpreter of an environment with cellpose 3. Its weights are random, which costs the same as
trained ones but finds no cells, so its time leaves out following the flows, and no accuracy is compared.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.quality.reference import accuracy
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

DIAMETER = 30  # Cellpose's own size, in cubic voxels, so that it has nothing to enlarge
CELLPOSE = """
import sys, time, numpy, tifffile
from cellpose.models import CellposeModel
model = CellposeModel(pretrained_model=False)
model.net_ortho = None  # which only loading weights would set
image = numpy.moveaxis(tifffile.imread(sys.argv[1]), 0, -1).astype("float32")
start = time.perf_counter()
model._run_net(image / image.max(), rescale=1.0, do_3D=True)
print(time.perf_counter() - start)
"""

specimen = simulate((64, 512, 512), Tissue(diameter=DIAMETER), Stains(), Microscope(z_step=1), seed=7)
with tempfile.TemporaryDirectory() as name:
    path = Path(name, "stack.ome.tif")
    write_ome_tiff(
        path, (specimen.image[:2] * 1000 + 100).clip(0, None).astype(np.uint16), "CZYX", (0.4,) * 3
    )
    for run in range(2):  # the first loads the compiled kernels
        start = time.perf_counter()
        result = cellweave.segment(path, nucleus=0, membrane=1, out=Path(name, f"python{run}"))
        ours = time.perf_counter() - start
    start = time.perf_counter()
    command = ["segment", path, "--nucleus", "0", "--membrane", "1", "--out", Path(name, "command")]
    subprocess.run([sys.executable, "-m", "cellweave", *command], check=True, capture_output=True)
    whole = time.perf_counter() - start
    print(f"cellweave: {ours:.2f} s in Python, {whole:.2f} s as a command; steps {result.run['seconds']}")
    print(f"AP50 {accuracy(specimen.cells, result.cells).ap50:.3f}", flush=True)
    output = subprocess.run([sys.argv[1], "-c", CELLPOSE, path], check=True, capture_output=True).stdout
theirs = float(output.split()[-1])
print(
    f"Cellpose's network: {theirs:.0f} s, which is {theirs / ours:.0f} and {theirs / whole:.0f} times as long"
)

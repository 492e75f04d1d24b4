"""`demo --experiment`: simulated organoids in two conditions, for the tutorial."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.store.output import whole_folder
from cellweave.io.store.tables import write_table
from cellweave.progress import step
from cellweave.simulate.optics import Microscope, photograph
from cellweave.simulate.specimen import Specimen, simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

_SIDE, _PIXEL = 92, 0.8  # voxels, µm
_TISSUE = Tissue(diameter=14, outline="ball", stretch=0, dividing=0, extent=0.9)
_MICROSCOPE = Microscope(fading=1.2)
_DIVIDING = {"control": (0.6, 0.15), "drug": (0.2, 0.15)}  # the share at the surface, and inside
_REPLICATES = (0.85, 1.0, 1.15)  # how much each changes those shares


def write_experiment(out: Path, overwrite: bool) -> Path:
    """Write an organoid for each condition and replicate, and return their sheet, with true shares."""
    rng, rows = np.random.default_rng(0), []
    wells = list(itertools.product(_DIVIDING, enumerate(_REPLICATES, 1)))
    with whole_folder(out, ".demo.json", overwrite) as folder, step("Simulating organoids") as advance:
        for seed, (group, (replicate, factor)) in enumerate(wells):
            specimen = simulate((_SIDE,) * 3, _TISSUE, Stains(), _MICROSCOPE, seed)
            marker, share = _marker(specimen, np.multiply(_DIVIDING[group], factor), rng)
            image = (np.stack([*specimen.image[:2], marker]) * 1000 + 100).clip(0).astype(np.uint16)
            file, (z, y, x) = f"{group}/organoid{replicate}.ome.tif", np.multiply(specimen.spacing, _PIXEL)
            (folder / group).mkdir(exist_ok=True)
            write_ome_tiff(folder / file, image, "CZYX", (z, y, x), ["DAPI", "Ecad", "Ki67"])
            rows.append({"file": file, "group": group, "replicate": replicate, "true_share": round(share, 3)})
            advance(len(rows) / len(wells))
        write_table(folder / "samples.csv", pd.DataFrame(rows))
    return out / "samples.csv"


def _marker(specimen: Specimen, shares: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Stain the nuclei of some cells. Return the channel, and the share of cells that are positive."""
    cells = specimen.fine_cells
    labels = np.unique(cells[cells > 0])
    at_surface = np.isin(labels, cells[ndimage.binary_dilation(cells == 0)])
    positive = rng.random(len(labels)) < np.where(at_surface, *shares)
    levels = np.zeros(cells.max() + 1, np.float32)
    levels[labels] = np.where(positive, 0.8, 0.1) * rng.lognormal(0, 0.25, len(labels))
    return photograph(levels[specimen.fine_nuclei], _MICROSCOPE, rng), float(positive.mean())

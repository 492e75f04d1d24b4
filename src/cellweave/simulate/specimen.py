"""A whole simulated specimen: known cells, and the stack that a microscope takes of them."""

from dataclasses import dataclass, replace

import numpy as np

from cellweave.resample import nearest
from cellweave.simulate.fields import log_uniform
from cellweave.simulate.nuclei import grow_nuclei
from cellweave.simulate.optics import Microscope, photograph
from cellweave.simulate.stains import Stains, stain_cells, stain_nuclei
from cellweave.simulate.tissue import Tissue, grow_cells


@dataclass(frozen=True)
class Specimen:
    """An image with its truth."""

    image: np.ndarray  # CZYX: nucleus, membrane, cytoplasm
    fine_cells: np.ndarray  # on the tissue's grid of cubic voxels
    fine_nuclei: np.ndarray
    tissue: Tissue
    stains: Stains
    microscope: Microscope

    @property
    def cells(self) -> np.ndarray:
        return nearest(self.fine_cells, self.image.shape[1:])

    @property
    def nuclei(self) -> np.ndarray:
        return nearest(self.fine_nuclei, self.image.shape[1:])

    @property
    def spacing(self) -> tuple[float, float, float]:
        """The image's voxel size, in voxels of the tissue."""
        z, y, x = np.divide(self.fine_cells.shape, self.image.shape[1:]).tolist()
        return z, y, x


def simulate(
    shape: tuple[int, ...], tissue: Tissue, stains: Stains, microscope: Microscope, seed: int
) -> Specimen:
    """Grow a tissue of `shape` cubic voxels, stain it and image it."""
    rng = np.random.default_rng(seed)
    cells = grow_cells(shape, tissue, rng)
    nuclei, dividing = grow_nuclei(cells, tissue, rng)
    dyes = (
        stain_nuclei(cells, nuclei, dividing, tissue.diameter * tissue.nucleus_size, stains, rng),
        *stain_cells(cells, nuclei, tissue.diameter, stains, rng),
    )
    # Channels share the optics but not the exposure.
    exposures = [replace(microscope, photons=microscope.photons * log_uniform(0.6, 1.6, rng)) for _ in dyes]
    image = np.stack([photograph(dye, exposure, rng) for dye, exposure in zip(dyes, exposures, strict=True)])
    return Specimen(image, cells, nuclei, tissue, stains, microscope)

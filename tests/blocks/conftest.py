import numpy as np
import pytest

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    specimen = simulate((32, 120, 180), Tissue(diameter=20), Stains(), Microscope(), seed=0)
    path = tmp_path_factory.mktemp("image") / "image.ome.tif"
    write_ome_tiff(path, (specimen.image[:2] * 1000 + 100).clip(0).astype(np.uint16), "CZYX", (1.0, 0.5, 0.5))
    return path


@pytest.fixture(scope="session")
def blockwise(image, tmp_path_factory):
    out = tmp_path_factory.mktemp("blocks") / "out"
    return cellweave.segment(
        image, nucleus=0, membrane=1, block=(16, 60, 60), memory="2GB", out=out, workers=1
    )

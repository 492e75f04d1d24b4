from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from typer.testing import CliRunner

from cellweave.cli import app

# Seeded and quick. No deadline, because a kernel's first call compiles it.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture
def cli():
    """Run the command line; the result has exit_code, stdout and stderr."""
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared is not here")
    return folder


@pytest.fixture(scope="session")
def mosaic():
    """Twelve cells that fill all but a corner of the volume, with nuclei and two noisy channels."""
    rng = np.random.default_rng(0)
    voxel_size = (1.0, 0.5, 0.25)
    points = np.moveaxis(np.indices((12, 40, 56)), 0, -1) * voxel_size
    seeds = np.reshape(np.meshgrid([3, 9], [3, 10, 17], [4, 10]), (3, -1)).T + rng.uniform(-1, 1, (12, 3))
    distances = np.linalg.norm(points[..., None, :] - seeds, axis=-1)
    cells = (distances.argmin(axis=-1) + 1).astype(np.uint16)
    cells[:, :3, :6] = 0
    nuclei = cells * (distances.min(axis=-1) < 1.8)
    image = rng.poisson([20 + 200 * (nuclei > 0), 30 + 5000.0 * cells]).astype(np.uint16)
    return SimpleNamespace(cells=cells, nuclei=nuclei, image=image, voxel_size=voxel_size)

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


@pytest.fixture(scope="session")
def phantom():
    """Twelve known cells in 24 x 96 x 96 voxels, none on the first, middle or last slice, and an oracle."""
    rng = np.random.default_rng(1)
    voxel_size = (1.0, 0.5, 0.5)
    points = np.moveaxis(np.indices((24, 96, 96)), 0, -1) * voxel_size
    seeds = np.reshape(np.meshgrid([6, 18], [14, 24, 34], [18, 29]), (3, -1)).T + rng.uniform(
        -0.4, 0.4, (12, 3)
    )
    distances = np.linalg.norm((points[..., None, :] - seeds) / (4.5, 7, 7), axis=-1)
    cells = ((distances.argmin(axis=-1) + 1) * (distances.min(axis=-1) < 1)).astype(np.uint16)
    nuclei = cells * (distances.min(axis=-1) < 0.55)
    walls = (np.diff(cells, axis=1, prepend=0) != 0) | (np.diff(cells, axis=2, prepend=0) != 0)
    image = rng.poisson([20 + 300 * (nuclei > 0), 20 + 60 * (cells > 0) + 300 * walls]).astype(np.uint16)

    def oracle(plane, kind, view, index):
        truth = (cells if kind == "cells" else nuclei).take(index, ("xy", "xz", "yz").index(view))
        truth = truth.repeat(len(plane) // len(truth), 0)
        return np.append(0, np.random.default_rng(index).permutation(12) + 1)[truth]

    return SimpleNamespace(cells=cells, nuclei=nuclei, image=image, voxel_size=voxel_size, oracle=oracle)

from pathlib import Path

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

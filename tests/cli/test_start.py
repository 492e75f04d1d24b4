import subprocess
import sys

import cellweave


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cellweave", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "info" in run.stdout
    assert "numpy" not in run.stderr


def test_every_public_name_resolves():
    assert all(
        getattr(cellweave, name).__name__.endswith(name)
        for name in cellweave.__all__
        if name != "__version__"
    )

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


def test_compiling_is_announced_once_and_loading_is_not(tmp_path):
    (tmp_path / "run.py").write_text(
        "import numba\n"
        "from cellweave.progress import show_progress, step\n"
        "kernel = numba.njit(lambda x: x + 1, cache=True)\n"
        "for value in (1, 1.5):\n"
        "    with show_progress(), step('Adding'):\n"
        "        kernel(value)\n"
    )
    options = {"capture_output": True, "text": True, "check": True}
    runs = [subprocess.run([sys.executable, tmp_path / "run.py"], **options) for _ in range(2)]
    assert [run.stderr.count("Compiling") for run in runs] == [1, 0]

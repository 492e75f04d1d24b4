"""cellweave as users install it: outside the checkout, read-only, and run by someone who is not root.

`make check-install` runs this, on Linux or macOS.
The wheel is built from the working tree, but the git URL gives the last commit.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
REAL_STACK = ROOT.parent / "shared/data/stacks/worm-membrane/test_t084.image.ome.tif"
UV, PYTHON = find_uv_bin(), Path(sys.executable).resolve()
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
# These lean most on other libraries.
TESTS = [
    "tests/io",
    "tests/api/test_export.py",
    "tests/parallel/test_pool.py",
    "tests/review_app/test_requests.py",
    "tests/test_docs.py",
]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1800, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder():
    """Unlike pytest's own, this one can be entered by another user."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def built(folder):
    """The sdist, and the wheel that is built from it."""
    run(UV, "build", "--python", PYTHON, "--out-dir", folder, ROOT)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


def add_dependencies(root, *options):
    resolution = "lowest-direct" if root.parent.name == "wheel-oldest" else "highest"
    install = [UV, "pip", "install", "--python", root, "--compile-bytecode", "--resolution", resolution]
    run(*install, "-r", ROOT / "pyproject.toml", *options)


def set_mode(root, mode):
    for path in filter(Path.is_dir, root.rglob("*")):
        path.chmod(mode)


@pytest.fixture(scope="module", params=["wheel-oldest", "git-newest"])
def installed(request, folder, built):
    """The bin folder of an environment without extras, which cannot be written to."""
    root = folder / request.param / "mes données"
    if request.param == "wheel-oldest":
        run(UV, "venv", "--python", PYTHON, root)
        add_dependencies(root)
        run(UV, "pip", "install", "--python", root, "--no-deps", built[1])
    else:
        run(PYTHON, "-m", "venv", root)
        run(root / "bin/python", "-m", "pip", "install", f"git+{ROOT.as_uri()}")
    set_mode(root, 0o555)
    return root / "bin"


@pytest.fixture(scope="module")
def user(installed):
    """The options of `subprocess` for a user with an empty home folder."""
    home = installed.parents[1] / "home"
    home.mkdir()
    home.chmod(0o777)
    return {"cwd": home, "env": {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8"}, **NOBODY}


def test_the_archives_hold_the_package_and_nothing_else(built):
    files = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines()
    files = {name for name in files if (ROOT / name).exists()}
    with tarfile.open(built[0]) as sdist, zipfile.ZipFile(built[1]) as wheel:
        assert {name.partition("/")[2] for name in sdist.getnames()} == files | {"PKG-INFO"}
        package = {f"src/{name}" for name in wheel.namelist() if ".dist-info/" not in name}
    assert package == {name for name in files if name.startswith("src/")}


def test_the_demo_compiles_once_and_opens_in_review(installed, user):
    command, logging = installed / "cellweave", user | {"env": user["env"] | {"NUMBA_DEBUG_CACHE": "1"}}
    first, second = (run(command, "demo", "--overwrite", **logging) for _ in range(2))
    assert "data saved" in first
    assert "data saved" not in second
    assert float(re.search(r"Cells: AP50 (\S+),", second)[1]) > 0.8

    review = [command, "review", "cellweave-demo", "--no-browser"]
    with subprocess.Popen(review, stdout=subprocess.PIPE, text=True, **user) as server:
        try:
            address = server.stdout.readline().split()[-1]
            for path in ("", "static/result/main.js", "plotly.js", "api/state"):
                httpx.get(address + path, trust_env=False, timeout=60).raise_for_status()
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


@pytest.mark.skipif(not REAL_STACK.exists(), reason="the reference data in ../shared is not here")
def test_a_real_stack(installed, user):
    image = shutil.copy(REAL_STACK, user["cwd"])
    said = run(installed / "cellweave", "segment", image, "--membrane", "0", "--out", "worm", **user)
    assert int(re.search(r"Found (\d+) cells", said)[1]) == pytest.approx(95, rel=0.15)


def test_without_a_home_folder(installed, user):
    homeless = user | {"env": user["env"] | {"HOME": "/nonexistent"}}
    code = "from cellweave.labels.pairs import *; print(*overlaps(np.ones(3, int), np.ones(3, int)))"
    assert run(installed / "python", "-c", code, **homeless) == "[1] [1] [3]\n"


def test_a_part_of_the_tests(installed, user):
    set_mode(installed.parent, 0o755)
    add_dependencies(installed.parent, "--extra", "test")
    options = ["-p", "no:cacheprovider", "--tb=short"]
    compiled = {"NUMBA_CACHE_DIR": str(user["cwd"] / ".cache/numba")}
    run(installed / "pytest", *options, *TESTS, cwd=ROOT, env=os.environ | compiled)

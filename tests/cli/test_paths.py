"""Paths and patterns, where no shell expands them."""

import sys
from types import SimpleNamespace

import pytest
import tifffile

import cellweave
from cellweave.cli import app


@pytest.fixture
def planes(mosaic, tmp_path, monkeypatch):
    (tmp_path / "masks").mkdir()
    monkeypatch.chdir(tmp_path)
    for z, plane in enumerate(mosaic.cells):
        tifffile.imwrite(f"masks/xy_{z}.tif", plane)


def test_on_windows_an_option_gets_its_pattern_whole(planes, mosaic, monkeypatch):
    import typer.core

    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(typer.core.os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    arguments = [
        "cellweave",
        "compose",
        "--xy",
        "masks/xy_*.tif",
        "--voxel-size",
        "1,0.5,0.25",
        "--out",
        "out",
    ]
    monkeypatch.setattr(sys, "argv", arguments)
    app(standalone_mode=False)
    assert cellweave.read_result("out").cells.shape == mosaic.cells.shape


def test_a_list_of_files_takes_patterns_and_any_path_a_tilde(cli, planes, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    options = "--voxel-size", "1,1,1", "--nucleus", 0, "--out", "~/ranked"
    run = cli("compare", "masks/xy_0.tif", "~/masks/xy_1?.tif", *options)
    assert run.exit_code == 0, run.output
    assert "xy_10.tif" in run.stdout
    assert "xy_11.tif" in run.stdout
    assert (tmp_path / "ranked").is_dir()

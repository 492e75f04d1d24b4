"""A run in blocks keeps to its memory, shows its progress, and goes on after it was stopped."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
import tifffile
from distributed import Client
from filelock import FileLock
from numpy.testing import assert_array_equal

import cellweave
from cellweave import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.simulate.faults import voronoi

SIZE = (1.0, 0.5, 0.5)
ARGUMENTS = ["--nucleus", "0", "--membrane", "1", "--block", "16,60,60", "--memory", "2GB"]
MASKS = voronoi((16, 40, 40), (1, 1, 1), 20, np.random.default_rng(0))


def start(*arguments, **options):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, **options)


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def finished_blocks(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob(".out.unfinished/*/*/found-*.npz")}


def test_a_stack_of_64_by_1024_by_1024_stays_within_1gb(tmp_path):
    pixels = np.random.default_rng(0).integers(90, 110, (64, 1024, 1024), np.uint16)
    z, y, x = np.ogrid[-32:32, -32:32, -32:32]
    for corner in (0, 224, 480, 960):
        pixels[:, corner : corner + 64, corner : corner + 64][z**2 + y**2 + x**2 < 25**2] += 500
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    arguments = "--nucleus", 0, "--voxel-size", "1,1,1", "--axes", "ZYX", "--diameter", 50, "--memory", "1GB"
    peak = 0
    with start("cellweave", "segment", tmp_path / "a.tif", *arguments, "--out", tmp_path / "out") as run:
        while run.poll() is None:
            peak = max(peak, psutil.Process(run.pid).memory_info().rss)
            time.sleep(0.01)
        assert "Working in blocks" in run.stderr.read()
    assert peak < 1e9
    assert len(cellweave.read_result(tmp_path / "out").table) == 4


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["--memory", "510MB"], "Give --memory 0.8GB or more"),
        (["--block", "16,120,180", "--diameter", 1, "--memory", "0.8GB"], "Give a smaller one"),
        (["--memory", "4"], "as in 4GB"),
        (["--block", "64"], "Give 3 whole numbers"),
        (["--block", "16,64,64", "--keep-masks"], "--keep-masks needs the whole image"),
        (["--scheduler", "nonsense://"], "dask scheduler"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(cli, image, tmp_path, arguments, cure):
    run = cli("segment", image, "--nucleus", 0, "--out", tmp_path / "out", *arguments)
    assert run.exit_code == 2
    assert cure in run.stderr
    assert not list(tmp_path.iterdir())


def test_a_run_goes_on_after_ctrl_c_a_kill_and_a_full_disk(cli, image, blockwise, tmp_path):
    command = "cellweave", "segment", image, *ARGUMENTS, "--workers", 2, "--out", tmp_path / "out"
    for stop in (signal.SIGINT, signal.SIGKILL):
        before = finished_blocks(tmp_path)
        with start(*command) as run:
            wait_for(lambda: len(finished_blocks(tmp_path)) > len(before), run)  # noqa: B023
            run.send_signal(stop)
            assert "Traceback" not in run.stderr.read()
        assert run.returncode != 0
        assert not (tmp_path / "out").exists()
        assert finished_blocks(tmp_path).items() > before.items()
    limit = (blockwise.folder / "report.html").stat().st_size // 2
    with start(
        *command, preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    ) as run:
        assert "File too large" in run.stderr.read()
    assert run.returncode == 2
    assert not (tmp_path / "out").exists()
    assert "6 of 6 blocks are done already" in cli(*command[1:]).stderr
    assert_array_equal(cellweave.read_result(tmp_path / "out").cells, blockwise.cells)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("change", ["nothing", "input", "setting", "version"])
def test_only_unchanged_work_is_reused(cli, tmp_path, monkeypatch, change):
    write_ome_tiff(tmp_path / "xy.tif", MASKS, "ZYX", SIZE)
    command = (
        "compose",
        "--xy",
        tmp_path / "xy.tif",
        "--block",
        "16,20,20",
        "--workers",
        1,
        "--out",
        tmp_path / "out",
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            "cellweave.pipeline.build_result.write_report",
            lambda *_, **__: signal.raise_signal(signal.SIGINT),
        )
        assert cli(*command).exit_code == 130
    if change == "input":
        status = (tmp_path / "xy.tif").stat()
        write_ome_tiff(tmp_path / "xy.tif", MASKS[:, ::-1], "ZYX", SIZE)
        os.utime(tmp_path / "xy.tif", ns=(status.st_atime_ns, status.st_mtime_ns))
    if change == "version":
        monkeypatch.setattr("cellweave.io.store.scratch.version", lambda name: "99")
    run = cli(*command, *(["--xz", tmp_path / "xy.tif"] * (change == "setting")))
    assert run.exit_code == 0
    assert ("done already" in run.stderr) == (change == "nothing")


def test_a_log_shows_every_stage_and_its_progress(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("cellweave.progress._LOG_EVERY", 0)
    write_ome_tiff(tmp_path / "xy.tif", MASKS, "ZYX", SIZE)
    options = "--block", "16,20,20", "--workers", 1, "--out", tmp_path / "out"
    log = cli("compose", "--xy", tmp_path / "xy.tif", *options).stderr
    for line in (
        "4 blocks: 25%",
        "Matching blocks: 50%",
        "Stitching: 75%",
        "Measuring: 100%",
        "Saving: 100%",
    ):
        assert line in log


def test_two_runs_cannot_share_a_folder(image, tmp_path):
    with FileLock(tmp_path / ".out.unfinished/run.lock"), pytest.raises(InputError, match="Another run"):
        cellweave.segment(image, out=tmp_path / "out", nucleus=0, block=(16, 60, 60))


def test_a_cluster_that_loses_a_worker_gives_the_same_labels(image, blockwise, tmp_path):
    note, loopback = (
        tmp_path / "scheduler.json",
        ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"],
    )
    loopback += ["--no-dashboard", "--scheduler-file", note]
    processes = [start("dask", "scheduler", "--port", 0, *loopback)]
    try:
        wait_for(lambda: note.exists() and note.read_text().endswith("}"), processes[0])
        address = json.loads(note.read_text())["address"]
        processes += [start("dask", "worker", "--no-nanny", "--nthreads", 1, *loopback) for _ in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        run = start(
            "cellweave", "segment", image, *ARGUMENTS, "--scheduler", address, "--out", tmp_path / "out"
        )
        processes.append(run)
        wait_for(lambda: finished_blocks(tmp_path), run)
        processes[1].kill()
        assert len(finished_blocks(tmp_path)) < 6
        assert run.wait(300) == 0, run.stderr.read()
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    result = cellweave.read_result(tmp_path / "out")
    assert_array_equal(result.cells, blockwise.cells)
    assert_array_equal(result.nuclei, blockwise.nuclei)
    assert (tmp_path / "out/cells.csv").read_bytes() == (blockwise.folder / "cells.csv").read_bytes()

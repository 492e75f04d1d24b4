import tracemalloc

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from filelock import FileLock

import cellweave
from cellweave import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.store.batches import read_options

OPTIONS = {"nucleus": 0, "diameter": 10, "workers": 1}


def save(path, count=4, seed=0):
    z, y, x = np.ogrid[:11, :32, :32]
    centres = [(8, 8), (8, 23), (23, 8), (23, 23)][:count]
    balls = sum(((z - 5) ** 2 + (y - j) ** 2 + (x - i) ** 2 < 25 for j, i in centres), np.zeros((11, 32, 32)))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_ome_tiff(
        path, np.random.default_rng(seed).poisson(10 + 100 * balls).astype(np.uint16), "ZYX", (1, 1, 1)
    )
    return path


def ages(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("results/*/run.json")}


def test_one_bad_image_of_fifty_fails_alone_and_a_rerun_does_only_what_changed(cli, tmp_path):
    paths = [save(tmp_path / "in" / f"s{i}.tif", 1 if i == 30 else 4, i) for i in range(50)]
    paths[7].write_bytes(paths[7].read_bytes()[:3000])
    out = tmp_path / "out"
    command = "batch", tmp_path / "in", "--out", out, "--nucleus", 0, "--diameter", 10, "--workers", 1
    run = cli(*command)
    assert run.exit_code == 1
    assert run.stderr.splitlines()[-1] == "1 failed: s7"
    before, images = ages(out), pd.read_csv(out / "images.csv")
    assert len(before) == 49
    assert images["image"][:2].tolist() == ["s7", "s30"]
    assert "truncated" in images["error"][0]
    assert images["unusual"][1].startswith("objects: 1, typically 4")
    joint = pd.read_csv(out / "cells.csv")
    assert len(joint) == 48 * 4 + 1
    own = joint[joint["image"] == "s3"].drop(columns=["image", "group", "verdict"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(own, pd.read_csv(out / "results/s3/cells.csv"), check_dtype=False)
    page = (out / "report.html").read_text()
    assert page.index("s7") < page.index('href="results/s30/report.html"') < page.index("results/s0/")
    save(paths[7]), save(paths[9], 3), paths[11].touch()
    assert cli(*command).exit_code == 0
    assert {name for name, age in ages(out).items() if age != before.get(name)} == {"s7", "s9"}


def test_many_images_take_the_memory_of_one(tmp_path):
    paths, peaks = [save(tmp_path / "in" / f"s{i}.tif") for i in range(6)], []
    for count in (1, 1, 6):
        tracemalloc.start()
        cellweave.batch(paths[:count], out=tmp_path / f"out{len(peaks)}", **OPTIONS)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_pattern_and_a_toml_file_in_two_processes_match_single_runs(cli, tmp_path):
    paths = [save(tmp_path / "in" / name, 3) for name in ("wt/a.tif", "ko/a.tif", "ko/=<b>&#.tif")]
    (tmp_path / "options.toml").write_text(
        '\ufeffNucleus = 0\nnucleus-diameter = 30\nworkers = 2\nmemory = "8GB"'
    )
    options = "--config", tmp_path / "options.toml", "--nucleus-diameter", 10
    assert cli("batch", tmp_path / "in/*/*.tif", *options, "--out", tmp_path / "out").exit_code == 0
    assert sorted(pd.read_csv(tmp_path / "out/images.csv")["group"]) == ["ko", "ko", "wt"]
    result = cellweave.read_result(tmp_path / "out/results/wt__a")
    assert np.array_equal(result.nuclei, cellweave.segment(paths[0], **OPTIONS).nuclei)
    assert "ko/=&lt;b&gt;&amp;#" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_settings_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "a.toml").write_bytes('# in µm\r\n\r\nDIAMETER = 7.5\r\nnucleus = "Hé"'.encode(encoding))
    assert read_options(tmp_path / "a.toml") == {"diameter": 7.5, "nucleus": "Hé"}


def test_a_batch_passes_options_to_another_model_and_is_not_taken_for_a_result(cli, tmp_path, monkeypatch):
    (tmp_path / "over.py").write_text("def cut(plane, level):\n    return (plane > level).astype('int64')")
    monkeypatch.syspath_prepend(tmp_path)
    out, options = tmp_path / "out", ("--model", "over:cut", "--model-option", "level=0.5", "--diameter", 10)
    assert cli("batch", save(tmp_path / "con.tif"), "--nucleus", 0, "--out", out, *options).exit_code == 0
    result = cellweave.read_result(out / "results/con_")
    assert (len(result.table), result.run["settings"]["model_options"]) == (4, {"level": 0.5})
    for command in (["review"], ["info"]):
        assert f"is a batch. Give one of its results, such as {result.folder}" in cli(*command, out).stderr
    assert "is a result, not an image" in cli("info", result.folder).stderr


def test_a_batch_runs_on_a_client(tmp_path):
    paths = [save(tmp_path / f"{count}.tif", count) for count in (2, 3)]
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, memory_limit="3GB", **loopback) as client:
        done = cellweave.batch(paths, out=tmp_path / "out", scheduler=client, **OPTIONS)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] == 2
    assert sorted(done.images["objects"]) == [2, 3]


def test_a_sheet_overrides_the_options_and_isolate_runs_too(tmp_path):
    save(tmp_path / "a.tif", 1), save(tmp_path / "b.tif", 1)
    (tmp_path / "sheet.csv").write_text("File;Condition;voxel_z\na.tif;=x;\nb.tif;y;4\nlost.tif;y;\n")
    done = cellweave.batch(
        tmp_path / "sheet.csv", out=tmp_path / "out", command="isolate", voxel_size="2,1,1", workers=1
    )
    assert list(done.failed) == ["lost"]
    joint = pd.read_csv(tmp_path / "out/cells.csv")
    assert joint["group"].tolist() == ["'=x", "y"]
    assert joint["volume_um3"][1] == 2 * joint["volume_um3"][0]


def test_other_settings_need_overwrite_and_then_reuse_nothing(tmp_path):
    path, out = save(tmp_path / "a.tif"), tmp_path / "out"
    cellweave.batch(path, out=out, **OPTIONS)
    with pytest.raises(InputError, match="was run with diameter=10"):
        cellweave.batch(path, out=out, **OPTIONS | {"diameter": 9})
    with FileLock(out / "run.lock"), pytest.raises(InputError, match="Another run"):
        cellweave.batch(path, out=out, **OPTIONS)
    assert (out / "cells.csv").exists()
    cellweave.batch(path, out=out, overwrite=True, **OPTIONS | {"diameter": 9})
    assert cellweave.read_result(out / "results/a").run["settings"]["diameter_um"] == 9


@pytest.mark.parametrize(
    ("source", "toml", "cure"),
    [
        ("a.tif", "nucleus = DAPI", "not TOML"),
        ("a.tif", "nucleus = 0\ndiameter = 7,5", "diameter = 7.5"),
        ("a.tif", "nucleus = 0\nNucleus = 1", "sets nucleus twice"),
        ("a.tif", "nucleus = 0\nmethod = 2", "in quotes"),
        ("a.tif", "nucleos = 0", "Did you mean 'nucleus'"),
        ("a.tif", 'nucleus = 0\ndiameter = "10"', "without quotes"),
        ("a.tif", 'nucleus = "DAPI"', "0 (ch0)"),
        ("a.tif", 'command = "export"', "segment"),
        ("*.czi", "nucleus = 0", "Nothing matches"),
        ("", "nucleus = 0", "would change the input"),
    ],
)
def test_wrong_options_stop_a_batch_before_it_starts(cli, tmp_path, source, toml, cure):
    save(tmp_path / "a.tif")
    (tmp_path / "options.toml").write_text(toml)
    run = cli("batch", tmp_path / source, "--config", tmp_path / "options.toml", "--out", tmp_path / "out")
    assert run.exit_code == 2
    assert cure in run.stderr
    assert not (tmp_path / "out").exists()

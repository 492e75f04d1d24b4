import json
import shutil
import signal
import subprocess
import sys

import dask.array
import numpy as np
import pandas as pd
import pytest
import tifffile

import cellweave
from cellweave.io.store.checksums import fingerprint
from cellweave.io.store.records import sealed
from cellweave.lazy import Lazy
from cellweave.measurement.table import measure_labels
from cellweave.pipeline.build_result import build_result
from cellweave.pipeline.segmentation import Segmentation
from cellweave.review_app.server import serving

HALVES = [[7, 10, 50], [7, 10, 70]]


def assert_measured(result, image=None):
    """The tables that edits leave are those of measuring everything afresh."""
    for time in range(result.n_times):
        now, stack = result.at(time), image and cellweave.open_image(image)
        fresh = measure_labels(*now.loaded().values(), voxel_size=result.voxel_size, stack=stack)
        for kept, table in zip((now.table, now.contacts), fresh, strict=True):
            kept = kept[table.columns].reset_index(drop=True)
            pd.testing.assert_frame_equal(kept, table, check_dtype=False, atol=1e-6)


def test_the_likely_fixes_mend_the_cells_for_every_command(connect, result, tissue, tmp_path):
    before = {path.name: fingerprint(path) for path in result.iterdir() if path.name != "report.html"}
    api = connect(result)
    fixes = {label: api.get("fix", params={"label": label}).json() for label in range(1, 13)}
    assert {label: fix["op"] for label, fix in fixes.items() if fix} == {1: "merge", 3: "split", 4: "merge"}
    api.change("merge", 4, fixes[4]["other"]).raise_for_status()
    api.change("split", 3, points=fixes[3]["points"]).raise_for_status()

    mended = cellweave.read_result(result)
    assert mended.table["label"].tolist() == [1, 2, 3, *range(5, 14)]
    for label in range(1, 13):
        own = tissue.truth == label
        found = mended.cells == np.bincount(mended.cells[own]).argmax()
        assert (own & found).sum() / (own | found).sum() > 0.93
    assert (mended.nuclei == mended.cells * tissue.in_nucleus).all()
    assert not mended.table["several_nuclei"].any()
    assert_measured(mended, tissue.image)

    measured = cellweave.measure(result, out=tmp_path / "measured")
    assert (measured.cells == mended.cells).all() and (measured.nuclei == mended.nuclei).all()
    assert measured.voxel_size == (1.0, 0.5, 0.5)
    assert measured.table.set_index("label")["review"].loc[[1, 13]].tolist() == ["merged", "split"]
    cellweave.export(result, "imagej", out=tmp_path / "imagej")
    assert (tifffile.imread(tmp_path / "imagej" / "nuclei.tif") == mended.nuclei).all()
    scored, expected = (
        cellweave.score(tissue.image, cells, membrane=1, reference=tissue.truth)["reference"]
        for cells in (result, mended.cells)
    )
    assert scored == expected
    assert before == {name: fingerprint(result / name) for name in before}


def test_any_run_of_edits_keeps_the_tables_true_and_can_be_undone(connect, result, tissue):
    api, rng, states = connect(result), np.random.default_rng(1), [tissue.cells]
    ops = "split merge brush split delete trace merge erase split brush merge accept trace merge delete"
    for op in ops.split():
        labels = rng.permutation(np.unique(states[-1])[1:])[: 1 + (op == "merge")].tolist()
        points = rng.permutation(np.argwhere(states[-1] == labels[0]))[:2].tolist()
        corners = np.add(points[0], [(0, 0, 0), (0, -9, 20), (0, 14, 11)]).tolist()
        lines = [{"axis": 0, "points": corners}]
        reply = api.change(op, *labels, points=points, lines=lines, radius=2, ball=True).raise_for_status()
        labels = [0, *reply.json()["undo"]["labels"]] if op in ("brush", "trace") else labels
        now = cellweave.read_result(result)
        assert (now.cells == states[-1])[~np.isin(states[-1], labels)].all()
        assert_measured(now, tissue.image)
        states.append(now.cells)
    for state in states[-2::-1]:
        api.change("undo")
        assert (cellweave.read_result(result).cells == state).all()
    assert api.change("undo").status_code == 400
    api.change("redo")
    assert (cellweave.read_result(result).cells == states[1]).all()
    api.change("accept", 12)
    assert api.change("redo").status_code == 400


def test_an_edit_stays_in_its_time_point_and_may_outgrow_the_label_type(connect, tissue, tmp_path):
    series = np.stack([np.where(tissue.cells == 12, 65535, tissue.cells)] * 2).astype(np.uint16)
    cellweave.measure(series, voxel_size=(1, 0.5, 0.5), out=tmp_path / "series")
    api = connect(tmp_path / "series")
    api.change("split", 3, t=1, points=HALVES).raise_for_status()
    api.change("delete", 5, t=1).raise_for_status()
    now = cellweave.read_result(tmp_path / "series")
    assert (now.cells[0] == series[0]).all()
    assert set(np.unique(now.cells[1])) ^ set(np.unique(series[1])) == {0, 5, 65536}
    assert_measured(now)
    assert api.get("cells", params={"t": 1}).json()["total"] == 10


def test_nuclei_in_one_plane_can_be_edited_until_none_is_left(connect, tmp_path):
    nuclei = np.zeros((1, 20, 30), np.uint16)
    nuclei[0, 5:15, 5:25] = 1
    found = Segmentation(nuclei=nuclei)
    build_result([found], command="segment", out=tmp_path / "flat")
    api = connect(tmp_path / "flat")
    assert api.get("cell", params={"label": 1}).json()["neighbours"] == []
    assert api.get("meshes", params={"label": 1}).is_success
    api.change("split", 1, points=[[0, 10, 9], [0, 10, 20]]).raise_for_status()
    now = cellweave.read_result(tmp_path / "flat")
    assert now.table["voxels"].tolist() == [100, 100]
    assert_measured(now)
    assert api.get("cell", params={"label": 1}).json()["neighbours"] == [2]
    api.change("delete", 1)
    assert api.change("delete", 2).json()["count"] == 0
    assert api.get("cells").json()["rows"] == []
    assert api.get("meshes").is_success
    assert "No nuclei" in api.get("report").text


def test_a_result_without_cells_opens(connect, tmp_path):
    cellweave.measure(np.zeros((4, 9, 9), np.uint16), voxel_size=(1, 1, 1), out=tmp_path / "none")
    api = connect(tmp_path / "none")
    assert all(api.get(path).is_success for path in ("about", "state", "prepare", "cells", "meshes"))
    assert "no cells to audit" in api.change("sample").json()["error"]


def test_a_result_in_zarr_is_corrected_without_being_loaded(connect, tissue, tmp_path):
    cells, nuclei = (
        Lazy.of(cellweave.open_image(v)) for v in (tissue.cells, tissue.cells * tissue.in_nucleus)
    )
    stack, folder = cellweave.open_image(tissue.image), tmp_path / "large"
    build_result(
        [Segmentation(cells, nuclei)],
        command="segment",
        stack=stack,
        settings={"membrane": stack.channels[1:]},
        out=folder,
    )
    assert (folder / "cells.ome.zarr").is_dir()
    api = connect(folder)
    api.change("split", 3, points=HALVES).raise_for_status()
    api.change("merge", 1, 4).raise_for_status()
    assert "as corrected in review" in api.get("report").text
    now = cellweave.read_result(folder)
    assert isinstance(now.cells, dask.array.Array)
    assert np.asarray(now.nuclei[7, 10, 10::20]).tolist() == [1, 2, 3, 13]
    assert cellweave.measure(folder).table["voxels"].tolist() == now.table["voxels"].tolist()


def test_a_nucleus_that_a_split_cuts_counts_for_one_half_as_in_segment(connect, result):
    api = connect(result)
    api.change("split", 2, points=[[7, 10, 27], [7, 10, 33]]).raise_for_status()
    halves = cellweave.read_result(result).table.query("review == 'split'")
    assert (halves["nucleus_share"] > 0).all()
    assert sorted(halves["no_nucleus"]) == [False, True]


def test_the_audit_is_in_the_report(connect, result):
    first = (result / "report.html").read_bytes()
    with serving(result) as address:
        api = connect(address)
        api.change("delete", 12)
        sample = api.change("sample", size=10).json()["audit"]["cells"]
        assert len({label for _, label in sample} - {12}) == 10
        for position in range(9):
            api.change("judge", position=position, right=position > 0)
        # A cell that is corrected before its turn counts as wrong.
        assert api.change("delete", sample[9][1]).json()["audit"]["answers"][9] is False
    report = (result / "report.html").read_text(encoding="utf-8")
    assert "Of 10 cells drawn at random from 11, 8 were judged right: 80.0%" in report
    assert "49.0% to 94.3%" in report and "edited since" in report and "<b>10</b>cells" in report
    assert (result / "report-original.html").read_bytes() == first


def test_two_tabs_or_servers_cannot_overwrite_each_other(connect, result):
    one, other = connect(result), connect(result)
    one.change("delete", 5).raise_for_status()
    for api in (one, other):
        refused = api.post("change", json={"revision": 0, "op": "delete", "labels": [6]})
        assert refused.status_code == 409 and "another tab" in refused.json()["error"]
    assert other.change("delete", 7).json()["count"] == 10


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_saved_edit_survives_kill_and_a_torn_line(connect, result):
    command = [sys.executable, "-m", "cellweave", "review", result, "--no-browser"]
    for label, stop, code in ((5, signal.SIGKILL, -9), (6, signal.SIGINT, 0)):
        # A test run in the background ignores SIGINT, and its children would inherit that.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            signal.signal(signal.SIGINT, before)
            try:
                connect(server.stdout.readline().split()[-1]).change("delete", label).raise_for_status()
            finally:
                server.send_signal(stop)
        assert server.returncode == code
        with (result / "edits.jsonl").open("a") as log:
            log.write('{"op": "dele')
    assert not np.isin(cellweave.read_result(result).cells, [5, 6]).any()
    assert "<b>10</b>cells" in (result / "report.html").read_text(encoding="utf-8")


def test_a_log_that_cannot_be_trusted_is_refused_and_never_replaced(connect, result, tissue):
    with serving(result) as address:
        connect(address).change("delete", 5)
    with pytest.raises(
        cellweave.InputError, match=r"edits\.jsonl, which even overwrite=True keeps.*rename or delete"
    ):
        cellweave.measure(tissue.cells, voxel_size=(1, 1, 1), out=result, overwrite=True)
    header, entry = (result / "edits.jsonl").read_text().splitlines()
    for lines, message in [
        ([json.dumps(json.loads(header) | {"format": 3}), entry], "Upgrade"),
        ([json.dumps(sealed({"format": 1, "result": ["2020", 12]})), entry], "another result"),
        ([header, "{", entry], "Line 2"),
        ([header, entry.replace("[5]", "[6]")], "Line 2"),
        ([header, entry, entry], "Line 3"),
    ]:
        (result / "edits.jsonl").write_text("\n".join([*lines, ""]))
        with pytest.raises(cellweave.InputError, match=message):
            cellweave.read_result(result)


def test_a_log_that_an_editor_saved_loses_nothing(connect, result):
    connect(result).change("delete", 5)
    log = result / "edits.jsonl"
    log.write_bytes(log.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    assert connect(result).change("delete", 6).json()["count"] == 10
    assert len(cellweave.read_result(result).table) == 10


def test_a_moved_image_is_named_with_the_option_that_finds_it(cli, connect, tissue, tmp_path):
    image = shutil.copy(tissue.image, tmp_path / "here.ome.tif")
    cellweave.measure(tissue.cells, image, out=tmp_path / "result")
    moved = image.rename(tmp_path / "there.ome.tif")
    run = cli("review", tmp_path / "result")
    assert run.exit_code == 2 and "here.ome.tif" in run.stderr and "--image" in run.stderr
    assert connect(tmp_path / "result", image=moved).get("about").json()["title"] == "there.ome.tif"
    assert "neither a result nor a study" in cli("review", tmp_path).stderr

"""`batch` and `study run` account for every file."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr

import cellweave
from cellweave import InputError
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.samples.listing import find_samples

ISOLATE = {"command": "isolate", "workers": 1}
EMBRYOS = [f"exp/{condition}/day1/emb{n}.ome.tif" for condition in ("control", "drug") for n in (1, 2, 3)]


@pytest.fixture(autouse=True)
def _inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ball(seed=0):
    z, y, x = np.ogrid[-6:7, -12:12, -12:12]
    return np.random.default_rng(seed).poisson(10 + 150 * (z**2 + y**2 + x**2 < 30)).astype(np.uint16)


def save(*names, pixels=None, size=(1, 1, 1)):
    pixels = ball() if pixels is None else pixels
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_ome_tiff(path, pixels, "ZYX"[-pixels.ndim :], size)


def save_planes(*names):
    for name in names:
        for z, plane in enumerate(ball()):
            save(name.format(z + 4), pixels=plane)


def listed(*sources, **options):
    samples = find_samples(list(map(Path, sources)), (), options).samples
    return {sample.name: (sample.group, sample.open().shape[0]) for sample in samples}


def finished(out="out"):
    return {path.parent.name: path.stat().st_mtime_ns for path in Path(out).glob("results/*/run.json")}


@pytest.mark.parametrize("source", ["exp", "exp/**/*.tif", "exp/*/*/*", "exp/*", "exp/**"])
def test_nested_folders_keep_conditions_apart(source):
    save(*EMBRYOS)
    assert listed(source) == {name[4:-8]: (name[4:-13], 13) for name in EMBRYOS}


def test_a_batch_and_a_study_of_nested_folders():
    save(*EMBRYOS)
    groups = {"control/day1": 3, "drug/day1": 3}
    assert cellweave.batch("exp", out="out", **ISOLATE).images["group"].value_counts().to_dict() == groups
    study = cellweave.study.run("exp", out="study", workers=1, min_size=50)
    assert study.stacks()["group"].value_counts().to_dict() == groups


@pytest.mark.parametrize("source", ["exp", "exp/**/*.tif"])
@pytest.mark.parametrize(
    ("names", "groups"),
    [
        (["emb1/z{:02}", "emb2/z{:02}"], {"emb1": "all", "emb2": "all"}),
        (["wt/emb1/img{:03}", "ko/emb1/img{:03}"], {"wt/emb1": "wt", "ko/emb1": "ko"}),
        (["wt/emb1_z{}", "ko/emb1_z{}"], {"wt/emb1": "wt", "ko/emb1": "ko"}),
        (["wt/z{}", "ko/z{}"], {"wt": "wt", "ko": "ko"}),
        (["wt_{}", "ko_{}"], {"wt": "all", "ko": "all"}),
        (["emb1/ch0/z{}", "emb1/ch1/z{}", "emb2/ch0/z{}", "emb2/ch1/z{}"], {"emb1": "all", "emb2": "all"}),
        (
            [f"r01c0{well}f01p{{:02}}-ch{c}sk1fk1fl1" for well in (1, 2) for c in (1, 2)],
            {"r01c01f01": "all", "r01c02f01": "all"},
        ),
    ],
)
def test_each_stack_of_planes_is_one_image(source, names, groups):
    save_planes(*(f"exp/{name}.tif" for name in names))
    assert listed(source) == {name: (group, 13) for name, group in groups.items()}


def test_folders_of_stacks_that_are_named_like_stains_or_times_are_groups():
    save("exp/GFP/emb1.tif", "exp/RFP/emb1.tif", "more/t0/emb1.tif", "more/t24/emb1.tif")
    assert listed("exp") == {"GFP/emb1": ("GFP", 13), "RFP/emb1": ("RFP", 13)}
    assert listed("more") == {"t0/emb1": ("t0", 13), "t24/emb1": ("t24", 13)}


def test_images_that_would_share_a_name_get_their_files_names():
    save("exp/emb1.tif", "exp/b.tif", "exp/b.btf")
    save_planes("exp/emb1/z{}.tif")
    assert set(listed("exp")) == {"emb1 (emb1.tif)", "emb1 (z4.tif)", "b (b.tif)", "b (b.btf)"}


def test_c1_and_c2_are_cells_in_a_group_and_channels_in_a_specimen():
    save("exp/gel/c1.tif", "exp/gel/c2.tif", "exp/glass/cell1/c1.tif", "exp/glass/cell1/c2.tif")
    assert list(listed("exp")) == ["gel/c1", "gel/c2", "glass/cell1"]
    Path("sheet.csv").write_text("file\nexp/gel\n")
    assert list(listed("sheet.csv")) == ["exp/gel"]


def test_numbered_planes_are_separate_if_the_user_says_so_or_their_shapes_differ():
    save("exp/img1.tif", "exp/img2.tif", pixels=ball()[6])
    separate = {"img1": ("all", 1), "img2": ("all", 1)}
    assert listed("exp") == {"img": ("all", 2)}
    save("exp/img1.tif", pixels=ball()[6], size=(None, 1, 1))
    with pytest.raises(InputError, match=r"no voxel size along z.*put \{s\}"):
        cellweave.batch("exp", out="out", nucleus=0)
    assert listed("exp", voxel_size="1,1") == listed("exp/img{s}.tif") == separate
    save("exp/img2.tif", pixels=ball()[6, 2:])
    assert listed("exp") == separate


def test_every_file_is_done_failed_or_listed(cli):
    save("exp/a.tif", "exp/no ending", "exp/a_thumb.tif")
    save_planes("exp/odd/img_{}_1.tif", "exp/odd/img_{}_2.tif")
    for name in ("b.ims", "c.stk", "d.dv", "notes.txt", ".DS_Store"):
        Path("exp", name).write_bytes(b"other bytes")
    Path("exp/lost.tif").symlink_to("nowhere")
    Path("exp/loop").symlink_to(".")
    cellweave.isolate("exp/a.tif", out="exp/earlier")
    run = cli("batch", "exp", "--command", "isolate", "--workers", 1, "--out", "out")
    assert run.exit_code == 1
    assert run.stderr.splitlines()[-1] == "5 failed: b, c, d, lost, odd"
    assert sorted(finished()) == ["a", "no ending"]
    skipped = [Path(file).name for file in pd.read_csv("out/skipped.csv")["file"]]
    assert sorted(skipped) == ["a_thumb.tif", "earlier", "loop", "notes.txt"]
    assert "notes.txt" in run.stderr
    assert "notes.txt" in Path("out/report.html").read_text()


def test_each_position_of_a_file_is_an_image():
    Path("exp").mkdir()
    with tifffile.TiffWriter("exp/plate.ome.tif") as tif:
        for name, depth in [("A1", 13), ("B2", 9), ("B2", 7)]:
            tif.write(ball()[:depth], metadata={"axes": "ZYX", "Name": name})
    Path("sheet.csv").write_text("file\nexp/plate.ome.tif\n")
    expected = {"plate A1": ("all", 13), "plate B2 #1": ("all", 9), "plate B2 #2": ("all", 7)}
    assert listed("exp") == listed("exp/plate.ome.tif") == expected
    assert listed("sheet.csv") == {f"exp/{name}": found for name, found in expected.items()}
    assert listed("exp", scene=1) == {"plate": ("all", 9)}


def test_an_image_in_two_files_counts_once_and_is_redone_when_either_changes():
    def write(number, seed):
        parts = "".join(
            f'<TiffData FirstC="{c}" PlaneCount="13"><UUID FileName="part{c}.ome.tif">urn:uuid:{c}</UUID>'
            "</TiffData>"
            for c in (0, 1)
        )
        header = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{number}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" '
            f'Type="uint16" SizeX="24" SizeY="24" SizeZ="13" SizeC="2" SizeT="1">'
            f"{parts}</Pixels></Image></OME>"
        )
        tifffile.imwrite(f"exp/part{number}.ome.tif", ball(seed), description=header, metadata=None)

    Path("exp").mkdir()
    write(0, 0), write(1, 1)
    options = {"out": "out", "channel": 1, "voxel_size": "1,1,1", **ISOLATE}
    assert cellweave.batch("exp", **options).images["image"].tolist() == ["part0"]
    before = finished()
    cellweave.batch("exp", **options)
    assert finished() == before
    write(1, 2)
    with pytest.raises(InputError, match="changed"):
        cellweave.measure("out/results/part0")
    cellweave.batch("exp", **options)
    assert finished()["part0"] > before["part0"]
    Path("sheet.csv").write_text("file\nexp/part0.ome.tif\nexp/part1.ome.tif\n")
    assert list(listed("sheet.csv")) == ["exp/part0"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_names_that_are_not_utf8():
    save(os.fsdecode(b"exp/G\xe9l/\xb5m.tif"))
    broken = Path(os.fsdecode(b"exp/G\xe9l/d\xe9faut.tif"))
    broken.touch()
    assert list(cellweave.batch("exp", out="out", **ISOLATE).failed) == ["Gél/défaut"]
    assert pd.read_csv("out/cells.csv")[["image", "group"]].to_numpy().tolist() == [["Gél/µm", "Gél"]]
    assert len(cellweave.study.run("exp", out="study", workers=1, min_size=50).stacks()) == 1
    save(broken)
    assert listed("out/samples.csv") == listed("exp")


@pytest.mark.parametrize(
    "command", [("batch", "--nucleus", 0, "--diameter", 11), ("study", "run", "--min-size", 50)]
)
def test_a_wrong_file_is_mended_alone_as_its_message_says(cli, command):
    save("exp/wt/a.tif", "exp/wt/b_ch0.tif")
    save_planes("exp/ko/emb1_z{}.tif", "exp/ko/emb2_z{}.tif")
    save("exp/ko/c.tif", size=(None, 1, 1))
    run = cli(*command, "exp", "--workers", 1, "--out", "out")
    assert run.exit_code == 1
    assert f"fill in voxel_z, voxel_y and voxel_x in its row of {Path('out/samples.csv')}" in run.stderr
    sheet = pd.read_csv("out/samples.csv")
    sheet.loc[sheet["name"] == "ko/c", "voxel_z"] = 2
    sheet.to_csv("out/samples.csv", index=False)
    run = cli(*command, "out/samples.csv", "--workers", 1, "--out", "out")
    assert run.exit_code == 0
    assert "4 of 5 done already" in run.stderr
    assert cli(*command, "exp", "--workers", 1, "--out", "out").exit_code == 1
    assert pd.read_csv("out/samples.csv")["voxel_z"].sum() == 2


def test_a_rerun_sees_another_pattern_but_not_its_own_results():
    save("a.tif")
    for _ in range(2):
        assert cellweave.batch("**/*.tif", out="out", **ISOLATE).images["image"].tolist() == ["a"]
    save_planes("exp/img_{}.tif")
    for field, axes in [("{z}", "ZYX"), ("{t}", "TYX")]:
        cellweave.batch(f"exp/img_{field}.tif", out="other", **ISOLATE)
        assert cellweave.read_result("other/results/img").run["input"]["axes"] == axes


def test_a_batch_in_blocks_keeps_its_paths_short(monkeypatch):
    """Windows allows 260 characters by default."""
    lengths = []

    def measured(rename):
        return lambda old, new: lengths.append(len(os.path.relpath(old, "out"))) or rename(old, new)

    save("exp/embryo_01.tif")
    monkeypatch.setattr(os, "replace", measured(os.replace))
    assert not cellweave.batch("exp", out="out", nucleus=0, diameter=11, block="13,16,16", workers=1).failed
    assert Path("out/results/embryo_01/nuclei.ome.zarr").is_dir()
    assert 100 < max(lengths) < 135


def test_a_rerun_keeps_edited_labels_and_an_edited_table():
    save("exp/a.tif")
    cellweave.batch("exp", out="out", **ISOLATE)
    labels = Path("out/results/a/cells.ome.tif")
    save(labels, pixels=np.ones((13, 24, 24), np.uint16))
    save("exp/a.tif", pixels=ball(1))
    for overwrite in (False, True):
        failed = cellweave.batch("exp", out="out", overwrite=overwrite, **ISOLATE).failed
        assert "a changed cells.ome.tif" in failed["a"]
        assert tifffile.imread(labels).all()
    labels.parent.rename("edited")
    assert not cellweave.batch("exp", out="out", **ISOLATE).failed
    pd.read_csv("out/cells.csv").assign(mine=1).to_csv("out/cells.csv")
    with pytest.raises(InputError, match=r"cells\.csv was changed"):
        cellweave.batch("exp", out="out", overwrite=True, **ISOLATE)
    assert "mine" in pd.read_csv("out/cells.csv")
    assert Path("out/report.html").exists()
    Path("out/cells.csv").rename("out/mine.csv")
    assert not cellweave.batch("exp", out="out", **ISOLATE).failed


def test_a_zipped_store_is_named_like_its_folder_and_kept_apart_from_it(tmp_path):
    for name in ("a", "b"):
        zarr.save_array(tmp_path / f"{name}.zarr", np.ones((4, 8, 8), np.uint8))
        shutil.make_archive(tmp_path / f"{name}.zarr", "zip", tmp_path / f"{name}.zarr")
    shutil.rmtree(tmp_path / "b.zarr")
    samples = find_samples([tmp_path], (), {}).samples
    assert len({sample.name for sample in samples}) == 3
    assert [sample.name for sample in samples if sample.path.name == "b.zarr.zip"] == ["b"]

"""What varies between file names is understood, or else refused with a pattern that works."""

import re

import numpy as np
import pytest
import tifffile

import cellweave
from cellweave import InputError, open_image
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.io.store.checksums import fingerprint
from cellweave.io.store.provenance import open_input
from cellweave.review_app.session.result import Reviewed

GUID = "{s}{t}{c}{z}A1B2-C3D4-4E5F-8A9B-0C1D2E3F4A5B"
STAINS = {"stain": ("DAPI", "GFP"), "laser": ("405", "488"), "marker": ("DAPI", "Sox2"), "row": "BC"}

# A name with fields that count from 1, the axes that it gives, and the channels' names.
LAYOUTS = [
    ("r01c0{s}f01p0{z}-ch{c}sk{t}fk1fl1.tiff", "TCZ", "ch1 ch2"),
    ("r01c01f01p0{z}-ch{c}sk1fk1fl1.tiff", "CZ", "ch1 ch2"),
    ("r02c02f0{s}p0{z}-ch0{c}t01.tiff", "CZ", "ch1 ch2"),
    ("ZSeries-001_Cycle00001_Ch{c}_00000{z}.tif", "CZ", "ch1 ch2"),
    ("TSeries-0412-003_Cycle0000{t}_Ch{c}_00000{z}.tif", "TCZ", "ch1 ch2"),
    ("TSeries-0412-003_Cycle00001_Ch{c}_00000{t}.tif", "TC", "ch1 ch2"),
    ("slice00{z}_ch{c}.tif", "CZ", "ch1 ch2"),
    ("img00{z}_ch{c}.tif", "CZ", "ch1 ch2"),
    ("img_z00{z}_{laser}.tif", "CZ", "405 488"),
    ("img_00{z}_{laser}nm.tif", "CZ", "405nm 488nm"),
    ("img_00000000{t}_{stain}_00{z}.tif", "TCZ", "DAPI GFP"),
    ("img_00000000{t}_GFP_00{z}.tif", "TZ", "ch0"),
    ("img_channel00{c}_position00{s}_time00000000{t}_z00{z}.tif", "TCZ", "ch1 ch2"),
    ("Series00{s}_z0{z}_ch0{c}.tif", "CZ", "ch1 ch2"),
    ("TileScan_s{s}_z0{z}_ch0{c}.tif", "CZ", "ch1 ch2"),
    ("TileScan 1--Stage0{s}--Z0{z}--C0{c}.tif", "CZ", "ch1 ch2"),
    ("exp_w{c}{stain}_s{s}_t{t}.TIF", "TC", "DAPI GFP"),
    ("exp_w{c}{laser}_s{s}.TIF", "C", "405 488"),
    ("Snap-12_s{s}t{t}z0{z}c{c}_ORG.tif", "TCZ", "ch1 ch2"),
    ("Exp_b0s{s}z{z}c{c}x0-512y0-512.tif", "CZ", "ch1 ch2"),
    ("Snap_z0{z}_{stain}_ORG.tif", "CZ", "DAPI GFP"),
    ("gut001t{t}xy{s}z{z}c{c}.tif", "TCZ", "ch1 ch2"),
    ("gutz0{z}c{c}.tif", "CZ", "ch1 ch2"),
    ("plate_{row}03_T000{t}F001L01A0{c}Z0{z}C0{c}.tif", "TCZ", "ch1 ch2"),
    ("W000{s}F0001T0001Z00{z}C{c}.tif", "CZ", "ch1 ch2"),
    ("TimePoint_{t}/ZStep_{z}/plate_{row}02_s1_w{c}" + GUID + ".tif", "TCZ", "ch1 ch2"),
    ("plate_{row}02_z{z}.tif", "Z", "ch0"),
    ("{row} - 02(fld 1 wv {stain} - {stain} z {z}).tif", "CZ", None),
    ("A - 1(fld {s} wv {marker} z 0{z} time {t} - {t}000 ms).tif", "TCZ", "DAPI Sox2"),
    ("A1--W00001--P0000{s}--Z0000{z}--T00000--{marker}.tif", "CZ", "DAPI Sox2"),
    ("scan_Plate_R_p0{t}_z0{z}_0_A01f0{s}d{c}.TIF", "TCZ", "ch1 ch2"),
    ("plate_C0{s}_s1_w{c}.TIF", "C", "ch1 ch2"),
    ("gutxy{s}z{z}c{c}.tif", "CZ", "ch1 ch2"),
    ("Well{row}01_Channel{stain}_z{z}.tif", "CZ", "DAPI GFP"),
    ("xy_000{z}.tif", "Z", "ch0"),
    ("t00{t}.tif", "T", "ch0"),
    ("embryo000{z}.tif", "Z", "ch0"),
    ("C{c}-embryo000{z}.tif", "CZ", "ch1 ch2"),
    ("T47D_t00{t}_z00{z}_c00{c}.tif", "TCZ", "ch1 ch2"),
    ("{stain}000{z}.tif", "CZ", "DAPI GFP"),
    ("emb{s}_ch{c}_{marker}_z{z}.tif", "CZ", "DAPI Sox2"),
    ("ch{c}/z{z}.tif", "CZ", "ch1 ch2"),
    ("{marker}/{marker}_00{z}.tif", "CZ", "DAPI Sox2"),
]


def fill(folder, name, depth=None):
    """Write the files, each full of the number whose digits are its position, time, channel and plane."""
    has_positions = "{row}" in name or "{s}" in name.replace(GUID, "")
    for s, t, c, z in np.ndindex(1 + has_positions, 2, 2, 3):
        words = {key: values[s if key == "row" else c] for key, values in STAINS.items()}
        path = folder / name.format(s=s + 1, t=t + 1, c=c + 1, z=z + 1, **words)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = np.full((depth, 5, 6) if depth else (5, 6), 1000 * s + 100 * t + 10 * c + z, np.uint16)
            tifffile.imwrite(path, pixels, photometric="minisblack")
    return has_positions


def check(stack, axes, position=0):
    lengths = [{"T": 2, "C": 2, "Z": 3}[axis] if axis in axes else 1 for axis in "TCZ"]
    assert [stack.n_times, len(stack.channels), stack.shape[0]] == lengths
    for t, c, z in np.ndindex(*lengths):
        assert stack.at(t).read(c)[z, 0, 0] == 1000 * position + 100 * t + 10 * c + z


@pytest.mark.parametrize(("name", "axes", "channels"), LAYOUTS)
def test_each_file_lands_in_its_place(tmp_path, name, axes, channels):
    if fill(tmp_path, name):
        with pytest.raises(InputError, match="holds 2 images"):
            open_image(tmp_path)
        check(open_image(tmp_path, scene=cellweave.info(tmp_path)["scenes"][1]), axes, 1)
    stack = open_image(tmp_path, scene=0)
    check(stack, axes)
    assert stack.channels == (tuple(channels.split()) if channels else ("DAPI - DAPI", "GFP - GFP"))


@pytest.mark.parametrize(
    ("name", "axes"),
    [
        ("t00{t}.tif", "TZYX"),
        ("man_seg00{t}.tif", "TZYX"),
        ("C{c}-embryo.tif", "CZYX"),
        ("embryo_{marker}.tif", "CZYX"),
        ("exp_w{c}Conf {laser}_t{t}.tif", "TCZYX"),
        ("cell_ch{c}_stack000{t}_{laser}nm_000{t}000msec_00123{t}{c}msecAbs.tif", "TCZYX"),
    ],
)
def test_stacks_are_joined_if_their_names_say_channel_or_time(tmp_path, name, axes):
    fill(tmp_path, name, depth=5)
    stack = open_image(tmp_path)
    assert stack.axes == axes
    assert stack.at(stack.n_times - 1).read(len(stack.channels) - 1).max() == 100 * ("T" in axes) + 10 * (
        "C" in axes
    )


@pytest.mark.parametrize(
    ("name", "depth"),
    [("emb{s}.tif", 5), ("{row}01.tif", 5), ("cell{s}.tif", None), ("plate_{row}01.tif", None)],
)
def test_specimens_and_wells_are_separate_images(tmp_path, name, depth):
    fill(tmp_path, name, depth)
    with pytest.raises(InputError, match=r"holds 2 images.*batch"):
        open_image(tmp_path)
    assert open_image(tmp_path, scene=1).read().min() == 1000


@pytest.mark.parametrize(
    ("name", "depth", "pattern", "axes"),
    [
        ("img_00{z}_{c}.tif", None, "img_{z}_{c}.tif", "CZYX"),
        ("img_z{z}_{c}.tif", None, "img_z{z}_{c}.tif", "CZYX"),
        ("img_{c}_a{z}_t{t}.tif", None, "img_{c}_a{z}_t{t}.tif", "TCZYX"),
        ("img_{row}x_z{z}.tif", None, "img_{c}_z{z}.tif", "CZYX"),
        ("img_z{z}.{z}um.tif", None, "img_z{z}um.tif", "ZYX"),
        ("frame{z}.tif", None, "frame{z}.tif", "ZYX"),
        ("gut_{z}0min.tif", None, "gut_{z}min.tif", "ZYX"),
        ("stack_{c}.tif", 5, "stack_{c}.tif", "CZYX"),
        ("{row}x.tif", 5, "{c}.tif", "CZYX"),
    ],
)
def test_other_names_are_refused_with_a_pattern_that_works(cli, tmp_path, name, depth, pattern, axes):
    fill(tmp_path, name, depth)
    run = cli("info", tmp_path)
    assert run.exit_code == 2
    assert "not understood: [" in run.stderr
    assert re.search(r'such as "(.*?)"', run.stderr)[1] == str(tmp_path / pattern)
    assert open_image(tmp_path / pattern).axes == axes


@pytest.mark.parametrize("names", ["GFP RFP control", "image nuclei", "DAPI DAPI_mask", "nuclei embryo1"])
def test_conditions_and_labels_beside_a_stain_are_not_channels(tmp_path, names):
    for name in names.split():
        write_ome_tiff(tmp_path / f"{name}.tif", np.zeros((5, 6, 7), np.uint8), "ZYX", (1, 1, 1))
    with pytest.raises(InputError, match="not understood"):
        open_image(tmp_path)


def test_a_position_that_lost_its_first_channel_is_refused(tmp_path):
    fill(tmp_path, "emb{s}_ch{c}.tif", depth=5)
    (tmp_path / "emb2_ch1.tif").unlink()
    assert open_image(tmp_path, scene=0).channels == ("ch1", "ch2")
    with pytest.raises(InputError, match="no file for c = 1"):
        open_image(tmp_path, scene=1)


def test_image_sequences_of_two_titles_that_end_in_a_digit(tmp_path):
    for s, z in np.ndindex(2, 3):
        tifffile.imwrite(tmp_path / f"emb{s + 1}{z:04}.tif", np.full((5, 6), 1000 * s + z, np.uint16))
    check(open_image(tmp_path, scene="emb2"), "Z", 1)


def test_a_pattern_takes_folders_positions_and_parts_to_ignore(tmp_path):
    fill(tmp_path, "run{s}/{c}/{t}-{z}.5um-{z}{t}{c}77.tif")
    pattern = tmp_path / "*" / "{c}" / "{t}-{z}um-{any}.tif"
    assert cellweave.info(pattern)["scenes"] == ["run1/um", "run2/um"]
    check(open_image(pattern, scene=1), "TCZ", 1)
    for wrong, message in [("{zz}.tif", "unknown field"), ("{z}.png", "No file matches")]:
        with pytest.raises(InputError, match=message):
            open_image(tmp_path / wrong)
    with pytest.raises(InputError, match="same place"):
        open_image(tmp_path / "run1" / "1" / "{any}-{z}um-{any}.tif")


def test_a_result_finds_its_planes_again_among_others_and_after_a_move(tmp_path, monkeypatch):
    fill(tmp_path / "in", "img_00{z}_{c}.tif")
    monkeypatch.chdir(tmp_path / "in")
    labels = np.ones((3, 5, 6), np.uint8)
    cellweave.measure(labels, image="img_{z}_{c}.tif", voxel_size=(1, 1, 1), out="result")
    fill(tmp_path / "in", "other{z}.tif")
    assert cellweave.measure("result").table["cell_mean_ch2"].tolist() == [11]
    monkeypatch.chdir(tmp_path)
    moved = (tmp_path / "in").rename("moved")
    assert cellweave.measure(moved / "result").table["cell_mean_ch2"].tolist() == [11]
    alone = (moved / "result").rename("result")
    with pytest.raises(InputError, match="has moved"):
        cellweave.measure(alone)
    assert Reviewed(alone, moved).image.read(1)[2, 0, 0] == 12


def test_review_refuses_another_image_of_the_same_shape(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in [("a.tif", 1), ("copy.tif", 1), ("b.tif", 2)]:
        tifffile.imwrite(name, np.full((5, 6, 7), value, np.uint8))
    cellweave.measure("a.tif", image="a.tif", voxel_size=(1, 1, 1), out="result")
    assert Reviewed(tmp_path / "result", "copy.tif").image.read().max() == 1
    with pytest.raises(InputError, match=r"b\.tif is not the image.*fingerprint"):
        cellweave.review("result", image="b.tif", browser=False)


def test_a_result_of_the_first_release_keeps_its_reading_of_a_folder(tmp_path):
    fill(tmp_path, "{row}x.tif", depth=5)
    record = {"path": str(tmp_path), "fingerprint": fingerprint(tmp_path), "format": "folder of TIFF"}
    record |= {"scene": 0, "axes": "CZYX", "shape": [2, 5, 5, 6], "channels": ["Bx", "Cx"]}
    assert open_input({"input": record, "voxel_size_um": [1, 1, 1]}).read("Cx").min() == 1000

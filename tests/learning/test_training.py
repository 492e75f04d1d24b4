import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

import cellweave
from cellweave.labels.depth import typical_width
from cellweave.learning.batches import cut_batch
from cellweave.learning.examples import Truth
from cellweave.learning.lessons import Lesson
from cellweave.learning.simulated import simulated_stack
from cellweave.learning.variants import make_variant
from cellweave.models.builtin.layout import INPUT_SCALE, MAP_RANGES
from cellweave.models.builtin.model import Model, load_model
from cellweave.models.builtin.scale import find_scales
from cellweave.models.builtin.segmenting import find
from cellweave.models.contrast import normalise
from cellweave.models.stained import StainedVolume
from cellweave.objects import Objects
from cellweave.quality.reference import accuracy
from cellweave.simulate.optics import Microscope
from cellweave.simulate.specimen import simulate
from cellweave.simulate.stains import Stains
from cellweave.simulate.tissue import Tissue

torch = pytest.importorskip("torch")
pytest.importorskip("onnx")

from cellweave.learning import adapting, tuning  # noqa: E402
from cellweave.learning.saving import from_onnx, to_onnx  # noqa: E402
from cellweave.learning.teaching import with_widths  # noqa: E402

OPTIONS = {"membrane": 0, "voxel_size": (1, 0.5, 0.5)}


@pytest.fixture(scope="module")
def specimen():
    return simulate((48, 80, 80), Tissue(diameter=20), Stains(), Microscope(), seed=3)


@pytest.fixture(scope="module")
def plane():
    whole = simulate((8, 160, 160), Tissue(diameter=20), Stains(), Microscope(), seed=3)
    return SimpleNamespace(image=whole.image[:, 2:3], cells=whole.cells[2:3])


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(adapting, "STEPS", 3)


def test_a_saved_model_gives_what_the_network_gives():
    planes = cut_batch([simulated_stack(np.random.default_rng(0))] * 8, np.random.default_rng(0))[0]
    network = from_onnx(load_model().data)
    with torch.no_grad():
        exact = network(torch.from_numpy(planes) * INPUT_SCALE).numpy().transpose(0, 2, 3, 1)
    expected = (exact / np.tile(MAP_RANGES.repeat(4), 2) * 128 + 128).clip(0, 255)
    for model in (load_model(), Model(to_onnx(network, planes, {}))):
        assert np.abs(model.run(planes.transpose(0, 2, 3, 1).copy()) - expected).mean() < 3


def test_target_directions_point_up_the_depth_after_any_flip():
    _, targets, _ = cut_batch([simulated_stack(np.random.default_rng(0))] * 16, np.random.default_rng(0))
    for depth, rows, columns in targets[:, :, 2:5].reshape(-1, 3, 96, 96):
        for slope, direction in zip(np.gradient(depth), (rows, columns), strict=True):
            assert (slope * direction).sum() >= 0


def test_training_learns_what_the_labels_call_an_object(cli, specimen, tmp_path):
    # The "cells" of these labels are only the nuclei, which the built-in model would never say.
    image = specimen.image[1] + specimen.image[0]
    for name, volume in (("image", image), ("labels", specimen.nuclei)):
        tifffile.imwrite(tmp_path / f"{name}.ome.tif", volume, metadata={"axes": "ZYX"})
    arguments = ["train", tmp_path / "image.ome.tif", "--cells", tmp_path / "labels.ome.tif", "--membrane", 0]
    arguments += ["--voxel-size", "1,0.5,0.5", "--steps", 60, "--out", tmp_path / "mine.onnx"]
    assert cli(*arguments).exit_code == 0
    before, after = (
        cellweave.segment(image, model=m, **OPTIONS).cells for m in ("builtin", tmp_path / "mine.onnx")
    )
    assert accuracy(specimen.nuclei, after).ap50 > accuracy(specimen.nuclei, before).ap50 + 0.3
    assert "--overwrite" in cli(*arguments).stderr


@pytest.mark.parametrize(("least_gain", "kept"), [(-1, True), (1, False)])
def test_adapting_keeps_only_gains_and_saves_the_model_it_used(
    specimen, tmp_path, monkeypatch, least_gain, kept
):
    monkeypatch.setattr(adapting, "_LEAST_GAIN", least_gain)
    image = specimen.image[1, :16, :64, :64]
    result = cellweave.segment(image, adapt=True, out=tmp_path / "out", **OPTIONS)
    rounds = json.loads((tmp_path / "out" / "run.json").read_text())["settings"]["adapt"]["rounds"]
    assert [done["kept"] for done in rounds] == [kept] * 3
    saved = tmp_path / "out" / "model.onnx"
    assert (saved.read_bytes() != load_model().data) == kept
    assert np.array_equal(cellweave.segment(image, model=saved, **OPTIONS).cells, result.cells)


def test_a_pupil_is_no_surer_than_its_teacher(plane):
    stained = StainedVolume({"membrane": normalise(plane.image[1])}, OPTIONS["voxel_size"])
    found, teacher = find(load_model(), stained, {"cells": 10}), Objects(None, np.append(0, np.full(20, 0.6)))
    pupil = adapting._recalibrated(load_model(), found, {"cells": teacher})
    surest = np.sort(find(pupil, stained, {"cells": 10})["cells"].confidence)[-20:]
    assert surest.mean() == pytest.approx(0.6, abs=0.01)


def test_a_few_labels_do_not_make_the_other_objects_background(plane):
    few = plane.cells * np.isin(plane.cells, np.unique(plane.cells)[5::8])
    model = cellweave.train(plane.image[1], cells=few, steps=12, **OPTIONS)
    before, after = (cellweave.segment(plane.image[1], model=m, **OPTIONS).cells for m in ("builtin", model))
    assert model.outcome.improved and accuracy(before, after).ap50 > 0.85


def test_a_ruined_model_is_not_handed_over(cli, plane, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_RATE", 0.3)
    for name, volume in (("image", plane.image[1]), ("labels", plane.cells)):
        tifffile.imwrite(tmp_path / f"{name}.tif", volume[0])
    arguments = ["train", tmp_path / "image.tif", "--cells", tmp_path / "labels.tif", "--membrane", 0]
    done = cli(*arguments, "--voxel-size", "0.5,0.5", "--steps", 3, "--out", tmp_path / "mine.onnx")
    assert "is worse" in done.stdout and (tmp_path / "mine.onnx").read_bytes() == load_model().data


def test_a_model_keeps_to_its_taught_width_only_for_objects_of_that_size(plane):
    stained = StainedVolume({"membrane": normalise(plane.image[1])}, OPTIONS["voxel_size"])
    own = find_scales(load_model(), stained, ["cells"])["cells"].width
    model = with_widths(load_model(), {"cells": 0.7 * own}, {"cells": own})
    assert find_scales(model, stained, ["cells"])["cells"].width == 0.7 * own
    larger = StainedVolume(stained.channels, (2, 1, 1))
    assert find_scales(model, larger, ["cells"])["cells"].width == pytest.approx(2 * own)


def test_variants_keep_the_volume_of_their_labels(specimen):
    lesson = Lesson(
        StainedVolume({"nucleus": normalise(specimen.image[0])}, (2, 1, 1)), "nuclei", specimen.nuclei
    )
    zoomed = make_variant(lesson, 1.1 * lesson.width, np.random.default_rng(0)).truth["nuclei"]
    assert np.mean(zoomed.labels > 0) == pytest.approx(np.mean(specimen.nuclei > 0), rel=0.04)
    assert zoomed.width == pytest.approx(1.1 * lesson.width, rel=0.12)


@pytest.mark.parametrize("zoom", [0.5, 1, 2])
def test_each_object_has_its_own_width_at_any_zoom(zoom):
    rows, columns = np.indices((90, 130))
    labels = ((np.hypot(rows - 45, columns - 45) < 36) + 2 * (np.hypot(rows - 45, columns - 110) < 9))[None]
    truth, places = Truth(labels), [(np.arange(side * zoom) + 0.5) / zoom for side in (90, 130)]
    widths = 18 * 2 ** truth.maps(0, 0, *places, zoom)[0][-1, int(45 * zoom)]
    assert widths[[int(45 * zoom), int(110 * zoom)]] == pytest.approx([72 * zoom, 18 * zoom], rel=0.06)
    assert truth.width == pytest.approx(typical_width(labels))


def test_a_model_of_format_1_can_be_trained_further(specimen):
    old = Path(__file__).parents[1] / "stored/model-format-1/model.onnx"
    tuned = cellweave.train(specimen.image[1], cells=specimen.cells, model=old, steps=3, **OPTIONS)
    assert (
        accuracy(specimen.cells, cellweave.segment(specimen.image[1], model=tuned, **OPTIONS).cells).ap50
        > 0.7
    )


def test_labels_that_do_not_fit_are_refused(specimen):
    image = specimen.image[1]
    for labels, cure in [
        ({}, "`cells` or `nuclei`"),
        ({"nuclei": specimen.nuclei}, "`nucleus`"),
        ({"cells": specimen.cells[1:]}, "same grid"),
        ({"cells": 0 * specimen.cells}, "no object"),
    ]:
        with pytest.raises(cellweave.InputError, match=cure):
            cellweave.train(image, **labels, **OPTIONS)

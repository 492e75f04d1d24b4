"""Each adapter against its real library, in the environments that `make check-models` builds."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from libraries import LOOSE
from scipy import ndimage

import cellweave
from cellweave.io.export.ome_tiff import write_ome_tiff
from cellweave.models.adapters.remote import load_remote
from cellweave.models.adapters.running import run_views
from cellweave.models.stained import StainedVolume

ENVIRONMENTS = Path(os.environ.get("ENVIRONMENTS", ".environments")).resolve()
OPTIONS = {
    "cellpose3": LOOSE,
    "cellpose4": LOOSE,
    "instanseg": {},
    "stardist": {"prob_thresh": 0.45},
    "mesmer": {},
    "bioimageio": {"output": "foreground"},
}


def stains(*shape):
    fields = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, *shape)), 4, axes=(-2, -1))
    return (1000 * np.maximum(fields, 0) + 20).astype(np.float32)


@pytest.fixture(scope="module", params=OPTIONS)
def library(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("library")
    python, family = ENVIRONMENTS / name / "bin" / "python", name.rstrip("34")
    plane = stains(256, 272) if name == "mesmer" else stains(64, 80)
    np.save(folder / "plane.npy", plane)
    subprocess.run([python, Path(__file__).with_name("libraries.py"), name, folder], check=True)
    with np.load(folder / "direct.npz") as file:
        direct = dict(file)
    typed = f"{family}:{folder / 'weights'}"
    model = load_remote(python, typed, "cpu", OPTIONS[name], print)
    yield SimpleNamespace(**locals())
    if name == "cellpose4":
        (folder / "weights").unlink()  # 1.2 GB


def run(model, image, kinds):
    image = image / 128 if model.percentiles else image  # such a model is given volumes that are normalised
    scene = StainedVolume({"nucleus": image[0], "membrane": image[1]}, (1, 0.5, 0.5))
    widths = {kind: 0.5 * model.widths.get(kind, 20) for kind in kinds}
    masks = run_views(model, scene, widths, dict.fromkeys(kinds, (1, 0, 0)))
    return {kind: masks[kind][0] for kind in kinds}


def test_labels_equal_those_of_the_library(library):
    found = run(library.model, library.plane[:, None], library.direct)
    for kind, direct in library.direct.items():
        assert len(np.unique(direct)) > 3
        assert np.array_equal(found[kind][0], direct)


@pytest.mark.parametrize("shape", [(6, 200), (200, 6), (40, 700), (257, 255)])
def test_odd_shapes(library, shape):
    if library.name == "cellpose4" and shape != (6, 200):
        pytest.skip("each tile takes many seconds")
    kind = next(iter(library.direct))
    masks = run(library.model, stains(1, *shape), [kind])[kind]
    assert masks.shape == (1, *shape)
    assert masks.any()


def test_a_batch_equals_single_planes(library):
    def singly(planes):
        parts = [
            replace(planes, channels={role: batch[n : n + 1] for role, batch in planes.channels.items()})
            for n in range(len(planes.indices))
        ]
        return {kind: [library.model.run(part)[kind][0] for part in parts]}

    kind, image = next(iter(library.direct)), stains(3 if library.name == "cellpose4" else 6, 40, 48)
    image[:, 1] = 20
    together = run(library.model, image, [kind])[kind]
    assert together.any(axis=(1, 2)).tolist() == [n != 1 for n in range(len(together))]
    assert np.array_equal(together, run(replace(library.model, run=singly), image, [kind])[kind])


def test_the_command_records_what_ran(library, tmp_path):
    image = stains(1 if library.name == "cellpose4" else 6, 32, 40)
    write_ome_tiff(tmp_path / "image.ome.tif", image, "CZYX", (1, 0.5, 0.5))
    is_apart = library.name in ("cellpose3", "mesmer")  # they need an older Python than cellweave
    command = [sys.executable if is_apart else library.python, "-m", "cellweave", "segment"]
    command += ["image.ome.tif", "--out=out", "--diameter=15", f"--model={library.typed}"]
    command += [f"--model-option={key}={value}" for key, value in OPTIONS[library.name].items()]
    command += ["--nucleus=0"] * ("nuclei" in library.direct) + ["--membrane=1"] * ("cells" in library.direct)
    subprocess.run(command + [f"--model-python={library.python}"] * is_apart, check=True, cwd=tmp_path)
    result = cellweave.read_result(tmp_path / "out")
    assert result.objects.shape == image.shape[1:]
    assert result.run["settings"]["device"] == "cpu"
    assert result.run["settings"]["model_details"]["library"] == library.model.record["library"]


def test_a_wrong_name_device_or_option_is_refused(library):
    options, wrong = OPTIONS[library.name], "cyto3" if library.name == "cellpose4" else "missing.zip"
    for model, device, more, message in (
        (f"{library.family}:{wrong}", "cpu", {}, f"no (model|package) '{wrong}'"),
        (library.typed, "cuda:99", {}, "no device 'cuda:99'"),
        (library.typed, "cpu", {"treshold": 1}, "no option 'treshold'"),
    ):
        with pytest.raises(cellweave.InputError, match=message):
            load_remote(library.python, model, device, options | more, print)


@pytest.mark.parametrize("library", ["bioimageio"], indirect=True)
def test_a_package_of_one_size_is_tiled_and_boundaries_are_filled(library):
    weights, image = library.folder / "weights", stains(1, 100, 170)
    text = (weights / "rdf.yaml").read_text()
    for size in (64, 80):
        text = text.replace("{min: 32, step: 16}", str(size), 1)
    (weights / "fixed.yaml").write_text(text.replace("size: {tensor_id", "halo: 4, size: {tensor_id"))
    tiled = load_remote(library.python, str(weights / "fixed.yaml"), "cpu", {"output": "foreground"}, print)
    inner = np.s_[:, 1:-1, 1:-1]
    assert np.array_equal(*(run(m, image, ["cells"])["cells"][inner] > 0 for m in (tiled, library.model)))
    image[1, 0] = 20
    image[1, 0, 45:55] = image[1, 0, :, 75:85] = 1000
    walls = load_remote(library.python, str(weights), "cpu", {"output": "boundaries"}, print)
    assert np.unique(run(walls, image, ["cells"])["cells"]).tolist() == [1, 2, 3, 4]

from importlib import resources
from pathlib import Path

import numpy as np
import onnx
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import cellweave
from cellweave.errors import InputError
from cellweave.models.builtin import layout, maps, sums
from cellweave.models.builtin.devices import check_placement, float_graph, open_session
from cellweave.models.builtin.features import collect
from cellweave.models.builtin.model import Model, load_model, sealed
from cellweave.objects import Objects
from cellweave.quality.reference import accuracy

MODEL = load_model()


def test_the_built_in_model_is_small():
    assert len(resources.files("cellweave.models.builtin").joinpath("builtin.onnx").read_bytes()) < 3e6


def test_other_and_newer_model_files_are_refused():
    with pytest.raises(InputError, match="damaged"):
        Model(MODEL.data[:1000])
    body = MODEL.data[: -len(sealed(b""))]
    with pytest.raises(InputError, match="Upgrade cellweave"):
        Model(sealed(body.replace(b'"format": 2', b'"format": 3')))
    for changed in (body, MODEL.data[:300_000] + b"?" + MODEL.data[300_001:]):
        with pytest.raises(InputError, match="checksum"):
            Model(changed)


def test_accelerators_get_constant_float_weights_and_the_same_maps():
    graph = onnx.load_from_string(data := float_graph(MODEL.data)).graph
    constants = {item.name: item.data_type for item in graph.initializer}
    weights = [name for node in graph.node if node.op_type == "Conv" for name in node.input[1:]]
    assert {constants.get(name) for name in weights} == {onnx.TensorProto.FLOAT}
    ball = (np.linalg.norm(np.indices((9, 48, 48)).T - (4, 24, 24), axis=-1).T < 9) * np.uint8(160)
    planes, session = maps.gather({"nucleus": ball}, np.arange(9), 0, 16), open_session(data, "cpu")
    assert np.abs(session.run(None, {"planes": planes})[0] - MODEL.run(planes).astype(int)).mean() < 2
    check_placement(session, "cpu")
    with pytest.raises(InputError, match="did not take the network"):
        check_placement(session, "coreml")


def test_a_model_saved_by_the_first_release_gives_its_results():
    stored = Path(__file__).parents[1] / "stored/model-format-1"
    options = {"membrane": 0, "model": stored / "model.onnx"}
    expected = tifffile.imread(stored / "cells.ome.tif")
    for width, least in (({"diameter": 10}, 0.99), ({}, 0.9)):
        cells = cellweave.segment(stored / "image.ome.tif", **options, **width).cells
        assert accuracy(expected, cells).ap50 > least


def test_a_thin_stack_is_seen_mirrored_too():
    image = np.random.default_rng(0).integers(256, size=(3, 24, 32), dtype=np.uint8)
    looks = []
    for mirrored in ((), (1,), (2,)):
        seen = maps.predict(MODEL, {"nucleus": np.flip(image, mirrored)}, ["nuclei"], [0])["nuclei"]
        looks.append(np.flip(seen, mirrored).astype(float))
        for axis in mirrored:
            looks[-1][..., maps.TO_Z + axis] = 254 - looks[-1][..., maps.TO_Z + axis]
    got = maps.predict(MODEL, {"nucleus": image}, ["nuclei"], maps.view_axes(image.shape))["nuclei"]
    assert np.allclose(got, np.mean(looks, axis=0), atol=2.5)


@pytest.mark.parametrize("shape", [(13, 16, 20), (16, 21, 13)])
def test_skipped_planes_get_the_mean_of_their_neighbours(shape, monkeypatch):
    monkeypatch.setattr(maps, "_BATCH_PIXELS", 700)
    monkeypatch.setattr(maps, "_TRACE", 0)
    image, model = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), load_model()
    model.record["plane_step"] = 2
    expected = np.zeros((*shape, 3))
    for axis in range(3):
        view = maps.predict(model, {"nucleus": image}, ["nuclei"], [axis])["nuclei"][..., :3]
        at = np.arange(shape[axis])
        before, after = at - at % 2, np.minimum(at + at % 2, at[::2][-1])
        expected += view.take(before, axis) / 6 + view.take(after, axis) / 6
    got = maps.predict(model, {"nucleus": image}, ["nuclei"], [0, 1, 2])["nuclei"]
    assert np.allclose(got[..., :3], expected, atol=3.5)
    assert expected.std() > 10


@given(st.tuples(*[st.integers(1, 19)] * 3), st.integers(0, 2))
def test_maps_are_the_networks_output_put_back_in_place(shape, axis):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    planes = np.moveaxis(image, axis, 0)
    depth, rows, columns = planes.shape
    inputs = np.zeros((depth, 24, 24, layout.INPUTS), np.uint8)[
        :, : -(-rows // 8) * 8, : -(-columns // 8) * 8
    ].copy()
    inputs[:, :rows, :columns, -1] = layout.VIEW_MARKS[axis]
    for k, offset in enumerate(layout.CONTEXT):
        inputs[:, :rows, :columns, 5 + k] = planes[np.clip(np.arange(depth) + offset, 0, depth - 1)]
    output = MODEL.run(inputs)
    blocks = output.reshape(*output.shape[:3], 2, 6, 2, 2).transpose(3, 4, 0, 1, 5, 2, 6)
    levels = blocks.reshape(2, 6, *inputs.shape[:3])[0, :, :, :rows, :columns]
    got = maps.turn_maps(maps.predict(MODEL, {"membrane": image}, ["cells"], [axis])["cells"], axis) / 255
    assert np.allclose(got[..., maps.INSIDE], maps.decode(levels[0], "inside"), atol=0.003)
    assert np.allclose(got[..., maps.DEPTH], maps.decode(levels[2], "depth"), atol=0.003)
    assert np.allclose(got[..., maps.TO_Y] * 2 - 1, maps.decode(levels[3], "rows"), atol=0.02)
    assert np.allclose(got[..., maps.TO_X] * 2 - 1, maps.decode(levels[4], "columns"), atol=0.02)


@given(st.tuples(st.integers(1, 35), st.integers(1, 5), st.integers(1, 5)), st.integers(0, 99))
def test_evidence_matches_a_plain_count(shape, seed):
    rng = np.random.default_rng(seed)
    basins = rng.integers(6, size=shape, dtype=np.uint32)
    values = rng.integers(256, size=(*shape, 8), dtype=np.uint8)
    named, nuclei = range(1, basins.max() + 1), Objects(rng.integers(2, size=shape), np.array([0, 0.5]))
    evidence = collect(basins, np.zeros(len(named), int), values, "cells", 3, False, nuclei)
    outwards = (
        (values[..., maps.TO_Z : maps.TO_X + 1] / 127 - 1) * np.moveaxis(np.indices(shape), 0, -1)
    ).sum(-1)
    assert np.allclose(evidence.bodies[1:, sums.OUTWARDS], [outwards[basins == b].sum() for b in named])
    shares = nuclei.labels * 0.5 / max(nuclei.labels.sum(), 1)
    assert np.allclose(evidence.bodies[1:, sums.NUCLEI], [shares[basins == b].sum() for b in named])
    assert np.allclose(
        evidence.bodies[1:, sums.DEPTH], [values[basins == b, maps.DEPTH].sum() / 255 for b in named]
    )
    expected = {}
    for voxel in np.ndindex(shape):
        for step in np.eye(3, dtype=int):
            before = tuple(np.maximum(voxel - step, 0))
            if basins[voxel] != basins[before] and basins[voxel] and basins[before]:
                pair = tuple(sorted((basins[voxel], basins[before])))
                wall = max(values[voxel][maps.EDGE], values[before][maps.EDGE]) / 255
                expected[pair] = expected.get(pair, 0) + np.array([1, wall])
    assert list(map(tuple, evidence.pairs)) == sorted(expected)
    assert np.allclose(
        evidence.contacts[:, [sums.FACES, sums.WALL]],
        np.reshape([expected[p] for p in sorted(expected)], (-1, 2)),
    )

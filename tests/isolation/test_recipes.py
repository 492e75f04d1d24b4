import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from cellweave import InputError
from cellweave.isolation.recipes import RECIPES, Isolator, Search, parse_recipe
from cellweave.simulate.single_cell import phantom, with_noise
from cellweave.threads import limit_threads

plain = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "plain_recipes.py")))
PUBLISHED = [name for name in RECIPES if name != "auto"]


@st.composite
def volumes(draw):
    """Blobs under noise, with rows that end before, at and after the end of a word."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (rng.integers(1, 12), rng.integers(1, 24), rng.choice([1, 20, 63, 64, 65, 128, 140]))
    blobs = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0.5, 2.5))
    blobs[:, [0, -1]] = blobs[..., [0, -1]] = rng.choice([-1, 0])
    values = (blobs > np.quantile(blobs, rng.uniform(0.3, 0.9))) * rng.uniform(5, 150)
    values += rng.poisson(rng.choice([0.5, 4, 40]), shape)
    scale, dtype = draw(st.sampled_from([(1, "uint8"), (173, "uint16"), (-0.01, "float32")]))
    return (values * abs(scale) + 50 * min(scale, 0)).astype(dtype)


@given(
    volumes(), st.sampled_from([range(1, 255, 7), range(1, 10), range(0, 60)]), st.sampled_from([0, 5, 60])
)
def test_recipes_give_the_voxels_of_plain_scipy(volume, candidates, min_size):
    isolator = Isolator(volume, search=Search(candidates, min_size))
    for steps in [*map(RECIPES.get, PUBLISHED), ("T1", "M2", "F"), ("T1", "F", "M1", "L")]:
        mask, counts = plain.run(volume, steps, candidates, min_size)
        found = isolator.run(steps)
        np.testing.assert_array_equal(found.mask.array(), mask)
        assert [count for _, count in found.counts] == counts
        assert (volume.astype(float) > found.threshold.value).sum() == counts[0]


@given(volumes(), st.sampled_from([0, 3, 30, 500]), st.sampled_from([1, 3]))
def test_the_sweep_counts_as_a_labelling_per_threshold_does(volume, min_size, threads):
    levels = plain.to_levels(volume)
    with limit_threads(threads):
        curve = Isolator(levels, search=Search(range(256), min_size)).run(("T2",)).threshold.curve
    assert curve["n"] == [plain.count_objects(levels, t, min_size) for t in range(256)]


@pytest.mark.parametrize("recipe", PUBLISHED)
def test_worked_example(recipe):
    z, y, x = np.indices((12, 40, 40))
    inside = np.zeros(z.shape, bool)
    inside[2:10, 10:26, 10:26] = inside[5:6, 17:18, 26:32] = inside[3:7, 0:5, 30:36] = True
    inside[4:7, 32:35, 4:7], inside[5:7, 16:19, 16:19] = True, False
    volume = np.where(inside, 50 + (z + y + x) % 7, (z + 2 * y + 3 * x) % 4).astype(np.uint8)
    found = Isolator(volume, search=Search(range(1, 10))).run(RECIPES[recipe])
    assert found.threshold.value == 3
    assert [n for _, n in found.counts] == [2183, 2063, 2081, 2054, 2048, 2048][: len(RECIPES[recipe])]


def test_closing_first_joins_two_plates_and_opening_first_erases_them():
    volume = np.zeros((13, 20, 20), np.uint8)
    volume[[4, 5, 7, 8], 5:15, 5:15] = 200
    closed, opened = (Isolator(volume).run(parse_recipe(f"t1, {step}")) for step in ("m1", "M2,L"))
    assert (closed.voxels, closed.threshold.value, closed.threshold.rule) == (500, 0, "J undefined")
    assert opened.doubts == ["no cell found: step M2 left nothing"]


def test_of_equal_components_the_first_is_kept():
    volume = np.zeros((2, 5, 80), np.uint8)
    volume[1, 0, 0:4] = volume[0, 3, 62:66] = 9
    assert Isolator(volume).run(parse_recipe("T=4.5 L")).mask.box() == np.s_[0:1, 3:4, 62:66]


@pytest.mark.parametrize(("semi_axes", "voxels"), [((50, 50, 50), 523_305), ((50, 25, 25), 130_597)])
def test_noise_phantoms(semi_axes, voxels):
    truth, rng = phantom(semi_axes), np.random.default_rng(0)
    assert truth.sum() == voxels
    for recipe, kind, level, tolerance in [
        ("A12", "uniform", 100, 0.01),
        ("A12", "gaussian", 30, 0.01),
        ("auto", "uniform", 130, 0.05),
        ("auto", "gaussian", 130, 0.05),
    ]:
        found = Isolator(with_noise(truth, kind, level, rng)).run(RECIPES[recipe])
        assert found.voxels == pytest.approx(voxels, rel=tolerance)


@pytest.mark.parametrize("recipe", ["", "A13", "E,T1", "T1,T2", "T1,X", "T=", "T=nan"])
def test_bad_recipes_are_refused(recipe):
    with pytest.raises(InputError, match="first T1, T2 or T=VALUE"):
        parse_recipe(recipe)


@pytest.mark.parametrize("thresholds", ["9:1", "1:300", "1:9:0", "five", range(0), range(9, 1, -1)])
def test_bad_candidates_are_refused(thresholds):
    with pytest.raises(InputError, match="thresholds"):
        Search.parse(thresholds, 500)

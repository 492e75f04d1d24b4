import numpy as np
import pytest
from scipy import ndimage

from cellweave import InputError, PlaneModel
from cellweave.models.adapters.catalogue import load_function
from cellweave.models.adapters.running import run_views
from cellweave.models.stained import StainedVolume


def blobs(shape):
    return (ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 3) > 0).astype(np.float32)


def run(model, image, every=(1, 0, 0), spacing=(1, 1, 1)):
    model = model if isinstance(model, PlaneModel) else load_function(model, "cpu", {})
    return run_views(model, StainedVolume({"nucleus": image}, spacing), {"nuclei": 8}, {"nuclei": every})[
        "nuclei"
    ]


def threshold(plane):
    labels = ndimage.label(plane > 0.5)[0]
    assert min(plane.shape) >= 32
    plane[:] = 0  # as some libraries do
    return labels


@pytest.mark.parametrize("shape", [(5, 6, 200), (1, 200, 6), (19, 40, 70), (2, 257, 255)])
def test_every_plane_has_the_labels_of_a_single_call(shape):
    image = blobs(shape)
    for axis, masks in enumerate(run(threshold, image, (1, 1, 1))):
        for plane, found in zip(np.moveaxis(image, axis, 0), np.moveaxis(masks, axis, 0), strict=True):
            assert np.array_equal(found, ndimage.label(plane)[0] * (np.ptp(plane) > 0))
    assert np.array_equal(image, blobs(shape))


def test_contrast_is_set_once_and_blank_planes_are_skipped():
    image, peaks = blobs((3, 40, 40)) * np.float32([1, 0, 0.1])[:, None, None], {}

    def look(plane, index):
        peaks[index] = plane.max()
        return np.ones(plane.shape, int)

    assert run(look, image)[0].max(axis=(1, 2)).tolist() == [1, 0, 1]
    assert peaks == pytest.approx({0: 1, 2: 0.1})


def test_a_model_that_equalises_sees_no_plane_of_noise():
    image = np.random.default_rng(0).normal(0, 0.05, (2, 64, 64)).astype(np.float32)
    image[1] += blobs((64, 64))
    model = PlaneModel(lambda planes: {"nuclei": np.ones_like(planes.showing("nuclei"))}, equalises=True)
    assert run(model, image)[0].max(axis=(1, 2)).tolist() == [0, 1]


@pytest.mark.parametrize("option", [{"width": 4}, {"pixel_size": 2}])
def test_planes_come_at_the_models_scale(option):
    seen = []

    def look(plane, diameter, pixel_size, index, membrane):
        seen.append((plane.shape, diameter, pixel_size, membrane))
        return np.full(plane.shape, index)

    masks = run(load_function(look, "cpu", option), blobs((20, 5, 100)), (0, 1, 0), (4, 1, 1))[1]
    assert seen == [((40, 50), 4, 2, None)] * 3
    assert masks[0, :, 0].tolist() == [1, 1, 3, 3, 4]


@pytest.mark.parametrize("start", [1, 2**40])
def test_wide_ids_survive(start):
    ids = np.arange(start, start + 300 * 300).reshape(300, 300)
    assert len(np.unique(run(lambda plane: ids, blobs((1, 300, 300)))[0])) == ids.size


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda plane: plane[1:].astype(int), r"the shape \(39, 40\) for a plane of \(40, 40\)"),
        (lambda plane: (plane, {}), "returned tuple"),
        (lambda plane: None, "returned NoneType"),
        (lambda plane: plane > 0.5, "binary mask"),
        (lambda plane: plane / 2, "values from 0 to 0.5"),
        (lambda plane: -plane.astype(int), "values from -1 to 0"),
        (lambda plane: plane * np.nan, "values from nan"),
    ],
)
def test_what_is_not_labels_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        run(function, blobs((1, 40, 40)))

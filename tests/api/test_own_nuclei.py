import numpy as np
import pytest
import tifffile

import cellweave
from cellweave import InputError


@pytest.fixture(scope="module")
def options(phantom):
    image = cellweave.open_image(phantom.image[1], voxel_size=phantom.voxel_size)
    return {"image": image, "membrane": 0, "diameter": 12, "workers": 1}


def assert_are_the_given(result, nuclei):
    found = np.asarray(result.nuclei)
    assert not found[nuclei == 0].any()
    assert len(np.unique(nuclei[found > 0])) == len(np.unique(nuclei[nuclei > 0]))


@pytest.mark.parametrize("block", [None, (24, 48, 96)])
def test_given_nuclei_are_the_results_nuclei(phantom, options, tmp_path, block):
    tifffile.imwrite(tmp_path / "nuclei.tif", phantom.nuclei.astype(np.uint32) * 100_000)
    result = cellweave.segment(nuclei=tmp_path / "nuclei.tif", block=block, out=tmp_path / "out", **options)
    assert_are_the_given(result, phantom.nuclei)
    assert result.run["settings"]["nuclei"] == str(tmp_path / "nuclei.tif")


def test_each_time_point_of_a_coarser_crop_gets_its_own_nuclei(phantom, options, tmp_path):
    nuclei = np.stack([phantom.nuclei * (phantom.nuclei % 2 == time) for time in (0, 1)])
    cellweave.measure(nuclei, nuclei=nuclei, voxel_size=phantom.voxel_size, out=tmp_path / "earlier")
    series = cellweave.open_image(phantom.image[[1, 1]], axes="TZYX", voxel_size=phantom.voxel_size)
    options = options | {"image": series, "crop": ":12,:,:", "downsample": "1,2,2"}
    result = cellweave.segment(nuclei=tmp_path / "earlier", **options)
    for time in (0, 1):
        reached = np.unique(phantom.nuclei[result.nuclei[time] > 0])
        assert set(reached) - {0} == set(np.unique(nuclei[time, :12])) - {0}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"membrane": None, "nucleus": 0}, "seeds for cells"),
        ({"method": "paper"}, "own method"),
        ({"keep_masks": True}, "own method"),
        ({"model": lambda plane: plane > 0}, "own method"),
        ({"nuclei": np.ones((3, 9, 9), int)}, "same grid"),
    ],
)
def test_what_cannot_take_nuclei_is_refused(phantom, options, change, cause):
    with pytest.raises(InputError, match=cause):
        cellweave.segment(**options | {"nuclei": phantom.nuclei} | change)

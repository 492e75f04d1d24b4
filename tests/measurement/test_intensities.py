import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from skimage.segmentation import find_boundaries

from cellweave import open_image
from cellweave.lazy import Lazy
from cellweave.measurement import intensities
from cellweave.measurement.table import measure_labels

SIZE = (2.0, 0.5, 0.25)
SLOW = {"mean": np.mean, "total": np.sum, "median": np.median, "sd": np.std, "max": np.max}


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 1000, 1e30]), st.booleans())
def test_statistics_match_numpy(seed, spread, are_whole):
    rng = np.random.default_rng(seed)
    cells = rng.integers(0, 4, rng.integers(1, 4, 3), np.uint16).repeat(2, 0).repeat(5, 1).repeat(6, 2)
    nuclei = cells * (rng.random(cells.shape) < rng.choice([0, 0.02, 0.5, 1]))
    image = (rng.standard_cauchy(cells.shape) * spread).astype(np.float32)
    image = image.round() if are_whole else image
    table, _ = measure_labels(cells, nuclei, voxel_size=SIZE, stack=open_image(image), tissue=cells)
    for row in table.to_dict("records"):
        own, close = cells == row["label"], {"atol": 1e-9 * np.abs(image).max()}
        parts = {"cell": own, "nucleus": own & (nuclei > 0), "cytoplasm": own & (nuclei == 0)}
        for part, mask in (parts | {"membrane": own & find_boundaries(cells)}).items():
            for stat in SLOW if part in parts else ["mean"]:
                expected = SLOW[stat](image[mask].astype(float)) if mask.any() or stat == "total" else np.nan
                assert_allclose(row[f"{part}_{stat}_ch0"], expected, **close)
        assert_allclose(row["background_ch0"], np.median(image[cells == 0]) if 0 in cells else np.nan, 1e-6)


@pytest.mark.parametrize("most_voxels", [10**6, 3000])
def test_windows_change_nothing_but_the_medians_of_objects_that_exceed_them(mosaic, monkeypatch, most_voxels):
    options = {"voxel_size": SIZE, "stack": open_image(mosaic.image, axes="CZYX")}
    whole = measure_labels(mosaic.cells, mosaic.nuclei, **options)[0]
    monkeypatch.setattr("cellweave.lazy.TILE_VOXELS", 1)
    monkeypatch.setattr(intensities, "CORE_UNIT", (5, 16, 20))
    monkeypatch.setattr(intensities, "MOST_WINDOW_VOXELS", most_voxels)
    tiled = measure_labels(*(Lazy.of(open_image(one)) for one in (mosaic.cells, mosaic.nuclei)), **options)[0]
    assert tiled["cell_median_ch0"].isna().any() == (most_voxels == 3000)
    pd.testing.assert_frame_equal(tiled.fillna(whole.filter(like="median")), whole)

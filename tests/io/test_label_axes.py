import numpy as np
import pytest
import tifffile

import cellweave


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"imagej": True}])
@pytest.mark.parametrize("axes", ["TZYX", "TYX"])
def test_plain_labels_take_the_axes_of_their_image(mosaic, tmp_path, axes, options):
    image, cells = (np.stack([volume, volume[::-1]]) for volume in (mosaic.image[0], mosaic.cells))
    if axes == "TYX":
        image, cells = image[:, 0], cells[:, 0]
    sizes = {f"PhysicalSize{axis}": 1 for axis in axes[1:]}
    tifffile.imwrite(tmp_path / "image.ome.tif", image, metadata={"axes": axes, **sizes})
    tifffile.imwrite(labels := tmp_path / "cells.tif", cells, **options)
    result = cellweave.measure(labels, tmp_path / "image.ome.tif")
    assert np.array_equal(result.cells.reshape(cells.shape), cells)
    assert result.table.groupby("t").size().tolist() == [len(np.unique(one)) - 1 for one in cells]


def test_score_reads_a_plain_movie_of_labels(mosaic, tmp_path):
    tifffile.imwrite(tmp_path / "cells.tif", mosaic.cells)
    options = {"axes": "TYX", "voxel_size": (1, 1), "nucleus": 0, "time": 3}
    plain = cellweave.score(mosaic.image[0], tmp_path / "cells.tif", **options)
    assert plain["quality"] == cellweave.score(mosaic.image[0], mosaic.cells[:, None], **options)["quality"]

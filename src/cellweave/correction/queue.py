"""The order in which to review objects, so that a few corrections teach the model the most."""

import numpy as np
import pandas as pd


def teaching_order(table: pd.DataFrame) -> np.ndarray:
    """Return the positions of the unreviewed rows, the doubtful first.

    Crumbs, giants and objects that the image's border cuts come later than their doubt alone would put them,
    as they are unlike the rest. Without confidences, the oddest sizes come first.
    """
    size = np.log(table["voxels"].to_numpy(float))
    oddness = np.abs(size - np.median(size)) if len(size) else size
    is_cut = np.asarray(table.get("touches_xy_border", False), bool)
    worth = (1 - table["confidence"].to_numpy(float)) * np.exp(-oddness / 3) * np.where(is_cut, 0.7, 1)
    order = np.lexsort([-oddness, -worth])
    return order[(table["review"] == "").to_numpy()[order]]

"""The order in which to review objects, so that a few corrections teach the model the most."""

import numpy as np
import pandas as pd


def teaching_order(table: pd.DataFrame) -> np.ndarray:
    """Return the positions of the unreviewed rows, the doubtful first.

    Crumbs and slivers come later than their doubt alone would put them: they have few voxels to learn from,
    and are unlike the rest. Without confidences, the oddest sizes come first.
    """
    size = np.log(table["voxels"].to_numpy(float))
    relative = size - np.median(size) if len(size) else size
    worth = (1 - table["confidence"].to_numpy(float)) * np.exp(np.minimum(relative, 0) / 3)
    order = np.lexsort([-np.abs(relative), -worth])
    return order[(table["review"] == "").to_numpy()[order]]

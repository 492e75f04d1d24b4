"""Reading only the tiles or strips of a TIFF that a region needs."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np


def read_chunks(store: Any, key: Any) -> np.ndarray:
    """Return a part of what tifffile's `aszarr` gave, and close that."""
    import zarr  # slow to import, and not needed for a whole file

    # Zarr reads in the background. In a thread, Ctrl-C waits for it, and does not close the file under it.
    with store, ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: np.asarray(zarr.open_array(store, mode="r")[key])).result()

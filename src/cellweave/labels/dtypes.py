"""The type that labels are stored in. It has its own module so that file readers need not import numba."""

import numpy as np


def label_dtype(top: int) -> type[np.uint16] | type[np.uint32]:
    """Return the type that stores labels up to `top`."""
    return np.uint16 if top < 2**16 else np.uint32

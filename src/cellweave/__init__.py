"""Find, measure and review cells in 3D microscope images."""

import os
from pathlib import Path

import lazy_loader

# numba fails on import if it has nowhere to keep its kernels, as in a container without a home folder.
_caches = Path(__file__).parent, os.path.expanduser("~")  # noqa: PTH111 (pathlib may raise)
if "NUMBA_CACHE_DIR" not in os.environ and not any(os.access(folder, os.W_OK) for folder in _caches):
    import tempfile

    _for_this_run = tempfile.TemporaryDirectory(prefix="cellweave-")
    os.environ["NUMBA_CACHE_DIR"] = _for_this_run.name

# The public names are listed in __init__.pyi and imported on first use, so the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Find, measure and review cells in 3D microscope images."""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use, so the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Many stacks of one cell each: which recipe suits them, how well, and how their shapes differ."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

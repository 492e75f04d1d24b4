"""One-pass kernels on label volumes, shared by all the science."""

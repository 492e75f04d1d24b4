"""Other people's 2D models behind one protocol.

This package also runs inside a model's own environment (see `remote`), so it needs only Python 3.10,
NumPy and `cellweave.errors`.
"""

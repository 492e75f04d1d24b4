"""The score of Chen, Zhang, Ruffalo and Murphy (Methods 242, 2025)."""

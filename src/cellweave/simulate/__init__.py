"""Simulated specimens with known cells, for the demo, the tests, the benchmarks and training."""

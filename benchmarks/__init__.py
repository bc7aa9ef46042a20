"""Compares speed and memory with a baseline. Run a benchmark with `python -m benchmarks.NAME`."""

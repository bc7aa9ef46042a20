"""Speed and memory beside a peer. Run one with `python -m benchmarks.NAME`."""

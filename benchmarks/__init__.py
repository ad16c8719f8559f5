"""Measurements that the docs quote. Run each from the project root, as `python -m benchmarks.NAME`."""

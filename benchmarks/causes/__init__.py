"""Injects each cause of a miss amid healthy traffic, and checks the reasons given: `python -m benchmarks.causes`."""

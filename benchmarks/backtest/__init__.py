"""Replays simulated traffic through the default rules: `python -m benchmarks.backtest`."""

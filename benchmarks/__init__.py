"""Speed and memory, as ratios from one run: `uv run python -m benchmarks`."""

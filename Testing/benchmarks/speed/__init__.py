"""Time and peak memory of every feature: `python -m benchmarks.speed`. See docs/speed.md."""

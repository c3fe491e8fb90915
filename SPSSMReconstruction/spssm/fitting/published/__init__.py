"""The two papers' methods, as baselines. See docs/baselines.md."""

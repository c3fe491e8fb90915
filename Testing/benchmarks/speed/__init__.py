"""Time and peak memory of every feature: `python -m benchmarks.speed`. See docs/speed.md."""

from spssm.threads import prefer_one_blas_thread

prefer_one_blas_thread()

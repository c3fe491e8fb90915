"""Benchmarks run as the command does, on one BLAS thread."""

from spssm.threads import prefer_one_blas_thread

prefer_one_blas_thread()

"""BLAS threads, which this engine is better without."""

import os

BLAS_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def prefer_one_blas_thread() -> None:
    """Call before numpy is imported. Our matrices are small, and idle BLAS threads spin on cores that have work."""
    for name in BLAS_LIMITS:
        os.environ.setdefault(name, "1")

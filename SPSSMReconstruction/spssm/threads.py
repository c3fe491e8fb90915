"""Settings for a process that runs only this engine."""

import atexit
import gc
import os

BLAS_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def prefer_one_blas_thread() -> None:
    """Call before numpy is imported. Our matrices are small, and idle BLAS threads spin on cores that have work."""
    for name in BLAS_LIMITS:
        os.environ.setdefault(name, "1")


def tune_process() -> None:
    prefer_one_blas_thread()
    # Importing scipy and VTK makes many objects and no garbage: sweeping them only slows start and exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)

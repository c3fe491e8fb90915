"""Independent pieces of one fit, side by side. numpy and scipy let go of the interpreter while they work."""

import os
from collections.abc import Callable, Iterable
from multiprocessing.pool import ThreadPool
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKERS = min(os.cpu_count() or 1, 4)
"""More would only queue for the interpreter."""


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    # Unlike an executor, this pool does not make Ctrl-C or a refusal wait for the pieces that still run.
    with ThreadPool(WORKERS) as pool:
        return list(pool.imap(work, items))

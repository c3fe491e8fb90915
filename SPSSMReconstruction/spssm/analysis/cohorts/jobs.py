"""Independent jobs, run on local processes or a Dask cluster, that survive crashes and resume.

A job that succeeds leaves a record of its inputs and its answer. So a job that is given twice, by a new run or by a
cluster that lost a worker, is done once.
"""

import hashlib
import json
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spssm import __version__
from spssm.analysis.folders import digest
from spssm.errors import InputError
from spssm.storage import json_or_empty, write_json
from spssm.threads import BLAS_LIMITS

MAX_WORKERS = 61
"""The most that Windows can wait for."""

Answer = dict[str, Any]
"""Plain JSON values. That of a failed job has only `error`."""


@dataclass(frozen=True)
class Job:
    work: Callable[[], Answer]
    """It must pickle, and its paths must be absolute."""
    record: Path
    inputs: str
    """The `fingerprint` of all that the answer depends on."""

    def recorded(self) -> Answer | None:
        record = json_or_empty(self.record)
        return record.get("answer") if record.get("inputs") == self.inputs else None

    def __call__(self) -> Answer:
        if (answer := self.recorded()) is None:
            answer = self.work()
            write_json(self.record, {"inputs": self.inputs, "answer": answer})
        return answer


@dataclass(frozen=True)
class Workers:
    count: int | None = None
    """Of local processes; by default, one per core."""
    scheduler: str | None = None
    """The address of a Dask scheduler to use instead."""

    def __post_init__(self) -> None:
        if self.count is not None and not 1 <= self.count <= MAX_WORKERS:
            raise InputError(f"the number of workers must be from 1 to {MAX_WORKERS}")

    @contextmanager
    def executor(self, jobs: int) -> Iterator[tuple[Executor, int]]:
        """An executor, and how many of these jobs to give it at once."""
        if self.scheduler:
            with _dask_client(self.scheduler) as client:
                yield client.get_executor(pure=False), jobs
            return
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count, context = min(self.count or cores, jobs, MAX_WORKERS), multiprocessing.get_context("spawn")
        with _one_thread_each(), ProcessPoolExecutor(count, context, _follow_parent) as pool:
            yield pool, count


def run_jobs(jobs: Mapping[Any, Job], workers: Workers) -> Iterator[tuple[Any, Answer]]:
    """Each job's key and answer, once: first those on record, and then the rest as they finish."""
    waiting: deque[Any] = deque()
    for key, job in jobs.items():
        if (answer := job.recorded()) is None:
            waiting.append(key)
        else:
            yield key, answer
    while waiting:
        suspects: list[Any] = []
        yield from _until_a_crash(jobs, waiting, workers, suspects)
        # One dead process fails all that its pool was running, so each of those gets a try on its own.
        for key in suspects:
            guilty: list[Any] = []
            yield from _until_a_crash(jobs, deque([key]), workers, guilty)
            if guilty:
                yield key, {"error": "its worker died twice, perhaps for want of memory"}


def fingerprint(settings: Any, files: Iterable[Path] = ()) -> str:
    """Changes with the release, the settings, and any file's name or content. Copying can keep a size and a time."""
    stamps = [(file.name, digest(file)) for file in files]
    return hashlib.sha256(json.dumps([__version__, settings, stamps], default=str).encode()).hexdigest()


def _until_a_crash(
    jobs: Mapping[Any, Job], waiting: deque[Any], workers: Workers, suspects: list[Any]
) -> Iterator[tuple[Any, Answer]]:
    running: dict[Future[Answer], Any] = {}
    with workers.executor(len(waiting)) as (executor, at_once):
        while running or (waiting and not suspects):
            with suppress(BrokenExecutor):
                while waiting and len(running) < at_once and not suspects:
                    future = executor.submit(_answer, jobs[waiting[0]])
                    running[future] = waiting.popleft()
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key = running.pop(future)
                if future.cancelled():
                    raise InputError("the Dask cluster went away; run the command again to resume")
                if isinstance(error := future.exception(), BrokenExecutor):
                    suspects.append(key)
                elif error:
                    # A cluster may lose an answer on its way here.
                    yield key, jobs[key].recorded() or _failure(error)
                else:
                    yield key, future.result()


def _answer(job: Job) -> Answer:
    """Errors are caught where they happen, since a cluster would log each with its traceback."""
    try:
        return job()
    except Exception as error:
        return _failure(error)


def _failure(error: BaseException) -> Answer:
    text = str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
    return {"error": " ".join(text.split())}


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs Dask: pip install distributed") from error
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}") from error


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """BLAS reads its limit as it loads, so workers must inherit it."""
    before = {name: os.environ[name] for name in BLAS_LIMITS if name in os.environ}
    os.environ.update(dict.fromkeys(BLAS_LIMITS, "1"))
    try:
        yield
    finally:
        for name in BLAS_LIMITS:
            del os.environ[name]
        os.environ.update(before)


def _follow_parent() -> None:
    """Ctrl-C ends a worker without a traceback, and so does the death of the command."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

"""Engine calls in a child process, with progress and cancelling."""

import inspect
import logging
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from spssm import worker
from spssm.errors import InputError
from spssm.progress import Progress, silent

TURN_S = 0.02
"""After this long, a poll leaves the rest of a callback's work to the next one."""


class Job:
    """Starts `name`, such as "spssm.shape.build:build_model", with keyword `arguments`, in Slicer's `PythonSlicer`.

    If the function takes `progress` or `preview`, its calls of them arrive here. Nothing arrives but through `poll`,
    so callbacks run on the caller's thread and may touch the scene. `panels.job_bar.JobBar` polls from a timer.
    A `done` or `preview` with much to do is a generator, and yields wherever the interface may have a turn.
    """

    def __init__(
        self,
        name: str,
        arguments: Mapping[str, Any],
        done: Callable[[Any], Any] = lambda result: result,
        preview: Callable[[Any], Any] = lambda so_far: None,
        ended: Callable[[], None] = lambda: None,
    ) -> None:
        """`done` turns the function's value into `result`. `ended` is called once, however the job ends."""
        self.result: Any = None
        self.running = True
        self.delivery: Iterator[None] | None = None
        """The callback that is under way."""
        self._callbacks, self._ended = {"done": done, "preview": preview}, ended
        self._inbox: dict[str, tuple[Any, ...]] = {}
        self._received, self._returned = 0, False
        self._scratch = tempfile.TemporaryDirectory(prefix="spssm-", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        (self._folder / worker.WANTED).touch()
        with (self._folder / worker.REQUEST).open("wb") as request:
            pickle.dump((name, dict(arguments)), request, pickle.HIGHEST_PROTOCOL)
        # Not in the folder, which Windows would not remove while the child holds a file in it open.
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-m", worker.__name__, self._folder],
            cwd=Path(worker.__file__).parents[1],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def poll(self, progress: Progress = silent) -> bool:
        """Deliver what has arrived, and tell whether the job still runs. Raises `InputError` if it was refused."""
        try:
            if self.running and not self._returned:
                self._receive(progress)
            end_of_turn = time.monotonic() + TURN_S
            while self.delivery and time.monotonic() < end_of_turn:
                next(self.delivery, None)
        except BaseException:
            self.cancel()
            raise
        return self.running

    def wait(self, progress: Progress = silent) -> Any:
        """Block until the job ends, for scripts."""
        while self.poll(progress):
            time.sleep(0 if self.delivery else 0.02)
        return self.result

    def cancel(self) -> None:
        if not self.running:
            return
        self.running, self.delivery = False, None
        self._scratch.cleanup()
        self._log.close()
        threading.Thread(target=self._reap, daemon=True).start()
        self._ended()

    def _receive(self, progress: Progress) -> None:
        """Of each kind of message, only the latest counts."""
        exited, inbox = self._process.poll() is not None, self._inbox
        while (path := worker.message_path(self._folder, self._received)).exists():
            kind, content = pickle.loads(path.read_bytes())
            inbox[kind], self._received = content, self._received + 1
        if "done" in inbox:
            self._returned, self.delivery = True, self._deliver("done")
        elif "refused" in inbox:
            raise InputError(*inbox["refused"])
        elif exited:
            self._log.seek(0)
            logging.info(log := self._log.read().strip())
            cause = log.splitlines()[-1] if log else f"exit status {self._process.returncode}"
            raise ChildProcessError(f"the computation stopped unexpectedly: {cause}")
        else:
            if "progress" in inbox:
                progress(*inbox.pop("progress"))
            if "preview" in inbox and not self.delivery:
                self.delivery = self._deliver("preview")

    def _deliver(self, kind: str) -> Iterator[None]:
        value = self._callbacks[kind](*self._inbox.pop(kind))
        if inspect.isgenerator(value):
            value = yield from value
        self.delivery = None
        if kind == "done":
            self.result = value
            self.cancel()

    def _reap(self) -> None:
        """The child ends once it sees its folder go. On Windows, a file that it was just using is still there."""
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

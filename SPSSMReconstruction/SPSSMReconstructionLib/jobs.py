"""Engine calls in a child process, with progress and cancelling."""

import logging
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from spssm import worker
from spssm.errors import InputError
from spssm.progress import Progress, silent


class Job:
    """Starts `name`, such as "spssm.shape.build:build_model", with keyword `arguments`, in Slicer's `PythonSlicer`.

    If the function takes `progress` or `preview`, its calls of them arrive here. Nothing arrives but through `poll`,
    so callbacks run on the caller's thread and may touch the scene. `panels.job_bar.JobBar` polls from a timer.
    """

    def __init__(
        self,
        name: str,
        arguments: Mapping[str, Any],
        done: Callable[[Any], Any] = lambda result: result,
        preview: Callable[[Any], None] | None = None,
        ended: Callable[[], None] | None = None,
    ) -> None:
        """`done` turns the function's value into `result`. `ended` is called once, however the job ends."""
        self.result: Any = None
        self.running = True
        self._done, self._preview, self._ended, self._received = done, preview, ended, 0
        self._scratch = tempfile.TemporaryDirectory(prefix="spssm-", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        (self._folder / worker.WANTED).touch()
        (self._folder / worker.REQUEST).write_bytes(pickle.dumps((name, dict(arguments)), pickle.HIGHEST_PROTOCOL))
        with (self._folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", worker.__name__, self._folder],
                cwd=Path(worker.__file__).parents[1],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def poll(self, progress: Progress = silent) -> bool:
        """Deliver what has arrived, and tell whether the job still runs. Raises `InputError` if it was refused."""
        if not self.running:
            return False
        exited, latest = self._process.poll() is not None, {}
        while (path := worker.message_path(self._folder, self._received)).exists():
            kind, content = pickle.loads(path.read_bytes())
            latest[kind], self._received = content, self._received + 1
        if "done" in latest:
            try:
                self.result = self._done(*latest["done"])
            finally:
                self.cancel()
        elif "refused" in latest:
            self.cancel()
            raise InputError(*latest["refused"])
        elif exited:
            log = (self._folder / "log").read_text(errors="replace").strip()
            self.cancel()
            logging.info(log)
            cause = log.splitlines()[-1] if log else f"exit status {self._process.returncode}"
            raise ChildProcessError(f"the computation stopped unexpectedly: {cause}")
        else:
            if "progress" in latest:
                progress(*latest["progress"])
            if "preview" in latest and self._preview:
                self._preview(*latest["preview"])
        return self.running

    def wait(self, progress: Progress = silent) -> Any:
        """Block until the job ends, for scripts."""
        while self.poll(progress):
            time.sleep(0.02)
        return self.result

    def cancel(self) -> None:
        if not self.running:
            return
        self.running = False
        self._scratch.cleanup()
        # Reaped here, once it has seen its folder go, so that the caller never waits.
        threading.Thread(target=self._process.wait, daemon=True).start()
        if self._ended:
            self._ended()

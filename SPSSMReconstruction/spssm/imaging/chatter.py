"""The C libraries that decode images print their complaints themselves, where the user should get one line."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO


@contextmanager
def captured_stderr() -> Iterator[IO[bytes]]:
    """A scratch file that takes the process's stderr. A windowed program may have none to redirect."""
    with tempfile.TemporaryFile() as log, ExitStack() as undo:
        with suppress(OSError):
            original = os.dup(2)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, 2)
            os.dup2(log.fileno(), 2)
        yield log

"""File readers run in a child process: on a damaged file, those of VTK and ITK may crash, hang or print.

One child serves all calls until it dies, and ends when its input closes. The pickles are only their pipe.
"""

import atexit
import faulthandler
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
from contextlib import chdir, suppress
from pathlib import Path
from typing import IO, Any

from spssm.errors import InputError

MAX_READ_SECONDS = 600

_children: dict[int, subprocess.Popen[bytes]] = {}
"""By their parent's process id, since a fork must not share a pipe."""
_turn = threading.Lock()


def read_isolated(reader: str, path: Path, *arguments: Any) -> Any:
    """What the function named like "spssm.shape.mesh_files:read_mesh" gives, or raises, for this path."""
    with _turn:
        try:
            answer = _ask((reader, Path.cwd(), path, arguments))
        except BaseException:
            _stop_child()
            raise
    if isinstance(answer, Exception):
        raise answer
    return answer


def _ask(request: tuple[str, Path, Path, tuple[Any, ...]]) -> Any:
    """A crash may be due to an earlier file, so only that of a new child counts."""
    child = _children.get(os.getpid())
    is_new = child is None
    child = child or _start_child()
    assert child.stdin and child.stdout
    try:
        _send(child.stdin, request)
        return pickle.load(child.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        _stop_child()
    return InputError(f"{request[2]} is damaged, or too large for the memory") if is_new else _ask(request)


def _start_child() -> subprocess.Popen[bytes]:
    child = _children[os.getpid()] = subprocess.Popen(
        [sys.executable, "-m", __name__],
        cwd=Path(__file__).parents[1],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    # What comes before the mark was printed by the interpreter's start-up.
    if not child.stdout or not any(line.endswith(b"ready\n") for line in child.stdout):
        raise ChildProcessError(f"{sys.executable} did not start the process that reads files")
    return child


@atexit.register
def _stop_child() -> None:
    if child := _children.pop(os.getpid(), None):
        with suppress(OSError), child:
            child.kill()


def _send(stream: IO[bytes], content: Any) -> None:
    pickle.dump(content, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answers, suppress(EOFError):
        os.dup2(2, 1)
        answers.write(b"ready\n")
        answers.flush()
        while True:
            _send(answers, _answer(*pickle.load(sys.stdin.buffer)))


def _answer(reader: str, folder: Path, path: Path, arguments: tuple[Any, ...]) -> Any:
    faulthandler.dump_traceback_later(MAX_READ_SECONDS, exit=True)
    try:
        with chdir(folder):
            return pkgutil.resolve_name(reader)(path, *arguments)
    except Exception as error:
        return error
    finally:
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    _serve()

"""One engine call in a child process, for programs whose own process must stay responsive.

Parent and child share a folder that only this user can read. Its pickles are their pipe, and never a stored format.
"""

import inspect
import itertools
import os
import pickle
import pkgutil
import sys
import threading
import time
from pathlib import Path
from typing import Any

from spssm.errors import REFUSALS, one_line
from spssm.threads import tune_process

REQUEST = "request"
WANTED = "wanted"
"""The child ends when this file goes. A signal would stop only the launcher that Slicer puts in between."""


def message_path(folder: Path, number: int) -> Path:
    return folder / f"message-{number}"


def serve(folder: Path) -> None:
    numbers = itertools.count()

    def send(kind: str, *content: Any) -> None:
        (folder / "partial").write_bytes(pickle.dumps((kind, content), pickle.HIGHEST_PROTOCOL))
        (folder / "partial").replace(message_path(folder, next(numbers)))

    threading.Thread(target=_end_when_unwanted, args=(folder,), daemon=True).start()
    try:
        name, arguments = pickle.loads((folder / REQUEST).read_bytes())
        (folder / REQUEST).unlink()
        function = pkgutil.resolve_name(name)
        for kind in {"progress", "preview"} & inspect.signature(function).parameters.keys():
            arguments[kind] = lambda *content, kind=kind: send(kind, *content)
        send("done", function(**arguments))
    except REFUSALS as error:
        send("refused", one_line(error))


def _end_when_unwanted(folder: Path) -> None:
    while (folder / WANTED).exists():
        time.sleep(0.05)
    os._exit(1)


if __name__ == "__main__":
    tune_process()
    serve(Path(sys.argv[1]))

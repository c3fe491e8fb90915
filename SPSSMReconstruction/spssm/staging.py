"""Files that appear whole or not at all, whatever stops the program.

They are written in a hidden scratch folder beside their place. The files that they replace then leave for a visible
shelf, `earlier-N/`, before the first new one moves in, so old and new never lie together. A JSON file lists the others,
so it leaves first and arrives last. The next run finishes the moves of one that was killed, and clears its scratch.
"""

import itertools
import json
import secrets
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from spssm.errors import InputError

Move = tuple[Path, Path]


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """An empty, hidden folder in `folder`, for as long as it is used."""
    folder.mkdir(parents=True, exist_ok=True)
    for other in folder.glob(".spssm-*/new"):
        _clear_if_abandoned(other.parent)
    # What tempfile makes is private, and on Windows its files would stay so.
    work = folder / f".spssm-{secrets.token_hex(4)}"
    work.mkdir()
    try:
        with (work / "lock").open("wb") as lock:
            with suppress(OSError):  # Where a file system has no locks, no other run can take this one either.
                _take(lock)
            (work / "new").mkdir()
            yield work / "new"
    finally:
        shutil.rmtree(work, ignore_errors=True)


def free_shelf(folder: Path) -> Path:
    return next(path for number in itertools.count(1) if not (path := folder / f"earlier-{number}").exists())


def swap_in(scratch: Path, kept: Collection[str] = ()) -> None:
    """Move the files of a `scratch_folder` into place. Old files named in `kept` end up on the `free_shelf`."""
    folder = scratch.parents[1]
    coming = sorted((file.name for file in scratch.iterdir()), key=_json_last)
    for name in coming:
        if (folder / name).is_dir() and name not in kept:
            raise InputError(f"cannot write {folder / name}: it is a folder")
    if len(coming) == 1 and not kept:
        (scratch / coming[0]).replace(folder / coming[0])
        return
    shelf, replaced = free_shelf(folder), {name for name in coming if (folder / name).exists()}
    moves = [(folder / name, shelf / name) for name in sorted(replaced | set(kept), key=_json_last, reverse=True)]
    moves += [(scratch / name, folder / name) for name in coming]
    plan = [[path.relative_to(folder).as_posix() for path in move] for move in moves]
    (scratch.parent / "moves").write_text(json.dumps(plan), encoding="utf-8")
    try:
        _carry_out(moves)
    except BaseException:
        # Ctrl-C, or a file that another program holds open on Windows.
        _carry_out([(target, source) for source, target in reversed(moves)])
        raise
    else:
        for name in replaced - set(kept):
            with suppress(OSError):
                (shelf / name).unlink()
    finally:
        with suppress(OSError):
            shelf.rmdir()


def _json_last(name: str) -> tuple[bool, str]:
    return name.endswith(".json"), name


def _carry_out(moves: Sequence[Move]) -> None:
    """Nothing is overwritten, and so a move that was made before is skipped."""
    for source, target in moves:
        if source.exists() and not target.exists():
            target.parent.mkdir(exist_ok=True)
            source.rename(target)


def _clear_if_abandoned(work: Path) -> None:
    with suppress(OSError):
        with (work / "lock").open("ab") as lock:
            _take(lock)
            # Without a whole plan, nothing had moved yet.
            with suppress(FileNotFoundError, ValueError):
                _carry_out(_planned_moves(work))
        shutil.rmtree(work)


def _planned_moves(work: Path) -> list[Move]:
    folder = work.parent.resolve()
    moves = [(folder / source, folder / target) for source, target in json.loads((work / "moves").read_bytes())]
    if not all(path.parent.resolve().is_relative_to(folder) for move in moves for path in move):
        raise ValueError("the plan reaches outside its folder")
    return moves if any((work / "new").iterdir()) else []


def _take(lock: IO[bytes]) -> None:
    """Raises OSError if another holds it. The system releases it when the file closes or the process ends."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)

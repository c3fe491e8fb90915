"""Output folders in which no old result passes for a new one, and no file of the user's is lost.

A folder's index, such as report.json, lists the files of its run with their digests. A file that is unchanged since is
ours to replace. Any other that is in the way, and any old result that has no successor, moves to `earlier-N/`.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spssm.staging import free_shelf, scratch_folder, swap_in
from spssm.storage import json_or_empty, output_folder, write_json


@contextmanager
def indexed_folder(folder: Path, index_name: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A scratch folder and the index to fill. The index gains `files`, and `set_aside` for what had to move."""
    with scratch_folder(output_folder(folder)) as scratch:
        index: dict[str, Any] = {}
        yield scratch, index
        index["files"] = {file.name: digest(file) for file in sorted(scratch.iterdir())}
        kept = _to_keep(folder, index_name, index["files"])
        index["set_aside"] = [f"{free_shelf(folder).name}/{name}" for name in kept]
        write_json(scratch / index_name, index)
        swap_in(scratch, kept)


def set_aside(folder: Path, index_name: str) -> None:
    """Move an index and the files that it lists out of the way, when no new ones come."""
    with scratch_folder(folder) as scratch:
        swap_in(scratch, _to_keep(folder, index_name, {}))


def _to_keep(folder: Path, index_name: str, coming: Mapping[str, str]) -> list[str]:
    """The names that must move to make room for files with these names and digests."""
    listed = _listed_files(folder / index_name)
    present = {file.name for file in folder.iterdir()}
    moving = [name for name in listed or () if name in present and name not in coming]
    moving += [
        name
        for name in coming
        if (folder / name).exists() and digest(folder / name) not in (coming[name], (listed or {}).get(name))
    ]
    if (folder / index_name).exists() and (listed is None or moving):
        moving.append(index_name)
    return sorted(moving)


def digest(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _listed_files(index: Path) -> dict[str, str] | None:
    """None if there is no index of ours."""
    content = json_or_empty(index)
    return content["files"] if "spssm" in content and isinstance(content.get("files"), dict) else None

"""Files that appear whole or not at all, and the versioned containers of our formats."""

import json
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spssm.errors import InputError

MAX_JSON_BYTES = 50 * 2**20
MAX_UNPACKED_BYTES = 2**30


def existing_file(path: Path | str, what: str) -> Path:
    if Path(path).is_dir():
        raise InputError(f"{what} {path} is a folder, not a file")
    if not Path(path).is_file():
        raise InputError(f"{what} not found: {path}")
    return Path(path)


def output_folder(path: Path | str) -> Path:
    """A folder that exists or can be made. Ask before long work, so that none is wasted."""
    path = Path(path)
    for each in (path, *path.parents):
        if each.is_file():
            raise InputError(f"cannot write into {path}: {each} is a file, not a folder")
    return path


@contextmanager
def staged_folder(folder: Path | str) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` only once all of them are written."""
    folder = output_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".spssm-", dir=folder) as scratch:
        yield Path(scratch)
        # A JSON file lists the others, so it comes last.
        files = sorted(filter(Path.is_file, Path(scratch).rglob("*")), key=lambda file: (file.suffix == ".json", file))
        targets = [folder / file.relative_to(scratch) for file in files]
        for target in filter(Path.is_dir, targets):
            raise InputError(f"cannot write {target}: it is a folder")
        for file, target in zip(files, targets, strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


@contextmanager
def staged_file(path: Path | str) -> Iterator[Path]:
    """A scratch path that replaces `path` once it is written."""
    with staged_folder(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def read_json(path: Path | str, what: str) -> dict[str, Any]:
    path = existing_file(path, what)
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{what} {path} is larger than {MAX_JSON_BYTES >> 20} MB")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} {path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{what} {path} must hold a JSON object")
    return content


def json_or_empty(path: Path) -> dict[str, Any]:
    """For a look at a file that may be absent, or someone else's."""
    try:
        return read_json(path, "file")
    except InputError:
        return {}


def write_json(path: Path | str, content: Mapping[str, Any]) -> None:
    """Write `content`, in which arrays and numpy scalars may stand."""
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False, default=lambda value: value.tolist())
    with staged_file(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8", errors="replace")


def check_version(header: Mapping[str, Any], newest: int, source: str) -> None:
    version = header.get("version", 1)
    if version not in range(1, newest + 1):
        raise InputError(f"{source} has format version {version!r}; this release reads up to version {newest}")


def write_archive(
    path: Path | str, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """A NumPy .npz whose `header` entry is JSON text."""
    text = json.dumps({"format": f"spssm {kind}", "version": version, **header})
    with staged_file(path) as scratch, scratch.open("wb") as stream:
        np.savez_compressed(stream, header=np.array(text), **arrays)


def read_archive(path: Path | str, kind: str, newest: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    path = existing_file(path, kind)
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(entry.file_size for entry in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
        with np.load(path, allow_pickle=False) as content:
            arrays = dict(content)
        header = dict(json.loads(str(arrays.pop("header"))))
    except Exception as error:  # One changed byte can reach zipfile's, zlib's or the tokenizer's own errors.
        raise InputError(f"{path} is not a readable {kind} file: {error}") from error
    if header.get("format") != f"spssm {kind}":
        raise InputError(f"{path} is not a {kind} file: its format is {header.get('format')!r}")
    check_version(header, newest, f"{kind} {path}")
    return header, arrays

"""Checks on paths, safe writing, and the versioned containers of our formats."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from spssm.errors import InputError, about
from spssm.staging import scratch_folder, swap_in

MAX_JSON_BYTES = 50 * 2**20
MAX_JSON_DEPTH = 32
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
    nearest = next((each for each in (path, *path.parents) if each.exists()), None)
    if nearest and nearest.is_file():
        raise InputError(f"cannot write into {path}: {nearest} is a file, not a folder")
    if nearest and not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write into {path}: {nearest} is read-only")
    return path


def refuse_replacing(inputs: Iterable[Path | str], outputs: Iterable[Path | str]) -> None:
    """Under any name: through a link, or in another letter case where the file system ignores it."""
    read = [Path(file) for file in inputs if Path(file).is_file()]
    for output in map(Path, outputs):
        if output.is_file() and any(map(output.samefile, read)):
            raise InputError(f"the output would replace {output}, which is an input: write it elsewhere")


@contextmanager
def staged_folder(folder: Path | str) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` only once all of them are written."""
    with scratch_folder(output_folder(folder)) as scratch:
        yield scratch
        swap_in(scratch)


@contextmanager
def staged_file(path: Path | str) -> Iterator[Path]:
    """A scratch path that replaces `path` once it is written."""
    with staged_folder(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def read_json(path: Path | str, what: str) -> dict[str, Any]:
    path = existing_file(path, what)
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{what} {path} is larger than {MAX_JSON_BYTES >> 20} MB")
    with about(f"{what} {path}"):
        return _json_object(path.read_bytes())


def _json_object(text: bytes | str) -> dict[str, Any]:
    too_deep = InputError(f"it is nested more than {MAX_JSON_DEPTH} deep")
    try:
        content = json.loads(text)
    except RecursionError as error:
        raise too_deep from error
    except ValueError as error:
        raise InputError(f"it is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError("it must hold a JSON object")
    level: list[Any] = [content]
    for _ in range(MAX_JSON_DEPTH):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        level = [member for member in chain.from_iterable(members) if isinstance(member, dict | list)]
    if level:
        raise too_deep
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
        scratch.write_text(text + "\n", encoding="utf-8", errors="replace", newline="\n")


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
            entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB")
        # With the other methods, zipfile unpacks past the stated size.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise ValueError("it is not packed as NumPy packs")
        with np.load(path, allow_pickle=False) as content:
            arrays = dict(content)
        header = _json_object(str(arrays.pop("header")))
        if any(array.dtype.kind not in "iuf" for array in arrays.values()):
            raise ValueError("it has arrays that are not numbers")
    except Exception as error:  # One changed byte can reach zipfile's, zlib's or the tokenizer's own errors.
        raise InputError(f"{path} is not a readable {kind} file: {error}") from error
    if header.get("format") != f"spssm {kind}":
        raise InputError(f"{path} is not a {kind} file: its format is {header.get('format')!r}")
    check_version(header, newest, f"{kind} {path}")
    return header, arrays

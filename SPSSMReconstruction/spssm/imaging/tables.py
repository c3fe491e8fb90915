"""Small text tables of numbers, as other programs and spreadsheets save them."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from spssm.errors import InputError
from spssm.storage import existing_file

MAX_TEXT_BYTES = 5 * 2**20
MAX_TABLE_LINES = 20_000
MAX_NUMBER = 1e12
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.IGNORECASE | re.ASCII)
DECIMAL_COMMA = re.compile(r"[+-]?\d+(,\d+)?(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @cached_property
    def values(self) -> list[float | None]:
        """Each cell's number, or None for text."""
        texts = (cell.replace(",", ".") for cell in self.cells)
        return [float(text) if NUMBER.fullmatch(text) else None for text in texts]


def read_text(path: Path | str, what: str) -> str:
    path = existing_file(path, what)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{what} {path} is larger than {MAX_TEXT_BYTES >> 20} MB")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{what} {path} is not plain text: save it as CSV or text in UTF-8")
    return text


def read_rows(path: Path | str, what: str) -> list[Row]:
    """The rows that are neither empty nor # comments, split as the file's lines of numbers are."""
    text = read_text(path, what).replace("−", "-").replace("\xa0", " ")
    if len(text.splitlines()) > MAX_TABLE_LINES:
        raise InputError(f"{what} {path} has more than {MAX_TABLE_LINES} lines")
    lines = [(number, line.strip(" []")) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line.strip() and not re.match(r"#+(\s|$)", line)]
    separator = _separator([line for _, line in lines if re.search(r"\d[\s\"',;|]*$", line)])
    rows = []
    for number, line in lines:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if separator else line.split()
        except csv.Error as error:
            raise InputError(f"{what} {path}, line {number}: {error}") from error
        cells = [cell.strip().strip("'") for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells))
            if not all(value is None or abs(value) < MAX_NUMBER for value in rows[-1].values):
                raise InputError(f"{what} {path}, line {number}: a number is not finite, or absurdly large")
    if not rows:
        raise InputError(f"{what} {path} is empty")
    return rows


def _separator(lines: list[str]) -> str | None:
    """None stands for white space. A comma separates only if nothing else does."""
    for separator in ";\t|":
        if sum(separator in line for line in lines) > len(lines) / 2:
            return separator
    spaced = sum("," not in line or all(map(DECIMAL_COMMA.fullmatch, line.split()[-3:])) for line in lines)
    return None if spaced > 0.7 * len(lines) else ","

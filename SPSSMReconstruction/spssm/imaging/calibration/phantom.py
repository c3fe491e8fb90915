"""A phantom's bead list, and the beads that the user identified in its images."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from spssm.errors import InputError
from spssm.imaging.tables import Row, read_rows

MAX_BEADS = 5000
SHIPPED_FOLDER = Path(__file__).parents[2] / "phantoms"
SHIPPED_PHANTOMS = ("cage", "cradle")
OTHER_UNIT = re.compile(r"(?<![a-z])(?<!\d )(?<!\d)(cm|(?<=[(\[_])(m|in)|m(?= m m)|inch|inches)(?![a-z])")

Identified = dict[int, np.ndarray | None]
"""By bead, counted from 0: its pixel, or None to leave the bead out."""


def read_phantom(name_or_path: Path | str) -> np.ndarray:
    """Bead centres (N, 3) in mm, from a table of x, y, z or the name of a shipped phantom."""
    name = str(name_or_path).lower()
    path = SHIPPED_FOLDER / f"{name}.csv" if name in SHIPPED_PHANTOMS else name_or_path
    rows = read_rows(path, "phantom")
    if len(rows) > MAX_BEADS + 20:
        raise InputError(f"phantom {path} has more than {MAX_BEADS} beads")
    heading, rows, columns = _named_columns(rows, ("x", "y", "z"))
    if unit := OTHER_UNIT.search(" ".join(cell for row in heading for cell in row.cells).lower()):
        raise InputError(f"phantom {path} is in {unit[0]}: give the beads in mm")
    width = len(heading[-1].cells) if columns else 0
    columns = columns or _unnamed_columns(rows, path)
    beads = np.array([_numbers(row, columns, width, path) for row in rows]).reshape(-1, 3)
    if len(beads) < 6:
        raise InputError(f"phantom {path} has {len(beads)} beads; at least 6 rows of x, y, z are needed")
    if not 20 <= (extent := np.ptp(beads, axis=0).max()) <= 2000:
        raise InputError(f"phantom {path} is {extent:.3g} across, so it cannot be in mm")
    if len(twins := KDTree(beads).query_pairs(0.2, output_type="ndarray")):
        raise InputError(f"phantom {path}: lines {rows[twins[0, 0]].line} and {rows[twins[0, 1]].line} are one bead")
    if np.linalg.svd(beads - beads.mean(axis=0), compute_uv=False)[1] < np.sqrt(len(beads)):
        raise InputError(f"the beads of phantom {path} lie on one line")
    return beads


def plate_coordinates(beads: np.ndarray) -> np.ndarray | None:
    """A flat phantom's beads (N, 2) in their own plane, or None if the phantom has depth."""
    centred = beads - beads.mean(axis=0)
    _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    return centred @ axes[:2].T if spreads[2] < 0.02 * spreads[0] else None


def read_identified(path: Path | str, names: list[str]) -> dict[str, Identified]:
    """By image, from a table of image, bead, column, row, whose beads count from 1 in the phantom's order."""
    heading, rows, columns = _named_columns(read_rows(path, "points file"), ("image", "bead", "column", "row"))
    width = len(heading[-1].cells) if columns else 0
    image_column, *columns = columns or range(4)
    identified: dict[str, Identified] = {}
    for row in rows:
        bead, *pixel = _numbers(row, columns, width, path)
        written = row.cells[image_column] if image_column < len(row.cells) else ""
        name = next((name for name in names if name.lower() in (written.lower(), Path(written).stem.lower())), None)
        if name is None:
            raise InputError(f"{path}, line {row.line}: {written!r} is none of the images")
        if not bead.is_integer() or int(bead) - 1 in identified.setdefault(name, {}):
            raise InputError(f"{path}, line {row.line}: bead {bead:g} is not a whole number, or is given twice")
        identified[name][int(bead) - 1] = np.array(pixel)
    return identified


def _named_columns(rows: list[Row], names: tuple[str, ...]) -> tuple[list[Row], list[Row], list[int]]:
    """The rows above the numbers, the rows from there on, and where a header puts `names`, if one does."""
    start = next((at for at, row in enumerate(rows) if sum(value is not None for value in row.values) >= 2), len(rows))
    for at, row in enumerate(rows):
        words = [re.findall("[a-z]+", cell.lower()) for cell in row.cells]
        columns = [[column for column, cell in enumerate(words) if name in cell] for name in names]
        if all(len(found) == 1 for found in columns) and len({found[0] for found in columns}) == len(names):
            # A second row without digits holds the units.
            end = at + 1 + any(not re.search(r"\d", "".join(row.cells)) for row in rows[at + 1 : at + 2])
            return rows[:end], rows[end:], [found[0] for found in columns]
    return rows[:start], rows[start:], []


def _unnamed_columns(rows: list[Row], path: Path | str) -> list[int]:
    width = len(rows[0].cells) if rows else 3
    labels = [row.values[0] for row in rows]
    if width == 4 and (set(labels) == {None} or labels in (list(range(len(rows))), list(range(1, len(rows) + 1)))):
        return [1, 2, 3]
    if width != 3:
        raise InputError(
            f"phantom {path}, line {rows[0].line} has {width} columns: name the columns x, y and z in a header, "
            "and separate them with semicolons if the numbers have decimal commas"
        )
    return [0, 1, 2]


def _numbers(row: Row, columns: list[int], width: int, path: Path | str) -> list[float]:
    """Numbers beyond the header's `width` are refused: they come of decimal commas between commas."""
    values = row.values
    chosen = [value for column in columns if column < len(values) and (value := values[column]) is not None]
    if len(chosen) < len(columns) or any(value is not None for value in values[max(width, max(columns) + 1) :]):
        raise InputError(f"{path}, line {row.line}: expected {len(columns)} numbers in {' '.join(row.cells)[:60]!r}")
    return chosen

"""Cameras from other programs: MayaCam 1.0 and 2.0, DLT, a plain matrix, RTK and Plastimatch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from spssm.errors import InputError
from spssm.imaging.calibration.intrinsics import CALIBRATION_VERSION
from spssm.imaging.camera import Camera
from spssm.imaging.distortion import field_disc, fit_distortion
from spssm.imaging.keys import refuse_misspelt
from spssm.imaging.tables import MAX_NUMBER, Row, read_rows, read_text
from spssm.storage import check_version, read_json, staged_folder

UNITS_MM = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
DLT_ORIGINS = ("top-left-0", "top-left-1", "bottom-left-0", "bottom-left-1")
ONLY_IN_MM = (500, 5000)
"""Distances from the source to the anatomy that X-ray devices have in mm, and that none has in a larger unit."""
MAYACAM_1 = [3] * 5
MAYACAM_2 = [2, *[3] * 6, 1, 1, 1]
MAYACAM_2_LENS = [1] * 8
PLASTIMATCH = [2, 4, 4, 4, 1, 1, 3]
"""Each format is known by how many numbers its lines hold."""


@dataclass(frozen=True)
class Conventions:
    """What a camera file may leave unsaid."""

    units: str | None = None
    index: int | None = None
    """Which of the file's cameras, counted from 0."""
    dlt_origin: str | None = None
    """The corner where a DLT's pixels start, and the number of the first."""
    pixel_mm: tuple[float, float] | None = None
    detector_origin_mm: tuple[float, float] | None = None
    """RTK: the origin in the projection image's header."""


def is_own_camera(path: Path | str) -> bool:
    return read_text(path, "camera file").lstrip().startswith("{")


def read_camera(path: Path | str, size: tuple[int, int], conventions: Conventions | None = None) -> Camera:
    """The camera, in mm, of an image of this (width, height). The format is known from the content."""
    conventions = conventions or Conventions()
    text = read_text(path, "camera file").lstrip()
    own = read_json(path, "camera file") if is_own_camera(path) else None
    rows = [] if own is not None or text.startswith("<") else read_rows(path, "camera file")
    try:
        if conventions.units not in (None, *UNITS_MM):
            raise InputError(f"the unit must be one of {', '.join(UNITS_MM)}, not {conventions.units!r}")
        if own is not None:
            check_version(own, CALIBRATION_VERSION, "it")
            refuse_misspelt(own, ("projection", "distortion", "uncertainty", "image_size"))
            _check_size(own.get("image_size", size), size)
            return Camera.from_json(own)
        if text.startswith("<"):
            return _in_mm(_rtk(text, size, conventions), size, conventions.units)
        return _tabled(rows, size, conventions)
    except (ValueError, TypeError, OverflowError, ElementTree.ParseError) as error:
        raise InputError(f"camera file {path}: {error}") from error


def write_mayacam(folder: Path | str, name: str, camera: Camera, image: np.ndarray) -> None:
    """Write NAME.txt as MayaCam 2.0 in mm, and its image NAME.tif.

    The format holds no distortion, skew or mirroring, so the image is resampled to have none.
    """
    height, width = image.shape
    matrix = camera.intrinsics
    pose = np.linalg.solve(matrix, camera.projection)
    plain = matrix.copy()
    plain[0] = abs(matrix[0, 0]), 0, width - 1 - matrix[0, 2] if camera.mirrored else matrix[0, 2]
    change = matrix @ np.linalg.inv(plain)
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) @ change[:2, :2].T + change[:2, 2]
    places = np.array([camera.distort(line) for line in pixels]).transpose(2, 0, 1)[::-1]
    resampled = ndimage.map_coordinates(image, places, order=1, mode="nearest")
    low, high = float(image.min()), float(image.max())
    if low < 0 or high > 65535 or high < 16:
        resampled, high = (resampled - low) * (65535 / (high - low or 1)), 65535
    blocks: dict[str, Iterable[Iterable[float]]] = {
        "image size": [[width, height]],
        "camera matrix": plain,
        "rotation": pose[:, :3],
        "translation": pose[:, 3:],
    }
    text = "\n\n".join(
        "\n".join([title, *(",".join(f"{value:.12g}" for value in row) for row in rows)])
        for title, rows in blocks.items()
    )
    with staged_folder(folder) as scratch:
        (scratch / f"{name}.txt").write_text(text + "\n", encoding="ascii")
        Image.fromarray(resampled.round().astype(np.uint8 if high < 256 else np.uint16)).save(scratch / f"{name}.tif")


def _tabled(rows: list[Row], size: tuple[int, int], conventions: Conventions) -> Camera:
    table = [np.array(row.values, float) for row in rows if None not in row.values]
    layout, units = [len(row) for row in table], conventions.units
    # To pass over a row of DLT coefficients would give the next camera its index.
    wide_rows = [row for row in rows if len(row.cells) >= 11]
    if layout in (MAYACAM_2, MAYACAM_2 + MAYACAM_2_LENS):
        projection = _mayacam_2(table, size)
    elif layout == MAYACAM_1:
        projection = _mayacam_1(table, size)
    elif layout[:7] == PLASTIMATCH:
        projection = np.array([[1, 0, table[0][0]], [0, 1, table[0][1]], [0, 0, 1]]) @ table[1:4]
        units = units or "mm"  # The only one of these formats that fixes its unit.
    elif layout in ([4] * 3, [12], [1] * 12):
        projection = np.concatenate(table).reshape(3, 4)
        projection *= -1 if projection[2, 3] < 0 else 1
    elif len(set(layout)) == 1 and 11 in (len(layout), layout[0]) and not any(map(_is_mistyped, wide_rows)):
        projection = _dlt(np.array(table).T if len(layout) == 11 else np.array(table), size, conventions)
    else:
        raise InputError(_why_unknown(rows, layout))
    return _in_mm(Camera(projection), size, units)


def _is_mistyped(row: Row) -> bool:
    """Unlike a title or a header, most of its cells start as numbers do."""
    numeric = sum(bool(re.match(r"\W*\d", cell)) for cell in row.cells)
    return None in row.values and numeric > len(row.cells) / 2 >= 1


def _why_unknown(rows: list[Row], layout: list[int]) -> str:
    if row := next(filter(_is_mistyped, rows), None):
        return f"line {row.line}: {row.cells[row.values.index(None)][:30]!r} is not a plain number"
    return (
        f"its lines hold {', '.join(map(str, layout[:14])) or 'no'} numbers, which is not MayaCam 1.0 or 2.0, "
        "11 DLT coefficients, a 3×4 matrix or Plastimatch; "
        "check for a cut or mistyped line, or decimal commas between commas"
    )


def _mayacam_2(table: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    _check_size(table[0], size)
    matrix, rotation, translation, lens = (np.array(rows) for rows in (table[1:4], table[4:7], table[7:10], table[10:]))
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2):
        raise InputError("its 'rotation' is not a rotation matrix")
    if lens.any():
        raise InputError("its 'undistortion' is not read: use XMALab's undistorted images, and delete that block")
    return matrix @ np.hstack([rotation, translation])


def _mayacam_1(table: list[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    """A Maya camera looks along −z with y up, and its pixels count from 1 at the bottom left."""
    position, angles, _, (column, row, minus_focal), (_, *stated) = table
    _check_size([each or 1024 for each in stated], size)
    rotation = np.diag([1, -1, -1]) @ Rotation.from_euler("xyz", angles, degrees=True).as_matrix().T
    matrix = np.array([[-minus_focal, 0, column - 1], [0, -minus_focal, size[1] - row], [0, 0, 1]])
    return matrix @ np.column_stack([rotation, -rotation @ position])


def _dlt(cameras: np.ndarray, size: tuple[int, int], conventions: Conventions) -> np.ndarray:
    coefficients = cameras[_chosen(len(cameras), conventions)]
    if conventions.dlt_origin not in DLT_ORIGINS:
        raise InputError(
            f"DLT coefficients do not say where pixels start: give --dlt-origin as one of {', '.join(DLT_ORIGINS)} "
            "(XMALab writes bottom-left-1)"
        )
    first = int(conventions.dlt_origin[-1])
    rows = [0, 1, -first] if conventions.dlt_origin.startswith("top") else [0, -1, size[1] - 1 + first]
    return np.array([[1, 0, -first], rows, [0, 0, 1]]) @ np.append(coefficients, 1).reshape(3, 4)


def _rtk(text: str, size: tuple[int, int], conventions: Conventions) -> Camera:
    """RTK's matrices give lengths on the detector, with a negative depth."""
    if "<!ENTITY" in text:
        raise InputError("XML entities are not read")
    root = ElementTree.fromstring(text)
    projections = root.findall("Projection") if root.tag == "RTKThreeDCircularGeometry" else []
    if not projections:
        raise InputError("it is XML, but not an RTK geometry with projections")
    pixel_mm, origin = conventions.pixel_mm, conventions.detector_origin_mm
    if pixel_mm is None or origin is None or not min(pixel_mm) > 1e-3:
        raise InputError(
            "RTK geometry lacks the projection image's spacing and origin: give --pixel-size and --detector-origin"
        )
    projection = projections[_chosen(len(projections), conventions)]
    matrix = -_lengths(projection.findtext("Matrix", "").split())
    if matrix.size != 12:
        raise InputError("the projection's <Matrix> does not hold 12 numbers")
    pixel, corner = _lengths([pixel_mm, origin]) / UNITS_MM[conventions.units or "mm"]
    to_pixels = np.linalg.inv(np.array([[pixel[0], 0, corner[0]], [0, pixel[1], corner[1]], [0, 0, 1]]))

    def parameter(name: str) -> float:
        return float(_lengths(projection.findtext(name) or root.findtext(name) or 0))

    distortion = None
    if (radius := parameter("RadiusCylindricalDetector")) > 1e-6:
        # The cylinder touches the flat detector where the projection's offsets are counted from.
        offset, source = (
            np.array([parameter(f"{part}Offset{axis}") for axis in "XY"]) for part in ("Projection", "Source")
        )
        distance = parameter("SourceToDetectorDistance")
        stored = np.indices((20, 20)).reshape(2, -1).T / 19 * np.subtract(size, 1)
        arc, height = (stored * pixel + corner + offset).T
        depth = distance - radius * (1 - np.cos(arc / radius))
        if not (depth > 0).all():
            raise InputError("its cylindrical detector reaches behind the source")
        aside = np.column_stack([radius * np.sin(arc / radius), height]) - source
        flat = (source + aside * distance / depth[:, None] - offset - corner) / pixel
        distortion = fit_distortion(flat, stored, *field_disc(size, flat), degree=7)
    return Camera(to_pixels @ matrix.reshape(3, 4), distortion=distortion)


def _lengths(values: ArrayLike) -> np.ndarray:
    lengths = np.array(values, float)
    if not (np.abs(lengths) < MAX_NUMBER).all():
        raise InputError("a number is not finite, or absurdly large")
    return lengths


def _chosen(count: int, conventions: Conventions) -> int:
    index = 0 if conventions.index is None and count == 1 else conventions.index
    if index is None or not 0 <= index < count:
        raise InputError(f"it holds {count} camera{'s' * (count > 1)}: give --camera-index from 0 to {count - 1}")
    return index


def _check_size(stated: list[float] | np.ndarray | tuple[int, int], size: tuple[int, int]) -> None:
    width, height = stated
    if (width, height) != size:
        raise InputError(f"it is for an image of {width:g}×{height:g} pixels, not {size[0]}×{size[1]}")


def _in_mm(camera: Camera, size: tuple[int, int], units: str | None) -> Camera:
    """An origin in or beside the image lies at the anatomy, so its depth can rule out every unit but mm."""
    if units is None:
        origin, depth = np.zeros(3), camera.projection[2, 3]
        if not ONLY_IN_MM[0] < depth <= ONLY_IN_MM[1] or (np.abs(camera.project(origin) / size - 0.5) > 1).any():
            raise InputError(
                f"it states no unit, and where its origin lies, {np.linalg.norm(camera.source):.4g} from the source, "
                f"does not prove it to be mm: give --units as one of {', '.join(UNITS_MM)}"
            )
    return camera.transformed(np.diag([*[UNITS_MM[units or "mm"]] * 3, 1]))

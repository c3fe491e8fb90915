"""Cameras from other programs: MayaCam 1.0 and 2.0, DLT, a plain matrix, RTK and Plastimatch."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from spssm.errors import InputError
from spssm.imaging.calibration.intrinsics import CALIBRATION_VERSION
from spssm.imaging.camera import Camera
from spssm.imaging.distortion import field_disc, fit_distortion
from spssm.imaging.tables import Row, read_rows, read_text
from spssm.storage import check_version, read_json, staged_folder

UNITS_MM = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
DLT_ORIGINS = ("top-left-0", "top-left-1", "bottom-left-0", "bottom-left-1")
PLAUSIBLE_MM = (300, 5000)
"""The source's distance from the origin in a file whose unit need not be stated."""
MAYACAM_1 = [3] * 5
MAYACAM_2 = [2, *[3] * 6, 1, 1, 1]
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
        if own is not None:
            check_version(own, CALIBRATION_VERSION, "it")
            _check_size(own.get("image_size", size), size)
            return Camera.from_json(own)
        if text.startswith("<"):
            return _in_mm(_rtk(text, size, conventions), conventions.units)
        return _in_mm(Camera(_projection(rows, size, conventions)), conventions.units)
    except (ValueError, TypeError, ElementTree.ParseError) as error:
        raise InputError(f"camera file {path}: {error}") from error


def unit_is_assumed(path: Path | str, conventions: Conventions) -> bool:
    """Whether `read_camera` takes this file to be in mm though nobody has said so."""
    return conventions.units is None and not is_own_camera(path)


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


def _projection(rows: list[Row], size: tuple[int, int], conventions: Conventions) -> np.ndarray:
    table = [np.array(row.values, float) for row in rows if None not in row.values]
    layout = [len(row) for row in table]
    if layout == MAYACAM_2:
        _check_size(table[0], size)
        if not np.allclose(np.array(table[4:7]) @ np.array(table[4:7]).T, np.eye(3), atol=1e-2):
            raise InputError("its 'rotation' is not a rotation matrix")
        return np.array(table[1:4]) @ np.hstack([table[4:7], table[7:]])
    if layout == MAYACAM_1:
        return _mayacam_1(table, size)
    if layout[:7] == PLASTIMATCH:
        return np.array([[1, 0, table[0][0]], [0, 1, table[0][1]], [0, 0, 1]]) @ table[1:4]
    if layout in ([4] * 3, [12], [1] * 12):
        matrix = np.concatenate(table).reshape(3, 4)
        return -matrix if matrix[2, 3] < 0 else matrix
    if len(set(layout)) == 1 and 11 in (len(layout), layout[0]):
        return _dlt(np.array(table).T if len(layout) == 11 else np.array(table), size, conventions)
    for row in rows:
        if None in row.values and sum(any(map(str.isdigit, cell)) for cell in row.cells) > len(row.cells) / 2 >= 1:
            raise InputError(f"line {row.line}: {row.cells[row.values.index(None)][:30]!r} is not a plain number")
    raise InputError(
        f"its lines hold {', '.join(map(str, layout[:14])) or 'no'} numbers, which is not MayaCam 1.0 or 2.0, "
        "11 DLT coefficients, a 3×4 matrix or Plastimatch; "
        "check for a cut or mistyped line, or decimal commas between commas"
    )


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
    """RTK's matrices give mm on the detector, with a negative depth."""
    if "<!ENTITY" in text:
        raise InputError("XML entities are not read")
    root = ElementTree.fromstring(text)
    projections = root.findall("Projection") if root.tag == "RTKThreeDCircularGeometry" else []
    if not projections:
        raise InputError("it is XML, but not an RTK geometry with projections")
    pixel_mm, origin = conventions.pixel_mm, conventions.detector_origin_mm
    if pixel_mm is None or origin is None or not min(pixel_mm) > 0:
        raise InputError(
            "RTK geometry lacks the projection image's spacing and origin: give --pixel-size and --detector-origin"
        )
    projection = projections[_chosen(len(projections), conventions)]
    matrix = -np.array(projection.findtext("Matrix", "").split(), float)
    if matrix.size != 12:
        raise InputError("the projection's <Matrix> does not hold 12 numbers")
    to_pixels = np.linalg.inv(np.array([[pixel_mm[0], 0, origin[0]], [0, pixel_mm[1], origin[1]], [0, 0, 1]]))

    def parameter(name: str) -> float:
        return float(projection.findtext(name) or root.findtext(name) or 0)

    distortion = None
    if radius := parameter("RadiusCylindricalDetector"):
        if abs(radius - parameter("SourceToDetectorDistance")) > 1e-3:
            raise InputError("its cylindrical detector is not centred on the source")
        stored = np.indices((20, 20)).reshape(2, -1).T / 19 * np.subtract(size, 1)
        arc, height = (stored * pixel_mm + origin).T
        flat = (np.column_stack([radius * np.tan(arc / radius), height / np.cos(arc / radius)]) - origin) / pixel_mm
        distortion = fit_distortion(flat, stored, *field_disc(size, flat), degree=7)
    return Camera(to_pixels @ matrix.reshape(3, 4), distortion=distortion)


def _chosen(count: int, conventions: Conventions) -> int:
    if count > 1 and conventions.index not in range(count):
        raise InputError(f"it holds {count} cameras: give --camera-index from 0 to {count - 1}")
    return conventions.index or 0 if count > 1 else 0


def _check_size(stated: list[float] | np.ndarray | tuple[int, int], size: tuple[int, int]) -> None:
    width, height = stated
    if (width, height) != size:
        raise InputError(f"it is for an image of {width:g}×{height:g} pixels, not {size[0]}×{size[1]}")


def _in_mm(camera: Camera, units: str | None) -> Camera:
    distance = float(np.linalg.norm(camera.source))
    if units is None and not PLAUSIBLE_MM[0] <= distance <= PLAUSIBLE_MM[1]:
        raise InputError(
            f"it states no unit, and its source is {distance:.4g} from the origin, which is unlikely in mm: "
            f"give --units as one of {', '.join(UNITS_MM)}"
        )
    if (units or "mm") not in UNITS_MM:
        raise InputError(f"the unit must be one of {', '.join(UNITS_MM)}, not {units!r}")
    return camera.transformed(np.diag([*[UNITS_MM[units or "mm"]] * 3, 1]))

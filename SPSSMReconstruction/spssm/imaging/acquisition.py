"""Rough cameras from distances and angles, which DICOM tags or the user give. The world is the patient's LPS."""

from dataclasses import dataclass, field, fields, replace

import numpy as np

from spssm.errors import InputError
from spssm.imaging.calibration.intrinsics import Intrinsics
from spssm.imaging.camera import Camera, CameraUncertainty

NAMED_VIEWS = {"AP": 180.0, "PA": 0.0, "LL": 90.0, "RL": -90.0}
"""Primary angles. LL and RL name the patient's side that faces the detector."""
DIRECTIONS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "H": (0, 0, 1), "F": (0, 0, -1)}
QUARTER_TURN, FLIP = np.array([[0, -1], [1, 0]]), np.diag([-1, 1])
"""They act on the image's (right, down) axes. The turn moves the picture clockwise."""
LAYOUTS = {
    (90 * turns, flipped): (FLIP if flipped else np.eye(2)) @ np.linalg.matrix_power(QUARTER_TURN, turns)
    for flipped in (False, True)
    for turns in range(4)
}
MAX_OBLIQUE_DEG = 5
FROM_TAGS = CameraUncertainty(3, 10)
FROM_TYPED_ANGLES = CameraUncertainty(5, 30)
FROM_NAMED_VIEW = CameraUncertainty(10, 30)


@dataclass(frozen=True)
class Acquisition:
    """How an image was taken. None is unknown."""

    detector_mm: float | None = None
    """From the source."""
    patient_mm: float | None = None
    """From the source to `centre_mm`."""
    pixel_mm: tuple[float, float] | None = None
    """Width and height, on the detector."""
    primary_deg: float | str | None = None
    """The detector's longitude: 0 in front of the patient, 90 at their left. Or one of `NAMED_VIEWS`."""
    secondary_deg: float | None = None
    """Its latitude, positive towards the head."""
    orientation: str | None = None
    """Where the image's right and bottom point, such as "L,F"; or "detector": head up, as the detector sees it."""
    turn_deg: int | None = None
    """A clockwise turn of the "detector" orientation."""
    flipped: bool | None = None
    """A left-right flip after that turn."""
    centre_mm: tuple[float, float, float] | None = None
    """The point of the patient that the central ray aims at."""
    oblique_deg: float | None = None
    """Between the central ray and the detector's normal."""
    remarks: dict[str, str] = field(default_factory=dict, compare=False)
    """By field, why the file's tags leave it unknown."""


def merged(tags: Acquisition, typed: Acquisition) -> tuple[Acquisition, CameraUncertainty]:
    """What the user typed overrides the tags, and widens the uncertainty."""
    given = {each.name: getattr(typed, each.name) for each in fields(typed) if each.compare}
    if typed.orientation:
        tags = replace(tags, turn_deg=None, flipped=None)
    both = replace(tags, **{name: value for name, value in given.items() if value is not None})
    if isinstance(both.primary_deg, str):
        return both, FROM_NAMED_VIEW
    placed = any(given[name] is not None for name in ("primary_deg", "secondary_deg", "patient_mm", "centre_mm"))
    return both, FROM_TYPED_ANGLES if placed else FROM_TAGS


def missing(acquisition: Acquisition, known: Intrinsics | None = None) -> list[str]:
    """What a camera still needs, each by its DICOM name and with the option that gives it."""
    wanted = {
        "detector_mm": ("Distance Source to Detector (0018,1110)", "--detector-distance"),
        "patient_mm": ("Distance Source to Patient (0018,1111)", "--patient-distance"),
        "pixel_mm": ("Imager Pixel Spacing (0018,1164)", "--pixel-size"),
        "primary_deg": ("Positioner Primary Angle (0018,1510) or View Position (0018,5101)", "--angle"),
        "orientation": ("Patient Orientation (0020,0020)", "--orientation"),
    }
    if known and (known.matrix is not None or known.pixel_mm):
        del wanted["pixel_mm"]
    if known and known.matrix is not None:
        del wanted["detector_mm"]
    if "secondary_deg" in acquisition.remarks:
        wanted["secondary_deg"] = ("Positioner Secondary Angle (0018,1511)", "--tilt")
    return [
        f"{tag}{acquisition.remarks.get(name, '')}: give {option}"
        for name, (tag, option) in wanted.items()
        if getattr(acquisition, name) is None
    ]


def rough_camera(
    acquisition: Acquisition, size: tuple[int, int], uncertainty: CameraUncertainty, known: Intrinsics | None = None
) -> Camera:
    """The angles are those of DICOM PS3.3 C.8.7.5.1.2. A calibration overrides what it has measured."""
    if lacks := missing(acquisition, known):
        raise InputError(f"it lacks {'; '.join(lacks)}")
    if known:
        known.check_size(size)
        acquisition = replace(acquisition, pixel_mm=(known.pixel_mm,) * 2) if known.pixel_mm else acquisition
    _check_ranges(acquisition)
    if known and known.matrix is not None:
        matrix = known.matrix
    else:
        matrix = np.eye(3)
        matrix[[0, 1], [0, 1]] = np.array(acquisition.detector_mm) / np.array(acquisition.pixel_mm)
        matrix[:2, 2] = (np.array(size) - 1) / 2

    angles, orientation = (acquisition.primary_deg, acquisition.secondary_deg), str(acquisition.orientation)
    if orientation.strip().lower() == "detector":
        layout = (acquisition.turn_deg or 0) % 360, bool(acquisition.flipped)
    else:
        layout = layout_of(orientation, *angles)
    upright, beam = _upright_view(*angles)
    axes = np.vstack([LAYOUTS[layout] @ upright, beam])
    source = np.array(acquisition.centre_mm or (0, 0, 0)) - np.array(acquisition.patient_mm) * beam
    return Camera(matrix @ np.column_stack([axes, -axes @ source]), uncertainty, known.distortion if known else None)


def layout_of(orientation: str, primary_deg: float | str | None, secondary_deg: float | None) -> tuple[int, bool]:
    """The turn and flip of the "detector" orientation that give one such as "L,F" in a view at these angles."""
    words = orientation.upper().replace("\\", ",").replace(" ", "").split(",")
    if len(words) != 2 or not all(0 < len(word) <= 3 and set(word) <= set(DIRECTIONS) for word in words):
        raise InputError(f"an orientation is 'detector', or two of {', '.join(DIRECTIONS)} such as L,F")
    # Later letters refine the first, as in "LP" for an oblique view.
    named = [sum(np.array(DIRECTIONS[letter]) / 2**place for place, letter in enumerate(word)) for word in words]
    upright, _ = _upright_view(primary_deg, secondary_deg)
    agreements = {key: np.sum(layout @ upright * named, axis=1) for key, layout in LAYOUTS.items()}
    best = max(agreements, key=lambda key: agreements[key].sum())
    if not agreements[best].min() >= 0.3:
        raise InputError(
            f"the orientation {','.join(words)} cannot be that of a view at {primary_deg}: give --orientation"
        )
    return best


def _upright_view(primary_deg: float | str | None, secondary_deg: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The right and down (2, 3) of the head-up view from the detector, and the beam's direction."""
    longitude = NAMED_VIEWS[primary_deg.upper()] if isinstance(primary_deg, str) else primary_deg
    primary, secondary = np.radians([longitude or 0, secondary_deg or 0])
    beam = np.array([np.sin(primary) * np.cos(secondary), -np.cos(primary) * np.cos(secondary), np.sin(secondary)])
    right = np.array([np.cos(primary), np.sin(primary), 0])
    return np.array([right, np.cross(right, beam)]), beam


def _check_ranges(acquisition: Acquisition) -> None:
    if (acquisition.oblique_deg or 0) > MAX_OBLIQUE_DEG:
        raise InputError(
            f"its tags put the beam {acquisition.oblique_deg:g}° off square to the detector, which distances and "
            "angles do not describe: give a camera file or fiducials"
        )
    angle = acquisition.primary_deg
    if isinstance(angle, str) and angle.upper() not in NAMED_VIEWS:
        raise InputError(f"the angle must be in degrees or one of {', '.join(NAMED_VIEWS)}, not {angle!r}")
    for what, value, low, high in (
        ("source-to-detector distance in mm", acquisition.detector_mm, 400, 5000),
        ("source-to-patient distance in mm", acquisition.patient_mm, 150, acquisition.detector_mm or 5000),
        ("pixel size in mm", acquisition.pixel_mm, 0.02, 5),
        ("primary angle in degrees", None if isinstance(angle, str) else angle, -360, 360),
        ("secondary angle in degrees", acquisition.secondary_deg, -90, 90),
        ("centre in mm", acquisition.centre_mm, -10_000, 10_000),
    ):
        if value is not None and not all(low <= each <= high for each in np.ravel(value)):
            raise InputError(f"the {what} must be from {low:g} to {high:g}, not {value}")

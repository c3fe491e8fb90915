"""What the tags of XA, RF, DX and CR files, classic or enhanced, say of how a frame was taken."""

from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from spssm.errors import InputError
from spssm.imaging.acquisition import NAMED_VIEWS, Acquisition
from spssm.imaging.dicom import frame_count, frame_tag, numbers, read_header, readable


def read_acquisition(file: Path, frame: int = 0) -> Acquisition:
    header = read_header(file)
    remarks = {}

    def positive(group: str, keyword: str) -> np.ndarray | None:
        values = numbers(frame_tag(header, frame, group, keyword))
        return values if len(values) and (values > 0).all() else None

    def distance(keyword: str) -> float | None:
        values = positive("XRayGeometrySequence", keyword)
        return None if values is None else float(values[0])

    with readable(file):
        angiographic = header.get("Modality") in ("XA", "RF")
        detector = distance("DistanceSourceToDetector")
        patient = distance("DistanceSourceToIsocenter")
        if header.get("Modality") != "DX":
            patient = patient or distance("DistanceSourceToPatient")
        elif header.get("DistanceSourceToPatient"):
            remarks["patient_mm"] = ", which in DX reaches the table and not the bone"

        # PS3.3 10.7.1: Imager Pixel Spacing is on the detector. Pixel Spacing may be calibrated to the patient.
        spacing = positive("FramePixelDataPropertiesSequence", "ImagerPixelSpacing")
        other = positive("PixelMeasuresSequence", "PixelSpacing")
        magnification = distance("EstimatedRadiographicMagnificationFactor")
        if spacing is not None and other is not None and spacing[0] > 1.001 * other[0]:
            magnification = float(spacing[0] / other[0])
        if detector and not patient and magnification and magnification > 1:
            patient = detector / magnification
        if spacing is None and other is not None:
            if header.get("PixelSpacingCalibrationType") and detector and patient:
                spacing = other * detector / patient
            else:
                remarks["pixel_mm"] = f" (Pixel Spacing is {other[0]:g} mm, at an unstated depth)"
        elif spacing is None and "PixelSpacing" in header:
            remarks["pixel_mm"] = " (Pixel Spacing is zero or empty)"

        primary, secondary = (_angle(header, frame, which, file) for which in ("Primary", "Secondary"))
        if not angiographic and header.get("PositionerType") != "CARM":
            primary = secondary = None
        if primary is not None and secondary is None:
            remarks["secondary_deg"] = ""
        view = header.get("ViewPosition")
        letters = frame_tag(header, frame, "PatientOrientationInFrameSequence", "PatientOrientation")
        turn, flip = (
            frame_tag(header, frame, "FieldOfViewSequence", f"FieldOfView{part}")
            for part in ("Rotation", "HorizontalFlip")
        )
        return Acquisition(
            detector,
            patient,
            None if spacing is None else (float(spacing[-1]), float(spacing[0])),
            view if primary is None and view in NAMED_VIEWS else primary,
            secondary,
            ",".join(letters) if letters and all(letters) else "detector" if angiographic else None,
            int(turn or 0),
            flip == "YES",
            _centre(header, frame, file),
            remarks,
        )


def _angle(header: Dataset, frame: int, which: str, file: Path) -> float | None:
    start = frame_tag(header, frame, "PositionerPositionSequence", f"Positioner{which}Angle")
    keyword = f"Positioner{which}AngleIncrement"
    if start is None or (
        frame and header.get("PositionerMotion") == "DYNAMIC" and not len(numbers(header.get(keyword)))
    ):
        return None
    return float(start) + _increment(header, frame, keyword, file)


def _increment(header: Dataset, frame: int, keyword: str, file: Path) -> float:
    """PS3.3 C.8.7.5.1.3: one mean step per frame, or for each frame its offset from the start."""
    values = numbers(header.get(keyword))
    if len(values) == frame_count(header):
        return float(values[frame])
    if len(values) > 1:
        raise InputError(f"{file} has {len(values)} values of {keyword} for {frame_count(header)} frames")
    return frame * float(values.sum())


def _centre(header: Dataset, frame: int, file: Path) -> tuple[float, float, float] | None:
    """The isocentre in the patient, which moves against the table.

    PS3.3 C.8.7.4 and C.8.19.6.11: for a patient supine and head first, the table's longitudinal axis runs to the left,
    its vertical axis to the back and its lateral axis to the head.
    """
    axes = ("Longitudinal", "Vertical", "Lateral")
    codes = ("PatientGantryRelationshipCodeSequence", "PatientOrientationCodeSequence")
    posture = " ".join(
        str(element.value).lower()
        for item in (item for keyword in codes for item in header.get(keyword) or [])
        for element in item.iterall()
        if element.keyword == "CodeMeaning"
    )
    position = str(header.get("PatientPosition") or "")
    if "D" in position or "decubitus" in posture:
        return None
    head = -1 if position.startswith("FF") or "feet" in posture else 1
    back = -1 if position.endswith("P") or "prone" in posture else 1
    if header.get("TableMotion") == "DYNAMIC" and "SharedFunctionalGroupsSequence" not in header:
        table = np.array([_increment(header, frame, f"Table{axis}Increment", file) for axis in axes]) * [1, back, 1]
    else:
        places = [frame_tag(header, frame, "TablePositionSequence", f"TableTop{axis}Position") for axis in axes]
        # Classic files that carry these tags follow no stated convention.
        if None in places or "SharedFunctionalGroupsSequence" not in header:
            return None
        table = np.array(places, float) * [head * back, back, head]
    return -float(table[0]), -float(table[1]), -float(table[2])

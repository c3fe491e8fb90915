"""What the tags of XA, RF, DX and CR files, classic or enhanced, say of how a frame was taken."""

from dataclasses import dataclass, field

import numpy as np
from pydicom.dataset import Dataset

from spssm.errors import InputError
from spssm.imaging.acquisition import NAMED_VIEWS, Acquisition, layout_of
from spssm.imaging.dicom import frame_count, frame_tag, numbers, readable

TABLE_AXES = ("Longitudinal", "Vertical", "Lateral")
"""For a patient supine and head first, they run to the left, the back and the head (PS3.3 C.8.7.4, C.8.19.6.11)."""
UPRIGHT_DEG = 3


def read_acquisition(header: Dataset, frame: int = 0) -> Acquisition:
    with readable(header.filename):
        tags = _Tags(header, frame)
        detector_mm, patient_mm, pixel_mm = tags.scale()
        primary, secondary = tags.direction()
        orientation, turn_deg, flipped = tags.orientation()
        return Acquisition(
            *(detector_mm, patient_mm, pixel_mm, primary, secondary, orientation, turn_deg, flipped),
            centre_mm=tags.centre(),
            oblique_deg=tags.obliquity(),
            remarks=tags.remarks,
        )


@dataclass
class _Tags:
    header: Dataset
    frame: int
    remarks: dict[str, str] = field(default_factory=dict)

    @property
    def enhanced(self) -> bool:
        return "SharedFunctionalGroupsSequence" in self.header

    def number(self, group: str, keyword: str) -> float | None:
        values = numbers(frame_tag(self.header, self.frame, group, keyword))
        return float(values[0]) if len(values) else None

    def distance(self, keyword: str) -> float | None:
        value = self.number("XRayGeometrySequence", keyword)
        return value if value and value > 0 else None

    def spacing(self, group: str, keyword: str) -> np.ndarray | None:
        """Width and height. The tags give the distance between rows first (PS3.3 10.7.1.3)."""
        values = numbers(frame_tag(self.header, self.frame, group, keyword))
        return values[[-1, 0]] if len(values) and (values > 0).all() else None

    def scale(self) -> tuple[float | None, float | None, tuple[float, float] | None]:
        """The source's distances from detector and patient, and the pixel's size on the detector."""
        detector, patient, magnification = self.distance("DistanceSourceToDetector"), None, None
        if self.header.get("Modality") != "DX":
            patient = self.distance("DistanceSourceToIsocenter") or self.distance("DistanceSourceToPatient")
            magnification = self.distance("EstimatedRadiographicMagnificationFactor")
        elif self.distance("DistanceSourceToPatient"):
            # PS3.3 C.8.11.5. So does the distance in DX's magnification factor.
            self.remarks["patient_mm"] = ", which in DX reaches the table and not the bone"

        # PS3.3 10.7.1: Imager Pixel Spacing is on the detector. Pixel Spacing may be calibrated to the patient.
        pixel = self.spacing("FramePixelDataPropertiesSequence", "ImagerPixelSpacing")
        in_patient = self.spacing("PixelMeasuresSequence", "PixelSpacing")
        if pixel is not None and in_patient is not None and pixel[0] > 1.001 * in_patient[0]:
            magnification = float(pixel[0] / in_patient[0])
        if detector and not patient and magnification and magnification > 1:
            patient = detector / magnification
        if pixel is None and in_patient is not None:
            if self.header.get("PixelSpacingCalibrationType") and detector and patient:
                pixel = in_patient * detector / patient
            else:
                self.remarks["pixel_mm"] = f" (Pixel Spacing is {in_patient[0]:g} mm, at an unstated depth)"
        elif pixel is None and "PixelSpacing" in self.header:
            self.remarks["pixel_mm"] = " (Pixel Spacing is zero or empty)"
        return detector, patient, None if pixel is None else (float(pixel[0]), float(pixel[1]))

    def direction(self) -> tuple[float | str | None, float | None]:
        """The positioner's two angles, or else the view's name."""
        on_arm = self.header.get("Modality") in ("XA", "RF") or self.header.get("PositionerType") == "CARM"
        primary, secondary = (self.angle(which) if on_arm else None for which in ("Primary", "Secondary"))
        if primary is not None and secondary is None:
            self.remarks["secondary_deg"] = ""
        view = str(self.header.get("ViewPosition"))
        return view if primary is None and view in NAMED_VIEWS else primary, secondary

    def angle(self, which: str) -> float | None:
        start = self.number("PositionerPositionSequence", f"Positioner{which}Angle")
        keyword = f"Positioner{which}AngleIncrement"
        moved = self.frame and self.header.get("PositionerMotion") == "DYNAMIC"
        if start is None or (moved and not len(numbers(self.header.get(keyword)))):
            return None
        return start + self.increment(keyword)

    def increment(self, keyword: str) -> float:
        """PS3.3 C.8.7.5.1.3: one mean step per frame, or for each frame its offset from the start."""
        values, count = numbers(self.header.get(keyword)), frame_count(self.header)
        if len(values) == count:
            return float(values[self.frame])
        if len(values) > 1:
            raise InputError(f"{self.header.filename} has {len(values)} values of {keyword} for {count} frames")
        return self.frame * float(values.sum())

    def obliquity(self) -> float:
        """The angle between the beam and the detector's normal (PS3.3 C.8.7.5.1.4, C.8.11.5)."""
        keywords = ("DetectorPrimaryAngle", "DetectorSecondaryAngle", "ColumnAngulation", "ColumnAngulationPatient")
        return max(abs(self.number("PositionerPositionSequence", keyword) or 0) for keyword in keywords)

    def orientation(self) -> tuple[str | None, int | None, bool | None]:
        """As `Acquisition` has it, with its turn and flip. A wrong one mirrors the bone, so none is assumed."""
        letters = frame_tag(self.header, self.frame, "PatientOrientationInFrameSequence", "PatientOrientation")
        if not letters or not all(letters):
            return self.detector_orientation()
        text = ",".join(letters)
        first = _Tags(self.header, 0).direction()
        if self.enhanced or first == self.direction():
            return text, None, None
        # A classic run states it once, for its first frame, and the image then turns with the arm.
        try:
            return "detector", *layout_of(text, *first)
        except InputError:
            self.remarks["orientation"] = " that agrees with the angles"
            return None, None, None

    def detector_orientation(self) -> tuple[str | None, int | None, bool | None]:
        """Only the isocenter reference system (PS3.3 C.8.19.6.13) says how the detector stands to the table.

        Unturned, its top is at the table's head, and it is seen looking towards the source.
        """
        turn = self.number("FieldOfViewSequence", "FieldOfViewRotation")
        flip = frame_tag(self.header, self.frame, "FieldOfViewSequence", "FieldOfViewHorizontalFlip")
        rolls = [
            self.number("IsocenterReferenceSystemSequence", "PositionerIsocenterDetectorRotationAngle"),
            self.number("IsocenterReferenceSystemSequence", "TableHorizontalRotationAngle") or 0,
            self.number("FramePixelDataPropertiesSequence", "PixelDataAreaRotationAngleRelativeToFOV") or 0,
        ]
        upright = all(roll is not None and abs(roll) <= UPRIGHT_DEG for roll in rolls)
        head, _ = self.posture()
        if not upright or not head or turn not in (0, 90, 180, 270) or flip not in ("YES", "NO"):
            return None, None, None
        return "detector", int(turn) + (0 if head > 0 else 180), flip == "YES"

    def posture(self) -> tuple[int, int]:
        """1 for head first and −1 for feet first; then 1 for supine and −1 for prone. 0 is neither, or not stated."""
        codes = ("PatientGantryRelationshipCodeSequence", "PatientOrientationCodeSequence")
        meanings = " ".join(
            str(element.value).lower()
            for item in (item for keyword in codes for item in self.header.get(keyword) or [])
            for element in item.iterall()
            if element.keyword == "CodeMeaning"
        )
        position = str(self.header.get("PatientPosition"))
        head = (position[:2] == "HF" or "head" in meanings) - (position[:2] == "FF" or "feet" in meanings)
        back = (position[2:] == "S" or "supine" in meanings) - (position[2:] == "P" or "prone" in meanings)
        return head, back

    def centre(self) -> tuple[float, float, float] | None:
        """The isocentre in the patient, which moves against the table."""
        head, back = self.posture()
        if self.enhanced:
            places = [self.number("TablePositionSequence", f"TableTop{axis}Position") for axis in TABLE_AXES]
            if None in places or not head or not back:
                return None
            table = np.array(places) * [head * back, back, head]
        elif self.header.get("TableMotion") == "DYNAMIC":
            # These follow the positioner's angles, and so the patient, but for the vertical one.
            table = np.array([self.increment(f"Table{axis}Increment") for axis in TABLE_AXES])
            if table[1] and not back:
                return None
            table[1] *= back
        else:
            return None
        return -float(table[0]), -float(table[1]), -float(table[2])

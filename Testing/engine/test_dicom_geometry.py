"""Cameras from DICOM tags, against PS3.3."""

from dataclasses import replace

import numpy as np
import pytest

from spssm.errors import InputError
from spssm.imaging.acquisition import FROM_TAGS, Acquisition, missing, rough_camera
from spssm.imaging.study_assembly import acquisition_from_tags
from support.fluoroscopy import TAGS, item, write_dicom, write_xa, xa_camera

SIZE = (64, 48)
FRAME = np.arange(48 * 64).reshape(48, 64)


def tagged_camera(folder, frame=0, **tags):
    path = write_dicom(folder / "run", [FRAME] * 3, **TAGS | tags)
    return rough_camera(acquisition_from_tags(path, [frame]), SIZE, FROM_TAGS)


def enhanced(position="HFS", turn=0, flip="NO", roll=0.0):
    groups = item(
        FieldOfViewSequence=item(FieldOfViewRotation=turn, FieldOfViewHorizontalFlip=flip),
        IsocenterReferenceSystemSequence=item(PositionerIsocenterDetectorRotationAngle=roll),
    )
    return {"PatientOrientation": None, "PatientPosition": position, "SharedFunctionalGroupsSequence": groups}


@pytest.mark.parametrize(
    ("tags", "source", "right", "down"),
    [
        ({}, (0, 1, 0), (1, 0, 0), (0, 0, -1)),
        ({"PositionerPrimaryAngle": 90, "PatientOrientation": ["P", "F"]}, (-1, 0, 0), (0, 1, 0), (0, 0, -1)),
        ({"PositionerSecondaryAngle": 90, "PatientOrientation": ["L", "A"]}, (0, 0, -1), (1, 0, 0), (0, -1, 0)),
        (enhanced(), (0, 1, 0), (1, 0, 0), (0, 0, -1)),
        (enhanced("FFS"), (0, 1, 0), (-1, 0, 0), (0, 0, 1)),
        (enhanced(turn=90), (0, 1, 0), (0, 0, 1), (1, 0, 0)),
        (enhanced(turn=90, flip="YES"), (0, 1, 0), (0, 0, -1), (1, 0, 0)),
        ({"PatientOrientation": ["R", "H"], "FieldOfViewRotation": 90}, (0, 1, 0), (-1, 0, 0), (0, 0, 1)),
        ({"Modality": "CR", "ViewPosition": "AP"}, (0, -1, 0), (1, 0, 0), (0, 0, -1)),
    ],
)
def test_tags_place_the_source_and_the_image_axes_as_the_standard_says(tags, source, right, down, tmp_path):
    camera = tagged_camera(tmp_path, **tags)
    assert np.allclose(camera.source, 800 * np.array(source))
    assert np.allclose(camera.project(np.array([right, down])) - (31.5, 23.5), [[5, 0], [0, 2.5]])


@pytest.mark.parametrize(
    ("tags", "wanted"),
    [
        ({"PatientOrientation": None}, "--orientation"),
        ({"PatientOrientation": None, "FieldOfViewRotation": 0, "FieldOfViewHorizontalFlip": "NO"}, "--orientation"),
        (enhanced(position=""), "--orientation"),
        (enhanced(roll=30.0), "--orientation"),
        ({"DistanceSourceToDetector": 0}, "Distance Source to Detector .* --detector-distance"),
        ({"PixelSpacing": [0.4, 0.2], "ImagerPixelSpacing": None}, "unstated depth"),
        ({"Modality": "DX", "EstimatedRadiographicMagnificationFactor": 1.25}, "reaches the table"),
        ({"DetectorSecondaryAngle": -20}, "20° off square"),
        ({"ColumnAngulation": 15}, "15° off square"),
    ],
)
def test_what_the_tags_leave_open_is_asked_for(tags, wanted, tmp_path):
    with pytest.raises(InputError, match=wanted):
        tagged_camera(tmp_path, **tags)


@pytest.mark.parametrize("increment", [15, [0, 10, 30]])
def test_increments_are_a_mean_step_or_offsets_from_the_first_frame(increment, tmp_path):
    turning = {
        "PositionerPrimaryAngleIncrement": increment,
        "TableMotion": "DYNAMIC",
        "TableLateralIncrement": increment,
    }
    assert np.allclose(tagged_camera(tmp_path, 2, **turning).source, [-400, 800 * np.sqrt(0.75), -30])
    with pytest.raises(InputError, match="cannot be averaged"):
        acquisition_from_tags(tmp_path / "run", [0, 1, 2])


def test_the_frames_of_a_turning_run_are_all_mirrored_alike(tmp_path):
    assert all(tagged_camera(tmp_path, frame, PositionerPrimaryAngleIncrement=90).mirrored for frame in range(3))


def test_calibrated_spacing_is_not_taken_for_the_detectors(tmp_path):
    expected = tagged_camera(tmp_path).projection
    calibrated = {"PixelSpacing": [0.4, 0.2], "PixelSpacingCalibrationType": "GEOMETRY"}
    for absent in ("ImagerPixelSpacing", "DistanceSourceToPatient"):
        assert np.allclose(tagged_camera(tmp_path, **calibrated, **{absent: None}).projection, expected)


@pytest.mark.parametrize(
    ("position", "centre"),
    [("HFS", (10, 20, 30)), ("FFS", (-10, 20, -30)), ("HFP", (-10, -20, 30)), ("HFDL", None), ("", None)],
)
def test_the_table_places_a_view_only_if_the_patients_posture_is_stated(position, centre, tmp_path):
    camera = xa_camera(0, 0, SIZE, (10, 20, 30))
    path = write_xa(tmp_path / "a", FRAME, camera, np.random.default_rng(0), PatientPosition=position)
    assert acquisition_from_tags(path).centre_mm == centre


def test_real_dicom_files_give_a_camera_or_name_what_they_lack(data):
    acquisitions = {file.stem: acquisition_from_tags(file, [0]) for file in (data / "real" / "dicom").iterdir()}
    whole = acquisitions.pop("xa-with-geometry-j2k")
    assert missing(whole) == ["Patient Orientation (0020,0020): give --orientation"]
    camera = rough_camera(replace(whole, orientation="detector"), (1024, 1024), FROM_TAGS)
    assert camera.focal_px == pytest.approx(1194 / 0.370908, rel=1e-5)
    assert all("Imager Pixel Spacing" in str(missing(each)) for each in acquisitions.values())
    assert "zero" in str(missing(acquisitions["cr-zero-spacing"]))
    typed = {"detector_mm": 1000, "patient_mm": 750, "pixel_mm": (0.3, 0.3), "orientation": "detector"}
    assert not missing(replace(acquisitions["xa-96-frames-jpeg"], **typed))
    assert len(missing(Acquisition())) == 5

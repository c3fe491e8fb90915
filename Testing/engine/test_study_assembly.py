from dataclasses import replace

import numpy as np
import pytest

from spssm.cli import main
from spssm.errors import InputError
from spssm.imaging.acquisition import FROM_TAGS, Acquisition, missing, rough_camera
from spssm.imaging.calibration.markers import join_moments
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.radiograph import write_png
from spssm.imaging.study import View
from spssm.imaging.study_assembly import acquisition_from_tags
from spssm.imaging.study_files import read_study
from spssm.rigid import transform_points, turn_about
from support.fluoroscopy import (
    c_arm,
    phantom_shot,
    triangulation_errors,
    with_beads,
    with_intensifier,
    write_dicom,
    write_xa,
    xa_camera,
)

SIZE = (64, 48)
FRAME = np.arange(48 * 64).reshape(48, 64)
TAGS = {
    "DistanceSourceToDetector": 1000,
    "DistanceSourceToPatient": 800,
    "ImagerPixelSpacing": [0.5, 0.25],
    "PositionerPrimaryAngle": 0,
    "PositionerSecondaryAngle": 0,
}
MARKERS = np.array([[45, 5, 50], [-40, 20, 35], [10, -45, 20], [30, 35, -40], [-35, -25, -55], [-10, 45, -20.0]])


def study(folder, *arguments):
    out = folder / "out" / "study.json"
    assert main(["study", *map(str, arguments), "--side", "left", "--bones", "femur", "--out", str(out)]) == 0
    return read_study(out)


def refusal(folder, capsys, *arguments):
    assert (
        main(["study", *map(str, arguments), "--side", "left", "--bones", "femur", "--out", str(folder / "a.json")])
        == 2
    )
    assert not (folder / "a.json").exists()
    return capsys.readouterr().err


def tagged_camera(folder, frame=0, **tags):
    path = write_dicom(folder / "run", [FRAME] * 3, **TAGS | tags)
    return rough_camera(acquisition_from_tags(path, [frame]), SIZE, FROM_TAGS)


def pngs(folder, images):
    for number, image in enumerate(images):
        write_png(folder / "shots" / f"{number}.png", image.clip(0).astype(np.uint16))
    return folder / "shots"


@pytest.mark.parametrize(
    ("tags", "source", "right", "down"),
    [
        ({}, (0, 1, 0), (1, 0, 0), (0, 0, -1)),
        ({"PositionerPrimaryAngle": 90}, (-1, 0, 0), (0, 1, 0), (0, 0, -1)),
        ({"PositionerSecondaryAngle": 90}, (0, 0, -1), (1, 0, 0), (0, -1, 0)),
        ({"FieldOfViewRotation": 90, "FieldOfViewHorizontalFlip": "NO"}, (0, 1, 0), (0, 0, 1), (1, 0, 0)),
        ({"FieldOfViewRotation": 90, "FieldOfViewHorizontalFlip": "YES"}, (0, 1, 0), (0, 0, -1), (1, 0, 0)),
        ({"PatientOrientation": ["R", "H"], "FieldOfViewRotation": 90}, (0, 1, 0), (-1, 0, 0), (0, 0, 1)),
        ({"Modality": "CR", "ViewPosition": "AP", "PatientOrientation": ["L", "F"]}, (0, -1, 0), (1, 0, 0), (0, 0, -1)),
    ],
)
def test_tags_place_the_source_and_the_image_axes_as_the_standard_says(tags, source, right, down, tmp_path):
    camera = tagged_camera(tmp_path, **tags)
    assert np.allclose(camera.source, 800 * np.array(source))
    assert np.allclose(camera.project(np.array([right, down])) - (31.5, 23.5), [[5, 0], [0, 2.5]])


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


def test_calibrated_spacing_is_not_taken_for_the_detectors(tmp_path):
    expected = tagged_camera(tmp_path).projection
    calibrated = {"PixelSpacing": [0.4, 0.2], "PixelSpacingCalibrationType": "GEOMETRY"}
    for absent in ("ImagerPixelSpacing", "DistanceSourceToPatient"):
        assert np.allclose(tagged_camera(tmp_path, **calibrated, **{absent: None}).projection, expected)
    with pytest.raises(InputError, match="unstated depth"):
        tagged_camera(tmp_path, PixelSpacing=[0.4, 0.2], ImagerPixelSpacing=None)
    with pytest.raises(InputError, match=r"Distance Source to Detector .* --detector-distance"):
        tagged_camera(tmp_path, DistanceSourceToDetector=0)


def test_enhanced_xa_gives_rough_cameras_in_one_frame_and_leaks_no_name(tmp_path):
    truths = [xa_camera(-20, 10, SIZE, (5, 0, 200)), xa_camera(70, -5, SIZE, (0, 20, -150))]
    rng = np.random.default_rng(0)
    paths = [write_xa(tmp_path / f"Private {number}", FRAME, each, rng) for number, each in enumerate(truths)]
    for view, truth in zip(study(tmp_path, *paths).views, truths, strict=True):
        assert view.camera.uncertainty == FROM_TAGS
        assert np.allclose(view.camera.project(MARKERS), truth.project(MARKERS), atol=0.01)
    assert "no Patient Orientation" in " ".join(read_study(tmp_path / "out" / "study.json").notes)
    assert not any(b"Private" in file.read_bytes() for file in (tmp_path / "out").iterdir())


def matrix_files(folder):
    for angle in (0, 90):
        np.savetxt(folder / f"{angle}.txt", xa_camera(angle, 0, SIZE, (0, 0, 0)).projection)
    return pngs(folder, [FRAME, FRAME + 1]), "--cameras", folder / "0.txt", folder / "90.txt"


def test_a_unit_that_is_assumed_is_said(tmp_path):
    assert "taken to be in mm" in study(tmp_path, *matrix_files(tmp_path)).notes[0]
    assert not study(tmp_path, *matrix_files(tmp_path), "--units", "mm").notes


@pytest.mark.parametrize("earlier", ['{"views": [{"image": "a.png", "landmarks": {}}]}', '{"rms_px": 0.1}', "text"])
def test_a_file_that_holds_other_work_is_not_replaced(tmp_path, earlier):
    (tmp_path / "a.json").write_text(earlier)
    arguments = *matrix_files(tmp_path), "--side", "left", "--bones", "femur", "--out", tmp_path / "a.json"
    assert main(["study", *map(str, arguments)]) == 2
    assert (tmp_path / "a.json").read_text() == earlier


def test_an_alternating_run_is_paired_by_time(tmp_path):
    run = FRAME + np.arange(6)[:, None, None]
    first = write_dicom(tmp_path / "a", run, **TAGS, ContentTime="101500.00", FrameTime=40)
    second = write_dicom(tmp_path / "b", run, **TAGS, ContentTime="101500.05", FrameTimeVector=[0, 40, 40, 40, 40, 40])
    paired = study(tmp_path, first, second, first, second, "--pair", "--frames", 2, 5)
    assert [(view.image[0, 0], view.moment) for view in paired.views] == [(2, 0), (1, 0), (5, 1), (4, 1)]
    assert "10 ms apart" in paired.notes[0]


def test_an_ap_and_lateral_pair_needs_only_distances_and_says_what_limits_its_scale(tmp_path, capsys):
    typed = [pngs(tmp_path, [FRAME, FRAME]), "--angle", "ap", "LL", "--detector-distance", 1150, "--pixel-size", 0.2]
    message = refusal(tmp_path, capsys, *typed)
    assert "--patient-distance" in message
    assert "--orientation" in message
    typed += ["--patient-distance", 1000]
    assert "cannot be that of a view" in refusal(tmp_path, capsys, *typed, "--orientation", "L,F")
    written = study(tmp_path, *typed, "--orientation", "L,F", "A,F")
    assert np.allclose([view.camera.source for view in written.views], [[0, -1000, 0], [-1000, 0, 0]])
    assert "3.0%" in written.notes[-1]


@pytest.mark.parametrize("attenuation", [0.05, 0.9])
def test_a_ball_sets_the_scale_and_is_ignored(attenuation, tmp_path):
    size, ball, rng = (640, 640), np.array([25.0, 10, -20]), np.random.default_rng(1)
    truths = [xa_camera(angle, 0, size, patient_mm=distance) for angle, distance in ((0, 700), (80, 920))]
    images = [
        with_beads(np.full(size, 900.0), each, ball, 25, 50, attenuation) + rng.normal(0, 15, size) for each in truths
    ]
    typed = ["--angle", 0, 80, "--detector-distance", 1100, "--pixel-size", 0.3, "--orientation", "detector"]
    views = study(tmp_path, pngs(tmp_path, images), *typed, "--ball", 25).views
    shifts = [view.camera.source - truth.source for view, truth in zip(views, truths, strict=True)]
    assert np.linalg.norm(shifts[0] - shifts[1]) < 3
    assert all(view.ignored[image < 500].all() for view, image in zip(views, images, strict=True))


def test_fiducials_tie_hip_to_knee_directly_or_through_calibrate(tmp_path):
    size, cradle, rng = (800, 800), read_phantom("cradle"), np.random.default_rng(2)
    truths = [with_intensifier(c_arm(angle, rng, size, (0, 0, z)), size, rng) for angle, z in ((-15, 150), (40, -150))]
    folder = pngs(tmp_path, [phantom_shot(each, size, cradle, rng, 2, hidden=0.1, strays=0) for each in truths])
    assert main(["calibrate", str(folder), "--phantom", "cradle", "--out", str(tmp_path)]) == 0
    for options in (
        ["--fiducials", "cradle", "--intrinsics", tmp_path / "0.json"],
        ["--cameras", tmp_path / "0.json", tmp_path / "1.json", "--mayacam", tmp_path / "maya"],
    ):
        for view, truth, z in zip(study(tmp_path, folder, *options).views, truths, (150, -150), strict=True):
            points = 0.7 * MARKERS + (0, 20, z)
            assert np.abs(view.camera.project(points) - truth.project(points)).max() < 1
            assert view.camera.uncertainty is None
            assert view.ignored[300:500, 100:700][view.image[300:500, 100:700] < 500].all()
            assert view.ignored.mean() < 0.03
    assert (tmp_path / "maya" / "view-2.txt").is_file()


def marker_views(moved):
    size, rng = (400, 400), np.random.default_rng(3)
    cameras = [c_arm(angle, rng, size) for angle in (0, 90)]
    return [
        View(phantom_shot(camera, size, markers, rng, 4, hidden=0, strays=0), camera, moment=moment)
        for moment, markers in enumerate([MARKERS, moved])
        for camera in cameras
    ]


def test_markers_fold_the_limbs_turn_into_the_cameras():
    turn = turn_about((0.05, 0, 0.3), (5, 0, 0), (3, -4, 6))
    views = marker_views(transform_points(turn, MARKERS[1:]))
    joined, notes = join_moments(views)
    truths = [view.camera.transformed(np.linalg.inv(turn)) for view in views[2:]]
    assert triangulation_errors(truths, [view.camera for view in joined[2:]], MARKERS).max() < 0.2
    assert all(view.moment == 0 and view.ignored.any() for view in joined)
    assert "5 markers" in notes[0]


def test_markers_on_a_knee_that_bent_are_refused():
    bent = np.vstack([MARKERS[:3], transform_points(turn_about((0.2, 0, 0), (0, 0, 0)), MARKERS[3:])])
    with pytest.raises(InputError, match="as one body"):
        join_moments(marker_views(bent))


def test_a_study_never_overwrites_its_inputs(tmp_path, capsys):
    for number in (1, 2):
        write_png(tmp_path / f"a-{number}.png", FRAME.astype(np.uint16))
    np.savetxt(tmp_path / "camera.txt", xa_camera(0, 0, SIZE).projection)
    assert "overwrite" in refusal(tmp_path, capsys, tmp_path, "--cameras", tmp_path / "camera.txt")


def test_real_dicom_files_give_a_camera_or_name_what_they_lack(data):
    acquisitions = {file.stem: acquisition_from_tags(file, [0]) for file in (data / "real" / "dicom").iterdir()}
    whole = acquisitions.pop("xa-with-geometry-j2k")
    assert rough_camera(whole, (1024, 1024), FROM_TAGS).focal_px == pytest.approx(1194 / 0.370908, rel=1e-5)
    assert all("Imager Pixel Spacing" in str(missing(each)) for each in acquisitions.values())
    assert "zero" in str(missing(acquisitions["cr-zero-spacing"]))
    typed = replace(acquisitions["xa-96-frames-jpeg"], detector_mm=1000, patient_mm=750, pixel_mm=(0.3, 0.3))
    assert not missing(typed)
    assert len(missing(Acquisition())) == 5

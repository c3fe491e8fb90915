import json

import numpy as np
import pydicom
import pytest

from spssm.cli import main
from spssm.errors import InputError
from spssm.imaging.acquisition import FROM_TAGS
from spssm.imaging.calibration.markers import join_moments
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.radiograph import write_png
from spssm.imaging.study import View
from spssm.imaging.study_files import read_study
from spssm.rigid import transform_points, turn_about
from support.fluoroscopy import (
    TAGS,
    c_arm,
    item,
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


def pngs(folder, images):
    for number, image in enumerate(images):
        write_png(folder / "shots" / f"{number}.png", image.clip(0).astype(np.uint16))
    return folder / "shots"


def test_enhanced_xa_gives_rough_cameras_in_one_frame_and_leaks_no_name(tmp_path):
    truths = [xa_camera(-20, 10, SIZE, (5, 0, 200)), xa_camera(70, -5, SIZE, (0, 20, -150))]
    rng = np.random.default_rng(0)
    paths = [write_xa(tmp_path / f"Private {number}", FRAME, each, rng) for number, each in enumerate(truths)]
    for view, truth in zip(study(tmp_path, *paths).views, truths, strict=True):
        assert view.camera.uncertainty == FROM_TAGS
        assert np.allclose(view.camera.project(MARKERS), truth.project(MARKERS), atol=0.01)
    assert not any(b"Private" in file.read_bytes() for file in (tmp_path / "out").iterdir())


def matrix_files(folder):
    for angle in (0, 90):
        np.savetxt(folder / f"{angle}.txt", xa_camera(angle, 0, SIZE, (0, 0, 0)).projection)
    return pngs(folder, [FRAME, FRAME + 1]), "--cameras", folder / "0.txt", folder / "90.txt"


def run_again(folder, *options):
    arguments = *matrix_files(folder), "--side", "left", "--bones", "femur", "--out", folder / "a.json", *options
    return main(["study", *map(str, arguments)])


@pytest.mark.parametrize("name", ["a.json", "a-2.png", "maya/view-1.txt"])
def test_a_second_run_changes_no_file_unless_told_to(name, tmp_path):
    options = "--mayacam", tmp_path / "maya"
    assert run_again(tmp_path, *options) == run_again(tmp_path, *options) == 0
    (tmp_path / name).write_text("edited")
    assert run_again(tmp_path, *options) == 2
    assert (tmp_path / name).read_text() == "edited"
    assert run_again(tmp_path, *options, "--replace") == 0
    assert (tmp_path / name).read_bytes() != b"edited"


@pytest.mark.parametrize(
    "tags",
    [
        {"Laterality": "R"},
        {"ImageLaterality": "R"},
        {"PerFrameFunctionalGroupsSequence": item(FrameAnatomySequence=item(FrameLaterality="R"))},
    ],
)
def test_an_image_of_the_other_limb_is_refused(tags, tmp_path, capsys):
    either, right = write_dicom(tmp_path / "b", FRAME, **TAGS, ImageLaterality="B"), tmp_path / "r"
    write_dicom(right, FRAME, **TAGS, **tags)
    assert "says right" in refusal(tmp_path, capsys, either, right)
    views = [{"image": name, **xa_camera(0, 0, SIZE).to_json()} for name in "br"]
    (tmp_path / "s.json").write_text(json.dumps({"side": "left", "bones": "femur", "views": views}))
    with pytest.raises(InputError, match=r"view 2: .* says right"):
        read_study(tmp_path / "s.json")
    (tmp_path / "s.json").write_text(json.dumps({"side": "right", "bones": "femur", "views": views}))
    assert read_study(tmp_path / "s.json").side == "right"


def test_a_run_is_parsed_once_for_all_its_views(tmp_path, monkeypatch):
    run, parsed, parse = write_dicom(tmp_path / "a", [FRAME] * 4, **TAGS), [], pydicom.dcmread
    monkeypatch.setattr(pydicom, "dcmread", lambda file, **options: parsed.append(file) or parse(file, **options))
    assert len(study(tmp_path, run, run, run, "--frames", 0, "1-2", 3).views) == 3
    assert parsed == [run]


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
        ["--cameras", tmp_path / "0.json", tmp_path / "1.json", "--replace", "--mayacam", tmp_path / "maya"],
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
    assert "is an input" in refusal(tmp_path, capsys, tmp_path, "--cameras", tmp_path / "camera.txt", "--replace")

import json
from dataclasses import replace

import numpy as np
import pytest

from spssm.cli import main
from spssm.errors import InputError
from spssm.imaging.calibration.beads import find_beads
from spssm.imaging.calibration.grid import calibrate_grid
from spssm.imaging.calibration.intrinsics import read_intrinsics
from spssm.imaging.calibration.matching import Shot, read_shots
from spssm.imaging.calibration.phantom import SHIPPED_PHANTOMS, read_phantom
from spssm.imaging.calibration.phantom_fit import calibrate
from spssm.imaging.calibration.results import write_calibrations
from spssm.imaging.calibration.rods import find_rods
from spssm.imaging.camera import Camera, look_at
from spssm.imaging.radiograph import write_png
from spssm.rigid import turn_about
from support import REPOSITORY
from support.fluoroscopy import c_arm, phantom_shot, triangulation_errors, with_beads, with_intensifier

SIZE = (600, 600)
CAGE = read_phantom("cage")
PLATE = np.array([[20.0 * column - 60, 20.0 * row - 50, 0] for row in range(6) for column in range(7)])
FRONT = look_at((0, 0, 0), (0, 0, 1), (0, 1, 0), 700, 1900, SIZE)


def plate_shots(camera, tilt, count, rng):
    turns = [(tilt * np.cos(angle), tilt * np.sin(angle), angle) for angle in np.arange(count) * 2.1]
    cameras = [
        camera.transformed(turn_about(turn, (0, 0, 0), rng.uniform(-20, 20, 3)))
        for turn in np.multiply(turns, (1, 1, 0.1))
    ]
    return [Shot(f"plate{number}", phantom_shot(each, SIZE, PLATE, rng)) for number, each in enumerate(cameras)]


@pytest.mark.parametrize(("diameter", "bright"), [(1.6, False), (4, True), (11, False)])
def test_beads_of_any_size_and_polarity_are_found_within_a_fifth_of_a_pixel(diameter, bright):
    image = phantom_shot(FRONT, SIZE, PLATE, np.random.default_rng(0), diameter, hidden=0, strays=0)
    spots = find_beads(-image if bright else image)
    assert len(spots) == len(PLATE)
    assert np.linalg.norm(FRONT.project(PLATE)[:, None] - spots.pixels, axis=2).min(axis=1).max() < 0.2


@pytest.mark.parametrize("name", SHIPPED_PHANTOMS)
def test_every_rod_of_a_shipped_phantom_is_distinct_and_every_bead_has_a_pocket(name):
    beads = read_phantom(name)
    assert sorted(find_rods(beads).ravel()) == list(range(len(beads)))
    facet = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    corners = np.fromfile(REPOSITORY / "Resources" / "phantoms" / f"{name}.stl", facet, offset=84)["corners"]
    corners = np.unique(corners.reshape(-1, 3), axis=0)
    for bead in beads:
        assert np.allclose(corners[np.linalg.norm(corners - bead, axis=1) < 2.5].mean(axis=0), bead, atol=0.01)


@pytest.mark.parametrize(("intensifier", "limit_mm"), [(False, 0.1), (True, 0.2)])
def test_points_in_the_cage_triangulate_despite_hidden_beads_and_stray_metal(intensifier, limit_mm):
    rng = np.random.default_rng(3)
    truths = [c_arm(angle, rng, SIZE, mirrored=angle > 50) for angle in (10, 100)]
    truths = [with_intensifier(camera, SIZE, rng) if intensifier else camera for camera in truths]
    calibrations, refused = calibrate([Shot("a", phantom_shot(each, SIZE, CAGE, rng)) for each in truths], CAGE)
    cameras = [each.camera for each in calibrations]
    assert not refused
    assert [camera.mirrored for camera in cameras] == [False, True]
    assert not intensifier or all(camera.distortion for camera in cameras)
    assert triangulation_errors(truths, cameras, rng.uniform(-45, 45, (50, 3))).max() < limit_mm
    for truth, each in zip(truths, calibrations, strict=True):
        assert np.linalg.norm(each.camera.source - truth.source) < 5 * each.deviations.source_mm


@pytest.fixture(scope="module")
def calibration():
    """Of a cage whose third bead is a stray ball 1.3 mm from its place."""
    rng = np.random.default_rng(9)
    camera, beads = with_intensifier(c_arm(20, rng, SIZE), SIZE, rng), CAGE.copy()
    beads[2, 2] += 1.3
    return calibrate([Shot("a", phantom_shot(camera, SIZE, beads, rng, hidden=0))], CAGE)[0][0]


def test_a_stray_ball_beside_a_hidden_bead_is_not_taken_for_it(calibration):
    assert np.isnan(calibration.pixels[2]).all()
    assert calibration.rms_px < 0.15


def test_the_distortion_does_not_bend_to_meet_a_stray_ball():
    rng, cradle, size = np.random.default_rng([16, True]), read_phantom("cradle"), (1024, 1024)
    angle, level, _ = rng.uniform(-90, 0), rng.uniform(-170, 170), rng.random()
    truth = with_intensifier(c_arm(angle, rng, size, (0, 0, level), mirrored=rng.random() < 0.5), size, rng)
    (calibration,), _ = calibrate([Shot("a", phantom_shot(truth, size, cradle, rng, 2, noise=0.06))], cradle)
    assert np.nanmax(np.abs(calibration.pixels - truth.project(cradle))) < 1


def test_only_a_calibration_of_the_same_image_is_replaced_unasked(calibration, tmp_path):
    other = replace(calibration, shot=Shot("a", calibration.shot.image + 1))
    for _ in range(2):
        write_calibrations(tmp_path, [calibration])
    with pytest.raises(InputError, match="of another image"):
        write_calibrations(tmp_path, [other])
    write_calibrations(tmp_path, [other], replace=True)


def test_the_pictures_of_an_earlier_calibration_are_not_taken_for_shots(calibration, tmp_path):
    write_png(tmp_path / "ap.png", np.eye(64, dtype=np.uint8))
    write_calibrations(tmp_path / "cameras", [calibration])
    assert [shot.name for shot in read_shots([tmp_path])] == ["ap"]


def test_another_phantom_starts_from_six_clicks_and_a_bead_can_be_left_out():
    rng = np.random.default_rng(4)
    beads, truth = rng.uniform(-60, 60, (40, 3)), c_arm(30, rng, SIZE, mirrored=True)
    shot = Shot("a", phantom_shot(truth, SIZE, beads, rng, hidden=0))
    assert "--points" in calibrate([shot], beads)[1]["a"]
    shot.identified = {bead: truth.project(beads[bead]) + rng.uniform(-2, 2, 2) for bead in range(6)} | {9: None}
    (calibration,), _ = calibrate([shot], beads)
    assert calibration.matched > 30
    assert np.isnan(calibration.pixels[9]).all()
    assert np.abs(calibration.camera.project(beads) - truth.project(beads)).max() < 0.2
    shot.identified[0], shot.identified[1] = shot.identified[1], shot.identified[0]
    assert not calibrate([shot], beads)[0]


def test_the_wrong_phantom_one_wall_or_a_blank_image_is_refused():
    rng = np.random.default_rng(5)
    camera = c_arm(0, rng, SIZE)
    images = [phantom_shot(camera, SIZE, beads, rng, hidden=0) for beads in (read_phantom("cradle"), CAGE[:15])]
    shots = [Shot(str(number), image) for number, image in enumerate([*images, np.zeros(SIZE)])]
    calibrations, refused = calibrate(shots, CAGE)
    assert not calibrations
    assert len(refused) == 3


def test_a_flat_plate_gives_intrinsics_and_never_a_pose(tmp_path, capsys):
    rng = np.random.default_rng(6)
    for shot in [*plate_shots(with_intensifier(FRONT, SIZE, rng), 0.5, 5, rng), Shot("empty", np.ones(SIZE))]:
        write_png(tmp_path / "shots" / f"{shot.name}.png", shot.image.clip(0).astype(np.uint16))
    np.savetxt(tmp_path / "plate.csv", PLATE[:, [2, 0, 1]], delimiter=",")
    options = ["--phantom", tmp_path / "plate.csv", "--out", tmp_path / "out"]
    assert main(list(map(str, ["calibrate", tmp_path / "shots", *options]))) == 0
    assert "refused empty" in capsys.readouterr().err
    assert (tmp_path / "out" / "plate0-residuals.png").is_file()
    assert read_intrinsics(tmp_path / "out" / "plate0.json").matrix[0, 0] == pytest.approx(1900, rel=0.01)
    content = json.loads((tmp_path / "out" / "plate0.json").read_text())
    assert content["rms_px"] < 0.15
    with pytest.raises(InputError, match="neither pose nor mirroring"):
        Camera.from_json(content)


def test_a_plate_that_is_never_tilted_or_seen_twice_is_refused():
    shots = plate_shots(FRONT, 0, 3, np.random.default_rng(7))
    with pytest.raises(InputError, match="tilt the plate"):
        calibrate(shots, PLATE)
    with pytest.raises(InputError, match="3 or more shots"):
        calibrate(shots[:2], PLATE)


@pytest.mark.parametrize(("kind", "degrees"), [("square", 90), ("hexagonal", 60)])
def test_a_grid_shot_straightens_the_image_and_gives_the_pixel_size(kind, degrees):
    camera = with_intensifier(FRONT, SIZE, np.random.default_rng(8))
    nodes = 10 * np.mgrid[-14:15, -14:15].reshape(2, -1).T @ [1, np.exp(1j * np.radians(degrees))] * np.exp(0.2j)
    holes = np.column_stack([nodes.real, nodes.imag, 0 * nodes.real])[np.abs(nodes) < 104]
    grid = calibrate_grid(Shot("a", with_beads(np.full(SIZE, 100.0), camera, holes, 4, metal=200)), pitch_mm=10)
    straight, ideal = grid.distortion.undistort(camera.project(holes)) @ [1, 1j], FRONT.project(holes) @ [1, 1j]
    assert grid.kind == kind
    assert np.abs(np.polyval(np.polyfit(ideal, straight, 1), ideal) - straight).max() < 0.15
    assert grid.pixel_mm == pytest.approx(700 / 1900, rel=0.03)


def test_the_real_plate_is_found_whole_and_fits(data):
    beads = np.array([[20.0 * column, 20.0 * row, 0] for row in range(5) for column in range(5)])
    calibrations, refused = calibrate(read_shots([data / "real" / "bead-plate"]), beads)
    assert list(refused) == ["cropped_img29"]
    assert [each.matched for each in calibrations] == [25] * 14
    assert np.sqrt(np.mean([each.rms_px**2 for each in calibrations])) <= 0.55


def test_the_real_grid_is_straight_on_holes_left_out(data):
    grid = calibrate_grid(*read_shots([data / "real" / "distortion-grid" / "grid-orbit-0.png"]))
    assert len(grid.pixels) > 3000
    assert grid.rms_px <= 0.3

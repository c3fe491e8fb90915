import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spssm.errors import InputError
from spssm.imaging.calibration.beads import find_beads
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.camera import Camera, look_at
from spssm.imaging.camera_files import Conventions, read_camera, write_mayacam
from spssm.imaging.radiograph import read_radiograph
from support.fluoroscopy import c_arm, with_beads, with_intensifier

SIZE = (400, 300)
CAMERA = c_arm(25, np.random.default_rng(1), SIZE)
POINTS = np.random.default_rng(2).uniform(-50, 50, (12, 3))
SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t").replace(".", ","),
    "spaces": lambda text: text.replace(",", "  ").replace(".", ","),
    "quotes": lambda text: re.sub(r"-?[\d.e+-]*\d", lambda number: f'"{number[0].replace(".", ",")}"', text),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n"),
    "padded rows": lambda text: text.replace("\n", ",,\n"),
    "title": lambda text: "Calibration of room 2\n" + text,
}


def table(rows):
    return "".join(",".join(f"{value:.12g}" for value in row) + "\n" for row in rows)


def saved(folder, text):
    (folder / "file.txt").write_bytes(text.encode())
    return folder / "file.txt"


def assert_sees_alike(camera, other=CAMERA):
    assert np.allclose(camera.project(POINTS), other.project(POINTS), atol=1e-4)
    assert np.allclose(camera.depth(POINTS), other.depth(POINTS), atol=1e-4)


@given(st.integers(0, 1000), st.floats(1, 1e4))
def test_distortion_is_undone_near_and_far_and_survives_json(seed, reach):
    rng = np.random.default_rng(seed)
    camera = with_intensifier(c_arm(0, rng, SIZE, mirrored=seed % 2), SIZE, rng)
    pixels = reach * rng.standard_normal((3, 5, 2))
    assert np.allclose(camera.distort(camera.undistort(pixels)), pixels, atol=1e-4)
    assert_sees_alike(Camera.from_json(camera.to_json()), camera)
    assert np.linalg.det(np.linalg.solve(camera.intrinsics, camera.projection[:, :3])) == pytest.approx(1)


def test_a_folding_distortion_is_refused():
    folding = {"centre": [0, 0], "radius": 100, "coefficients": [[[0, 0], [-200, 0]], [[0, 0], [0, 0]]]}
    with pytest.raises(InputError, match="fold"):
        Camera.from_json(CAMERA.to_json() | {"distortion": folding})


@pytest.mark.parametrize("change", SAVED_AS)
def test_text_files_read_alike_however_they_are_saved(change, tmp_path):
    write_mayacam(tmp_path, "a", CAMERA, np.zeros(SIZE[::-1]))
    for text in ((tmp_path / "a.txt").read_text(), table(CAMERA.projection)):
        assert_sees_alike(read_camera(saved(tmp_path, SAVED_AS[change](text)), SIZE))
    for header in ("", "x,y,z\n"):
        assert np.allclose(read_phantom(saved(tmp_path, SAVED_AS[change](header + table(POINTS)))), POINTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("x,y,z\n" + table(POINTS).replace(".", ","), "line 2"),
        (table(POINTS).replace(".", ","), "decimal commas"),
        (table(POINTS) + "1,2,nan\n", "line 13"),
        (table(POINTS) + "1,2,3mm\n", "line 13"),
        ("1,x,3\n" + table(POINTS), "line 1"),
        ("x,y,z\n#VALUE!,2,3\n" + table(POINTS), "line 2"),
        ("x,y,z\ncm,cm,cm\n" + table(POINTS), "is in cm"),
        (table(POINTS / 10), "cannot be in mm"),
        ("x (cm),y (cm),z (cm)\n" + table(POINTS), "is in cm"),
        (table(POINTS) * 2, "are one bead"),
        pytest.param("1\n" * 20_001, "more than 20000 lines", id="long"),
    ],
)
def test_a_bad_phantom_is_refused_with_the_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_phantom(saved(tmp_path, text))


def test_mayacam_export_straightens_a_mirrored_intensifier(tmp_path):
    rng = np.random.default_rng(0)
    camera = with_intensifier(c_arm(25, rng, SIZE, mirrored=True), SIZE, rng)
    write_mayacam(tmp_path, "a", camera, with_beads(np.full(SIZE[::-1], 200.0), camera, POINTS[1:4], 6))
    plain, spots = read_camera(tmp_path / "a.txt", SIZE), find_beads(read_radiograph(tmp_path / "a.tif"))
    assert not plain.mirrored
    assert np.linalg.norm(plain.project(POINTS[1:4, None]) - spots.pixels, axis=2).min(axis=1).max() < 0.1


def test_mayacam_1_looks_along_minus_z_and_counts_from_the_bottom_left(tmp_path):
    # Turned 90° about x and then about z, the camera at +x looks along −x with z up.
    text = table([[800, 0, 0], [90, 0, 90], [0, 0, -128], [200.5, 140.5, -1280], [0.1, *SIZE]])
    centred = look_at((0, 0, 0), (-1, 0, 0), (0, 0, 1), 800, 1280, SIZE)
    expected = Camera(np.array([[1, 0, 0], [0, 1, 10], [0, 0, 1]]) @ centred.projection)
    assert_sees_alike(read_camera(saved(tmp_path, text), SIZE), expected)


def test_dlt_needs_its_pixel_origin_and_its_camera_named(tmp_path):
    matrix = np.array([[1, 0, 1], [0, -1, SIZE[1]], [0, 0, 1]]) @ CAMERA.projection
    path = saved(tmp_path, table(np.column_stack([np.arange(11), matrix.ravel()[:11] / matrix[2, 3]])))
    assert_sees_alike(read_camera(path, SIZE, Conventions(index=1, dlt_origin="bottom-left-1")))
    with pytest.raises(InputError, match="--camera-index"):
        read_camera(path, SIZE)
    with pytest.raises(InputError, match="--dlt-origin"):
        read_camera(path, SIZE, Conventions(index=1))


def test_a_mistyped_dlt_camera_does_not_give_its_index_to_the_next(tmp_path):
    row = table([CAMERA.projection.ravel()[:11] / CAMERA.projection[2, 3]])
    with pytest.raises(InputError, match="line 1: 'n/a"):
        read_camera(saved(tmp_path, "n/a" + row * 3), SIZE, Conventions(index=0, dlt_origin="top-left-0"))


def test_centimetres_are_caught_and_then_converted(tmp_path):
    path = saved(tmp_path, table(-CAMERA.projection * [10, 10, 10, 1]))
    with pytest.raises(InputError, match="--units"):
        read_camera(path, SIZE)
    assert_sees_alike(read_camera(path, SIZE, Conventions(units="cm")))


@pytest.mark.parametrize(
    ("unit_mm", "origin"), [(10, (0, 0, 0)), (1000, (0, 0, 0)), (25.4, (0, 0, 0)), (10, (0, -8000, 0))]
)
@pytest.mark.parametrize("distance_mm", [400, 3500])
def test_no_other_unit_passes_for_millimetres(unit_mm, origin, distance_mm, tmp_path):
    camera = look_at(np.negative(origin), (1, 0, 0), (0, 0, 1), distance_mm, 1300, SIZE)
    with pytest.raises(InputError, match="--units"):
        read_camera(saved(tmp_path, table(camera.projection * [unit_mm, unit_mm, unit_mm, 1])), SIZE)


def test_a_mayacam_lens_model_is_not_passed_over(tmp_path):
    write_mayacam(tmp_path, "a", CAMERA, np.zeros(SIZE[::-1]))
    text = (tmp_path / "a.txt").read_text() + "\nundistortion\n" + "0\n" * 7
    assert_sees_alike(read_camera(saved(tmp_path, text + "0"), SIZE))
    with pytest.raises(InputError, match="undistorted images"):
        read_camera(saved(tmp_path, text + "0.1"), SIZE)


def test_plastimatch_adds_the_image_centre(tmp_path):
    rows = [[60, 70], [0, 0.5, 0, 0], [0, 0, -0.5, 0], [-1 / 1500, 0, 0, 1000 / 1500], [1000], [1500], [-1, 0, 0]]
    camera = read_camera(saved(tmp_path, table(rows)), SIZE)
    assert np.allclose(camera.project(np.array([0, 10, 20])), [60 + 7.5, 70 - 15])


@pytest.mark.parametrize(
    ("radius", "offset", "units"), [(0, 0, None), (1500, 0, None), (1500, -120, None), (1500, 50, "cm")]
)
def test_rtk_gives_millimetres_on_a_flat_or_curved_detector(radius, offset, units, tmp_path):
    reach, centre, bend, shift = np.divide([1500, 1000, radius, offset], 10 if units else 1)
    text = f"""<RTKThreeDCircularGeometry version="3"><SourceToDetectorDistance>{reach}</SourceToDetectorDistance>
        <RadiusCylindricalDetector>{bend}</RadiusCylindricalDetector><ProjectionOffsetX>{shift}</ProjectionOffsetX>
        <Projection><Matrix>{-reach} 0 {-shift} {shift * centre}  0 {-reach} 0 0  0 0 1 {-centre}</Matrix></Projection>
        </RTKThreeDCircularGeometry>"""
    conventions = Conventions(units, pixel_mm=(1, 2), detector_origin_mm=(-200 - offset, -300))
    camera = read_camera(saved(tmp_path, text), SIZE, conventions)
    across, up = (1500 * np.arctan(0.1), 60 * np.cos(np.arctan(0.1))) if radius else (150, 60)
    assert np.allclose(camera.project(np.array([100.0, 40, 0])), [across + 200, (up + 300) / 2], atol=0.01)
    assert camera.depth(np.zeros(3)) == pytest.approx(1000)


def test_real_camera_files_load_or_name_what_they_lack(data):
    folder = data / "real" / "camera-files"
    rtk = Conventions(index=1, pixel_mm=(0.8, 0.8), detector_origin_mm=(-204.4, -204.4))
    for name, width, conventions, distance, lack in (
        ("mayacam1_lego_cam1.csv", 2016, None, 1533, None),
        ("mayacam2_xromm.txt", 1024, Conventions(units="cm"), 787, "--units"),
        ("plastimatch_doc_example.txt", 128, None, 1000, None),
        ("rtk_doc_example.xml", 512, rtk, 1000, "--pixel-size and --detector-origin"),
    ):
        camera = read_camera(folder / name, (width, width), conventions)
        assert np.linalg.norm(camera.source) == pytest.approx(distance, abs=1)
        assert camera.depth(np.zeros(3)) > 0.95 * distance
        assert (np.abs(camera.project(np.zeros(3)) - width / 2) < width / 2).all()
        if lack:
            with pytest.raises(InputError, match=lack):
                read_camera(folder / name, (width, width))

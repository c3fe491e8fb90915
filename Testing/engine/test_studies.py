"""Study files, and what `spssm reconstruct` does with bad ones."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from spssm import InputError, Study, View, read_study, write_study
from spssm.cli import main
from spssm.imaging.camera import look_at
from spssm.imaging.radiograph import write_png
from spssm.imaging.study_files import named_files
from spssm.shape.model_files import shipped_model
from spssm.shape.surface_files import write_surface

ROWS, COLUMNS = np.indices((40, 60))
BONE = (np.hypot(ROWS - 14, COLUMNS - 30) < 11) | ((ROWS > 14) & (abs(COLUMNS - 30) < 6))


@pytest.fixture
def file(tmp_path):
    image = np.random.default_rng(0).integers(0, 4000, (40, 60)).astype(np.float32)
    views = [
        View(
            image / (1 + 2 * moment),
            look_at((0, 0, 0), (moment, 1, 0), (0, 0, 1), 600, 200, (60, 40)),
            "hanche à gauche",
            moment,
            masks={"femur": image > 2000},
            outlines={"femur": [np.array([[1.0, 2], [3, 4.5]])]},
            landmarks={"femur": {"notch": np.array([5.0, 6])}},
            ignored=image < 100,
            segments={"femur": ("distal",)},
        )
        for moment in (0, 1)
    ]
    study = Study("left", ("femur",), tuple(views), {"femur": np.eye(4)}, ("femur",), notes=("a note",))
    write_study(tmp_path / "étude 1" / "study.json", study)
    return tmp_path / "étude 1" / "study.json"


def edit(file, change):
    content = json.loads(file.read_text(encoding="utf-8"))
    change(content)
    file.write_text(json.dumps(content), encoding="utf-8")


def test_a_study_survives_writing_and_reading(file, tmp_path):
    first = read_study(file)
    write_study(tmp_path / "again" / "study.json", first)
    second = read_study(tmp_path / "again" / "study.json")
    assert (second.side, second.fractured, second.notes) == ("left", ("femur",), ("a note",))
    assert second.views[0].image.max() > 3900
    for one, other in zip(first.views, second.views, strict=True):
        assert np.array_equal(one.image, other.image) and np.array_equal(one.ignored, other.ignored)
        assert np.array_equal(other.masks["femur"], second.views[0].image > 2000)
        assert np.allclose(one.camera.projection, other.camera.projection)
        assert other.outlines["femur"][0].tolist() == [[1, 2], [3, 4.5]]
        assert (other.name, other.moment, other.segments) == ("hanche à gauche", one.moment, {"femur": ("distal",)})


def test_letter_case_a_byte_order_mark_and_no_version_read_alike(file):
    edit(file, lambda study: (study.update(side="Left", bones=["FEMUR"]), study.pop("version")))
    file.write_text(file.read_text(encoding="utf-8"), encoding="utf-8-sig")
    assert (read_study(file).side, read_study(file).bones) == ("left", ("femur",))


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("ones.png", Image.fromarray(np.uint8(BONE))),
        ("labels.png", Image.fromarray(np.uint16(BONE * (1 + ROWS // 14)))),
        ("blue.png", Image.fromarray(np.uint8(BONE[..., None] * (0, 0, 255)))),
        ("palette.png", Image.fromarray(np.uint8(BONE[..., None] * (128, 0, 0))).quantize(2)),
        ("lossy.jpg", Image.fromarray(np.uint8(BONE * 255))),
        ("red.jpg", Image.fromarray(np.uint8(BONE[..., None] * (255, 0, 0)))),
        ("soft.png", Image.fromarray(ndimage.gaussian_filter(np.uint8(BONE * 255), 0.7))),
        ("cut-out.png", Image.fromarray(np.uint8(BONE * (1 + 6 * ROWS)))),
    ],
)
def test_a_mask_reads_alike_however_it_was_saved(file, name, picture):
    picture.save(file.with_name(name))
    edit(file, lambda study: study["views"][0].update(masks={"femur": name}))
    assert (read_study(file).views[0].masks["femur"] != BONE).sum() <= 4


def test_a_path_written_on_windows_is_found(file):
    edit(file, lambda study: study["views"][0].update(image="..\\étude 1\\study-1.png"))
    assert read_study(file).views[0].size == (60, 40)


def test_whole_numbers_may_have_a_point(file):
    edit(file, lambda study: study["views"][1].update(moment=2.0, frame=0.0))
    assert read_study(file).moments == [0, 2]


def test_a_single_note_stays_one_sentence(file):
    edit(file, lambda study: study.update(notes="Left hip."))
    assert read_study(file).notes == ("Left hip.",)


def test_no_file_name_or_header_of_the_patients_reaches_a_copy(file, tmp_path):
    file.with_name("study-1.png").rename(file.with_name("Private.png"))
    edit(file, lambda study: (study["views"][0].update(image="Private.png"), study["views"][0].pop("name")))
    other = tmp_path / "Private.ply"
    write_surface(other, shipped_model("femur").mean)
    other.write_bytes(other.read_bytes().replace(b"comment ", b"comment Private ", 1))
    write_study(tmp_path / "copy" / "study.json", replace(read_study(file), opposite={"femur": other}))
    assert read_study(tmp_path / "copy" / "study.json").opposite["femur"].is_file()
    assert not any(b"Private" in each.name.encode() + each.read_bytes() for each in (tmp_path / "copy").iterdir())


def test_shapes_to_ignore_add_up(file):
    shapes = [{"circle": [10, 10, 4]}, {"polygon": [[40, 20], [55, 20], [55, 35]]}]
    edit(file, lambda study: study["views"][0].update(ignore=shapes))
    assert read_study(file).views[0].ignored[[10, 24, 30], [10, 52, 30]].tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda study: study["views"][1].update(image="gone.png"), "view 2: image not found"),
        (lambda study: study["views"][0].update(projection=[[0] * 4] * 3), "singular"),
        (lambda study: study["views"][0].update(projection=[[float("nan")] * 4] * 3), "finite"),
        (lambda study: study["views"][0].update(masks={"femur": "empty.png"}), "mask is empty"),
        (lambda study: study["views"][0].update(masks={"femur": "small.png"}), "33×33 pixels but the image is 60×40"),
        (lambda study: study["views"][0].update(masks={"femer": "study-1-femur.png"}), "'femer'"),
        (lambda study: study["views"][0].update(mask={}), "did you mean 'masks'"),
        (lambda study: study["views"][0].update(masks={"femur": "inverted.png"}), "may be inverted"),
        (lambda study: study["views"][0]["masks"].update(tibia="study-1-femur.png"), "have the same mask"),
        (lambda study: study["views"][0].update(masks={"femur": "."}), "is a folder"),
        (lambda study: study["views"][0].update(camera="newer.json"), "format version 9"),
        (lambda study: study["views"][0].update(momnet=1), "did you mean 'moment'"),
        (lambda study: study["views"][0].update(camera="misspelt.json"), "did you mean 'distortion'"),
        (lambda study: study["views"][0].update(fractured=["femur"]), "belongs to the study"),
        (lambda study: study.update(ignore=[]), "belongs to a view"),
        (lambda study: study["views"][0].update(ignore=[{"circle": [1, 1, 1], "mask": "a"}]), "each entry is one"),
        (lambda study: study["views"][0].update(outlines={"femur": [[[1, 2]] * 100_001]}), "at most 100000 points"),
        (lambda study: study.pop("side"), "'side' is missing"),
        (lambda study: study.update(side="both"), "'left' or 'right'"),
        (lambda study: study.update(version=2), "format version 2"),
        (lambda study: study.update(views=study["views"] * 40), "at most 64 views"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_earlier_results(file, tmp_path, capfd, change, cause):
    write_png(file.with_name("empty.png"), np.zeros((40, 60), np.uint8))
    write_png(file.with_name("small.png"), np.eye(33, dtype=np.uint8))
    write_png(file.with_name("inverted.png"), np.uint8(255) * ~BONE)
    file.with_name("newer.json").write_text('{"version": 9}')
    file.with_name("misspelt.json").write_text('{"distorsion": {}}')
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "femur.ply").write_text("earlier")
    edit(file, change)
    assert main(["reconstruct", str(file), "--out", str(tmp_path / "out")]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


def test_other_programs_keys_are_passed_over_and_name_no_input(file):
    before = named_files(file)
    edit(file, lambda study: study.update(frame="LPS", started="today", root=".", description="long " * 80))
    edit(file, lambda study: study["views"][0].update(camera_id=3, projection_type="AP", moment_ms=40))
    assert len(read_study(file).views) == 2
    assert named_files(file) == before
    assert {file.with_name("study-1.png"), file.with_name("study-2-femur.png")} < set(before)


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "femur", "\0", "study-1.png"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["femur", "circle", "mask"]), inner),
    max_leaves=8,
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(value=ANY_JSON, choice=st.data())
def test_any_value_under_any_key_reads_or_is_refused(file, value, choice):
    content = json.loads(file.read_text(encoding="utf-8"))
    holder = choice.draw(st.sampled_from([content, content["views"][0]]))
    holder[choice.draw(st.sampled_from([*holder, "frame", "camera", "uncertainty", "distortion", "opposite"]))] = value
    file.with_name("changed.json").write_text(json.dumps(content))
    try:
        assert len(read_study(file.with_name("changed.json")).views) == 2
    except InputError as refusal:
        assert "changed.json" in str(refusal)

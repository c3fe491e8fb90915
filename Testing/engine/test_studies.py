"""Study files, and what `spssm reconstruct` does with bad ones."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spssm import InputError, Study, View, read_study, write_study
from spssm.cli import main
from spssm.imaging.camera import look_at
from spssm.imaging.radiograph import write_png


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
        (lambda study: study.pop("side"), "'side' is missing"),
        (lambda study: study.update(side="both"), "'left' or 'right'"),
        (lambda study: study.update(version=2), "format version 2"),
        (lambda study: study.update(views=study["views"] * 40), "at most 64 views"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_earlier_results(file, tmp_path, capfd, change, cause):
    write_png(file.with_name("empty.png"), np.zeros((40, 60), np.uint8))
    write_png(file.with_name("small.png"), np.eye(33, dtype=np.uint8))
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "femur.ply").write_text("earlier")
    edit(file, change)
    assert main(["reconstruct", str(file), "--out", str(tmp_path / "out")]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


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

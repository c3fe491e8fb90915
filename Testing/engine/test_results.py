import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from spssm import reconstruct, write_results
from spssm.analysis.confidence.next_shot import next_shot
from spssm.analysis.examples import femur_example
from spssm.analysis.folders import indexed_folder
from spssm.analysis.measurements import measure
from spssm.analysis.results import output
from spssm.analysis.results.overlays import overlay_picture
from spssm.analysis.results.rendering import Frame, shaded
from spssm.analysis.results.report import report
from spssm.cli import main
from spssm.fitting.solving.solver import Placement
from spssm.imaging.camera import CameraUncertainty
from spssm.rigid import turn_about
from spssm.shape.distance import Locator
from spssm.shape.surface import Surface
from support.surfaces import ball

BOTH_ENDS = {"anteversion_deg", "anteversion_murphy_deg", "length_mm", "bow_deg"}


@pytest.fixture(scope="module")
def example():
    return femur_example(side="right")


@pytest.fixture(scope="module")
def result(example):
    return reconstruct(example.study, example.models)


@pytest.fixture(scope="module")
def written(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("résultats 1")
    write_results(result, folder)
    return folder


def with_femur(result, **changes):
    return replace(result, bones={"femur": replace(result.bones["femur"], **changes)})


def with_views(result, change):
    views = tuple(replace(view, **change(number, view)) for number, view in enumerate(result.study.views))
    return replace(result, study=replace(result.study, views=views))


def withheld(result):
    content = report(result, {"femur": None}, None)
    values, reasons = content["measurements"]["femur"], content["withheld"]["femur"]
    assert {key for key, value in values.items() if value is None} == set(reasons)
    return reasons


def test_each_measurement_lies_in_its_interval_and_near_the_truth(example, written):
    content = json.loads((written / "report.json").read_text(encoding="utf-8"))
    truth = measure(example.models["femur"].for_side("right"), example.truth["femur"].vertices)
    assert content["measurements"]["femur"].keys() == truth.keys()
    for key, value in content["measurements"]["femur"].items():
        low, high = np.array(content["intervals"]["femur"][key])
        assert np.all((low < value) & (value < high) & (np.abs(value - truth[key].value) < high - low)), key


def test_the_map_holds_the_true_surface_and_marks_the_unseen_shaft(example, result, written):
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(written / "femur-uncertainty.vtp"))
    reader.Update()
    arrays, femur = reader.GetOutput().GetPointData(), result.bones["femur"]
    margins, predicted = (vtk_to_numpy(arrays.GetArray(name)) for name in ("uncertainty_mm", "predicted"))
    assert np.mean(Locator(example.truth["femur"]).distances(femur.surface.vertices[::10]) < margins[::10]) > 0.85
    heights = np.abs(femur.shape.vertices[:, 2] - np.mean(np.percentile(femur.shape.vertices[:, 2], (0, 100))))
    assert predicted[heights < 20].all() and not predicted[heights > 130].any()
    assert margins[predicted > 0].mean() > margins[predicted == 0].mean()


def test_what_no_view_showed_is_withheld(result):
    femur = result.bones["femur"]
    reasons = withheld(with_femur(result, seen=femur.seen * (femur.shape.vertices[:, 2] > 0)))
    assert set(reasons) == {*BOTH_ENDS, "bicondylar_width_mm"} and "condyle" in reasons["anteversion_deg"]


@pytest.mark.parametrize(("uncertainty", "keys"), [((0.5, 1), set()), ((3, 10), BOTH_ENDS), ((0.5, 30), BOTH_ENDS)])
def test_rough_cameras_do_not_tie_the_hip_to_the_knee(result, uncertainty, keys):
    rough = CameraUncertainty(*uncertainty)
    assert (
        set(withheld(with_views(result, lambda _, view: {"camera": replace(view.camera, uncertainty=rough)}))) == keys
    )


def test_ends_from_different_moments_are_not_related_unless_one_moment_shows_both(result):
    pose = result.bones["femur"].poses[Placement(0)]
    twice = with_femur(result, poses={Placement(0): pose, Placement(1): pose})
    assert set(withheld(with_views(twice, lambda number, _: {"moment": number // 2}))) == BOTH_ENDS
    assert not withheld(with_views(twice, lambda number, _: {"moment": number % 2}))


@pytest.mark.parametrize(("source", "keys"), [("the population", BOTH_ENDS), ("the mirrored opposite leg", set())])
def test_a_fracture_has_no_anteversion_of_its_own(result, source, keys):
    poses = {Placement(0, end): result.bones["femur"].poses[Placement(0)] for end in ("proximal", "distal")}
    broken = with_femur(result, poses=poses, breaks={"proximal": 0.0, "distal": 0.0}, restored_from=source)
    assert set(withheld(broken)) == keys


def test_the_advised_orbit_leads_to_the_advised_beam_and_far_from_those_taken(result):
    shot, pose = next_shot(result), result.bones["femur"].poses[Placement(0)]
    # Clockwise from the feet is a right-handed turn about the proximal direction.
    orbit = turn_about(np.radians([0, 0, shot.orbit_deg]), np.zeros(3))[:3, :3]
    beam = orbit @ pose[:3, :3].T @ result.views[shot.view - 1].camera.axis
    angle = np.radians(shot.from_front_deg)
    assert abs(beam[:2] @ (np.sin(angle), np.cos(angle))) > 0.995 * np.linalg.norm(beam[:2])
    assert all(abs(beam @ pose[:3, :3].T @ view.camera.axis) < 0.8 for view in result.views)
    assert 0.05 < shot.reduction < 0.6 and f"{abs(shot.orbit_deg)}°" in shot.advice


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone(written):
    page = Page(written / "report.html")
    assert len(page.links) == 4 + 3 and all(link.startswith("data:image/") for link in page.links)
    assert all(text in page.text for text in ("not a medical device", "Anteversion", "One more shot", "NumPy"))


def test_names_stay_text_in_the_page_of_a_doubtful_fit_without_a_posterior(result, tmp_path):
    femur = result.bones["femur"]
    segments = (replace(femur.partition.segments[0], name="<script>a"), *femur.partition.segments[1:])
    named = with_femur(result, partition=replace(femur.partition, segments=segments), posterior=None)
    named = replace(with_views(named, lambda *_: {"name": '"><script>b'}), notes=("<script>c",), reasons=("<script>d",))
    content = write_results(named, tmp_path)
    page = Page(tmp_path / "report.html")
    assert "script" not in page.tags and all(f"<script>{letter}" in page.text for letter in "abcd")
    assert "Do not trust" in page.text and content["intervals"]["femur"]["anteversion_deg"] is None


def test_contours_stay_inside_the_exposed_field_and_show_bone_under_a_bright_background(result):
    rows, columns = np.indices(result.study.views[0].image.shape)
    radii = np.hypot(rows - 480, columns - 620)
    collimated = with_views(result, lambda _, view: {"image": (view.image + view.image.max()) * (radii < 400)})
    picture = np.asarray(overlay_picture(collimated, 0).convert("RGB"))
    coloured = np.ptp(picture, axis=2) > 60
    assert coloured[radii < 390].sum() > 2000 and not coloured[radii > 410].any()


def test_a_picture_shows_the_nearer_surface_without_gaps():
    near, far = ball(20, (0, 0, 0)), ball(30, (0, 60, 0))
    both = Surface(
        np.vstack([near.vertices, far.vertices]), np.vstack([near.triangles, far.triangles + len(near.vertices)])
    )
    colors = np.repeat([[255, 0, 0], [0, 0, 255]], len(near.vertices), axis=0)
    frame = Frame.around(both.vertices, np.array([0, 1, 0]), np.array([0, 0, 1]), (152, 152))
    red, green, blue = np.asarray(shaded(both, colors, frame)).T
    areas = np.array([np.sum(blue == 0), np.sum(green == 0)]) / frame.pixels_per_mm**2
    assert areas == pytest.approx(np.pi * np.array([20, 30]) ** 2, rel=0.03) and red[blue == 0].min() > 0


def test_overlays_are_pictures_of_the_views_size(written):
    assert [Image.open(file).size for file in sorted(written.glob("overlay-*.png"))] == [(1240, 960)] * 4


def write_run(folder, files):
    with indexed_folder(folder, "report.json") as (scratch, index):
        index["spssm"] = "0"
        for name, text in files.items():
            (scratch / name).write_text(text)
    return index["set_aside"]


def test_a_rerun_replaces_its_own_files_and_sets_aside_what_it_does_not_describe(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_run(tmp_path, {"femur.ply": "1", "tibia.ply": "1"})
    assert write_run(tmp_path, {"femur.ply": "2", "tibia.ply": "2"}) == []
    assert "earlier-1/tibia.ply" in write_run(tmp_path, {"femur.ply": "3"})
    assert {file.name for file in tmp_path.iterdir()} == {"notes.txt", "femur.ply", "report.json", "earlier-1"}
    assert (tmp_path / "earlier-1" / "tibia.ply").read_text() == "2"


def test_a_file_that_the_user_made_or_changed_is_never_overwritten(tmp_path):
    (tmp_path / "report.json").write_text('{"files": {"a": 1}}')
    write_run(tmp_path, {"femur.ply": "1"})
    (tmp_path / "femur.ply").write_text("smoothed")
    write_run(tmp_path, {"femur.ply": "2"})
    assert (tmp_path / "earlier-1" / "report.json").read_text() == '{"files": {"a": 1}}'
    assert (tmp_path / "earlier-2" / "femur.ply").read_text() == "smoothed"


def test_a_result_that_the_study_names_as_an_input_is_not_replaced(tmp_path, capsys):
    write_run(tmp_path, {"femur.ply": "the other leg"})
    (tmp_path / "study.json").write_text('{"opposite": {"femur": "femur.ply"}}')
    assert main(["reconstruct", str(tmp_path / "study.json"), "--out", str(tmp_path)]) == 2
    assert "is an input" in capsys.readouterr().err and (tmp_path / "femur.ply").read_text() == "the other leg"


def test_a_failure_while_writing_leaves_the_folder_as_it_was(result, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("no space left")

    write_run(tmp_path, {"tibia.ply": "1"})
    monkeypatch.setattr(output, "write_surface", full_disk)
    with pytest.raises(OSError, match="no space"):
        write_results(with_femur(result, posterior=None), tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"report.json", "tibia.ply"}

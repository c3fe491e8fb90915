"""The default fit, on bones that its models have not seen."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from spssm import InputError, read_surface, reconstruct, shipped_model, write_results
from spssm.analysis.confidence.uncertainty import margins
from spssm.analysis.examples import femur_example, knee_example
from spssm.analysis.setups import bone_end_shots, simulated_study
from spssm.fitting.solving.solver import Placement
from spssm.fitting.views.contours import contour_lines
from spssm.imaging.camera import Camera
from spssm.rigid import rotation_vector, transform_points, turn_about
from spssm.shape.deformities import fractured, shaft_centre, with_coxa_vara, with_scaled_head
from spssm.shape.distance import Locator, surface_error
from spssm.shape.surface_files import write_surface
from spssm.storage import read_json
from support.c_arm import dicom_study, fiducial_study
from support.surfaces import random_pose
from support.truths import laid_on


@pytest.fixture(scope="module")
def femur():
    return femur_example(masks=True)


@pytest.fixture(scope="module")
def hip(femur):
    """The upper two views alone, without masks."""
    return with_views(femur, [replace(view, masks={}) for view in femur.study.views[:2]])


@pytest.fixture(scope="module")
def knee():
    return knee_example(side="right", pairs=2)


def with_views(example, views):
    return replace(example, study=replace(example.study, views=tuple(views)))


def fitted(example, **choices):
    return reconstruct(example.study, example.models, **choices)


def upper_error(result, truth):
    top = truth.vertices[truth.vertices[:, 2].argmax()]
    return surface_error(result.bones["femur"].surface, truth, (top, 110))


def test_a_twisted_femur_is_found_from_masks_as_one_smooth_closed_surface(femur):
    steps, previews = [], []
    result = fitted(femur, progress=lambda fraction, step: steps.append(fraction), preview=previews.append)
    surface = result.bones["femur"].surface
    assert result.trusted
    assert surface_error(surface, femur.truth["femur"]) < 1.1
    assert surface.volume > 0
    assert np.einsum("tcd,td->tc", surface.normals[surface.triangles], surface.area_vectors).min() > 0
    assert steps == sorted(steps) and steps[-1] == 1
    assert len(previews) > 3 and not any(preview.trusted for preview in previews)


def test_a_shrunken_head_is_found_in_bare_images_of_a_right_femur():
    example = femur_example(partial(with_scaled_head, factor=0.8), side="right")
    result, truth = fitted(example), example.truth["femur"]
    head = result.bones["femur"].model.landmark("head_centre", truth.vertices)
    assert result.trusted
    assert surface_error(result.bones["femur"].surface, truth) < 1.1
    assert surface_error(result.bones["femur"].surface, truth, (head, 30)) < 0.9


def test_polarity_mirroring_turning_a_round_field_and_the_world_frame_do_not_matter(hip):
    world, views = random_pose(3), []
    for view in hip.study.views:
        rows, columns = np.indices(view.image.shape)
        image = np.where(np.hypot(rows - 480, columns - 620) < 520, 255 - view.image, 0)
        transposed = Camera(view.camera.projection[[1, 0, 2]]).transformed(world)
        views.append(replace(view, image=np.ascontiguousarray(image.T), camera=transposed))
    result = fitted(with_views(hip, views))
    back = result.bones["femur"].surface.transformed(np.linalg.inv(world))
    truth = hip.truth["femur"]
    assert result.trusted
    assert surface_error(back, truth, (truth.vertices[truth.vertices[:, 2].argmax()], 110)) < 1.2
    assert not result.bones["femur"].seen[truth.vertices[:, 2] < 0].any()


def test_the_same_study_gives_the_same_bone(hip):
    first, second = (fitted(hip).bones["femur"].surface.vertices for _ in range(2))
    assert np.array_equal(first, second)


def test_outlines_alone_are_enough(femur):
    def traced(view):
        lines = contour_lines(femur.truth["femur"], view.camera)[0]
        return replace(view, image=0 * view.image, masks={}, outlines={"femur": list(lines[::2])})

    result = fitted(with_views(femur, map(traced, femur.study.views[:2])))
    assert upper_error(result, femur.truth["femur"]) < 1.5


def test_a_rough_outline_guides_but_the_image_decides(hip):
    def sketched(view):
        lines = contour_lines(hip.truth["femur"], view.camera)[0]
        return replace(view, rough_outlines={"femur": list(lines[::3] + 10)})

    result = fitted(with_views(hip, map(sketched, hip.study.views)))
    assert result.trusted
    assert upper_error(result, hip.truth["femur"]) < 1.2


def test_a_mask_that_ends_in_an_ignored_region_says_nothing_beyond_it(femur):
    def cut_short(view):
        rows = np.arange(view.image.shape[0])[:, None] + np.zeros(view.image.shape, int)
        image, mask = np.where(rows < 780, view.image, view.image[0, 0]), view.masks["femur"] & (rows < 780)
        return replace(view, image=image, masks={"femur": mask}, ignored=np.abs(rows - 780) < 25)

    result = fitted(with_views(femur, map(cut_short, femur.study.views[:2])))
    assert result.trusted
    assert upper_error(result, femur.truth["femur"]) < 1.3


@pytest.mark.parametrize("hint", ["landmarks", "start"])
def test_a_hint_starts_a_fit_whose_views_show_no_shaft(hip, hint):
    truth, model = hip.truth["femur"], hip.models["femur"]
    names = ("head_centre", "greater_trochanter", "lesser_trochanter")

    def cropped(view):
        marks = {name: view.camera.project(model.landmark(name, truth.vertices)) + 12 for name in names}
        bottom = int(marks["lesser_trochanter"][1]) + 60
        return replace(view, image=view.image[:bottom], landmarks={"femur": marks} if hint == "landmarks" else {})

    example = with_views(hip, map(cropped, hip.study.views))
    if hint == "start":
        top = truth.vertices[:, 2] > truth.vertices[:, 2].max() - 90
        centre = truth.vertices[top].mean(axis=0)
        rough = turn_about((0.05, -0.05, 0.4), centre, (4, -5, 3)) @ turn_about(
            (0, 0, 0), centre, centre - model.mean.vertices[top].mean(axis=0)
        )
        example = replace(example, study=replace(example.study, start={"femur": rough}))
    head = model.landmark("head_centre", truth.vertices)
    assert surface_error(fitted(example).bones["femur"].surface, truth, (head, 60)) < 1.4


def test_a_knee_that_moves_has_one_shape_and_a_pose_per_moment(knee):
    motion = turn_about((0.04, -0.03, 0.05), (0, 0, 0), (4, -3, 2))
    later = [replace(view, camera=view.camera.transformed(motion), moment=5) for view in knee.study.views[2:]]
    result = fitted(with_views(knee, [*later, *knee.study.views[:2]]))
    assert result.trusted
    for name, bone in result.bones.items():
        assert surface_error(bone.surface, knee.truth[name], (np.zeros(3), 100)) < 0.7
        miss = bone.poses[Placement(5)] @ np.linalg.inv(motion @ bone.poses[Placement(0)])
        assert np.degrees(np.linalg.norm(rotation_vector(miss))) < 1.5
        assert np.linalg.norm(miss[:3, 3]) < 0.6
    femur, tibia = (result.bones[name].surface for name in ("femur", "tibia"))
    assert Locator(tibia).signed_distances(femur.vertices[femur.vertices[:, 2] < 25]).min() > 0


def test_a_fracture_is_restored_by_the_opposite_leg(tmp_path):
    example = femur_example(None)
    whole = example.truth["femur"]
    at = shaft_centre(whole, 0.5)
    motion = turn_about(np.radians([4, -3, 18]), at, (8, 3, -6))
    upper, lower = fractured(whole, 0.5)
    views = []
    for name, fragment, pose, pair in (
        ("proximal", upper, np.eye(4), slice(2)),
        ("distal", lower, motion, slice(2, 4)),
    ):
        shots = bone_end_shots(whole, "left", apart_deg=70, size=(620, 480))[pair]
        study = simulated_study({"femur": fragment.transformed(pose)}, "left", shots)
        views += [replace(view, segments={"femur": (name,)}) for view in study.views]
    write_surface(tmp_path / "right.ply", whole.mirrored().transformed(random_pose(1)))
    study = replace(example.study, views=tuple(views), fractured=("femur",), opposite={"femur": tmp_path / "right.ply"})
    result = reconstruct(study, example.models)
    write_results(result, tmp_path / "out")
    fracture = read_json(tmp_path / "out" / "report.json", "report")["bones"]["femur"]["fracture"]
    found = np.array(fracture["transform"])
    assert read_surface(tmp_path / "out" / "femur-distal.ply").volume > 0
    assert margins(result.bones["femur"]).measurements["anteversion_deg"] > 8
    assert result.trusted and "opposite" in fracture["restored_from"]
    assert np.degrees(np.linalg.norm(rotation_vector(found @ np.linalg.inv(motion)))) < 3
    assert np.linalg.norm(transform_points(found, at) - transform_points(motion, at)) < 2
    assert surface_error(result.bones["femur"].surface, whole) < 1


def test_a_bone_that_is_called_broken_but_shows_no_break_is_written_and_not_trusted(femur, tmp_path):
    result = reconstruct(replace(femur.study, fractured=("femur",)), femur.models)
    assert "no break shows in the femur" in " ".join(write_results(result, tmp_path)["reasons"])


@pytest.mark.parametrize(("subject", "degrees"), [("llp03", 25.0), ("llp05", 35.0)])
def test_a_head_far_below_its_usual_place_is_reached_and_leaves_the_trochanter_in_its_own(subject, degrees):
    example = femur_example(partial(with_coxa_vara, degrees=degrees), subject=subject)
    truth = example.truth["femur"]
    head = example.models["femur"].landmark("head_centre", truth.vertices)
    assert surface_error(fitted(example).bones["femur"].surface, truth, (head, 50)) < 2


def test_fiducials_give_a_mobile_c_arm_the_femur(femur, tmp_path):
    truth = femur.truth["femur"]
    result = reconstruct(fiducial_study(truth, "left", tmp_path, np.random.default_rng(0)), femur.models)
    assert result.trusted
    assert surface_error(result.bones["femur"].surface, truth) < 1.5


def test_cameras_from_wrong_tags_are_refined_with_the_bone(femur, tmp_path):
    truth = femur.truth["femur"]
    result = reconstruct(dicom_study(truth, "left", tmp_path, np.random.default_rng(2)), femur.models)
    assert result.trusted
    assert surface_error(laid_on(result.bones["femur"].surface, truth), truth) < 1.8


def swapped(views):
    return [replace(views[0], camera=views[1].camera), replace(views[1], camera=views[0].camera), *views[2:]]


def test_the_wrong_side_is_named(hip):
    result = reconstruct(replace(hip.study, side="right"), hip.models)
    assert not result.trusted
    assert "left femur would fit" in result.reasons[0]


def test_swapped_cameras_at_one_end_are_not_trusted(femur):
    result = fitted(with_views(femur, swapped(femur.study.views)))
    assert "swapped" in " ".join(result.reasons)


def test_the_wrong_bone_is_not_trusted(hip):
    assert "wrong bone" in " ".join(reconstruct(replace(hip.study, bones=("tibia",))).reasons)


def test_noise_is_never_a_trusted_bone(hip):
    random = np.random.default_rng(0)
    views = [replace(view, image=random.normal(100, 10, view.image.shape).astype("f4")) for view in hip.study.views]
    try:
        reasons = fitted(with_views(hip, views)).reasons
    except InputError as refusal:
        reasons = (str(refusal),)
    assert reasons


def test_an_end_in_one_view_alone_is_not_trusted(femur):
    assert "distal end of the femur shows from one direction" in " ".join(
        fitted(with_views(femur, femur.study.views[:3])).reasons
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda views: [views[0], views[0]], "given twice"),
        (lambda views: [views[0], replace(views[1], image=views[0].image)], "given twice"),
        (lambda views: [views[0], replace(views[1], image=0 * views[1].image)], "view 2 is blank"),
        (lambda views: [views[0], replace(views[1], moment=1)], "no moment has two views"),
        (lambda views: [views[0], replace(views[1], camera=Camera(-views[1].camera.projection))], "positive depth"),
        (lambda views: [replace(v, camera=v.camera.transformed(np.diag([1e-3] * 3 + [1]))) for v in views], "in mm"),
        (lambda views: [replace(v, camera=v.camera.transformed(np.diag([0.1] * 3 + [1]))) for v in views], "in mm"),
        (lambda views: [views[0], replace(views[1], ignored=views[1].image >= 0)], "all of view 2 is ignored"),
        (
            lambda views: [views[0], replace(views[1], landmarks={"femur": {"elbow": np.ones(2)}})],
            "no landmark 'elbow'",
        ),
        (lambda views: [views[0], replace(views[1], segments={"femur": ("toe",)})], "no segment 'toe'"),
    ],
)
def test_a_study_that_cannot_be_fitted_is_refused_with_the_cause(hip, change, cause):
    with pytest.raises(InputError, match=cause):
        fitted(with_views(hip, change(hip.study.views)))


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"method": "magic"}, "unknown method"),
        ({"partition": "thirds"}, "neither a file nor one of"),
        ({"models": {"femur": shipped_model("tibia")}}, "is of a tibia"),
        ({"models": {"tibia": shipped_model("tibia")}}, "does not list"),
    ],
)
def test_a_wrong_choice_is_refused_with_the_cause(hip, choices, cause):
    with pytest.raises(InputError, match=cause):
        reconstruct(hip.study, **choices)

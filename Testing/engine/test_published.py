from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spssm import InputError, reconstruct
from spssm.analysis.examples import femur_example, knee_example
from spssm.analysis.setups import orthogonal_pair_shots, simulated_study
from spssm.fitting.choices import bone_priors
from spssm.fitting.methods import METHODS
from spssm.fitting.published.boundaries import Curve, image_arcs, level_loops, matched
from spssm.fitting.published.common import placed
from spssm.fitting.published.partitioned import OutlinedBone
from spssm.fitting.published.similarity import Target, canny_lengths, sobel
from spssm.fitting.published.two_phase import Evolution, two_phase_fit
from spssm.fitting.solving.solver import Placement
from spssm.fitting.start.trial import unfitted
from spssm.fitting.views.evidence import study_evidence
from spssm.imaging.study import Study
from spssm.rigid import make_pose, procrustes
from spssm.shape.deformation import folded_triangles
from spssm.shape.deformities import head_sphere, with_scaled_head
from spssm.shape.distance import surface_error
from spssm.shape.partition import Partition, Segment
from support.fluoroscopy import with_intensifier

JOINT = np.zeros(3), 100
QUICK = Evolution(members_per_unknown=2, patience=4, least_gain=0.02)


def unwatched(fraction, fit):
    pass


@cache
def knee():
    return knee_example("right", masks=True)


def pose_of_truth(example, bone):
    return procrustes(example.models[bone].for_side(example.study.side).mean.vertices, example.truth[bone].vertices)


def mean_at_truth(example, bone="femur", views=None, partition=None):
    """A start that leaves out the search."""
    study = Study(example.study.side, (bone,), tuple(views or example.study.views))
    priors = bone_priors(study, {bone: example.models[bone]}, partition, "anatomical")
    return unfitted(study_evidence(study), priors, {bone: {Placement(0): pose_of_truth(example, bone)}})


def error(fit, truth, region=None):
    return surface_error(truth.with_vertices(placed(next(iter(fit.bones.values())))), truth, region)


def assert_smooth(surface, mean):
    assert not folded_triangles(surface).any()
    assert (surface.edge_graph.data / mean.edge_graph.data).max() < 2.5


def test_a_painted_head_follows_a_shrunken_head_that_the_plain_model_cannot():
    example = femur_example(lambda femur, side: with_scaled_head(femur, side, 0.8), "right", masks=True)
    truth, mean = example.truth["femur"], example.models["femur"].mean
    centre, radius = head_sphere(mean, "left")
    labels = (np.linalg.norm(mean.vertices - centre, axis=1) < 1.3 * radius).astype(np.uint8)
    painted = Partition(mean, labels, (Segment("rest"), Segment("painted")))
    plain = reconstruct(example.study, example.models, method="ssm").bones["femur"]
    parted = reconstruct(example.study, example.models, painted, "spssm").bones["femur"]
    head = head_sphere(truth, "right")[0], 28
    assert surface_error(parted.surface, truth, head) < 0.6 * surface_error(plain.surface, truth, head)
    assert surface_error(parted.surface, truth) < surface_error(plain.surface, truth)
    assert parted.posterior is None
    assert_smooth(parted.surface, mean)


def test_views_of_one_end_fit_that_end_and_leave_the_rest_smooth():
    truth, start = knee().truth["tibia"], mean_at_truth(knee(), "tibia")
    fit = METHODS["spssm"].run(start, unwatched)
    assert error(fit, truth, JOINT) < min(1.2, 0.7 * error(start, truth, JOINT))
    assert_smooth(fit.bones["tibia"].surface, knee().models["tibia"].mean)


def test_partial_outlines_in_either_direction_serve_as_masks_do():
    views = []
    for sighting in mean_at_truth(knee()).sightings("femur"):
        (arc,) = image_arcs(sighting)
        first, second = np.array_split(arc.pixels[::3], 2)
        views.append(replace(sighting.view.view, masks={}, outlines={"femur": [first[:-4], second[::-1]]}))
    fit = METHODS["ssm"].run(mean_at_truth(knee(), views=views), unwatched)
    assert error(fit, knee().truth["femur"], JOINT) < 1.2


def test_the_true_bone_matches_its_own_mask_point_for_point():
    fit, truth = mean_at_truth(knee()), knee().truth["femur"]
    for sighting in fit.sightings("femur"):
        vertices, pixels = matched(fit, sighting, truth, np.zeros(len(truth.vertices)), image_arcs(sighting))
        misses = np.linalg.norm(sighting.view.camera.project(truth.vertices[vertices]) - pixels, axis=1)
        assert len(misses) > 100
        assert np.median(misses) * sighting.view.pixel_mm < 1


def test_boundaries_and_drrs_follow_a_distorted_camera():
    truth, rng = knee().truth["femur"], np.random.default_rng(0)
    shots = [replace(s, camera=with_intensifier(s.camera, s.size, rng)) for s in orthogonal_pair_shots((0, 0, 0))]
    fit = mean_at_truth(knee(), views=simulated_study({"femur": truth}, "right", shots, masks=True).views)
    assert error(METHODS["ssm"].run(fit, unwatched), truth, JOINT) < 1.2
    assert Target(fit, next(fit.sightings("femur"))).edge_score(truth) > 0.75


def test_outlines_that_are_too_short_are_refused_and_not_answered_with_the_mean_shape():
    views = [
        replace(sighting.view.view, masks={}, outlines={"femur": [image_arcs(sighting)[0].pixels[20:32]]})
        for sighting in mean_at_truth(knee()).sightings("femur")
    ]
    with pytest.raises(InputError, match="too short"):
        METHODS["ssm"].run(mean_at_truth(knee(), views=views), unwatched)


def test_coefficients_stay_within_three_deviations():
    model = knee().models["femur"]
    stiff = replace(knee(), models={"femur": replace(model, deviations=model.deviations / 3)})
    bone = OutlinedBone(mean_at_truth(stiff), "femur")
    assert np.abs(bone.whole().coefficients).max() <= 3


@given(st.floats(6, 25), st.floats(-3, 3))
def test_a_disc_has_one_loop_of_its_circumference(radius, shift):
    (loop,) = level_loops((radius + 0.5 - np.hypot(*(np.indices((64, 64)) - 31.5 - shift))).clip(0, 1))
    assert Curve(loop).lengths[-1] == pytest.approx(2 * np.pi * radius, rel=0.03)


def test_canny_keeps_strong_edges_with_their_lengths_and_drops_weak_ones():
    image = np.zeros((40, 40))
    image[:, 10:] += 10
    image[:, 30:] += 3
    cells, lengths = canny_lengths(*sobel(image), 1, 4)
    assert set(cells % 38) <= {8, 9}
    assert list(lengths) == [36] * 36


@pytest.mark.parametrize("similarity", [Target.edge_score, Target.gradient_correlation])
@pytest.mark.parametrize("polarity", [1, -1])
def test_a_similarity_is_highest_at_the_truth(similarity, polarity):
    views = [replace(view, image=polarity * view.image) for view in knee().study.views]
    fit = mean_at_truth(knee(), views=views)
    target = Target(fit, next(fit.sightings("femur")))
    shifted = [knee().truth["femur"].transformed(make_pose(np.eye(3), (mm, 0, 0))) for mm in (-2, 0, 2)]
    left, true, right = (similarity(target, bone) for bone in shifted)
    assert true > max(left, right, 0.3) + 0.1


def test_two_phase_improves_on_the_mean_shape_without_masks():
    truth = knee().truth["femur"]
    start = mean_at_truth(knee(), views=[replace(view, masks={}) for view in knee().study.views])
    errors = []
    fit = two_phase_fit(start, lambda done, fit: errors.append(error(fit, truth, JOINT)), evolution=QUICK)
    assert len(errors) == 3
    assert error(fit, truth, JOINT) < min(1.2, 0.7 * error(start, truth, JOINT))


def test_the_search_is_repeatable_bounded_and_stops_when_it_stalls():
    calls = []

    def similarity(unknowns):
        calls.append(unknowns)
        return -np.sum((unknowns - (1, -1, 0, 5)) ** 2)

    first, second = (Evolution(8).best(similarity, np.zeros(4), 1.0, np.full(4, 3.0)) for _ in range(2))
    assert np.array_equal(first, second)
    assert first == pytest.approx((1, -1, 0, 3), abs=0.1)
    assert len(calls) < 2 * 32 * 100


def refusal(method, models=None, **changes):
    def before_the_search(fraction, step):
        assert fraction == 0

    with pytest.raises(InputError) as refused:
        reconstruct(replace(knee().study, **changes), models, method=method, progress=before_the_search)
    return str(refused.value)


@pytest.mark.parametrize("method", ["ssm", "spssm"])
def test_outline_methods_refuse_a_single_mask(method):
    first, second = knee().study.views
    cause = "mask or an outline of the femur in at least two views"
    assert cause in refusal(method, views=(first, replace(second, masks={})))


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.published])
def test_published_methods_refuse_fractures_and_motion(method):
    views = knee().study.views
    assert "fractured" in refusal(method, fractured=("femur",))
    assert "2 moments" in refusal(method, views=(*views, *(replace(view, moment=1) for view in views)))


def test_two_phase_refuses_a_model_of_twenty_shapes():
    model = knee().models["femur"]
    small = replace(model, modes=model.modes[:19], deviations=model.deviations[:19])
    assert "at least 21 shapes" in refusal("two-phase", {"femur": small})


def test_a_method_without_segments_reports_none():
    study = replace(knee().study, bones=("femur",), start={"femur": pose_of_truth(knee(), "femur")})
    result = reconstruct(study, partition="anatomical", method="ssm")
    assert result.bones["femur"].partition.names == ["whole"]

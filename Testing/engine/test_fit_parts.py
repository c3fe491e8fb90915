"""The prior, contours, edges and outlines against geometry that is known exactly."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spssm import shipped_model
from spssm.fitting.shapes.prior import FINE, MEDIUM, ShapePrior, Spreads
from spssm.fitting.solving.shading import Shell
from spssm.fitting.solving.solver import BoneState, Placement, Pulls, design_rows, normal_equations
from spssm.fitting.views.contours import occluding_contour
from spssm.fitting.views.edges import find_edges
from spssm.fitting.views.exposed import exposed_field
from spssm.fitting.views.gradients import Raster, edge_field, reduced
from spssm.fitting.views.outlines import mask_outline
from spssm.imaging.camera import look_at
from spssm.imaging.mesh_projector import thickness
from spssm.rigid import make_pose, procrustes, transform_points, unit
from support.surfaces import ball, random_pose

SEEDS = st.integers(0, 10_000)
SIZE = (200, 160)
CAMERA = look_at((30, 40, 50), (0, 1, 0), (0, 0, 1), 600, 1500, SIZE)


@pytest.fixture(scope="module")
def prior():
    model = shipped_model("femur")
    return ShapePrior(model, model.partitions["default"], Spreads())


@given(seed=SEEDS)
def test_derivatives_agree_with_differences(prior, seed):
    random = np.random.default_rng(seed)
    parameters, step = random.standard_normal((2, prior.count(FINE)))
    vertices, directions = random.choice(len(prior.mean), 50), unit(random.standard_normal((50, 3)))
    ahead, behind = (prior.surface(parameters + sign * 0.02 * step).vertices[vertices] for sign in (1, -1))
    moved = np.einsum("nd,nd->n", ahead - behind, directions) / 0.04
    assert np.linalg.norm(prior.derivatives(parameters, vertices, directions) @ step - moved) < 0.02 * np.linalg.norm(
        moved
    )


@given(degrees=st.floats(-30, 30), joint=st.integers(0, 3))
def test_twisting_any_joint_keeps_the_volume_and_folds_nothing(prior, degrees, joint):
    parameters = np.zeros(prior.count(FINE))
    parameters[6 * joint] = degrees / prior.spreads.twist_deg
    twisted = prior.surface(parameters)
    assert twisted.volume == pytest.approx(prior.model.mean.volume, rel=0.01)
    assert np.einsum("tcd,td->tc", twisted.normals[twisted.triangles], twisted.area_vectors).min() > 0


@pytest.mark.parametrize("bone", ["femur", "tibia"])
def test_shipped_models_are_closed_credited_and_fully_partitioned(bone):
    model = shipped_model(bone)
    assert len(model.mean.vertices) - len(model.mean.topology.edges) + len(model.mean.triangles) == 2
    assert 9_500 < len(model.mean.vertices) < 10_500 and "Mozilla" in model.notice
    assert model.for_side("right").mean.volume == pytest.approx(model.mean.volume)
    for partition in model.partitions.values():
        assert np.allclose(partition.blend_weights().sum(axis=1), 1)
        assert np.bincount(partition.labels).min() > 100


@given(seed=SEEDS)
def test_procrustes_recovers_any_pose(seed):
    points, pose = np.random.default_rng(seed).normal(0, 50, (6, 3)), random_pose(seed)
    assert np.allclose(procrustes(points, transform_points(pose, points)), pose)


def test_a_balls_contour_is_its_tangent_circle():
    contour = occluding_contour(ball(20.0), np.eye(4), CAMERA)
    radii = np.linalg.norm(contour.pixels - CAMERA.project(np.array([30.0, 40, 50])), axis=1)
    assert radii == pytest.approx(1500 * 20 / np.sqrt(600**2 - 20**2), abs=0.4)


@given(radius=st.floats(18.5, 21.5))
def test_edges_give_the_distance_to_a_noisy_ball(radius):
    paths = thickness(ball(radius), CAMERA, SIZE) - 0.8 * thickness(ball(radius - 1.2), CAMERA, SIZE)
    image = (paths + np.linspace(0, 30, SIZE[0]) + np.random.default_rng(0).normal(0, 0.5, paths.shape)).astype("f4")
    field = Raster(edge_field(image, np.ones(image.shape, bool), 0.4, 0.4), np.ones(2))
    edges = find_edges(field, occluding_contour(ball(20.0), np.eye(4), CAMERA), 1.5)
    assert np.median(edges.offsets) == pytest.approx(radius - 20, abs=0.25)
    assert np.median(edges.confidence) > 0.8


def test_of_two_nested_edges_a_head_takes_the_inner_one():
    def shell(radius, depth):
        return thickness(ball(radius), CAMERA, SIZE) - thickness(ball(radius - depth), CAMERA, SIZE)

    image = (shell(18, 1.0) + shell(23, 1.5) + np.random.default_rng(0).normal(0, 0.5, SIZE[::-1])).astype("f4")
    field = Raster(edge_field(image, np.ones(image.shape, bool), 0.4, 0.4), np.ones(2))
    contour = occluding_contour(ball(21.0), np.eye(4), CAMERA)
    assert np.median(find_edges(field, contour, 2.0).offsets) == pytest.approx(2, abs=0.5)
    assert np.median(find_edges(field, contour, 2.0, np.ones(len(contour), bool)).offsets) == pytest.approx(-3, abs=0.5)


@given(seed=SEEDS)
def test_solving_for_the_touched_unknowns_alone_gives_the_dense_solution(prior, seed):
    random = np.random.default_rng(seed)
    state = BoneState(prior, random.standard_normal(prior.count(MEDIUM)), {Placement(0): np.eye(4)})
    vertices = random.choice(np.flatnonzero(prior.mean[:, 2] < 0), 40)
    directions, offsets = unit(random.standard_normal((40, 3))), random.standard_normal(40)
    pulls = [Pulls(Placement(0), vertices, state.surface.vertices[vertices], directions, offsets, np.ones(40))]
    equations = normal_equations(state, pulls, {}, 0.0)
    rows = design_rows(state, pulls, equations.centres, {})[:, :-1].astype(float)
    hessian = rows.T @ rows + np.diag(np.append(prior.precisions(state.parameters, 0.0), np.ones(6)))
    assert len(equations.root.touched) < len(hessian)
    assert np.allclose(hessian @ equations.root.solved(equations.gradient), equations.gradient, atol=1e-6)


def test_a_shell_that_reaches_behind_the_source_is_left_out_of_the_shading():
    shell = Shell(ball(20.0), ball(19.0), np.eye(4))
    assert shell.lies_before(CAMERA)
    assert not replace(shell, pose=make_pose(np.eye(3), (0, -590, 0))).lies_before(CAMERA)


@given(radius=st.floats(30, 70), factor=st.floats(0.4, 1))
def test_a_masks_outline_is_within_a_fifth_of_a_working_pixel(radius, factor):
    rows, columns = np.indices((160, 200))
    outline = mask_outline(reduced(np.hypot(columns - 99.3, rows - 80.6) < radius, factor), 0.4)
    offsets = outline.pixels - (99.3, 80.6)
    assert np.abs(np.linalg.norm(offsets, axis=1) - radius).mean() * factor < 0.2
    assert np.sum(unit(offsets) * outline.normals, axis=1).min() > 0.9


@pytest.mark.parametrize("unexposed", [0, 255])
def test_a_round_field_is_found_and_a_dry_bone_is_no_field(unexposed):
    rows, columns = np.indices((300, 300))
    bone = (np.abs(columns - 150) < 20) | (np.hypot(columns - 190, rows - 60) < 40)
    image, disc = np.where(bone, 90.0, 170.0), np.hypot(columns - 150, rows - 150) < 140
    assert np.mean(exposed_field(np.where(disc, image, unexposed)) != disc) < 0.03
    assert exposed_field(image).all()

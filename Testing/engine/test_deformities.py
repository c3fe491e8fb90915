import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spssm.analysis.setups import bone_end_shots, orthogonal_pair_shots, simulated_study
from spssm.rigid import procrustes, rotation_vector, turn_about, unit
from spssm.shape import deformities
from spssm.shape.deformities import head_sphere
from spssm.shape.model_files import shipped_model


@pytest.fixture(scope="module", params=["left", "right"])
def model(request):
    return shipped_model("femur").for_side(request.param)


def turn_of_top_deg(before, after):
    top = before.vertices[:, 2] > 150
    return np.degrees(rotation_vector(procrustes(before.vertices[top], after.vertices[top])))


def test_torsion_brings_the_head_forward_and_leaves_the_knee(model):
    femur = deformities.twisted(model.mean, model.side, 30)
    knee = model.mean.vertices[:, 2] < -100
    assert np.linalg.norm(turn_of_top_deg(model.mean, femur)) == pytest.approx(30)
    assert model.landmark("head_centre", femur.vertices - model.mean.vertices)[1] < -5
    assert femur.vertices[knee] == pytest.approx(model.mean.vertices[knee])


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_the_head_scales_about_its_centre(model, factor):
    centre, radius = head_sphere(model.mean, model.side)
    new_centre, new_radius = head_sphere(deformities.with_scaled_head(model.mean, model.side, factor), model.side)
    assert centre == pytest.approx(model.landmark("head_centre", model.mean.vertices), abs=1.5)
    assert new_centre == pytest.approx(centre, abs=0.3)
    assert new_radius == pytest.approx(factor * radius, abs=0.3)


def test_coxa_vara_lowers_the_head(model):
    femur = deformities.with_coxa_vara(model.mean, model.side, 20)
    assert model.landmark("head_centre", femur.vertices - model.mean.vertices)[2] < -10


def test_a_malunion_tilts_the_upper_part(model):
    femur = deformities.with_malunion(model.mean, 0.6, 15, (1, 0, 0))
    assert turn_of_top_deg(model.mean, femur) == pytest.approx((0, 15, 0), abs=1e-6)


def test_no_deformity_folds_the_surface(model):
    for femur in (
        deformities.twisted(model.mean, model.side, 45),
        deformities.with_scaled_head(model.mean, model.side, 1.3),
        deformities.with_coxa_vara(model.mean, model.side, 25),
        deformities.with_malunion(model.mean, 0.5, 25),
    ):
        assert np.einsum("td,td->t", unit(femur.area_vectors), unit(model.mean.area_vectors)).min() > 0


def test_a_deformity_is_the_same_in_any_pose(model):
    pose = turn_about((1, 2, 0.5), (10, 20, 30))

    def twist(bone):
        return deformities.twisted(bone, model.side, 30)

    posed = deformities.in_own_pose(model.mean.transformed(pose), model, twist)
    assert posed.vertices == pytest.approx(twist(model.mean).transformed(pose).vertices, abs=1e-6)


@settings(max_examples=10)
@given(st.floats(0.25, 0.75), st.floats(-0.8, 0.8))
def test_fragments_are_closed_and_make_up_the_bone(height, slant):
    femur = shipped_model("femur").mean
    proximal, distal = deformities.fractured(femur, height, (slant, 0.2, 1))
    assert proximal.volume + distal.volume == pytest.approx(femur.volume)
    assert proximal.centroid[2] > distal.centroid[2]
    assert all(2 * len(piece.topology.edges) == 3 * len(piece.triangles) for piece in (proximal, distal))


def test_each_end_is_framed_from_two_directions_30_degrees_apart(model):
    shots = bone_end_shots(model.mean, model.side, size=(310, 240))
    study = simulated_study({"femur": model.mean}, model.side, shots, masks=True)
    assert np.degrees(np.arccos(shots[0].camera.axis @ shots[1].camera.axis)) == pytest.approx(30)
    borders = [
        [side.any() for side in (m[0], m[-1], m[:, 0], m[:, -1])] for m in (v.masks["femur"] for v in study.views)
    ]
    assert borders == [[False, True, False, False]] * 2 + [[True, False, False, False]] * 2


@pytest.mark.parametrize("pairs", [1, 2, 3])
def test_pairs_are_orthogonal(pairs):
    axes = np.array([shot.camera.axis for shot in orthogonal_pair_shots((0, 0, 0), pairs)])
    assert (axes[::2] * axes[1::2]).sum(axis=1) == pytest.approx([0] * pairs)

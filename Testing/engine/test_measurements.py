import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spssm.analysis.measurements import measure, measure_surface, withheld
from spssm.cli import main
from spssm.rigid import transform_points, turn_about
from spssm.shape.deformities import twisted, with_coxa_vara, with_malunion, with_scaled_head
from spssm.shape.model_files import shipped_model
from spssm.shape.remesh import remesh
from spssm.shape.surface_files import read_surface, write_surface
from support.raters import rated
from support.surfaces import one_end, random_bone, random_pose, renumbered

FEMUR, TIBIA = shipped_model("femur"), shipped_model("tibia")


def numbers(measurements):
    return {key: each.value for key, each in measurements.items() if np.ndim(each.value) == 0}


def change(model, deformed, key):
    return measure(model, deformed.vertices)[key].value - measure(model, model.mean.vertices)[key].value


@given(st.sampled_from(["femur", "tibia"]), st.integers(0, 1000), st.booleans())
def test_pose_and_mirroring_change_nothing(bone, seed, mirrored):
    model, vertices = shipped_model(bone), random_bone(bone, seed).vertices
    moved = transform_points(random_pose(seed, mirrored), vertices)
    assert numbers(measure(model, moved)) == pytest.approx(numbers(measure(model, vertices)), abs=1e-6)


@pytest.mark.parametrize("model", [FEMUR, TIBIA])
def test_values_vary_smoothly_with_the_shape(model):
    path = [model.instance(np.full(10, amount)).vertices for amount in np.linspace(-1, 1, 21)]
    values = np.array([list(numbers(measure(model, vertices)).values()) for vertices in path])
    assert np.abs(np.diff(values, 2, axis=0)).max() < 0.05


def test_each_deformity_shows_in_its_own_measurement():
    mean, diameter = FEMUR.mean, measure(FEMUR, FEMUR.mean.vertices)["head_diameter_mm"].value
    assert change(FEMUR, twisted(mean, "left", 30), "anteversion_deg") == pytest.approx(30, abs=2)
    assert change(FEMUR, twisted(mean, "left", 30), "anteversion_murphy_deg") == pytest.approx(30, abs=2)
    assert change(FEMUR, with_scaled_head(mean, "left", 0.8), "head_diameter_mm") == pytest.approx(-diameter / 5, 0.02)
    assert change(FEMUR, with_coxa_vara(mean, "left", 15), "neck_shaft_angle_deg") == pytest.approx(-15, abs=4)
    assert change(FEMUR, with_malunion(mean, 0.5, 10, (0, 1, 0)), "bow_deg") == pytest.approx(10, abs=1)


def test_tilting_the_plateau_back_adds_posterior_slope():
    vertices = TIBIA.mean.vertices.copy()
    top = vertices[:, 2] > vertices[:, 2].max() - 30
    vertices[top] = transform_points(turn_about((-np.radians(6), 0, 0), vertices[top].mean(axis=0)), vertices[top])
    assert change(TIBIA, TIBIA.mean.with_vertices(vertices), "posterior_slope_deg") == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("model", [FEMUR, TIBIA])
def test_a_measurement_rests_on_no_more_than_its_parts(model):
    for key, each in measure(model, model.mean.vertices).items():
        used = np.isin(np.arange(len(model.mean.vertices)), np.concatenate(list(each.parts.values())))
        elsewhere = (model.mean.topology.neighbour_mean @ used == 0) & ~used
        disturbed = model.mean.vertices + np.outer(elsewhere, (1, 2, 3))
        assert measure(model, disturbed)[key].value == pytest.approx(each.value)


def test_a_model_with_a_mesh_of_its_own_measures_what_it_has():
    upper = one_end(FEMUR.mean, 1, 200)
    model = replace(FEMUR, mean=upper, cap=np.flatnonzero(upper.vertices[:, 2] < upper.vertices[:, 2].min() + 0.01))
    found, whole = numbers(measure(model, upper.vertices)), numbers(measure(FEMUR, FEMUR.mean.vertices))
    assert found.keys() == {"neck_shaft_angle_deg", "head_diameter_mm", "offset_mm"}
    assert found == pytest.approx({key: whole[key] for key in found}, abs=0.2)
    assert withheld(model).keys() == whole.keys() - found.keys()


def test_what_a_coarse_mesh_cannot_show_is_withheld():
    model = replace(FEMUR, mean=remesh(FEMUR.mean, 400)[0])
    found, reasons = measure(model, model.mean.vertices), withheld(model)
    assert "too coarse" in reasons["anteversion_deg"] and not found.keys() & reasons.keys()
    assert found["head_diameter_mm"].value == pytest.approx(
        measure(FEMUR, FEMUR.mean.vertices)["head_diameter_mm"].value, abs=2
    )


def test_the_command_measures_any_mesh_and_refuses_a_wrong_side_or_bone(tmp_path, capsys):
    bone = random_bone("femur", 2)
    write_surface(tmp_path / "bone.ply", renumbered(bone, 0).transformed(random_pose(2, mirrored=True)))
    command = ["measure", str(tmp_path / "bone.ply"), "--json"]
    assert main([*command, "--bone", "femur", "--side", "right"]) == 0
    printed, expected = json.loads(capsys.readouterr().out), numbers(measure(FEMUR, bone.vertices))
    assert {key: printed[key] for key in expected} == pytest.approx(expected, abs=0.3)
    assert main([*command, "--side", "left"]) == main([*command, "--bone", "tibia"]) == 2
    assert capsys.readouterr().err.count("by its shape, not a") == 2


def test_what_a_cut_bone_lacks_is_withheld():
    result = measure_surface(one_end(TIBIA.mean, 1, 90))
    assert list(result.measurements) == ["plateau_width_mm"]
    assert "upper shaft" in result.withheld["posterior_slope_deg"]


def test_the_raters_landmarks_agree(data):
    errors = []
    for truth in sorted((data / "studies" / "femur-normal").glob("*.truth.json"))[::2]:
        path, head_centre, anteversion = rated(truth)
        found = measure_surface(read_surface(path)).measurements
        assert np.linalg.norm(found["head_centre_mm"].value - head_centre) < 1.5
        errors.append(abs(found["anteversion_deg"].value - anteversion))
    assert np.mean(errors) < 4

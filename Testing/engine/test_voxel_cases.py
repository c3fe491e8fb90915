import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from spssm.analysis.setups import orthogonal_pair_shots
from spssm.imaging.ct_projector import line_integrals
from spssm.imaging.mesh_projector import thickness
from spssm.imaging.study_files import read_study
from spssm.rigid import transform_points
from spssm.shape.model_files import read_model, shipped_model
from spssm.shape.surface_files import read_surface
from spssm.shape.training import training_shape
from spssm.storage import read_json
from support.voxel_bones import Grid
from support.voxel_cases import make_case, write_case


def test_voxels_and_mesh_of_one_bone_give_the_same_paths():
    tibia = shipped_model("tibia").mean
    grid = Grid((-45, -30, 40), (40, 42, 162), 1.0)
    solid = grid.volume((0.5 - grid.distance_to(tibia)).clip(0, 1))
    shot = orthogonal_pair_shots((0, 0, 175), size=(256, 256))[0]
    paths = thickness(tibia, shot.camera, shot.size)
    from_voxels = line_integrals(solid.voxels, solid.index_to_world, shot.camera, shot.size)
    inner = ndimage.binary_erosion(paths > 0, iterations=2)
    assert np.abs(from_voxels - paths)[inner].mean() < 0.15


def test_a_knee_case_has_a_joint_gap_and_models_without_its_subject(data, tmp_path):
    write_case(make_case(5), tmp_path)
    truth = read_json(tmp_path / "knee-005.truth.json", "truth")
    femur, tibia = (read_surface(tmp_path / file) for file in truth["surfaces"].values())
    assert 2 < KDTree(femur.vertices).query(tibia.vertices)[0].min() < 5
    assert not read_study(tmp_path / "knee-005.study.json").views[0].masks
    assert set(read_study(tmp_path / "knee-005.masked.json").views[0].masks) == {"femur", "tibia"}
    for bone, file in truth["models"].items():
        model, own = read_model(tmp_path / file), training_shape(truth["subject"], bone).vertices
        assert np.linalg.norm(model.project(own).vertices - own, axis=1).mean() > 0.5
        assert model.partitions.keys() == shipped_model(bone).partitions.keys()


def test_a_fracture_case_states_the_displacement_of_its_distal_fragment(data):
    case = make_case(1, "fracture")
    restored = transform_points(np.linalg.inv(case.truth["displacement"]), case.surfaces["distal"].vertices)
    assert np.median(KDTree(case.surfaces["femur"].vertices).query(restored)[0]) == pytest.approx(0, abs=1e-3)

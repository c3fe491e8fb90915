"""Simulated studies of bones that their models have not seen. They need no download."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from spssm.analysis.setups import bone_end_shots, orthogonal_pair_shots, simulated_study
from spssm.fitting.solving.knee import knee_centre
from spssm.imaging.study import Study
from spssm.rigid import make_pose, transform_points, turn_about
from spssm.shape.deformities import twisted
from spssm.shape.model import BONES, ShapeModel
from spssm.shape.surface import Surface
from spssm.shape.training import model_without, training_shape

SUBJECT = "llp01"
EXTRA_ANTEVERSION_DEG = 30.0
FLEXION_DEG = 10.0
JOINT_GAP_MM = 3.5

Deformity = Callable[[Surface, str], Surface]
"""Takes an upright bone and its side, as those in `spssm.shape.deformities` do."""

extra_anteversion = partial(twisted, degrees=EXTRA_ANTEVERSION_DEG)


@dataclass(frozen=True, eq=False)
class Example:
    study: Study
    truth: Mapping[str, Surface]
    """In the study's frame, vertex for vertex with the models mirrored to the study's side."""
    models: Mapping[str, ShapeModel]
    """The shipped ones without this subject."""


def femur_example(
    deformity: Deformity | None = extra_anteversion, side: str = "left", masks: bool = False, subject: str = SUBJECT
) -> Example:
    """A whole femur in the first paper's set-up: each end in two views 30° apart."""
    femur = _on_side(training_shape(subject, "femur"), side)
    truth = {"femur": deformity(femur, side) if deformity else femur}
    study = simulated_study(truth, side, bone_end_shots(truth["femur"], side), masks)
    return Example(study, truth, {"femur": model_without(subject, "femur")})


def knee_example(side: str = "left", masks: bool = False, pairs: int = 1, subject: str = SUBJECT) -> Example:
    """A slightly bent knee in the second paper's set-up: pairs of views at right angles. The joint is at the origin."""
    models = {bone: model_without(subject, bone) for bone in BONES}
    femur, tibia = (training_shape(subject, bone) for bone in BONES)
    femur_centre = knee_centre(replace(models["femur"], mean=femur))
    tibia_centre = knee_centre(replace(models["tibia"], mean=tibia))
    femur = femur.transformed(turn_about(np.radians([-FLEXION_DEG, 0, 0]), femur_centre, -femur_centre))
    pose = make_pose(np.eye(3), -tibia_centre - (0, 0, 20))
    condyles, plateau = KDTree(femur.vertices), tibia.vertices[np.argsort(tibia.vertices[:, 2])[-1000:]]
    for _ in range(4):
        pose[2, 3] += condyles.query(transform_points(pose, plateau))[0].min() - JOINT_GAP_MM
    tibia = tibia.transformed(pose)
    to_joint = make_pose(np.eye(3), (0, 0, -femur.vertices[:, 2].min()))
    truth = {
        bone: _on_side(shape.transformed(to_joint), side) for bone, shape in zip(BONES, (femur, tibia), strict=True)
    }
    return Example(simulated_study(truth, side, orthogonal_pair_shots((0, 0, 0), pairs), masks), truth, models)


def _on_side(left: Surface, side: str) -> Surface:
    return left if side == "left" else left.mirrored()

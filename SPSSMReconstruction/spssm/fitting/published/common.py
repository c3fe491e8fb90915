"""What the published methods share: their start and their result."""

from dataclasses import dataclass, replace

import numpy as np

from spssm.fitting.solving.problem import Fit, Sighting
from spssm.fitting.solving.solver import BoneState
from spssm.fitting.views.canvas import Canvas
from spssm.imaging.camera import Camera
from spssm.rigid import procrustes, transform_points
from spssm.shape.surface import Surface

COEFFICIENT_LIMIT = 3.0
"""In standard deviations."""


@dataclass(frozen=True, eq=False)
class FixedBone(BoneState):
    """A shape that did not come from the prior's parameters."""

    shape: Surface

    @property
    def surface(self) -> Surface:
        return self.shape


def canvas_round(points: np.ndarray, fit: Fit, sighting: Sighting, cell_mm: float, margin_mm: float) -> Canvas:
    """Over the image of `points` (N, 3), as far as that lies in the view, and a margin."""
    view, pinhole = sighting.view, Camera(fit.camera(sighting.view).projection)
    return Canvas.over(
        pinhole.project(points).clip(0, view.view.size), pinhole, cell_mm / view.pixel_mm, margin_mm / cell_mm
    )


def placed(state: BoneState) -> np.ndarray:
    """(V, 3) in the world."""
    return transform_points(next(iter(state.poses.values())), state.surface.vertices)


def starting_pose(fit: Fit, bone: str, scale: bool) -> np.ndarray:
    """Lays the mean shape where the automatic start found the bone. Nothing else is taken from that start."""
    state = fit.bones[bone]
    mean = state.prior.model.mean
    return procrustes(mean.vertices, placed(state), ((fit.times_seen(bone) > 0) + 1e-9) * end_weights(mean), scale)


def end_weights(upright: Surface) -> np.ndarray:
    """(V,) for lining up bones of unlike size as a person would: by the joint, since a shaft can slide."""
    return 0.03 + upright.normals[:, 2] ** 2


def with_bone(fit: Fit, bone: str, points: np.ndarray) -> Fit:
    """The fit with this bone's vertices (V, 3) at these places in the world."""
    state = fit.bones[bone]
    mean = state.prior.model.mean
    pose = procrustes(mean.vertices, points)
    shape = mean.with_vertices(transform_points(np.linalg.inv(pose), points))
    fixed = FixedBone(state.prior, np.zeros_like(state.parameters), dict.fromkeys(state.poses, pose), shape)
    return replace(fit, bones={**fit.bones, bone: fixed})

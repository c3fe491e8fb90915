"""What the published methods share: their start, their result and a grid to draw a bone on."""

from dataclasses import dataclass, replace

import numpy as np

from spssm.fitting.problem import Fit, Sighting
from spssm.fitting.solver import BoneState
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


@dataclass(frozen=True, eq=False)
class Canvas:
    """A grid of square cells, free of distortion, over part of a view."""

    camera: Camera
    size: tuple[int, int]
    corner: np.ndarray
    """The undistorted pixel of the first cell."""
    step: float
    """Pixels per cell."""

    @classmethod
    def round(cls, points: np.ndarray, fit: Fit, sighting: Sighting, cell_mm: float, margin_mm: float) -> "Canvas":
        """Over the image of `points` (N, 3), as far as that lies in the view, and a margin."""
        view, pinhole = sighting.view, Camera(fit.camera(sighting.view).projection)
        pixels = pinhole.project(points).clip(0, view.view.size)
        corner, step = pixels.min(axis=0) - margin_mm / view.pixel_mm, cell_mm / view.pixel_mm
        width, height = np.ceil((np.ptp(pixels, axis=0) / step) + 2 * margin_mm / cell_mm).astype(int)
        to_cells = np.array([[1, 0, -corner[0]], [0, 1, -corner[1]], [0, 0, step]])
        return cls(Camera(to_cells @ pinhole.projection), (int(width), int(height)), corner, step)

    def pixels(self, cells: np.ndarray) -> np.ndarray:
        """Undistorted ones."""
        return self.corner + self.step * cells


def sightings_of(fit: Fit, bone: str) -> list[Sighting]:
    return [sighting for sighting in fit.sightings() if sighting.bone == bone]


def placed(state: BoneState) -> np.ndarray:
    """(V, 3) in the world."""
    return transform_points(next(iter(state.poses.values())), state.surface.vertices)


def seen_vertices(fit: Fit, bone: str) -> np.ndarray:
    """(V,): those in the usable field of some view."""
    points = placed(fit.bones[bone])
    seen = [
        fit.shown(sighting) & sighting.view.usable.nearest(fit.camera(sighting.view).project(points))
        for sighting in sightings_of(fit, bone)
    ]
    return np.any(seen, axis=0)


def starting_pose(fit: Fit, bone: str, scale: bool) -> np.ndarray:
    """Lays the mean shape where the automatic start found the bone. Nothing else is taken from that start."""
    state = fit.bones[bone]
    mean = state.prior.model.mean
    return procrustes(mean.vertices, placed(state), (seen_vertices(fit, bone) + 1e-9) * end_weights(mean), scale)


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

"""What femur and tibia know of each other: where one is given the other, and that they do not overlap."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from spssm.fitting.ends import from_tip
from spssm.fitting.solving.problem import Fit
from spssm.fitting.solving.solver import Placement, Pulls
from spssm.rigid import make_pose, transform_points, turn_about
from spssm.shape.model import ShapeModel

KNEE_ENDS = {"femur": "distal", "tibia": "proximal"}
FLEXIONS_DEG = np.arange(-10, 135, 12)
CONDYLE_RADIUS_MM = 22.0
CLEARANCE_MM = 0.3


def knee_centre(model: ShapeModel) -> np.ndarray:
    """About where the axis of flexion crosses the middle of the knee, in the model's frame."""
    points = model.mean.vertices
    near = points[from_tip(points, KNEE_ENDS[str(model.bone)]) < 35]
    low, high = near.min(axis=0), near.max(axis=0)
    middle = (low + high) / 2
    if model.bone == "tibia":
        return np.array([middle[0], middle[1] + 3, high[2] + CONDYLE_RADIUS_MM - 2])
    return np.array([middle[0], high[1] - CONDYLE_RADIUS_MM - 3, low[2] + CONDYLE_RADIUS_MM])


def across_the_knee(known: ShapeModel, pose: np.ndarray, sought: ShapeModel) -> np.ndarray:
    """(N, 4, 4) poses of the `sought` bone at every flexion and a few twists, when the `known` one is at `pose`."""
    poses = []
    for flexion in np.radians(FLEXIONS_DEG):
        for twist in np.radians([-18, 0, 18]):
            tibia_in_femur = turn_about((flexion, 0, 0), np.zeros(3)) @ turn_about((0, 0, twist), np.zeros(3))
            bend = tibia_in_femur if known.bone == "femur" else tibia_in_femur.T
            poses.append(pose @ make_pose(bend[:3, :3], knee_centre(known) - bend[:3, :3] @ knee_centre(sought)))
    return np.array(poses)


def knee_gap(fit: Fit) -> float:
    """The most mm by which the two bones disagree on where the knee is, at any moment."""
    centres = {bone: knee_centre(replace(state.prior.model, mean=state.surface)) for bone, state in fit.bones.items()}
    gaps = [
        transform_points(fit.bones["femur"].poses[upper], centres["femur"])
        - transform_points(fit.bones["tibia"].poses[lower], centres["tibia"])
        for upper, lower in _knees(fit)
    ]
    return float(max(map(np.linalg.norm, gaps), default=0))


def separation_pulls(fit: Fit) -> list[tuple[str, Pulls]]:
    """Push apart wherever the femur reaches into the tibia."""
    pulls = []
    for upper, lower in _knees(fit):
        femur, tibia = fit.bones["femur"], fit.bones["tibia"]
        condyles = np.flatnonzero(from_tip(femur.prior.mean, "distal") < 55)
        plateau = np.flatnonzero(from_tip(tibia.prior.mean, "proximal") < 25)
        tibia_pose = tibia.poses[lower]
        points = transform_points(np.linalg.inv(tibia_pose) @ femur.poses[upper], femur.surface.vertices[condyles])
        distances, nearest = KDTree(tibia.surface.vertices[plateau]).query(points, distance_upper_bound=5.0)
        close = np.isfinite(distances)
        below, points = plateau[nearest[close]], points[close]
        depths = CLEARANCE_MM - np.sum((points - tibia.surface.vertices[below]) * tibia.surface.normals[below], 1)
        # Contacts that are nearly made hold their place, or the bones would sink back on the next step.
        inside = depths > -0.1
        world = transform_points(tibia_pose, points[inside])
        normals = tibia.surface.normals[below[inside]] @ tibia_pose[:3, :3].T
        half, weights = np.maximum(depths[inside], 0) / 2, np.full(inside.sum(), 0.15**-2)
        pulls.append(("femur", Pulls(upper, condyles[close][inside], world, normals, half, weights)))
        pulls.append(("tibia", Pulls(lower, below[inside], world, -normals, half, weights)))
    return pulls


def _knees(fit: Fit) -> list[tuple[Placement, Placement]]:
    """At each moment, the femur and the tibia, or their fragments that meet."""
    femurs, tibias = (
        [each for each in fit.bones[bone].poses if each.fragment in ("", end)] if bone in fit.bones else []
        for bone, end in KNEE_ENDS.items()
    )
    return [(upper, lower) for upper in femurs for lower in tibias if upper.moment == lower.moment]

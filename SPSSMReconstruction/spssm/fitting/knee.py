"""What femur and tibia know of each other: where one is given the other, and that they do not overlap."""

import numpy as np
from scipy.spatial import KDTree

from spssm.fitting.problem import Fit
from spssm.fitting.solver import Pulls
from spssm.rigid import make_pose, transform_points, turn_about
from spssm.shape.model import ShapeModel

KNEE_ENDS = {"femur": "distal", "tibia": "proximal"}
FLEXIONS_DEG = np.arange(-10, 135, 12)
CONDYLE_RADIUS_MM = 22.0
CLEARANCE_MM = 0.3


def knee_centre(model: ShapeModel) -> np.ndarray:
    """About where the axis of flexion crosses the middle of the knee, in the model's frame."""
    points, up = model.mean.vertices, 1 if model.bone == "tibia" else -1
    heights = up * points[:, 2]
    near = points[heights > heights.max() - 35]
    middle = (near.min(axis=0) + near.max(axis=0)) / 2
    if model.bone == "tibia":
        return np.array([middle[0], middle[1] + 3, heights.max() + CONDYLE_RADIUS_MM - 2])
    return np.array([middle[0], near[:, 1].max() - CONDYLE_RADIUS_MM - 3, CONDYLE_RADIUS_MM - heights.max()])


def across_the_knee(known: ShapeModel, pose: np.ndarray, sought: ShapeModel) -> np.ndarray:
    """(N, 4, 4) poses of the `sought` bone at every flexion and a few twists, when the `known` one is at `pose`."""
    poses = []
    for flexion in np.radians(FLEXIONS_DEG):
        for twist in np.radians([-18, 0, 18]):
            tibia_in_femur = turn_about((flexion, 0, 0), np.zeros(3)) @ turn_about((0, 0, twist), np.zeros(3))
            bend = tibia_in_femur if known.bone == "femur" else tibia_in_femur.T
            poses.append(pose @ make_pose(bend[:3, :3], knee_centre(known) - bend[:3, :3] @ knee_centre(sought)))
    return np.array(poses)


def separation_pulls(fit: Fit) -> list[tuple[str, Pulls]]:
    """Push apart wherever the femur reaches into the tibia."""
    if not KNEE_ENDS.keys() <= fit.bones.keys():
        return []
    femur, tibia, pulls = fit.bones["femur"], fit.bones["tibia"], []
    condyles = np.flatnonzero(femur.prior.mean[:, 2] < femur.prior.mean[:, 2].min() + 55)
    plateau = np.flatnonzero(tibia.prior.mean[:, 2] > tibia.prior.mean[:, 2].max() - 25)
    tree = KDTree(tibia.surface.vertices[plateau])
    for upper, femur_pose in femur.poses.items():
        for lower, tibia_pose in tibia.poses.items():
            if upper.moment != lower.moment or upper.fragment == "proximal" or lower.fragment == "distal":
                continue
            points = transform_points(np.linalg.inv(tibia_pose) @ femur_pose, femur.surface.vertices[condyles])
            distances, nearest = tree.query(points, distance_upper_bound=5.0)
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

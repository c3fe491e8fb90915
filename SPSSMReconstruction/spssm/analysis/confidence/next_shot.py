"""The one more radiograph that would most narrow the surface that is already imaged.

Each candidate keeps the field of an existing view and orbits the limb. It would pin the points of its contour along
their normals, and conditioning the posterior on them gives the variance that would be left.
"""

from dataclasses import dataclass

import numpy as np

from spssm.analysis.confidence.withholding import in_view
from spssm.fitting.result import BoneResult, Reconstruction
from spssm.rigid import unit

STEP_DEG = 15
PROBES = 400
"""Vertices, over all bones, that stand for the imaged surface."""
GRAZING = 0.15
"""A probe whose normal is this near square to the beam counts as contour."""
EDGE_MM = 0.4


@dataclass(frozen=True)
class Shot:
    view: int
    """The view whose field it keeps, counted from 1."""
    orbit_deg: int
    """From that view, about the bone's long axis; positive is clockwise as seen from the feet."""
    from_front_deg: int
    """Where the beam meets the bone, from straight in front; positive is lateral. The opposite beam does as well."""
    reduction: float
    """The expected share by which the imaged surface's root-mean-square uncertainty falls."""
    advice: str


def next_shot(result: Reconstruction) -> Shot | None:
    """None without a posterior, or if nothing was seen."""
    bones = list(result.bones.values())
    if any(bone.posterior is None or not bone.seen.any() for bone in bones):
        return None
    probes = [_Probes(result, bone, PROBES // len(bones)) for bone in bones]
    total = sum(np.trace(each.covariance) for each in probes)
    angles = range(90, -90, -STEP_DEG)
    fields = {b"".join(each.in_view[view].tobytes() for each in probes): view for view in range(len(result.views))}
    gains = {
        (view, angle): sum(each.explained(view, angle, result.study.side) for each in probes)
        for view in fields.values()
        for angle in angles
    }
    view, angle = max(gains, key=gains.__getitem__)
    orbit = round((angle - _beam_angle(result, view) + 90) % 180 - 90)
    # Seen from the feet, a left limb's lateral side is a clockwise quarter turn from its front.
    clockwise = orbit if result.study.side == "left" else -orbit
    reduction = 1 - float(np.sqrt(1 - gains[view, angle] / total))
    return Shot(view + 1, clockwise, angle, round(reduction, 2), _advice(view + 1, clockwise, angle))


class _Probes:
    """Some of a bone's imaged vertices, with their joint uncertainty along their normals."""

    def __init__(self, result: Reconstruction, bone: BoneResult, count: int) -> None:
        assert bone.posterior is not None
        seen = np.flatnonzero(bone.seen)
        areas = bone.model.mean.vertex_areas[seen]
        vertices = np.random.default_rng(0).choice(seen, min(count, len(seen)), False, areas / areas.sum())
        self.normals, responses = bone.shape.normals[vertices], []
        # A fragment is probed in its own pose, at the lowest moment that shows it.
        placements = {placement.fragment: placement for placement in reversed(list(bone.poses))}
        owner = np.argmax([bone.holds(fragment)[vertices] for fragment in placements], axis=0)
        vertices, self.normals, owner = (each[np.argsort(owner)] for each in (vertices, self.normals, owner))
        for index, placement in enumerate(placements.values()):
            directions = self.normals[owner == index] @ bone.poses[placement][:3, :3].T
            responses.append(bone.posterior.responses(placement, vertices[owner == index], directions))
        stacked = np.vstack(responses)
        self.covariance = stacked @ stacked.T
        self.in_view = [in_view(result, view, bone, vertices) for view in range(len(result.views))]

    def explained(self, view: int, angle_deg: float, side: str) -> float:
        """The summed variance that a shot in this view's field would remove."""
        angle = np.radians(angle_deg)
        beam = np.array([np.sin(angle) * (1 if side == "left" else -1), -np.cos(angle), 0])
        pinned = np.flatnonzero(self.in_view[view] & (np.abs(self.normals @ beam) < GRAZING))
        rows = self.covariance[pinned]
        return float(np.sum(rows * np.linalg.solve(rows[:, pinned] + EDGE_MM**2 * np.eye(len(pinned)), rows)))


def _beam_angle(result: Reconstruction, view: int) -> float:
    """Degrees from the front of the first bone that the view shows to its source; positive is lateral."""
    given = result.study.views[view]
    pose = next(
        pose
        for name, bone in result.bones.items()
        for placement, pose in bone.poses.items()
        if placement.moment == given.moment and given.shows(name, placement.fragment)
    )
    middle = (np.array(given.size) - 1) / 2
    left, back, _ = unit(-result.views[view].camera.rays(middle) @ pose[:3, :3])
    return float(np.degrees(np.arctan2(left if result.study.side == "left" else -left, -back)))


def _advice(view: int, clockwise_deg: int, from_front_deg: int) -> str:
    if from_front_deg in (0, 90):
        beam = "a true lateral" if from_front_deg else "a true AP"
    else:
        sides = "anterolateral to posteromedial" if from_front_deg > 0 else "anteromedial to posterolateral"
        beam = f"an oblique, {abs(from_front_deg)}° off the bone's true AP, {sides} or the reverse"
    way = "clockwise" if clockwise_deg > 0 else "anticlockwise"
    return (
        f"Keep the field of view {view} and the limb still, and orbit the C-arm {abs(clockwise_deg)}° about the shaft, "
        f"{way} as seen from the feet. That is {beam}."
    )

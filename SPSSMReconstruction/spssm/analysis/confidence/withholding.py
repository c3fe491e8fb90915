"""Which measurements the images do not bear out, and why."""

from collections.abc import Mapping

import numpy as np

from spssm.analysis.measurements import Measurement, withheld
from spssm.fitting.result import BoneResult, Reconstruction
from spssm.imaging.camera import CameraUncertainty
from spssm.rigid import transform_points

LEAST_SEEN = 0.5
"""The share of an anatomical part that must lie in some view."""
WIDEST_TIE = CameraUncertainty(rotation_deg=2.0, translation_mm=5.0)
"""A rougher camera does not say how its end of the bone lies against the other end."""
BOTH_ENDS = 0.7
"""A measurement whose parts span this share of the bone's length relates its two ends."""
_LEAST_WHOLE_BONE_MM = 250.0


def withheld_measurements(
    result: Reconstruction, bone: BoneResult, measurements: Mapping[str, Measurement]
) -> dict[str, str]:
    """The reason for each key that is not to be reported."""
    reasons, heights = withheld(bone.model), bone.model.mean.vertices[:, 2]
    for key, each in measurements.items():
        parts = sorted(each.parts.values(), key=lambda vertices: heights[vertices].mean())
        span = heights[parts[-1]].mean() - heights[parts[0]].mean()
        if unseen := [name for name, vertices in each.parts.items() if np.mean(bone.seen[vertices] > 0) < LEAST_SEEN]:
            reasons[key] = f"no view shows the {', '.join(unseen)}"
        elif span > BOTH_ENDS * max(np.ptp(heights), _LEAST_WHOLE_BONE_MM) and (
            reason := _untied(result, bone, parts[0], parts[-1])
        ):
            reasons[key] = reason
    return reasons


def in_view(result: Reconstruction, view: int, bone: BoneResult, vertices: np.ndarray) -> np.ndarray:
    """(N,): which of a bone's `vertices` (N,) lie in one view."""
    given, camera = result.study.views[view], result.views[view].camera
    middle, found = np.array(given.size) / 2, np.zeros(len(vertices), bool)
    for placement, pose in bone.poses.items():
        if placement.moment == given.moment and given.shows(str(bone.model.bone), placement.fragment):
            points = transform_points(pose, bone.shape.vertices[vertices])
            framed = (np.abs(camera.project(points) - middle) < middle).all(axis=1)
            found |= framed & (camera.depth(points) > 0) & bone.holds(placement.fragment)[vertices]
    return found & (bone.seen[vertices] > 0)


def _untied(result: Reconstruction, bone: BoneResult, *ends: np.ndarray) -> str | None:
    """Why nothing fixes one of `ends` (vertex indices) against the other."""
    if bone.breaks:
        from_population = bone.restored_from == "the population"
        return "the bone is broken, and its ends are set as in the population" if from_population else None
    views = result.study.views
    showing = [{i for i in range(len(views)) if in_view(result, i, bone, end).mean() >= LEAST_SEEN} for end in ends]
    if showing[0] & showing[1]:
        return None
    if not {views[view].moment for view in showing[0]} & {views[view].moment for view in showing[1]}:
        return "the two ends were imaged at different moments, and no view shows both"
    firm = [{views[view].moment for view in end if _firm(views[view].camera.uncertainty)} for end in showing]
    return None if firm[0] & firm[1] else "the cameras are too rough to tie the two ends, and no view shows both"


def _firm(uncertainty: CameraUncertainty | None) -> bool:
    return uncertainty is None or (
        uncertainty.rotation_deg <= WIDEST_TIE.rotation_deg and uncertainty.translation_mm <= WIDEST_TIE.translation_mm
    )

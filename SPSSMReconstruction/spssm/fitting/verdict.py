"""Whether a fit can be trusted, from the image evidence alone, and if not, the likely cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from spssm.fitting.ends import ENDS
from spssm.fitting.result import Residual, ViewResult
from spssm.fitting.solving.knee import knee_gap
from spssm.fitting.solving.observation import Observation, observe_all
from spssm.fitting.solving.problem import Fit
from spssm.fitting.solving.refinement import JUDGING
from spssm.fitting.solving.solver import BoneState
from spssm.fitting.start.trial import LEAST_POINTS, end_vertices, is_strained
from spssm.rigid import transform_points, unit

LEAST_ANGLE_DEG = 12.0
CLEAR_STRENGTH = 6.0
MOST_KNEE_GAP_MM = 35.0
CAUSES = "the wrong bone is named, a camera is wrong, or the fit locked on to another structure; landmarks may help"


@dataclass(frozen=True)
class Limits:
    view_support: float
    part_support: float
    outline_rms_mm: float


DEFAULT_LIMITS = Limits(view_support=0.42, part_support=0.33, outline_rms_mm=1.5)
PUBLISHED_LIMITS = Limits(view_support=0.05, part_support=0.0, outline_rms_mm=6.0)
"""The papers' methods miss the edges by millimetres when they work as published."""


def judge(fit: Fit, limits: Limits) -> tuple[tuple[ViewResult, ...], list[str]]:
    """Each view's residuals and verdict, and every reason for doubt."""
    observations, views = observe_all(fit, JUDGING), []
    for view in fit.views:
        own = [seen for seen in observations if seen.sighting.view is view]
        reasons = [reason for seen in own for reason in _view_reasons(fit.bones[seen.sighting.bone], seen, limits)]
        if own and max(len(seen.contour) for seen in own) < LEAST_POINTS:
            reasons.append("no fitted bone lies in it")
        views.append(ViewResult(fit.camera(view), tuple(map(_residual, own)), tuple(reasons)))
    reasons = [f"view {number}: {reason}" for number, view in enumerate(views, 1) for reason in view.reasons]
    by_bone = {bone: [seen for seen in observations if seen.sighting.bone == bone] for bone in fit.bones}
    if limits is DEFAULT_LIMITS:
        reasons += [reason for bone, own in by_bone.items() for reason in _shape_reasons(bone, fit.bones[bone], own)]
    if knee_gap(fit) > MOST_KNEE_GAP_MM:
        reasons.append("the femur and the tibia do not meet at the knee")
    reasons += [f"likely causes: {CAUSES}"] if reasons else []
    return tuple(views), [
        reason for bone, own in by_bone.items() for reason in _angle_reasons(fit, bone, own)
    ] + reasons


def _residual(seen: Observation) -> Residual:
    distances = seen.outline_distances if len(seen.outline_distances) else seen.edge_offsets
    rms = float(np.sqrt(np.mean(distances**2))) if len(distances) else None
    support = float(seen.support.mean()) if len(seen.contour) else 0.0
    return Residual(seen.sighting.bone, seen.sighting.placement.fragment, rms, support, len(seen.contour))


def _view_reasons(state: BoneState, seen: Observation, limits: Limits) -> Iterator[str]:
    residual = _residual(seen)
    # In a faint image even the right bone finds fewer edges.
    strengths = np.nan_to_num(seen.strength, nan=CLEAR_STRENGTH)
    clarity = np.clip(np.percentile(strengths, 75) / CLEAR_STRENGTH, 0.65, 1) if len(strengths) else 1
    name = f"{residual.fragment} {residual.bone}".strip()
    if len(seen.outline_distances) and residual.rms_mm and residual.rms_mm > limits.outline_rms_mm:
        yield f"the given outline of the {name} is {residual.rms_mm:.1f} mm from the fit"
    elif len(seen.contour) >= 2 * LEAST_POINTS and residual.support < clarity * limits.view_support:
        yield f"only {residual.support:.0%} of the {name}'s contour lies on an edge"
    else:
        parts = {f"{end} end": end_vertices(state, end) for end in ENDS}
        parts |= {joint.name: joint.shares > 0.5 for joint in state.prior.small_joints}
        for part, vertices in parts.items():
            support = seen.support[vertices[seen.contour.vertices]]
            if len(support) >= 1.5 * LEAST_POINTS and support.mean() < clarity * limits.part_support:
                yield f"only {support.mean():.0%} of the contour of the {residual.bone}'s {part} lies on an edge"


def _shape_reasons(bone: str, state: BoneState, observations: Sequence[Observation]) -> Iterator[str]:
    if is_strained(state, observations, strain_per_view=4.0, clear_support=0.8):
        yield f"the fitted shape is unlike a {bone}, and the edges do not clearly bear it out"


def _angle_reasons(fit: Fit, bone: str, observations: Sequence[Observation]) -> Iterator[str]:
    """An end that shows from one direction alone can lie anywhere along it."""
    state, shown = fit.bones[bone], False
    for end in ENDS:
        knob, rays = end_vertices(state, end), []
        for seen in observations:
            if knob[seen.contour.vertices].sum() >= 2.5 * LEAST_POINTS:
                to_model = np.linalg.inv(state.poses[seen.sighting.placement])
                source = transform_points(to_model, fit.camera(seen.sighting.view).source)
                rays.append(unit(state.surface.vertices[knob].mean(axis=0) - source))
        shown |= bool(rays)
        widest = max((np.linalg.norm(np.cross(*pair)) for pair in combinations(rays, 2)), default=0.0)
        if rays and widest < np.sin(np.radians(LEAST_ANGLE_DEG)):
            yield f"the {end} end of the {bone} shows from one direction only: add a view at 30° or more to it"
    if not shown:
        yield f"no view shows an end of the {bone}"

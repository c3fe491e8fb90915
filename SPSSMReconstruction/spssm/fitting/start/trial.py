"""Coarse fits that compete to be the start."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spssm.fitting.ends import ENDS, KNOB_MM, from_tip
from spssm.fitting.shapes.prior import COARSE, ShapePrior
from spssm.fitting.solving.fractures import least_fragment
from spssm.fitting.solving.observation import Observation, observe_all
from spssm.fitting.solving.problem import Fit
from spssm.fitting.solving.refinement import JUDGING
from spssm.fitting.solving.solver import BoneState, Placement
from spssm.fitting.start.templates import EndTemplate
from spssm.fitting.views.evidence import ViewEvidence
from spssm.rigid import procrustes

STRAIN_WEIGHT = 0.45
USUAL_STRAIN_PER_END = 22.0
USUAL_SUPPORT = 0.42
LEAST_POINTS = 20
"""Fewer contour points than this say nothing about a segment."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A coarse fit of one bone or fragment at one moment."""

    fit: Fit

    @property
    def state(self) -> BoneState:
        return next(iter(self.fit.bones.values()))

    @cached_property
    def observations(self) -> list[Observation]:
        return observe_all(self.fit, JUDGING)

    @cached_property
    def merit(self) -> float:
        """Evidence for it, less how unusual its shape and camera corrections are."""
        cameras = sum(each.parameters @ each.parameters for each in self.fit.corrections.values())
        return float(sum(seen.score for seen in self.observations) - STRAIN_WEIGHT * (self.state.strain + cameras))

    @cached_property
    def end_scores(self) -> dict[str, float]:
        return end_scores(self.state, self.observations)

    @cached_property
    def is_doubtful(self) -> bool:
        """Whether a longer search is worth its time."""
        supports = [share for seen in self.observations for share in segment_supports(self.state, seen).values()]
        strained = is_strained(self.state, self.observations, strain_per_view=7.0, clear_support=0.72)
        return strained or min(supports, default=0) < USUAL_SUPPORT

    def end_pose(self, template: EndTemplate) -> np.ndarray:
        """The similarity that lays the template's knob on this fit."""
        knob, pose = np.flatnonzero(template.from_tip < KNOB_MM + 10)[::5], next(iter(self.state.poses.values()))
        return pose @ procrustes(self.state.prior.mean[knob], self.state.surface.vertices[knob], scale=True)


def ranked(trials: Iterable[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -trial.merit)


def segment_supports(state: BoneState, seen: Observation) -> dict[str, float]:
    """For each segment that the view shows: the share of its contour that is borne out."""
    partition = state.prior.partition
    labels = partition.labels[seen.contour.vertices]
    return {
        name: float(seen.support[labels == index].mean())
        for index, name in enumerate(partition.names)
        if np.sum(labels == index) >= LEAST_POINTS
    }


def end_vertices(state: BoneState, end: str) -> np.ndarray:
    """(V,): the knob of one end."""
    return from_tip(state.prior.mean, end) < KNOB_MM + 20


def end_scores(state: BoneState, observations: Sequence[Observation]) -> dict[str, float]:
    """For each end that is in view: its contour's mean support."""
    scores = {}
    for end in ENDS:
        knob = end_vertices(state, end)
        support = np.concatenate([[], *(seen.support[knob[seen.contour.vertices]] for seen in observations)])
        if len(support) >= 3 * LEAST_POINTS:
            scores[end] = float(support.mean())
    return scores


def is_strained(
    state: BoneState, observations: Sequence[Observation], strain_per_view: float, clear_support: float
) -> bool:
    """Whether the shape is unusual, and an end is not clearly borne out. More views draw out more that is unusual."""
    scores = end_scores(state, observations)
    usual = USUAL_STRAIN_PER_END * len(scores) + strain_per_view * len(observations)
    return state.strain > usual and min(scores.values(), default=0) < clear_support


def unfitted(
    views: Sequence[ViewEvidence], priors: Mapping[str, ShapePrior], poses: Mapping[str, Mapping[Placement, np.ndarray]]
) -> Fit:
    """Mean shapes at these poses."""
    states = {bone: BoneState(priors[bone], np.zeros(priors[bone].count(COARSE)), poses[bone]) for bone in poses}
    broken = [(bone, each.fragment) for bone in poses for each in poses[bone] if each.fragment]
    return replace(Fit.begin(views, states), fragments={(b, f): least_fragment(priors[b], f) for b, f in broken})

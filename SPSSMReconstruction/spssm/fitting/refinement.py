"""The coarse-to-fine loop that turns a start into a fit."""

from collections.abc import Sequence

from spssm.fitting.knee import separation_pulls
from spssm.fitting.landmarks import landmark_anchors
from spssm.fitting.observation import Stage, observe_all
from spssm.fitting.prior import COARSE, FINE, MEDIUM
from spssm.fitting.problem import Fit
from spssm.fitting.solver import Pulls

TRIAL = (Stage(COARSE, 4.0, 1.0), Stage(COARSE, 3.0, 1.0), Stage(COARSE, 2.2, 0.3), Stage(COARSE, 1.8))
"""Enough to tell a right start from a wrong one."""
SHAPING = (Stage(COARSE, 1.8, 0.3), Stage(MEDIUM, 2.0), Stage(MEDIUM, 1.5), Stage(MEDIUM, 1.5), Stage(MEDIUM, 1.0))
POLISH = (Stage(FINE, 1.0), Stage(FINE, 0.8), Stage(FINE, 0.7))
JUDGING = Stage(COARSE, 1.2)
STRAIN_WEIGHT = 0.1


def advanced(fit: Fit, stage: Stage, extra: Sequence[tuple[str, Pulls]] = ()) -> Fit:
    fit = fit.at_detail(stage.detail)
    pulls = [(seen.sighting.bone, pull) for seen in observe_all(fit, stage) for pull in seen.pulls]
    if stage.detail < FINE:
        for bone, state in fit.bones.items():
            sightings = (sighting for sighting in fit.sightings() if sighting.bone == bone)
            pulls += map(fit.anchor_pulls, landmark_anchors(state.prior.model, sightings))
    if stage.detail > COARSE:
        pulls += separation_pulls(fit)
    return fit.stepped([*pulls, *extra], stage.freedom)


def refined(fit: Fit, stages: Sequence[Stage]) -> Fit:
    for stage in stages:
        fit = advanced(fit, stage)
    return fit


def strain(fit: Fit) -> float:
    """Twice the prior's negative log density: how unusual the shapes and camera corrections are."""
    shapes = sum(state.prior.precisions(state.parameters, 0) @ state.parameters**2 for state in fit.bones.values())
    return float(shapes + sum(each.parameters @ each.parameters for each in fit.corrections.values()))


def merit(fit: Fit) -> float:
    """For choosing between fits at one level of detail."""
    return sum(seen.score for seen in observe_all(fit, JUDGING)) - STRAIN_WEIGHT * strain(fit)

"""The coarse-to-fine loop that turns a start into a fit."""

from collections.abc import Sequence

from spssm.fitting.shapes.prior import COARSE, FINE, MEDIUM
from spssm.fitting.solving.knee import separation_pulls
from spssm.fitting.solving.landmarks import landmark_anchors
from spssm.fitting.solving.observation import Stage, observe_all
from spssm.fitting.solving.problem import Fit
from spssm.fitting.solving.solver import Pulls

TRIAL = (Stage(COARSE, 4, 2, 1), Stage(COARSE, 3, 1.5, 1), Stage(COARSE, 2.2, 1.1, 0.3), Stage(COARSE, 1.8, 1))
"""Enough to tell a right start from a wrong one."""
ALIGNING = (Stage(COARSE, 1.8, 1.0, 0.3), Stage(MEDIUM, 2.0, 0.8))
SHAPING = Stage(MEDIUM, 1.5, 1.0)
POLISHING = Stage(FINE, 1.0, 1.6)
"""Beside the shading, which sees the same edges, and tells inner ones apart better."""
CONCLUDING = Stage(FINE, 0.8, 0.6)
"""On edges alone. It gives the posterior, in which they stand for any shading too."""
JUDGING = Stage(COARSE, 1.2, 1.0)


def advanced(fit: Fit, stage: Stage, extra: Sequence[tuple[str, Pulls]] = ()) -> Fit:
    fit = fit.at_detail(stage.detail)
    return fit.stepped([*all_pulls(fit, stage), *extra], stage.freedom)


def all_pulls(fit: Fit, stage: Stage) -> list[tuple[str, Pulls]]:
    pulls = [(seen.sighting.bone, pull) for seen in observe_all(fit, stage) for pull in seen.pulls]
    if stage.detail < FINE:
        for bone, state in fit.bones.items():
            pulls += map(fit.anchor_pulls, landmark_anchors(state.prior.model, fit.sightings(bone)))
    if stage.detail > COARSE:
        pulls += separation_pulls(fit)
    return pulls


def refined(fit: Fit, stages: Sequence[Stage]) -> Fit:
    for stage in stages:
        fit = advanced(fit, stage)
    return fit

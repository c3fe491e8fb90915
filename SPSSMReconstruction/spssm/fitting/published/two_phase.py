"""The two-phase method of Lu et al. (2021): evolutionary searches for the bone whose DRRs are most like the images."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution

from spssm.fitting.published.common import COEFFICIENT_LIMIT, end_weights, placed, starting_pose, with_bone
from spssm.fitting.published.limits import TWO_PHASE_MODES
from spssm.fitting.published.similarity import Target
from spssm.fitting.solving.problem import Fit
from spssm.rigid import procrustes, transform_points, turn_about
from spssm.shape.surface import Surface

POSE, FIRST_MODES, FURTHER_MODES = slice(0, 6), slice(6, 16), slice(16, 6 + TWO_PHASE_MODES)
"""The unknowns: a turn in degrees, a shift in mm, and coefficients in standard deviations."""
LIMITS = np.array([10.0] * POSE.stop + [COEFFICIENT_LIMIT] * TWO_PHASE_MODES)
DRAWN_BEYOND_MM = 45.0
"""Bone that starts farther than this from every canvas cannot reach one, and is not drawn."""


@dataclass(frozen=True)
class Step:
    unknowns: slice
    similarity: Callable[[Target, Surface], float]
    scatter: float
    """Of the first generation about the best so far, in the unknowns' units."""


PHASE_1 = (Step(slice(POSE.start, FIRST_MODES.stop), Target.edge_score, 1.0),)
PHASE_2 = (Step(FURTHER_MODES, Target.gradient_correlation, 1.0), Step(POSE, Target.gradient_correlation, 0.5))


@dataclass(frozen=True)
class Evolution:
    members_per_unknown: int = 3
    patience: int = 10
    least_gain: float = 0.002
    """A search ends once `patience` generations have together raised the mean similarity by less than this."""
    seed: int = 0

    def best(
        self, similarity: Callable[[np.ndarray], float], start: np.ndarray, scatter: float, limits: np.ndarray
    ) -> np.ndarray:
        rng, history = np.random.default_rng(self.seed), []
        members = rng.normal(start, scatter, (self.members_per_unknown * len(start), len(start))).clip(-limits, limits)
        members[0] = start

        def stalled(intermediate_result: OptimizeResult) -> bool:
            history.append(-intermediate_result.fun)
            return len(history) > self.patience and history[-1] - history[-1 - self.patience] < self.least_gain

        return differential_evolution(
            lambda unknowns: -similarity(unknowns),
            np.column_stack([-limits, limits]),
            strategy="randtobest1bin",
            mutation=(0.4, 0.8),
            recombination=0.9,
            init=members,
            seed=rng,
            callback=stalled,
            tol=0,
            polish=False,
        ).x


class ImagedBone:
    """A bone's shape and pose as a function of the unknowns, which are zero for the mean shape at the start.

    The paper's model is of the knee alone. Ours is of the whole bone, whose modes would mostly swing the knee about,
    so they are taken anew: the principal components of the imaged part, aligned on that part.
    """

    def __init__(self, fit: Fit, bone: str) -> None:
        model, self.pose = fit.bones[bone].prior.model, starting_pose(fit, bone, scale=False)
        self.targets = [Target(fit, sighting) for sighting in fit.sightings(bone)]
        self.mean, self.seen = model.mean.vertices, np.flatnonzero(fit.times_seen(bone))[::5]
        self.weights = end_weights(model.mean)[self.seen]
        self.centre = transform_points(self.pose, self.mean[self.seen].mean(axis=0))
        modes, part = model.modes * model.deviations[:, None, None], self.mean[self.seen]
        varied = part + modes[:, self.seen]
        offsets = np.array([transform_points(procrustes(shape, part), shape) - part for shape in varied])
        mixtures = np.linalg.svd(offsets.reshape(len(modes), -1), full_matrices=False)[0][:, :TWO_PHASE_MODES]
        mixtures *= np.sign(mixtures[np.abs(mixtures).argmax(axis=0), np.arange(TWO_PHASE_MODES)])
        self.modes = np.tensordot(mixtures.T, modes, 1)
        drawn = np.any([target.reaches(placed(fit.bones[bone]), DRAWN_BEYOND_MM) for target in self.targets], axis=0)
        self.triangles = model.mean.triangles[drawn[model.mean.triangles].all(axis=1)]

    def points(self, unknowns: np.ndarray) -> np.ndarray:
        """(V, 3) in the world."""
        shape = self.mean + np.tensordot(unknowns[POSE.stop :], self.modes, 1)
        in_place = procrustes(shape[self.seen], self.mean[self.seen], self.weights)
        motion = turn_about(np.radians(unknowns[:3]), self.centre, unknowns[3:6])
        return transform_points(motion @ self.pose @ in_place, shape)

    def improved(self, unknowns: np.ndarray, step: Step, evolution: Evolution) -> np.ndarray:
        def changed(values: np.ndarray) -> np.ndarray:
            return np.concatenate([unknowns[: step.unknowns.start], values, unknowns[step.unknowns.stop :]])

        def similarity(values: np.ndarray) -> float:
            bone = Surface(self.points(changed(values)), self.triangles)
            return sum(step.similarity(target, bone) for target in self.targets) / len(self.targets)

        return changed(evolution.best(similarity, unknowns[step.unknowns], step.scatter, LIMITS[step.unknowns]))


def two_phase_fit(
    start: Fit, watch: Callable[[float, Fit], None], phases: int = 2, evolution: Evolution | None = None
) -> Fit:
    steps = PHASE_1 + PHASE_2 if phases == 2 else PHASE_1
    bones = {bone: ImagedBone(start, bone) for bone in start.bones}
    fit, unknowns = start, {bone: np.zeros(len(LIMITS)) for bone in bones}
    for done, (step, bone) in enumerate(product(steps, bones), 1):
        unknowns[bone] = bones[bone].improved(unknowns[bone], step, evolution or Evolution())
        fit = with_bone(fit, bone, bones[bone].points(unknowns[bone]))
        watch(done / (len(steps) * len(bones)), fit)
    return fit

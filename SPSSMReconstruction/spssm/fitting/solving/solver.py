"""Gauss-Newton steps on the one least-squares problem: shapes, poses, and corrections to rough cameras."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from spssm.fitting.shapes.prior import COARSE, ShapePrior
from spssm.imaging.camera import CameraUncertainty
from spssm.rigid import rotation_vector, transform_points, turn_about
from spssm.shape.surface import Surface

POSE_STEP = np.array([0.2, 0.2, 0.2, 20.0, 20.0, 20.0])
"""Poses have no prior, but one step is damped to about this many radians and mm."""
GRAM_ROWS = 2000


class Placement(NamedTuple):
    """What has a pose of its own: a bone, or a fragment of it, at one moment."""

    moment: int
    fragment: str = ""


@dataclass(frozen=True, eq=False)
class BoneState:
    prior: ShapePrior
    parameters: np.ndarray
    poses: Mapping[Placement, np.ndarray]

    @cached_property
    def surface(self) -> Surface:
        """In the model's frame."""
        return self.prior.surface(self.parameters)

    @property
    def strain(self) -> float:
        """How unusual the coarse shape is: a sum of squares of standard normal values."""
        coarse = self.parameters[: self.prior.count(COARSE)]
        return float(self.prior.precisions(coarse, 0) @ coarse**2)

    def at_detail(self, detail: int) -> "BoneState":
        missing = self.prior.count(detail) - len(self.parameters)
        return replace(self, parameters=np.pad(self.parameters, (0, missing))) if missing > 0 else self

    def stepped(self, step: np.ndarray, centres: Mapping[Placement, np.ndarray]) -> "BoneState":
        """`step` holds the shape parameters' changes, then each pose's turn about its centre and shift."""
        count = len(self.parameters)
        motions = step[count:].reshape(-1, 6) * POSE_STEP
        poses = {
            placement: turn_about(motion[:3], centres[placement], motion[3:]) @ pose
            for (placement, pose), motion in zip(self.poses.items(), motions, strict=True)
        }
        return BoneState(self.prior, self.parameters + step[:count], poses)


@dataclass(frozen=True, eq=False)
class Pulls:
    """Evidence that `vertices`, now at `points`, lie `offsets` mm along `directions`. All in the world."""

    placement: Placement
    vertices: np.ndarray
    points: np.ndarray
    directions: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    """Inverse variances."""
    view: int | None = None


@dataclass(frozen=True, eq=False)
class CameraCorrection:
    """The pose that carries a rough camera to where the evidence puts it."""

    uncertainty: CameraUncertainty
    pivot: np.ndarray
    motion: np.ndarray = field(default_factory=lambda: np.eye(4))

    @property
    def spread(self) -> np.ndarray:
        return np.repeat([np.radians(self.uncertainty.rotation_deg), self.uncertainty.translation_mm], 3) + 1e-9

    @property
    def centre(self) -> np.ndarray:
        return transform_points(self.motion, self.pivot)

    @property
    def parameters(self) -> np.ndarray:
        return np.concatenate([rotation_vector(self.motion), self.centre - self.pivot]) / self.spread


@dataclass(frozen=True, eq=False)
class HessianRoot:
    """U in Hessian = UᵀU. An unknown that no pull touches keeps its prior, so only the touched ones need a matrix."""

    touched: np.ndarray
    upper: np.ndarray
    """Their Cholesky factor."""
    prior_roots: np.ndarray
    """The diagonal, for the others."""

    def __len__(self) -> int:
        return len(self.prior_roots)

    def whitened(self, forces: np.ndarray) -> np.ndarray:
        """U⁻ᵀ forces, for a vector or for columns."""
        return self._divided(forces, "T")

    def coloured(self, white: np.ndarray) -> np.ndarray:
        """U⁻¹ white. It turns standard normal values into a draw from the posterior."""
        return self._divided(white, "N")

    def solved(self, forces: np.ndarray) -> np.ndarray:
        return self.coloured(self.whitened(forces))

    def _divided(self, values: np.ndarray, transpose: str) -> np.ndarray:
        result = (values.T / self.prior_roots).T
        if result.size:
            result[self.touched] = solve_triangular(self.upper, values[self.touched], transpose, check_finite=False)
        return result


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """One bone's share. Its unknowns are the shape parameters, then six per pose; cameras couple the bones."""

    centres: Mapping[Placement, np.ndarray]
    root: HessianRoot
    """The Hessian is the posterior precision given the cameras."""
    gradient: np.ndarray
    coupling: np.ndarray
    camera_hessian: np.ndarray
    camera_gradient: np.ndarray


def design_rows(
    state: BoneState,
    pulls: Sequence[Pulls],
    centres: Mapping[Placement, np.ndarray],
    corrections: Mapping[int, CameraCorrection],
) -> np.ndarray:
    """One weighted row per pull: derivatives by shape, poses and cameras, and last the offset."""
    count, placements, views = len(state.parameters), list(state.poses), list(corrections)
    own = count + 6 * len(placements)
    rows = np.zeros((sum(len(pull.vertices) for pull in pulls), own + 6 * len(views) + 1), np.float32)
    start, in_model = 0, []
    for pull in pulls:
        block, roots = rows[start : start + len(pull.vertices)], np.sqrt(pull.weights)
        start += len(block)
        directions = pull.directions * roots[:, None]
        in_model.append(directions @ state.poses[pull.placement][:3, :3])
        column = count + 6 * placements.index(pull.placement)
        block[:, column : column + 6] = motion_rows(pull.points - centres[pull.placement], directions) * POSE_STEP
        if pull.view is not None and pull.view in corrections:
            column, correction = own + 6 * views.index(pull.view), corrections[pull.view]
            block[:, column : column + 6] = (
                motion_rows(pull.points - correction.centre, -directions) * correction.spread
            )
        block[:, -1] = pull.offsets * roots
    if pulls:
        vertices = np.concatenate([pull.vertices for pull in pulls])
        rows[:, :count] = state.prior.derivatives(state.parameters, vertices, np.concatenate(in_model))
    return rows


def normal_equations(
    state: BoneState, pulls: Sequence[Pulls], corrections: Mapping[int, CameraCorrection], freedom: float
) -> NormalEquations:
    count, own = len(state.parameters), len(state.parameters) + 6 * len(state.poses)
    pulls = [pull for pull in pulls if len(pull.vertices)]
    centres = {}
    for placement, pose in state.poses.items():
        seen = [pull.points for pull in pulls if pull.placement == placement]
        centres[placement] = np.concatenate(seen).mean(axis=0) if seen else pose[:3, 3]
    rows = design_rows(state, pulls, centres, corrections)
    kept = np.count_nonzero(rows, axis=0) > 0
    kept[count:] = True
    touched = np.flatnonzero(kept[:own])
    gram, size = _gram(rows, kept), len(touched)
    precisions = np.concatenate([state.prior.precisions(state.parameters, freedom), np.ones(own - count)])
    gram[np.arange(size), np.arange(size)] += precisions[touched]
    root = HessianRoot(touched, cholesky(gram[:size, :size], check_finite=False), np.sqrt(precisions))
    others = np.zeros((own, len(gram) - size))
    others[touched] = gram[:size, size:]
    others[:count, -1] -= precisions[:count] * state.parameters
    return NormalEquations(centres, root, others[:, -1], others[:, :-1], gram[size:-1, size:-1], gram[size:-1, -1])


def _gram(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """In double precision, which the weak prior needs beside strong evidence, without a double of all the rows."""
    batches = (batch.compress(columns, axis=1) for batch in np.array_split(rows, len(rows) // GRAM_ROWS + 1))
    return reduce(np.add, (double.T @ double for double in (batch.astype(float) for batch in batches)))


def camera_precision(equations: Iterable[NormalEquations]) -> np.ndarray:
    """Of the cameras' corrections, with the bones eliminated (Schur complement)."""
    evidence = reduce(np.add, (e.camera_hessian - e.coupling.T @ e.root.solved(e.coupling) for e in equations))
    return np.eye(len(evidence)) + evidence


def solve(
    equations: Mapping[str, NormalEquations], corrections: Mapping[int, CameraCorrection]
) -> tuple[dict[str, np.ndarray], dict[int, CameraCorrection]]:
    """Each bone's step, and the moved cameras. The cameras' small system is solved first."""
    steps = {bone: own.root.solved(own.gradient) for bone, own in equations.items()}
    if not corrections:
        return steps, {}
    gradient = -np.ravel([correction.parameters for correction in corrections.values()])
    gradient += sum(own.camera_gradient - own.coupling.T @ steps[bone] for bone, own in equations.items())
    camera_step = np.linalg.solve(camera_precision(equations.values()), gradient)
    moved = {}
    for (view, correction), step in zip(corrections.items(), camera_step.reshape(-1, 6), strict=True):
        turn, shift = (step * correction.spread).reshape(2, 3)
        moved[view] = replace(correction, motion=turn_about(turn, correction.centre, shift) @ correction.motion)
    return {bone: steps[bone] - own.root.solved(own.coupling @ camera_step) for bone, own in equations.items()}, moved


def motion_rows(arms: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return np.hstack([np.cross(arms, directions), directions])

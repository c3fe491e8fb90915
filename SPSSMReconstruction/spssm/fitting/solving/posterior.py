"""What remains unknown after a fit: the Gaussian that the solver's last Hessian defines."""

from dataclasses import dataclass

import numpy as np

from spssm.fitting.solving.solver import BoneState, NormalEquations, Placement, Pulls, design_rows
from spssm.rigid import transform_points


@dataclass(frozen=True, eq=False)
class Posterior:
    """Of one bone. Its unknowns are those of `NormalEquations`, with rough cameras marginalised."""

    state: BoneState
    equations: NormalEquations
    camera_precision: np.ndarray

    def draws(self, count: int, seed: int = 0) -> list[BoneState]:
        """Shapes and poses that explain the images about as well as the fit does."""
        root, random = self.equations.root, np.random.default_rng(seed)
        steps = root.coloured(random.standard_normal((len(root), count)))
        steps += self._camera_effects() @ random.standard_normal((len(self.camera_precision), count))
        return [self.state.stepped(step, self.equations.centres) for step in steps.T]

    def responses(self, placement: Placement, vertices: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(N, K) A, such that A Aᵀ is the covariance in mm² of `vertices` along their world `directions` (N, 3)."""
        points = transform_points(self.state.poses[placement], self.state.surface.vertices[vertices])
        pulls = Pulls(placement, vertices, points, directions, np.zeros(len(points)), np.ones(len(points)))
        rows = design_rows(self.state, [pulls], self.equations.centres, {})[:, :-1]
        return np.hstack([self.equations.root.whitened(rows.T).T, rows @ self._camera_effects()])

    def _camera_effects(self) -> np.ndarray:
        roots = np.linalg.cholesky(np.linalg.inv(self.camera_precision))
        return self.equations.root.solved(self.equations.coupling @ roots)

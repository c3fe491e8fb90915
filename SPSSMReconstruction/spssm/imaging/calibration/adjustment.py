"""Least squares for one device's intrinsics and distortion, and a pose per shot.

Each family of distortion terms has a zero-mean prior whose width is re-estimated from the beads (MacKay's evidence
update), so a flat panel gets none, a sparse phantom gets pincushion and S-shape, and many beads get finer terms.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from spssm.imaging.calibration.intrinsics import Intrinsics, unmirrored
from spssm.imaging.camera import Camera
from spssm.imaging.distortion import Distortion, field_disc, monomials, term_degrees

DEGREE = 5
LENS = 5
"""The parameters start with log focal length, principal point, aspect and skew."""
ARM_SAG = 0.01
"""How far the focal length and, in image widths, the principal point of a C-arm drift as it moves."""


@dataclass(frozen=True)
class Deviations:
    """Standard deviations of a calibrated camera; of a vector, along its least certain direction."""

    focal_px: float
    principal_point_px: float
    source_mm: float
    rotation_deg: float


@dataclass(frozen=True, eq=False)
class Adjustment:
    cameras: list[Camera]
    deviations: list[Deviations]
    noise_px: float
    """Per axis."""
    log_evidence: float
    left_out_px: np.ndarray
    """For each point, how far it would be missed by a fit to the others."""


def adjust(
    starts: list[Camera], points: list[np.ndarray], pixels: list[np.ndarray], known: Intrinsics, distorted: bool
) -> Adjustment:
    """Refine `starts`, which share intrinsics, on each shot's `points` (N, 3) and `pixels` (N, 2).

    `known` is the centre of the prior. With `distorted`, distortion is estimated on top of the known one.
    """
    problem = _Problem(starts, points, pixels, known, distorted)
    values, widths = problem.start, problem.widths.copy()
    residuals = problem.residuals(values)
    noise, weights = max(np.sqrt(np.mean(residuals**2)), 0.05), np.ones(residuals.size)

    def cost(values: np.ndarray, residuals: np.ndarray) -> float:
        return weights @ residuals.ravel() ** 2 / noise**2 + np.sum(((values - problem.means) / widths) ** 2)

    for _ in range(40):
        jacobian = problem.jacobian(values, residuals)
        weighted = jacobian.T * (weights / noise**2)
        scaled = (weighted @ jacobian) * np.outer(widths, widths) + np.eye(len(values))
        balance = 1 / np.sqrt(np.outer(scaled.diagonal(), scaled.diagonal()))
        covariance = np.linalg.inv(scaled * balance + 1e-14 * np.eye(len(values))) * balance * np.outer(widths, widths)
        step = -covariance @ (weighted @ residuals.ravel() + (values - problem.means) / widths**2)
        before = cost(values, residuals)
        for fraction in 0.5 ** np.arange(12) / max(1, 2 * abs(step[0])):
            trial = problem.residuals(values + fraction * step)
            if cost(values + fraction * step, trial) <= before:
                values, residuals = values + fraction * step, trial
                break
        after = cost(values, residuals)
        evidence = -(after + np.linalg.slogdet(scaled)[1]) / 2 - residuals.size * np.log(noise)

        determined = 1 - covariance.diagonal() / widths**2
        squares = np.sum(residuals**2, axis=1)
        previous, freedom = noise, max(residuals.size - determined.sum(), 1)
        noise = max(np.sqrt(weights[::2] @ squares / freedom), 0.02)
        weights = np.repeat(np.minimum(1, 4 * noise / np.sqrt(squares + 1e-12)), 2)  # Huber's
        for family in problem.families:
            width = np.sqrt(np.sum((values - problem.means)[family] ** 2) / max(determined[family].sum(), 1e-9))
            widths[family] = np.clip(width, 1e-3 * problem.widths[family], 5 * problem.widths[family])
        if before - after < 0.02 and abs(noise / previous - 1) < 0.005:
            break
    slopes = weighted.T.reshape(len(residuals), 2, -1)
    leverages = (jacobian @ covariance).reshape(slopes.shape) @ slopes.mT
    left_out = np.linalg.norm(np.linalg.pinv(np.eye(2) - leverages) @ residuals[..., None], axis=(1, 2))
    cameras, deviations = problem.cameras(values), problem.deviations(values, covariance)
    return Adjustment(cameras, deviations, float(noise), float(evidence), left_out)


class _Problem:
    """The parameters: `LENS`, distortion terms in pixels, then per shot a turn, its centroid's pixel and log scale."""

    def __init__(
        self, starts: list[Camera], points: list[np.ndarray], pixels: list[np.ndarray], known: Intrinsics, bent: bool
    ) -> None:
        self.pixels, self.base = np.vstack(pixels), known.distortion
        self.disc = (self.base.centre, self.base.radius) if self.base else field_disc(known.size, self.pixels)
        self.shot = np.repeat(np.arange(len(starts)), [len(each) for each in points])
        self.centroids = np.array([each.mean(axis=0) for each in points])
        self.offsets = np.vstack(points) - self.centroids[self.shot]
        self.hand = -1.0 if starts[0].mirrored else 1.0
        self.rotations = np.array([np.linalg.solve(start.intrinsics, start.projection[:, :3]) for start in starts])
        families = _term_families() if bent else []
        self.terms = np.concatenate([np.empty((0, 2, DEGREE + 1, DEGREE + 1)), *(terms for terms, _ in families)])
        self.first_pose = LENS + len(self.terms)

        poses = [
            [0, 0, 0, *Camera(start.projection).project(centroid), np.log(start.focal_px / start.depth(centroid))]
            for start, centroid in zip(starts, self.centroids, strict=True)
        ]
        span = max(known.size)
        self.start = np.concatenate([_lens(unmirrored(starts[0].intrinsics)), np.zeros(len(self.terms)), *poses])
        self.means = self.start.copy()
        if known.matrix is None:
            self.means[:LENS] = np.log(4 * span), *(np.array(known.size) - 1) / 2, 0, 0
            focal, centre = 1.0, span / 4
        else:
            self.means[:LENS] = _lens(known.matrix)
            focal, centre = np.hypot(known.focal_sd, ARM_SAG), np.hypot(known.principal_point_sd_px, ARM_SAG * span)
        bends = [np.full(len(terms), width * span) for terms, width in families]
        self.widths = np.concatenate(
            [[focal, centre, centre, 0.02, 0.01], *bends, *[[3, 3, 3, span, span, 3]] * len(poses)]
        )
        edges = np.cumsum([3, 1, 1, *map(len, bends)])
        self.families = [slice(first, last) for first, last in pairwise(edges)]

    def projections(self, values: np.ndarray) -> np.ndarray:
        """(shots, 3, 4), of points relative to their shot's centroid."""
        focal, (column, row, aspect, skew) = np.exp(values[0]), values[1:LENS]
        matrix = np.array([[self.hand * focal, focal * skew, column], [0, focal * (1 + aspect), row], [0, 0, 1]])
        poses = values[self.first_pose :].reshape(-1, 6)
        centroids = np.column_stack([poses[:, 3:5], np.ones(len(poses))]) * focal / np.exp(poses[:, 5:])
        turned = matrix @ Rotation.from_rotvec(poses[:, :3]).as_matrix() @ self.rotations
        return np.concatenate([turned, centroids[..., None]], axis=2)

    def ideal(self, values: np.ndarray) -> np.ndarray:
        projections = self.projections(values)[self.shot]
        scaled = np.einsum("nij,nj->ni", projections[..., :3], self.offsets) + projections[..., 3]
        return scaled[:, :2] / scaled[:, 2:]

    def coefficients(self, values: np.ndarray) -> np.ndarray:
        degree = max(DEGREE, self.base.degree if self.base else 0)
        total = np.zeros((2, degree + 1, degree + 1))
        total[:, : DEGREE + 1, : DEGREE + 1] = np.tensordot(values[LENS : self.first_pose], self.terms, 1)
        if self.base:
            total[:, : self.base.degree + 1, : self.base.degree + 1] += self.base.coefficients
        return total

    def residuals(self, values: np.ndarray) -> np.ndarray:
        ideal, coefficients = self.ideal(values), self.coefficients(values)
        powers = monomials(ideal, *self.disc, coefficients.shape[1] - 1)
        return ideal + powers.reshape(len(ideal), -1) @ coefficients.reshape(2, -1).T - self.pixels

    def jacobian(self, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        jacobian = np.zeros((len(residuals), 2, len(values)))
        powers = monomials(self.ideal(values), *self.disc, DEGREE)
        jacobian[..., LENS : self.first_pose] = np.tensordot(powers, self.terms, ((1, 2), (2, 3))).transpose(0, 2, 1)
        # One difference serves every shot's pose at once, since no bead is in two shots.
        for columns in [*range(LENS), *(self.first_pose + 6 * self.shot + axis for axis in range(6))]:
            nudged = values.copy()
            nudged[columns] += 1e-6
            jacobian[np.arange(len(residuals)), :, columns] = (self.residuals(nudged) - residuals) / 1e-6
        return jacobian.reshape(-1, len(values))

    def cameras(self, values: np.ndarray) -> list[Camera]:
        distortion = Distortion(*self.disc, self.coefficients(values)) if len(self.terms) else self.base
        projections = self.projections(values)
        projections[..., 3] -= np.einsum("sij,sj->si", projections[..., :3], self.centroids)
        return [Camera(projection, distortion=distortion) for projection in projections]

    def deviations(self, values: np.ndarray, covariance: np.ndarray) -> list[Deviations]:
        def sources(values: np.ndarray) -> np.ndarray:
            projections = self.projections(values)
            return np.linalg.solve(projections[..., :3], projections[..., 3:])[..., 0]

        def widest(block: np.ndarray) -> float:
            return float(np.sqrt(np.abs(np.linalg.eigvalsh(block)).max()))

        slopes = (
            np.stack([sources(values + nudge) - sources(values) for nudge in 1e-6 * np.eye(len(values))], -1) / 1e-6
        )
        return [
            Deviations(
                float(np.exp(values[0])) * widest(covariance[:1, :1]),
                widest(covariance[1:3, 1:3]),
                widest(slope @ covariance @ slope.T),
                float(np.degrees(widest(covariance[turn : turn + 3, turn : turn + 3]))),
            )
            for slope, turn in zip(slopes, range(self.first_pose, len(values), 6), strict=True)
        ]


def _lens(matrix: np.ndarray) -> list[float]:
    focal = matrix[0, 0]
    return [np.log(focal), matrix[0, 2], matrix[1, 2], matrix[1, 1] / focal - 1, matrix[0, 1] / focal]


def _term_families() -> list[tuple[np.ndarray, float]]:
    """Terms as coefficient arrays, each family with the width of its first prior in image widths."""
    families = []
    for radial in ({(2, 0): 1, (0, 2): 1}, {(4, 0): 1, (2, 2): 2, (0, 4): 1}):
        # r² or r⁴ times (x, y) is pincushion, and times (−y, x) the twist that bends lines into an S.
        terms = np.zeros((2, 2, DEGREE + 1, DEGREE + 1))
        for (i, j), factor in radial.items():
            terms[0, 0, i + 1, j] = terms[0, 1, i, j + 1] = terms[1, 1, i + 1, j] = factor
            terms[1, 0, i, j + 1] = -factor
        families.append((terms, 0.04 / len(radial)))
    singles = np.eye(2 * (DEGREE + 1) ** 2).reshape(-1, 2, DEGREE + 1, DEGREE + 1)
    degrees = np.tile(term_degrees(DEGREE).ravel(), 2)
    return families + [(singles[degrees == degree], 0.003) for degree in range(2, DEGREE + 1)]

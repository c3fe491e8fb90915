"""The last steps of the fit, on edges and shading together.

Shading has too many pixels for a dense Hessian. Conjugate gradients need only its products, and the edges' Cholesky
factor makes them converge in a few steps. The cortex's thickness is a smooth unknown beside the shape.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from spssm.fitting.parallel import in_parallel
from spssm.fitting.shapes.prior import FINE, MEDIUM, ShapePrior
from spssm.fitting.solving.problem import Fit, Sighting
from spssm.fitting.solving.shading import Patch, Shading, Shell, band_pass, cut_patch, linearised
from spssm.fitting.solving.solver import POSE_STEP, BoneState, NormalEquations, Pulls, motion_rows
from spssm.rigid import transform_points, unit
from spssm.shape.surface import Surface

CONJUGATE_STEPS = 15
STRIDE = 1.5
"""Robust weights make each step fall short, so the middle steps are lengthened."""


class Cortex:
    """Thickness = the usual one · exp(basis · parameters)."""

    def __init__(self, prior: ShapePrior) -> None:
        self.usual, self.basis = prior.cortex
        self.parameters = np.zeros(self.basis.shape[1], np.float32)

    @property
    def thickness(self) -> np.ndarray:
        return np.minimum(self.usual * np.exp(self.basis @ self.parameters), 9)

    def inner(self, outer: Surface) -> Surface:
        normals = outer.normals
        for _ in range(3):
            normals = outer.topology.neighbour_mean @ normals
        return outer.with_vertices(outer.vertices - self.thickness[:, None] * unit(normals))


def shaded(fit: Fit, steps: int, pulls: Callable[[Fit], list[tuple[str, Pulls]]]) -> Iterator[Fit]:
    """The fit after each step on its shading and its `pulls`."""
    patches = list(filter(None, in_parallel(partial(cut_patch, fit), fit.sightings())))
    cortices = {bone: Cortex(state.prior) for bone, state in fit.bones.items()}
    fit = fit.at_detail(FINE)
    for step in range(steps):
        fit = _stepped(fit, patches, cortices, pulls(fit), STRIDE if 0 < step < steps - 1 else 1)
        yield fit


def _stepped(
    fit: Fit, patches: list[Patch], cortices: dict[str, Cortex], pulls: list[tuple[str, Pulls]], stride: float
) -> Fit:
    inner = {bone: cortices[bone].inner(state.surface) for bone, state in fit.bones.items()}

    def shell(sighting: Sighting) -> Shell:
        state = fit.bones[sighting.bone]
        return Shell(state.surface, inner[sighting.bone], state.poses[sighting.placement])

    def shading(patch: Patch) -> Shading | None:
        own = patch.sighting
        others = [each for each in fit.sightings() if each.view is own.view and each != own]
        return linearised(
            patch, shell(own), [shell(each) for each in others if not each.placement.fragment], fit.shown(own)
        )

    def moved(bone: str) -> BoneState:
        state, equations = fit.bones[bone], fit.equations(bone, pulls)
        own = [each for each in shadings if each.patch.sighting.bone == bone]
        return state.stepped(stride * _joint_step(state, equations, cortices[bone], own), equations.centres)

    shadings = list(filter(None, in_parallel(shading, patches)))
    return replace(fit, bones=dict(zip(fit.bones, in_parallel(moved, fit.bones), strict=True)))


class _Term:
    """One patch's share of the Jacobian, from the moves of the `used` vertices and of its pose to its pixels."""

    def __init__(self, shading: Shading, state: BoneState, centre: np.ndarray, used: np.ndarray) -> None:
        placement, surface = shading.patch.sighting.placement, state.surface
        pose, column = state.poses[placement], len(state.parameters) + 6 * list(state.poses).index(placement)
        arms, normals = transform_points(pose, surface.vertices[used]) - centre, surface.normals[used] @ pose[:3, :3].T
        self.shading = shading
        self.pose_columns = slice(column, column + 6)
        self.by_pose = (motion_rows(arms, normals) * POSE_STEP).astype(np.float32)
        self.by_moves = sparse.hstack([shading.by_surface[:, used], shading.by_cortex[:, used]], format="csc")
        self.transposed = self.by_moves.T

    def image(self, outward: np.ndarray, thicker: np.ndarray, step: np.ndarray) -> np.ndarray:
        moves = np.concatenate([outward + self.by_pose @ step[self.pose_columns], thicker])
        return band_pass((self.by_moves @ moves).reshape(self.shading.weights.shape))

    def forces(self, image: np.ndarray) -> np.ndarray:
        """(2, used): outwards, and on the cortex."""
        return (self.transposed @ band_pass(self.shading.weighted(image)).ravel()).reshape(2, -1)


def _joint_step(state: BoneState, equations: NormalEquations, cortex: Cortex, shadings: list[Shading]) -> np.ndarray:
    """The step in shape and poses. It also moves `cortex`."""
    root = equations.root
    if not shadings:
        return root.solved(equations.gradient)
    used = np.flatnonzero(sum(np.diff(each.by_surface.indptr) for each in shadings))
    terms = [_Term(each, state, equations.centres[each.patch.sighting.placement], used) for each in shadings]
    smooth, count, own = state.prior.count(MEDIUM), len(state.parameters), len(root)
    by_shape = state.prior.derivatives(state.parameters[:smooth], used, state.surface.normals[used])
    by_detail, by_thickness = state.prior.fine[used], cortex.basis[used] * cortex.thickness[used, None]
    from_detail = by_detail.T

    def pulled_back(images: list[np.ndarray]) -> np.ndarray:
        """Jᵀ W images, in unknowns that the edges' factor has whitened."""
        total, forces = np.zeros(own), [term.forces(image) for term, image in zip(terms, images, strict=True)]
        for term, (outward, _) in zip(terms, forces, strict=True):
            total[term.pose_columns] += outward @ term.by_pose
        outward, thicker = np.sum(forces, axis=0)
        total[:smooth], total[smooth:count] = outward @ by_shape, from_detail @ outward
        return np.concatenate([root.whitened(total), thicker @ by_thickness])

    def hessian_times(whitened: np.ndarray) -> np.ndarray:
        step = root.coloured(whitened[:own]).astype(np.float32)
        outward = by_shape @ step[:smooth] + by_detail @ step[smooth:count]
        thicker = by_thickness @ whitened[own:].astype(np.float32)
        return whitened + pulled_back([term.image(outward, thicker, step) for term in terms])

    gradient = np.concatenate([root.whitened(equations.gradient), -cortex.parameters])
    gradient += pulled_back([each.residual for each in shadings])
    operator = LinearOperator((len(gradient),) * 2, hessian_times, dtype=float)
    solution = cg(operator, gradient, rtol=0.02, maxiter=CONJUGATE_STEPS)[0]
    cortex.parameters += solution[own:].astype(np.float32)
    return root.coloured(solution[:own])

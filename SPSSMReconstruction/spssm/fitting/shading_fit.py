"""The last steps of the fit, on edges and shading together.

Shading has too many pixels for a dense Hessian. Conjugate gradients need only its products, and the edges' Cholesky
factor makes them converge in a few steps. The cortex's thickness is a smooth unknown beside the shape.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from spssm.fitting.prior import FINE, MEDIUM
from spssm.fitting.problem import Fit
from spssm.fitting.residual_field import gaussian_basis
from spssm.fitting.shading import Patch, Shading, band_pass, cut_patch, linearised
from spssm.fitting.solver import POSE_STEP, BoneState, NormalEquations, Pulls, motion_rows
from spssm.imaging.mesh_projector import spongy_core
from spssm.rigid import transform_points, unit
from spssm.shape.surface import Surface

CONJUGATE_STEPS = 15
STRIDE = 1.5
"""Robust weights make each step fall short, so the middle steps are lengthened."""


class Cortex:
    """Thickness = the usual one · exp(basis · parameters)."""

    def __init__(self, state: BoneState) -> None:
        mean = state.prior.model.mean
        self.usual = np.linalg.norm(spongy_core(mean).vertices - mean.vertices, axis=1).astype(np.float32)
        places = np.hstack([state.prior.mean, 8 * state.prior.normals])
        self.basis = np.hstack([gaussian_basis(state.prior.mean, 25, 0.5), gaussian_basis(places, 18, 0.15)])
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
    patches = [patch for sighting in fit.sightings() if (patch := cut_patch(fit, sighting))]
    cortices = {bone: Cortex(state) for bone, state in fit.bones.items()}
    fit = fit.at_detail(FINE)
    for step in range(steps):
        equations = fit.equations(pulls(fit))
        shells = {bone: (state.surface, cortices[bone].inner(state.surface)) for bone, state in fit.bones.items()}
        shadings = [_shading(fit, patch, shells) for patch in patches]
        bones = {}
        for bone, state in fit.bones.items():
            own = [each for each in shadings if each.patch.sighting.bone == bone]
            change = _joint_step(state, equations[bone], cortices[bone], own) * (STRIDE if 0 < step < steps - 1 else 1)
            bones[bone] = state.stepped(change, equations[bone].centres)
        fit = replace(fit, bones=bones)
        yield fit


def _shading(fit: Fit, patch: Patch, shells: dict[str, tuple[Surface, Surface]]) -> Shading:
    placed = {}
    for each in fit.sightings():
        if each == patch.sighting or (each.view is patch.sighting.view and not each.placement.fragment):
            outer, inner = (s.transformed(fit.bones[each.bone].poses[each.placement]) for s in shells[each.bone])
            placed[each] = outer, inner
    return linearised(patch, placed.pop(patch.sighting), list(placed.values()), fit.shown(patch.sighting))


def _joint_step(state: BoneState, equations: NormalEquations, cortex: Cortex, shadings: list[Shading]) -> np.ndarray:
    """The step in shape and poses. It also moves `cortex`."""
    if not shadings:
        return equations.root.solved(equations.gradient)
    used = np.flatnonzero(sum(np.diff(each.by_surface.indptr) for each in shadings))
    normals, count, root = state.surface.normals[used], len(state.parameters), equations.root
    smooth = state.prior.count(MEDIUM)
    by_shape, by_detail = state.prior.derivatives(state.parameters[:smooth], used, normals), state.prior.fine[used]
    by_thickness = cortex.basis[used] * cortex.thickness[used, None]
    terms = []
    for each in shadings:
        placement = each.patch.sighting.placement
        pose, column = state.poses[placement], count + 6 * list(state.poses).index(placement)
        arms = transform_points(pose, state.surface.vertices[used]) - equations.centres[placement]
        by_pose = (motion_rows(arms, normals @ pose[:3, :3].T) * POSE_STEP).astype(np.float32)
        terms.append((each, each.by_surface[:, used], each.by_cortex[:, used], by_pose, slice(column, column + 6)))
    own = len(root)

    def pulled_back(images: list[np.ndarray]) -> np.ndarray:
        """Jᵀ W images, in unknowns that the edges' factor has whitened."""
        total, outward, thicker = np.zeros(own), np.zeros(len(used), "f4"), np.zeros(len(used), "f4")
        for (each, by_surface, by_cortex, by_pose, columns), image in zip(terms, images, strict=True):
            pixels = band_pass((each.weights * image).astype(np.float32)).ravel()
            forces = by_surface.T @ pixels
            total[columns] += forces @ by_pose
            outward, thicker = outward + forces, thicker + by_cortex.T @ pixels
        total[:smooth], total[smooth:count] = outward @ by_shape, outward @ by_detail
        return np.concatenate([root.whitened(total), thicker @ by_thickness])

    def hessian_times(whitened: np.ndarray) -> np.ndarray:
        step = root.coloured(whitened[:own]).astype(np.float32)
        outward, thicker = (
            by_shape @ step[:smooth] + by_detail @ step[smooth:count],
            by_thickness @ whitened[own:].astype(np.float32),
        )
        images = [
            band_pass(
                (by_surface @ (outward + by_pose @ step[columns]) + by_cortex @ thicker).reshape(each.weights.shape)
            )
            for each, by_surface, by_cortex, by_pose, columns in terms
        ]
        return whitened + pulled_back(images)

    gradient = np.concatenate([root.whitened(equations.gradient), -cortex.parameters])
    gradient += pulled_back([each.residual for each in shadings])
    operator = LinearOperator((len(gradient),) * 2, hessian_times, dtype=float)
    solution = cg(operator, gradient, rtol=0.02, maxiter=CONJUGATE_STEPS)[0]
    cortex.parameters += solution[own:].astype(np.float32)
    return root.coloured(solution[:own])

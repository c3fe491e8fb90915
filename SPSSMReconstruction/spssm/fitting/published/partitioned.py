"""The first paper's SSM and SPSSM: Procrustes pose, arc-length matching and bounded coefficients, in turn."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from spssm.errors import InputError
from spssm.fitting.published.boundaries import image_arcs, matched
from spssm.fitting.published.common import COEFFICIENT_LIMIT, starting_pose, with_bone
from spssm.fitting.solving.problem import Fit
from spssm.imaging.camera import Camera
from spssm.rigid import procrustes, transform_points
from spssm.shape.deformation import unfolded
from spssm.shape.model import ShapeModel
from spssm.shape.partition import Partition, border_edges

REGULARISATION = 30.0
"""ω₂ / ω₁, with distances in mm at the bone and coefficients in standard deviations."""
MOST_ROUNDS = 15
SETTLED_MM = 0.05
PROCRUSTES_STEPS = 20
LEAST_PAIRS = 15
"""A segment needs this many in each of two views to leave the whole bone's fit."""
TIE = 0.02
"""The weight, against all of a segment's pairs, that holds its border where the whole bone's fit put it."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each of `vertices` (N,) should lie on the ray from its source along its direction (N, 3), in view `views`."""

    vertices: np.ndarray
    sources: np.ndarray
    rays: np.ndarray
    views: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Pairs":
        return Pairs(self.vertices[rows], self.sources[rows], self.rays[rows], self.views[rows])

    @property
    def suffice(self) -> bool:
        return len(np.flatnonzero(np.bincount(self.views) >= LEAST_PAIRS)) >= 2

    def across(self, vectors: np.ndarray) -> np.ndarray:
        """The part of vectors (..., N, 3) that is square to the rays, and so shows in the images."""
        return vectors - np.einsum("...nd,nd->...n", vectors, self.rays)[..., None] * self.rays


@dataclass(frozen=True, eq=False)
class Piece:
    """The whole bone or one segment: coefficients, and a pose that may scale."""

    model: ShapeModel
    coefficients: np.ndarray
    pose: np.ndarray

    @property
    def points(self) -> np.ndarray:
        """(V, 3) in the world."""
        return transform_points(self.pose, self.model.instance(self.coefficients).vertices)

    def aligned(self, pairs: Pairs, held: np.ndarray, places: np.ndarray) -> "Piece":
        """Procrustes analysis between the vertices and the nearest points on their rays, repeated.

        The `held` vertices are drawn weakly to `places`: a shaft or a ball alone could otherwise spin or slide freely.
        """
        count, pose = len(pairs.vertices), self.pose
        shape = self.model.instance(self.coefficients).vertices[np.concatenate([pairs.vertices, held])]
        weights = np.repeat([1 / count, TIE / max(len(held), 1)], [count, len(held)])
        for _ in range(PROCRUSTES_STEPS):
            points = transform_points(pose, shape[:count])
            targets = np.vstack([points - pairs.across(points - pairs.sources), places])
            pose = procrustes(shape, targets, weights, scale=True)
        return Piece(self.model, self.coefficients, pose)

    def reshaped(self, pairs: Pairs) -> "Piece":
        """The coefficients that minimise the paper's cost, which at a fixed pose is linear least squares."""
        model, count = self.model, len(self.coefficients)
        modes = (model.modes[:, pairs.vertices] * model.deviations[:, None, None]) @ self.pose[:3, :3].T
        misses = pairs.across(pairs.sources - transform_points(self.pose, model.mean.vertices[pairs.vertices]))
        rows = np.vstack([pairs.across(modes).reshape(count, misses.size).T, np.sqrt(REGULARISATION) * np.eye(count)])
        bounds = -COEFFICIENT_LIMIT, COEFFICIENT_LIMIT
        return Piece(model, lsq_linear(rows, np.pad(misses.ravel(), (0, count)), bounds).x, self.pose)


class OutlinedBone:
    """One bone, and its boundary in each view that has a mask or an outline of it."""

    def __init__(self, fit: Fit, bone: str) -> None:
        self.fit, self.bone, self.model = fit, bone, fit.bones[bone].prior.model
        arcs = ((sighting, image_arcs(sighting)) for sighting in fit.sightings(bone))
        self.arcs = [(sighting, found) for sighting, found in arcs if found]

    def whole(self) -> Piece:
        mean = Piece(self.model, np.zeros(len(self.model.modes)), starting_pose(self.fit, self.bone, scale=True))
        fitted = self._settled(mean, Partition.whole(self.model.mean))[0][0] if self.arcs else mean
        if fitted is mean:
            raise InputError(f"the outlines of the {self.bone} are too short to fit: draw more of them in two views")
        return fitted

    def in_segments(self, whole: Piece, partition: Partition) -> np.ndarray:
        """(V, 3) in the world."""
        return self._settled(whole, partition)[1]

    def _settled(self, start: Piece, partition: Partition) -> tuple[list[Piece], np.ndarray]:
        """Each segment fitted to its own pairs, and their blend (V, 3)."""
        pieces, shares, labels = [start] * len(partition.segments), partition.blend_weights(), partition.labels
        points = begun = start.points
        borders = [np.unique(border_edges(partition.surface, labels == index)) for index in range(len(pieces))]
        for _ in range(MOST_ROUNDS):
            pairs = self._pairs(points, labels)
            for index, segment in enumerate(partition.segments):
                own = pairs[labels[pairs.vertices] == index]
                if not own.suffice:
                    continue
                if segment.moves:
                    held = borders[index]
                    pieces[index] = pieces[index].aligned(own, held, begun[held])
                pieces[index] = pieces[index].reshaped(own)
            before, points = points, np.einsum("vk,kvd->vd", shares, [piece.points for piece in pieces])
            if np.sqrt(np.mean(np.sum((points - before) ** 2, axis=1))) < SETTLED_MM:
                break
        return pieces, points

    def _pairs(self, points: np.ndarray, labels: np.ndarray) -> Pairs:
        columns, surface = [], self.model.mean.with_vertices(points)
        for sighting, arcs in self.arcs:
            vertices, pixels = matched(self.fit, sighting, surface, labels, arcs)
            pinhole, count = Camera(self.fit.camera(sighting.view).projection), len(vertices)
            sources, views = np.tile(pinhole.source, (count, 1)), np.full(count, sighting.view.index)
            columns.append((vertices, sources, pinhole.rays(pixels), views))
        return Pairs(*map(np.concatenate, zip(*columns, strict=True)))


def outline_fit(start: Fit, watch: Callable[[float, Fit], None], partitioned: bool) -> Fit:
    fit = start
    for done, bone in enumerate([OutlinedBone(start, name) for name in start.bones], 1):
        whole, partition = bone.whole(), start.bones[bone.bone].prior.partition
        points = bone.in_segments(whole, partition) if partitioned else whole.points
        fit = with_bone(fit, bone.bone, unfolded(bone.model.mean.with_vertices(points)).vertices)
        watch(done / len(start.bones), fit)
    return fit

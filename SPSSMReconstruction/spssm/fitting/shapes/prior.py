"""The shapes that a fit may take, as a function of parameters that are standard normal beforehand."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from spssm.fitting.shapes.joints import Joint, partition_joints, turned
from spssm.fitting.shapes.residual_field import gaussian_basis, sparse_gaussian_basis
from spssm.imaging.mesh_projector import spongy_core
from spssm.shape.model import ShapeModel, other_side
from spssm.shape.partition import Partition
from spssm.shape.surface import Surface

SEGMENT_MODES = 12
SMALL_RADIUS_MM = 40.0
COARSE, MEDIUM, FINE = range(3)
"""Levels of detail. Each frees more parameters."""


@dataclass(frozen=True)
class Spreads:
    """Standard deviations of the prior. Fields are (width, deviation) in mm."""

    modes: float = 1.0
    size: float = 0.05
    girth: float = 0.04
    shaft_length: float = 0.08
    segment_modes: float = 0.5
    segment_size: float = 0.02
    twist_deg: float = 4.0
    bend_deg: float = 1.0
    shift_mm: float = 0.5
    coarse_field: tuple[float, float] = (35.0, 1.0)
    medium_field: tuple[float, float] = (14.0, 0.7)
    fine_field: tuple[float, float] = (4.0, 0.45)
    tail: float = 2.0
    """Degrees of freedom of the Student's t that lets a deformed segment break free."""

    def scaled(self, factor: float) -> "Spreads":
        """Narrower, for a mean that is already close to the patient."""
        fields = {name: value for name, value in vars(self).items() if name != "tail"}
        narrow: dict[str, Any] = {
            name: (v[0], v[1] * factor**0.5) if isinstance(v, tuple) else v * factor for name, v in fields.items()
        }
        return replace(self, **narrow)


class ShapePrior:
    """shape = joints(mean + whole-bone modes + segment modes + residual fields).

    Parameters run from coarse to fine, so that a fit can free only the leading ones.
    """

    def __init__(self, model: ShapeModel, partition: Partition, spreads: Spreads) -> None:
        self.model, self.partition, self.spreads = model, partition, spreads
        mean = model.mean
        self.mean = mean.vertices.astype(np.float32)
        self.joints = partition_joints(partition)
        self.weights = partition.blend_weights().astype(np.float32)
        modes = model.modes * model.deviations[:, None, None].astype(np.float32)
        centred = mean.vertices - mean.centroid
        length_axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        girth = centred - np.outer(centred @ length_axis, length_axis)
        resized = [
            spreads.segment_size * weights[:, None] * (mean.vertices - np.average(mean.vertices, 0, weights))
            for weights, segment in zip(self.weights.T, partition.segments, strict=True)
            if segment.moves and self.joints and weights.any()
        ]
        whole = [
            *resized,
            spreads.size * centred,
            spreads.girth * girth,
            spreads.shaft_length * 2 * (self.mean - self.stretched),
            *(spreads.modes * modes),
        ]
        self.whole = np.stack(whole, axis=-1, dtype=np.float32)
        """(V, 3, K): displacements of the whole mesh."""
        self.local = np.ascontiguousarray(np.moveaxis(spreads.segment_modes * modes[:SEGMENT_MODES], 0, -1))
        self.pivot_motions = [self.whole[joint.border].mean(axis=0) for joint in self.joints]
        self.coarse = gaussian_basis(self.mean, *spreads.coarse_field)
        turn = np.radians([spreads.twist_deg, spreads.bend_deg, spreads.bend_deg])
        self.joint_turns = [joint.axes * turn[:, None] for joint in self.joints]
        sizes = {
            "joints": 6 * len(self.joints),
            "whole": self.whole.shape[2],
            "coarse": 3 * self.coarse.shape[1],
            "local": self.weights.shape[1] * self.local.shape[2],
        }
        ends = pairwise(np.cumsum([0, *sizes.values()]).tolist())
        self.blocks = {name: slice(*pair) for name, pair in zip(sizes, ends, strict=True)}
        joint_groups = [np.arange(6) + 6 * index for index in range(len(self.joints))]
        self.deformities = joint_groups + list(sizes["joints"] + np.arange(len(resized))[:, None])
        """Groups of parameters with heavy tails."""

    @cached_property
    def anatomy(self) -> np.ndarray:
        """(V,): false on the cap of a model of one end, and on the rim where the shaft bends into it."""
        near_cap = np.isin(np.arange(len(self.mean)), self.model.cap).astype(float)
        for _ in range(3 if len(self.model.cap) else 0):
            near_cap += self.model.mean.topology.neighbour_mean @ near_cap
        return near_cap == 0

    @cached_property
    def small_joints(self) -> list[Joint]:
        """Those that carry a part as small as the femoral head."""
        carried = [self.mean[joint.shares > 0.5] for joint in self.joints]
        radii = [np.linalg.norm(part - part.mean(axis=0), axis=1).max() if len(part) else np.inf for part in carried]
        return [joint for joint, radius in zip(self.joints, radii, strict=True) if radius < SMALL_RADIUS_MM]

    @cached_property
    def in_socket(self) -> np.ndarray:
        """(V,): the femoral head, whatever the partition."""
        if "head_centre" not in self.model.landmarks:
            return np.zeros(len(self.mean), bool)
        distances = np.linalg.norm(self.mean - self.model.landmark("head_centre", self.mean), axis=1)
        return distances < 1.12 * distances[self.model.landmarks["head_centre"]].mean()

    def mirrored(self) -> "ShapePrior":
        model = self.model.for_side(other_side(self.model.side))
        return ShapePrior(model, replace(self.partition, surface=model.mean), self.spreads)

    @cached_property
    def stretched(self) -> np.ndarray:
        """The mean with its shaft at half length, since a shaft's ridges and hollows run along it."""
        heights = self.mean[:, 2]
        shaft = np.clip(heights, heights.min() + 60, heights.max() - 80)
        return self.mean - np.outer(shaft - shaft.mean(), (0, 0, 0.5)).astype(np.float32)

    @cached_property
    def variability(self) -> np.ndarray:
        """(V,) about one: how much the training shapes differ in local detail."""
        outward = np.einsum("kvd,vd,k->vk", self.model.modes, self.normals, self.model.deviations.astype("f4"))
        averaging, smooth = self.model.mean.topology.neighbour_mean.astype(np.float32), outward
        for _ in range(12):
            smooth = averaging @ smooth
        energy = ((outward - smooth)[:, 3:] ** 2).sum(axis=1) + 1e-9
        for _ in range(12):
            energy = averaging @ energy
        return np.sqrt(energy / np.median(energy)).clip(0.3, 3)

    @cached_property
    def medium(self) -> np.ndarray:
        return gaussian_basis(self.stretched, *self.spreads.medium_field)

    @cached_property
    def fine(self) -> csr_array:
        width, deviation = self.spreads.fine_field
        # With normals among the coordinates, a bump stays on its own side of a thin part or a narrow gap.
        return sparse_gaussian_basis(
            np.hstack([self.stretched, 1.5 * width * self.normals]), width, deviation * self.variability
        )

    @cached_property
    def cortex(self) -> tuple[np.ndarray, np.ndarray]:
        """Its usual thickness (V,) in mm, and a basis (V, M) for the logarithm of a bone's own against that."""
        mean, places = self.model.mean, np.hstack([self.mean, 8 * self.normals])
        usual = np.linalg.norm(spongy_core(mean).vertices - mean.vertices, axis=1).astype(np.float32)
        return usual, np.hstack([gaussian_basis(self.mean, 25, 0.5), gaussian_basis(places, 18, 0.15)])

    def prepare(self) -> None:
        """Build now what only the last steps need."""
        _ = self.medium, self.fine, self.cortex

    @cached_property
    def normals(self) -> np.ndarray:
        return self.model.mean.normals.astype(np.float32)

    def count(self, detail: int) -> int:
        """How many parameters are free at this level of detail."""
        if detail == COARSE:
            return self.blocks["coarse"].stop
        return self.blocks["local"].stop + 3 * self.medium.shape[1] + (self.fine.shape[1] if detail == FINE else 0)

    def precisions(self, parameters: np.ndarray, freedom: float) -> np.ndarray:
        """The prior's diagonal. `freedom` (0 to 1) loosens every joint until the evidence has shown which are bent."""
        precisions, tail = np.ones(len(parameters)), self.spreads.tail
        for group in self.deformities:
            energy = parameters[group] @ parameters[group] + 30 * freedom * len(group)
            precisions[group] = min(1.0, (tail + len(group)) / (tail + energy))
        return precisions

    def surface(self, parameters: np.ndarray) -> Surface:
        points = self._unjointed(parameters, slice(None))
        for index, joint in enumerate(self.joints):
            rotation, shift, pivot = self._joint_motion(parameters, index)
            points = pivot + turned(points - pivot, rotation, joint.shares) + joint.shares[:, None] * shift
        return self.model.mean.with_vertices(points)

    def derivatives(self, parameters: np.ndarray, vertices: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(N, P): how far each of `vertices` (N,) moves along its direction (N, 3) per unit of each parameter."""
        rows = np.zeros((len(vertices), len(parameters)), np.float32)
        directions, blocks = directions.astype(np.float32), self.blocks
        points, passed = self._unjointed(parameters, vertices), []
        for index, joint in enumerate(self.joints):
            rotation, shift, pivot = self._joint_motion(parameters, index)
            shares = joint.shares[vertices]
            arms = turned(points - pivot, rotation, shares)
            points = pivot + arms + shares[:, None] * shift
            passed.append((index, rotation, shares, arms))
        for index, rotation, shares, arms in reversed(passed):
            pulls = shares[:, None] * directions
            torques = turned(np.cross(arms, pulls), -rotation / 2, shares)
            rows[:, 6 * index : 6 * index + 3] = torques @ self.joint_turns[index].T
            rows[:, 6 * index + 3 : 6 * index + 6] = pulls * self.spreads.shift_mm
            before = turned(directions, -rotation, shares)
            rows[:, blocks["whole"]] += (directions - before) @ self.pivot_motions[index]
            directions = before

        def along(basis: np.ndarray) -> np.ndarray:
            return (directions[:, None] @ basis[vertices])[:, 0]

        def products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return (first[:, :, None] * second[:, None]).reshape(len(vertices), first.shape[1] * second.shape[1])

        rows[:, blocks["whole"]] += along(self.whole)
        rows[:, blocks["coarse"]] = products(directions, self.coarse[vertices])
        if len(parameters) > self.count(COARSE):
            rows[:, blocks["local"]] = products(self.weights[vertices], along(self.local))
            rows[:, blocks["local"].stop : self.count(MEDIUM)] = products(directions, self.medium[vertices])
        if self._is_fine(parameters):
            outward = np.einsum("nd,nd->n", directions, self.normals[vertices])
            rows[:, self.count(MEDIUM) :] = self.fine[vertices].toarray() * outward[:, None]
        return rows

    def _is_fine(self, parameters: np.ndarray) -> bool:
        # The first test spares a coarse fit from building the finer bases.
        return len(parameters) > self.count(COARSE) and len(parameters) > self.count(MEDIUM)

    def _unjointed(self, parameters: np.ndarray, vertices: np.ndarray | slice) -> np.ndarray:
        values, blocks = parameters.astype(np.float32), self.blocks

        def mixed(basis: np.ndarray, mixture: np.ndarray) -> np.ndarray:
            return (basis[vertices].reshape(-1, basis.shape[2]) @ mixture).reshape(-1, 3, *mixture.shape[1:])

        points = self.mean[vertices] + mixed(self.whole, values[blocks["whole"]])
        points += self.coarse[vertices] @ values[blocks["coarse"]].reshape(3, -1).T
        if len(values) > self.count(COARSE):
            by_segment = mixed(self.local, values[blocks["local"]].reshape(self.weights.shape[1], -1).T)
            points += np.einsum("vds,vs->vd", by_segment, self.weights[vertices])
            points += self.medium[vertices] @ values[blocks["local"].stop : self.count(MEDIUM)].reshape(3, -1).T
        if self._is_fine(values):
            points += (self.fine @ values[self.count(MEDIUM) :])[vertices, None] * self.normals[vertices]
        return points

    def _joint_motion(self, parameters: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rotation vector, shift and pivot."""
        turn, shift = parameters[6 * index : 6 * index + 6].reshape(2, 3)
        pivot = self.mean[self.joints[index].border].mean(axis=0)
        pivot = pivot + self.pivot_motions[index] @ parameters[self.blocks["whole"]]
        return turn @ self.joint_turns[index], (shift * self.spreads.shift_mm).astype("f4"), pivot.astype("f4")

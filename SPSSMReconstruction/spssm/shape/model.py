"""The statistical shape model: shape = mean + Σ coefficientₖ · deviationₖ · modeₖ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spssm.rigid import procrustes, transform_points
from spssm.shape.partition import Partition
from spssm.shape.surface import MIRROR, Surface

BONES = ("femur", "tibia")
SIDES = ("left", "right")


def other_side(side: str | None) -> str:
    return "left" if side == "right" else "right"


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """A femur or tibia stands upright in LPS: +x to the patient's left, +y posterior, +z proximal."""

    mean: Surface
    modes: np.ndarray
    """(K, V, 3), orthonormal."""
    deviations: np.ndarray
    """(K,) standard deviations in mm, largest first. Coefficients are in these units."""
    bone: str | None = None
    side: str | None = None
    landmarks: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Each landmark is the mean of the vertices with these indices."""
    partitions: Mapping[str, Partition] = field(default_factory=dict)
    cap: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """Indices of the vertices that close a cut bone. They are not anatomy."""
    notice: str = ""

    def instance(self, coefficients: np.ndarray) -> Surface:
        """The shape with these leading coefficients."""
        count = len(coefficients)
        offsets = np.tensordot(coefficients * self.deviations[:count], self.modes[:count], 1)
        return self.mean.with_vertices(self.mean.vertices + offsets)

    def coefficients(self, vertices: np.ndarray) -> np.ndarray:
        """Of a shape (V, 3) that is in correspondence with the mean and in its pose."""
        return np.tensordot(self.modes, vertices - self.mean.vertices, 2) / self.deviations

    def project(self, vertices: np.ndarray) -> Surface:
        """The nearest shape that the model can make."""
        return self.instance(self.coefficients(vertices))

    def landmark(self, name: str, vertices: np.ndarray) -> np.ndarray:
        return vertices[self.landmarks[name]].mean(axis=0)

    def for_side(self, side: str) -> "ShapeModel":
        """This model, or its mirror image. Vertex indices keep their meaning."""
        if side == self.side:
            return self
        mean = self.mean.mirrored()
        partitions = {name: replace(partition, surface=mean) for name, partition in self.partitions.items()}
        modes = self.modes * MIRROR.diagonal()[:3].astype(self.modes.dtype)
        return replace(self, mean=mean, modes=modes, side=side, partitions=partitions)


def align_shapes(shapes: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Generalised Procrustes analysis with true size kept, near the first shape's pose: (S, V, 3)."""
    mean = shapes[0]
    for _ in range(3):
        aligned = np.array([transform_points(procrustes(shape, mean), shape) for shape in shapes])
        mean = aligned.mean(axis=0)
    return aligned


def principal_components(aligned: np.ndarray, triangles: np.ndarray) -> ShapeModel:
    """The model of aligned shapes (S, V, 3), with every mode that has variance."""
    mean = aligned.mean(axis=0)
    centred = (aligned - mean).reshape(len(aligned), -1)
    energies, mixtures = np.linalg.eigh(centred @ centred.T)
    kept = np.flatnonzero(energies > max(energies[-1] * 1e-10, 1e-6))[::-1]
    modes = (mixtures[:, kept] / np.sqrt(energies[kept])).T @ centred
    # An eigenvector's sign differs between BLAS builds.
    modes *= np.sign(modes[np.arange(len(kept)), np.abs(modes).argmax(axis=1)])[:, None]
    deviations = np.sqrt(energies[kept] / max(len(aligned) - 1, 1))
    return ShapeModel(Surface(mean, triangles), modes.reshape(-1, *mean.shape).astype(np.float32), deviations)
